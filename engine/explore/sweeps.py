"""The settings that an experiment may vary, and the values of each."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from nirsat.engine.explore.mistakes import require_among, require_count
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pass_lists import parse_strategy
from nirsat.engine.lower.rounds import EXTRACTORS
from nirsat.engine.support.errors import NirsatError, unknown


class Sweep(NamedTuple):
    target: list[str]
    formats: list[str]
    extract: list[str]
    budget: list[int | None]
    strategy: list[str]


def sweep_of(asked: Mapping[str, Any], usual: Options) -> Sweep:
    """What is not swept has its one usual value. Formats go on top of each program's own."""
    for name in asked.keys() - Sweep._fields:
        raise unknown("sweep", name, Sweep._fields)
    fixed = usual.target, "", usual.extractor, usual.node_budget, usual.strategy
    return Sweep(
        *(_axis(name, asked.get(name, [one])) for name, one in zip(Sweep._fields, fixed, strict=True))
    )


def _axis(name: str, given: Any) -> list[Any]:
    values = [given] if isinstance(given, str | int) else list(given)
    if not values:
        raise NirsatError(f"the sweep of {name} has no values")
    for value in values:
        if name == "budget":
            require_count(name, value)
        elif name == "extract":
            require_among(name, value, EXTRACTORS)
        elif not isinstance(value, str | os.PathLike):
            raise NirsatError(f"the sweep of {name} takes text, not {value!r}")
        elif name == "strategy":
            parse_strategy(str(value))
    return list(dict.fromkeys(os.fspath(x) if isinstance(x, os.PathLike) else x for x in values))
