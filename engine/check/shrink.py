"""Makes an input that shows a difference as small as it can."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from nirsat.engine.cases.grid import grid_of
from nirsat.engine.check.contents import Cell, Style
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.judge import Finding, Judge
from nirsat.engine.check.lazy import Key
from nirsat.engine.interpreter import Case
from nirsat.engine.interpreter.system import STATED

_MAX_ATTEMPTS = 300
_MAX_WORK = 1_000_000  # executed instructions


class _Shrinker:
    def __init__(
        self, a: Inputs, b: Subject, judge: Judge, trial: Trial, finding: Finding, steps: int
    ) -> None:
        self.a, self.b, self.judge, self.best, self.finding = a, b, judge, trial, finding
        self.steps = steps
        self.attempts, self.limit = 0, judge.work + _MAX_WORK

    def attempt(self, scene: Case, changes: dict[Key, Cell]) -> bool:
        if len({grid_of(program, scene).subgroup_size for program in self.a.scenes.programs}) > 1:
            return False  # each has its own default
        if self.attempts > _MAX_ATTEMPTS or self.judge.work > self.limit:
            return False
        trial = self.a.trial(scene, Random(0), Style(plain=True), self.best.cells | changes, self.steps)
        self.attempts += 1
        self.judge.work += trial.outcome.instructions
        if trial.outcome.stop:
            return False
        self.a.repeat(trial, self.b, self.judge.pair.steps_of_b(trial.outcome))
        finding = self.judge.finding(trial.case(), self.steps)
        if finding is None or finding.grade < self.finding.grade:
            return False
        self.best, self.finding = trial, finding
        return True

    def simplify_scene(self, simpler: Callable[[Trial], Iterator[Case]]) -> None:
        """Until none of the simpler scenes still shows the difference."""
        while any(self.attempt(scene, {}) for scene in simpler(self.best) if scene != self.best.scene):
            pass

    def set_cells(self, keys: list[Key], simpler: Callable[[int], int]) -> bool:
        cells = self.best.cells
        changes = {
            key: cell._replace(value=simpler(cell.value))
            for key in keys
            if (cell := cells.get(key)) and isinstance(cell.value, int) and simpler(cell.value) != cell.value
        }
        return bool(changes) and self.attempt(self.best.scene, changes)

    def zero(self) -> None:
        """Whole ranges first, then their halves."""
        pending = [[key for key, cell in self.best.cells.items() if cell.value]]
        for keys in pending:
            if not self.set_cells(keys, lambda value: 0) and len(keys) > 1:
                pending += keys[: len(keys) // 2], keys[len(keys) // 2 :]

    def lessen(self) -> None:
        for key, cell in list(self.best.cells.items()):
            if not cell.is_float and not self.set_cells([key], lambda value: min(value, 1)):
                while self.set_cells([key], lambda value: value // 2):
                    pass


def _fewer_invocations(trial: Trial) -> Iterator[Case]:
    scene = trial.scene
    ran = sorted({end.invocation for end in trial.outcome.ends})
    if len(scene.only_groups or ()) > 1:
        yield from (replace(scene, only_groups=[group]) for group in scene.only_groups or ())
    if len(ran) > 1:
        for part in ran[:1], ran[: len(ran) // 2], ran[len(ran) // 2 :]:
            yield replace(scene, only_invocations=part)


def _smallest_grid(scene: Case) -> Case:
    """The one that ends at the last workgroup that runs."""
    groups = tuple(1 + max(axis) for axis in zip(*scene.only_groups or (), strict=True))
    if scene.global_size:
        return replace(scene, global_size=tuple(map(operator.mul, groups, scene.local_size)))
    return replace(scene, groups=groups)


def _drawn(scene: Case) -> list[tuple[str, tuple[int, ...]]]:
    """The system values that may be 0."""
    return [(name, lanes) for name, lanes in scene.system.items() if STATED.get(name) == 0]


def _simpler_scenes(trial: Trial) -> Iterator[Case]:
    scene = trial.scene
    if scene.only_groups:
        origin = (0,) * len(scene.only_groups[0])
        yield replace(scene, only_groups=[origin])
        yield _smallest_grid(scene)
        if scene.only_groups == [origin] and scene == _smallest_grid(scene):
            yield replace(scene, only_groups=None)
    yield replace(scene, global_offset=())
    yield replace(scene, subgroup_size=0)
    yield replace(scene, seed=0)
    yield replace(scene, undefined=0)
    yield from (replace(scene, system={**scene.system, name: (0,) * len(x)}) for name, x in _drawn(scene))
    yield replace(scene, args=[replace(argument, offset=0) for argument in scene.args])
    for most in (64, 1024, 1 << 16):
        args = [
            replace(x, count=min(x.count, most)) if x.kind in ("storage", "uniform") else x
            for x in scene.args
        ]
        yield replace(scene, args=args)


def shrink(a: Inputs, b: Subject, judge: Judge, trial: Trial, finding: Finding, steps: int) -> Finding:
    shrinker = _Shrinker(a, b, judge, trial, finding, steps)
    shrinker.simplify_scene(_fewer_invocations)
    shrinker.simplify_scene(_simpler_scenes)
    shrinker.zero()
    shrinker.lessen()
    return shrinker.finding
