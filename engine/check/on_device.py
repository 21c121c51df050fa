"""Tests that a device computes what the interpreter does, on generated dispatches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from nirsat.engine.cases.case_files import print_cases
from nirsat.engine.cases.grid import DEFAULT_SUBGROUP, fixed_workgroup
from nirsat.engine.check.coverage import Coverage
from nirsat.engine.check.inputs import Inputs, Trial
from nirsat.engine.check.latitude import ANY_VALUE, Latitude, differing_words, final_bytes
from nirsat.engine.check.races import Races
from nirsat.engine.check.report import Report
from nirsat.engine.check.search import Search
from nirsat.engine.check.sharpening import Sharpening
from nirsat.engine.check.whole_scenes import WholeScenes, has_subgroups
from nirsat.engine.interpreter import Case, Outcome
from nirsat.engine.interpreter.dependence import Source
from nirsat.engine.interpreter.effects import writes_among
from nirsat.engine.interpreter.reliance import named
from nirsat.engine.ir.program import Program
from nirsat.engine.language.library import Library
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.backend import DeviceFault, Dispatch

_STEPS = 400_000
_WORK_PER_INPUT = 2_000  # a check ends early once it has executed this much for each input asked for


def _for_a_device(case: Case) -> Case:
    """It chooses its own addresses, and its local memory starts with whatever it holds."""
    args = [replace(argument, address=None) for argument in case.args]
    return replace(case, args=[replace(x, values={}, pointers=[]) if x.kind == "local" else x for x in args])


class _Prediction(NamedTuple):
    """What the interpreter says that a device leaves."""

    outcome: Outcome
    contents: list[bytes | None]  # of each argument
    allowed: dict[tuple[int, int], int]  # by argument and offset, how far a word may be off

    def is_telling(self) -> bool:
        """Whether the program wrote a word that a device could get wrong."""
        lasting = enumerate(zip(self.outcome.views, self.contents, strict=True))
        positions = {view.object.name: position for position, (view, data) in lasting if view and data}
        return any(
            self.allowed.get((positions[write.object], write.offset - write.offset % 4)) != ANY_VALUE
            for write in writes_among(self.outcome.effects)
            if write.object in positions
        )


class _DeviceCheck:
    def __init__(self, made: Inputs, library: Library, dispatch: Dispatch) -> None:
        self.made, self.dispatch, self.latitude = made, dispatch, Latitude(made.interpreter, library)
        self.races = Races(self.latitude.interpreter)
        self.coverage = Coverage(made)
        self.report = Report()
        self.obstacles: Counter[str] = Counter()  # why inputs could not be compared
        self.work = 0
        self.compared = False

    def _trials(self, inputs: int, seed: int) -> Iterator[Trial]:
        """Half of them reach the code, and half take its choices to their edges."""
        search = Search(self.made, seed, _STEPS)
        for trial in search.trials():
            yield trial
            if 2 * self._spent() >= inputs and search.defined:
                break
        sharpening = Sharpening(self.made, None, search.defined, seed, search.steps)
        sharpening.remaining = inputs // 2
        yield from sharpening.trials()

    def _spent(self) -> int:
        return max(self.report.inputs, self.work // _WORK_PER_INPUT)

    def run(self, inputs: int, seed: int) -> Report:
        report = self.report
        for trial in self._trials(inputs, seed):
            report.inputs += 1
            if prediction := self._predict(trial):
                self._compare(prediction)
            if report.verdict == "no" or self._spent() >= inputs:
                break
        extent = report.ran["A"] = self.coverage.extent()
        report.accesses, report.accesses_run = extent.accesses, extent.accesses_run
        if report.verdict == "no":
            return report
        if not report.defined:
            report.reason = f"no input could be compared. For example:\n{self.obstacles.most_common(1)[0][0]}"
        elif not self.compared:
            report.reason = (
                "no input made the program write anything that every correct device would agree on"
            )
        else:
            report.verdict = "yes"
        return report

    def _predict(self, trial: Trial) -> _Prediction | None:
        self.work += trial.outcome.instructions
        outcome = trial.outcome if trial.outcome.stop else self.races.run(_for_a_device(trial.case()), _STEPS)
        if outcome.stop:
            self.obstacles[str(outcome.stop)] += 1
            return None
        if outcome.invented:
            sources = frozenset(Source(each.name, each.instr) for each in outcome.invented)
            names = named(sources, self.made.interpreter.program, self.made.interpreter.library)
            self.obstacles[f"the interpreter cannot compute {', '.join(names)}"] += 1
            return None
        self.work += outcome.instructions * len(self.latitude.disturbed)
        contents = final_bytes(outcome)
        allowed = self.latitude.of(outcome.case, contents, _STEPS)
        if allowed is None:
            self.obstacles["its accesses depend on what a device may do in its own way"] += 1
            return None
        return _Prediction(outcome, contents, allowed)

    def _compare(self, prediction: _Prediction) -> None:
        report, case = self.report, prediction.outcome.case
        try:
            found = self.dispatch(case).contents
        except DeviceFault:
            raise
        except NirsatError as refusal:
            self.obstacles[refusal.message] += 1
            return
        report.defined += 1
        self.coverage.add(prediction.outcome)
        self.compared = self.compared or prediction.is_telling()
        for position, (left, right) in enumerate(zip(prediction.contents, found, strict=True)):
            if not (left and right):
                continue
            for at, wanted, got in differing_words(left, right):
                if not self.latitude.accepts(left, right, at, prediction.allowed.get((position, at), 0)):
                    if self.latitude.from_leftovers(case, position, at, _STEPS):
                        return
                    report.verdict, report.case = "no", print_cases([_expecting(case, position, at, left)])
                    report.reason = (
                        f"at byte {at} of argument {position}, the interpreter leaves {wanted:#010x} "
                        f"and the device {got:#010x}"
                    )
                    return


def check_device(
    source: Program, library: Library, dispatch: Dispatch, *, subgroup_size: int, inputs: int, seed: int
) -> Report:
    """`dispatch` runs the lowering of `source`. A dispatch with a race counts as undefined."""
    width, *rest = fixed_workgroup(source) or (1,)
    if has_subgroups(source) and math.prod(rest) > 1 and width % (subgroup_size or DEFAULT_SUBGROUP):
        return Report(reason="each device has its own way to divide a workgroup of this shape into subgroups")
    source = copy_program(source)
    for instr in source.instrs():
        instr.flags -= {"nsw", "nuw"}  # the lowering drops them, so the device must wrap
    made = Inputs(source, library, whole=True)
    made.scenes = WholeScenes(source, made.roles, made.interpreter.codecs, subgroup_size)
    return _DeviceCheck(made, library, dispatch).run(inputs, seed)


def _expecting(case: Case, position: int, at: int, content: bytes) -> Case:
    """Expects the elements of one word, so that `nirsat run` fails on the device."""
    argument = case.args[position]
    unit = argument.bits // 8
    expect = {
        k: argument.number(int.from_bytes(content[k * unit : (k + 1) * unit], "little"))
        for k in range(at // unit, min(argument.count, (at + 3) // unit + 1))
    }
    return replace(
        case, args=[*case.args[:position], replace(argument, expect=expect), *case.args[position + 1 :]]
    )
