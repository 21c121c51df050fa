"""Testing rules on programs that are built from their own patterns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from nirsat._proof_tasks import already_loaded, sources_of, targets_of
from nirsat._proving import matching_names
from nirsat._setup import Settings, Setup, several
from nirsat.engine.fuzz.report import Fuzzed
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import shipped_sources
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.inputs import Input
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.description import load_target
from nirsat.engine.target.optional import optional_sets, split_rules

DEFAULT_PROGRAMS = 30


@collecting_rarely()
def fuzz(
    *files: str | os.PathLike[str],
    only: str | Iterable[str] = (),
    programs: int = DEFAULT_PROGRAMS,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> list[Fuzzed]:
    """Tests each rule and fact of `files` on up to `programs` programs that are built to make it fire.

    `only` keeps the rules whose name matches one of these globs.
    """
    setup, rules = rules_in(several(files), several(only), settings)
    return in_order(fuzzed(setup, rules, programs, seed), rules)


def rules_in(files: Sequence[str], only: Sequence[str], settings: Settings) -> tuple[Setup, list[Rule]]:
    """A file in a target's folder gets that target unless another is given. One that ships is not added again."""
    paths = [*map(Path, files)]
    if not paths:
        raise NirsatError("name at least one rule file")
    if "target" not in settings:
        settings = settings | {"target": next(iter(targets_of(paths[0])), "nir")}
    known = [*shipped_sources(), *load_target(os.fspath(settings.get("target", "nir"))).sources]
    loaded = {path: already_loaded(path, known) for path in paths}
    sets, added = split_rules(several(settings.get("rules", ())))
    sets += tuple(name for name, source in optional_sets().items() if source in loaded.values())
    added += tuple(path for path, source in loaded.items() if source is None and path not in added)
    setup = Setup(**settings | {"rules": [*sets, *added]})
    own = sources_of(added, setup.library)
    names = {(source or own[path]).name for path, source in loaded.items()}
    rules = [rule for rule in setup.library.rules.values() if rule.context.source.name in names]
    if only:
        wanted = matching_names({rule.name for rule in rules}, only)
        rules = [rule for rule in rules if rule.name in wanted]
    return setup, sorted(rules, key=lambda rule: (rule.context.source.name, rule.place.line))


def fuzzed(setup: Setup, rules: list[Rule], programs: int, seed: int) -> Iterator[Fuzzed]:
    from nirsat.engine.fuzz.search import Fuzzer
    from nirsat.engine.fuzz.trials import PROBE

    if programs < 1:
        raise NirsatError(f"each rule needs at least 1 program, not {programs}")
    lowerer = Lowerer(replace(setup.options, rules=(*setup.options.rules, PROBE)))
    formats = dict(setup.reading.formats)
    fuzzer = Fuzzer(lowerer, lambda text: setup.read(Input("A", text.encode())), formats, programs, seed)
    return fuzzer.run([lowerer.library.rules[rule.name] for rule in rules])


def in_order(results: Iterable[Fuzzed], rules: list[Rule]) -> list[Fuzzed]:
    by_name = {result.rule: result for result in results}
    return [by_name[rule.name] for rule in rules]
