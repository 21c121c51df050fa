"""Proving rules."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from nirsat._proof_tasks import chosen_tasks, shipped_tasks
from nirsat._setup import parameter_texts, several
from nirsat.engine.cases.limits import MAX_EFFORT
from nirsat.engine.prove.report import Proof
from nirsat.engine.prove.task import Task
from nirsat.engine.prove.verdicts import known_proof, proof_of
from nirsat.engine.support.errors import NirsatError, unknown
from nirsat.engine.support.files import is_stream
from nirsat.engine.support.workers import available_cores, in_workers

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_RULES_PER_JOB = 100  # fewer do not repay starting a process


def prove(
    *files: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    rules: Paths = (),
    parameters: Mapping[str, int | str] | None = None,
    only: str | Iterable[str] = (),
    effort: float = 1,
    jobs: int = 1,
) -> list[Proof]:
    """Proves the rules of `files`; without any, those of `target` and `rules`; without those, all that ship.

    `only` keeps the rules whose name or rule set matches one of these globs.
    `effort` multiplies the work that the solver may do before a rule is tested instead.
    """
    paths, added = (tuple(map(Path, several(given))) for given in (files, rules))
    settings = tuple(parameter_texts(parameters or {}).items())
    request = Request(
        paths, None if target is None else os.fspath(target), added, settings, several(only), effort
    )
    return list(request.proofs(request.tasks(), jobs))


@dataclass(frozen=True)
class Request:
    files: tuple[Path, ...] = ()
    target: str | None = None
    rules: tuple[Path, ...] = ()
    parameters: tuple[tuple[str, str], ...] = ()
    only: tuple[str, ...] = ()
    effort: float = 1
    without: frozenset[str] = frozenset()  # rule sets

    def tasks(self) -> list[Task]:
        if not 0 < self.effort <= MAX_EFFORT:
            raise NirsatError(f"the effort must lie above 0, and be {MAX_EFFORT} at most")
        if self.files or self.rules or self.target is not None or self.parameters:
            tasks = chosen_tasks(self.files, self.target, self.rules, dict(self.parameters), self.effort)
        else:
            tasks = shipped_tasks(self.effort)
        found: dict[object, Task] = {}
        for task in (task for task in tasks if task.rule.ruleset not in self.without):
            # Targets may share a file.
            found.setdefault((task.rule.context.source.name, task.rule.name, task.key), task)
        names = {name for task in found.values() for name in (task.rule.name, task.rule.ruleset)}
        wanted = matching_names(names, self.only) if self.only else names
        return [task for task in found.values() if task.rule.name in wanted or task.rule.ruleset in wanted]

    def proofs(self, tasks: list[Task], jobs: int | None) -> Iterator[Proof]:
        """A rule that is only here for a new format's sake, and has no case under it, is left out."""
        for task, proof in zip(tasks, self._proofs(tasks, jobs), strict=True):
            if not (task.formats and proof.never_applies) and not (
                task.is_claim and proof.status == "proved"
            ):
                yield proof

    def _proofs(self, tasks: list[Task], jobs: int | None) -> Iterator[Proof]:
        known = [known_proof(task) for task in tasks]
        missing = [position for position, proof in enumerate(known) if proof is None]
        jobs = min(jobs or min(available_cores(), len(missing) // _RULES_PER_JOB), len(missing))
        if jobs < 2 or any(map(is_stream, (*self.files, *self.rules))):
            yield from (proof or proof_of(task) for task, proof in zip(tasks, known, strict=True))
            return
        with contextlib.closing(
            in_workers(functools.partial(_proof_in_worker, self), missing, jobs)
        ) as found:
            yield from (proof or next(found) for proof in known)


def matching_names(names: set[str], globs: Iterable[str]) -> set[str]:
    found = set()
    for glob in globs:
        if not (matches := {name for name in names if fnmatchcase(name, glob)}):
            raise unknown("rule or rule set", glob, names)
        found |= matches
    return found


_tasks_in_worker = functools.cache(Request.tasks)


def _proof_in_worker(request: Request, position: int) -> Proof:
    return proof_of(_tasks_in_worker(request)[position])
