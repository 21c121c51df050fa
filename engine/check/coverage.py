"""How much of a program the inputs of a check have put to the test."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from nirsat.engine.check.inputs import Subject
from nirsat.engine.check.report import Extent
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.footprints import is_access, written_modes
from nirsat.engine.ir.counting import is_counted
from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Block, Instr, Program


class Coverage:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._reached: set[int] = set()
        self._decided: set[tuple[Instr, int]] = set()

    def gains_by(self, outcome: Outcome) -> bool:
        return not outcome.reached <= self._reached

    def add(self, outcome: Outcome) -> None:
        self._reached |= outcome.reached
        self._decided |= outcome.decided

    def blocks(self) -> set[Block]:
        """Those that ran."""
        return {self.subject.interpreter.blocks[k] for k in self._reached}

    def extent(self) -> Extent:
        ops, homes = self.subject.roles.ops, self.subject.homes
        counted = [instr for instr in homes if is_counted(instr)]
        ran = {instr for instr in counted if homes[instr] in self._reached}
        accesses = [instr for instr in counted if is_access(instr, ops)]
        tests = [instr for instr in counted if instr in self.subject.tests]
        one_sided = [x for x in tests if x in ran and not {(x, 0), (x, 1)} <= self._decided]
        missed = (list(run) for has_run, run in groupby(counted, ran.__contains__) if not has_run)
        return Extent(
            instructions=len(counted),
            instructions_run=len(ran),
            accesses=len(accesses),
            accesses_run=len(ran.intersection(accesses)),
            comparisons=len(tests),
            comparisons_turned=len(ran.intersection(tests)) - len(one_sided),
            not_run=_once(self._span(run) for run in missed),
            one_sided=_once(
                f"{self._span([x])} (always {str((x, 1) in self._decided).lower()})" for x in one_sided
            ),
        )

    def _span(self, instrs: list[Instr]) -> str:
        """Such as `a.nir:12-15`. A binary has positions of words, and may know the source's lines."""
        source, lines = self.subject.interpreter.program.source, sorted({x.line for x in instrs if x.line})
        if not lines:
            return f"{instrs[0].op} in {source.name}"
        if source.text is None:
            return str(source.at(lines[0]))
        return f"{source.name}:{lines[0]}" + f"-{lines[-1]}" * (len(lines) > 1)


def _once(places: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(places))


def has_effects(program: Program, ops: OpTable) -> bool:
    """Whether some input might make it do anything visible."""
    return any(instr.op != "barrier" and written_modes(instr, ops) & ~TEMP for instr in program.instrs())
