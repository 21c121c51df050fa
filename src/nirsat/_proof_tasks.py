"""Which rules a request to prove is about, and under which target."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files as package_files
from pathlib import Path

from nirsat.engine.language.claims import swapping
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library, shipped_sources
from nirsat.engine.lower.options import load_library
from nirsat.engine.prove.task import Task, Tasks, claims_to_commute
from nirsat.engine.read.inputs import refuse_shader
from nirsat.engine.support.errors import Source
from nirsat.engine.support.files import is_stream, read_source, real
from nirsat.engine.target.description import Target, load_target, shipped_targets, with_sets
from nirsat.engine.target.optional import optional_sets, split_rules


def shipped_tasks(effort: float) -> Iterator[Task]:
    for name in sorted(shipped_targets(), key=lambda name: name != "nir"):
        target = load_target(name)
        if sources := shipped_sources() if name == "nir" else target.sources:
            yield from _of_sources(load_library(target), target, sources, effort)


def chosen_tasks(
    files: Sequence[Path],
    name: str | None,
    added: Sequence[Path],
    parameters: Mapping[str, str],
    effort: float,
) -> Iterator[Task]:
    """A file that lies in a target's folder is proved with that target, unless `name` is another."""
    sets, added = split_rules(added)
    for path in (*files, *added):
        refuse_shader(path)
    groups: dict[str, list[Path]] = {}
    for path in files:
        for home in [name] if name else targets_of(path):
            groups.setdefault(home, []).append(path)
    for home, members in (groups or {name or "nir": []}).items():
        target = with_sets(load_target(home), sets)
        known = [*shipped_sources(), *target.sources]
        loaded = {path: already_loaded(path, known) for path in [*added, *members]}
        new = [path for path, source in loaded.items() if source is None]
        library = load_library(target, new, parameters)
        loaded |= sources_of(new, library)
        sources = [source for path in members or added if (source := loaded[path])]
        if not members:
            sources += [optional_sets()[each] for each in sets]
        if not members and (name or not (added or sets)):
            sources += target.sources or shipped_sources()
        yield from _of_sources(library, target, sources, effort)


def targets_of(path: Path) -> list[str]:
    folder = real(path).parent
    if is_stream(path) or not (folder / "target.toml").is_file():
        return ["nir"]
    if folder.parent != Path(str(package_files("nirsat.targets"))).resolve():
        return [os.path.join(os.curdir, path.parent)]  # noqa: PTH118 (a bare name could be a shipped target's)
    own = f"targets/{folder.name}/{path.name}"
    return [name for name in shipped_targets() if any(s.name == own for s in load_target(name).sources)]


def sources_of(added: Sequence[Path], library: Library) -> dict[Path, Source]:
    """A library has the added files last, in their order."""
    return dict(zip(added, library.sources[len(library.sources) - len(added) :], strict=True))


def already_loaded(path: Path, sources: Iterable[Source]) -> Source | None:
    alike = [source for source in sources if Path(source.name).name == path.name]
    return next((source for source in alike if source.text == read_source(path).text), None)


def _of_sources(library: Library, target: Target, sources: Iterable[Source], effort: float) -> Iterator[Task]:
    """The files' own rules, and all others under the formats that the files add.

    A claim that an operation commutes is proved with the rules that use it, or else by itself.
    """
    makers = Tasks(library, target.formats[64], effort)
    wanted = {id(source) for source in sources}
    places = library.declarations.format_places
    formats = frozenset(name for name, place in places.items() if id(place.source) in wanted)
    unused = [op for op in library.ops.values() if id(op.place.source) in wanted and claims_to_commute(op)]
    for rule in (version for latest in library.rules.values() for version in _versions(latest)):
        if id(rule.context.source) in wanted:
            yield (task := replace(makers.of(rule), target=target.name))
            unused = [op for op in unused if op not in task.commutative]
        elif (
            formats
            and rule is library.rules[rule.name]
            and (task := makers.of(rule, formats)).asks_for_formats
        ):
            yield replace(task, target=target.name)
    for op in unused:
        yield replace(makers.of(swapping(op)), target=target.name, is_claim=True)


def _versions(rule: Rule) -> list[Rule]:
    """The rules of one name, in the order of their files."""
    return [*_versions(rule.replaces), rule] if rule.replaces else [rule]
