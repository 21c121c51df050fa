"""The shipped rule sets that run only on request, and what turning one on asks of a target."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nirsat.engine.language.declarations import ruleset_of
from nirsat.engine.language.library import path_of, shipped_sources
from nirsat.engine.support.errors import Source
from nirsat.engine.support.files import read_source
from nirsat.engine.target.file import read_table


@functools.cache
def optional_sets() -> dict[str, Source]:
    return {ruleset_of(s): s for s in shipped_sources() if s.name.startswith("rules/legalise/")}


def split_rules(given: Iterable[str | Path]) -> tuple[tuple[str, ...], tuple[Path, ...]]:
    """The optional sets and the files among the values of --rules. A file of a set's name is the file."""
    paths = tuple(map(Path, given))
    sets = tuple(str(path) for path in paths if str(path) in optional_sets() and not path.is_file())
    return sets, tuple(path for path in paths if str(path) not in sets)


@functools.cache
def entries_of(name: str) -> dict[str, Any]:
    """As in a target.toml. NAME.toml beside the set may add some, such as the operations that it removes."""
    path = path_of(optional_sets()[name]).with_suffix(".toml")
    table = read_table(read_source(path)) if path.is_file() else {}
    return table if name in table.get("first", ()) else table | {"lower": [*table.get("lower", ()), name]}
