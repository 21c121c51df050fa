"""Runs two programs on one input, and compares them in the way that suits them."""

from __future__ import annotations

from collections.abc import Iterator

from nirsat.engine.cases.limits import SLOWDOWN
from nirsat.engine.check.compare import Difference, by_invocation, differences, outside_shared_memory
from nirsat.engine.check.gathered import without_gathered
from nirsat.engine.check.handover import patch_differences
from nirsat.engine.check.promises import broken_promises, has_flags, may_pick_by_turns
from nirsat.engine.check.sampling import shared_samples
from nirsat.engine.interpreter import Interpreter, Outcome
from nirsat.engine.interpreter.effects import End, is_barrier
from nirsat.engine.ir.flags import SHADER_OUT, SHARED
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.types import size_of


class Pair:
    """Two programs that run on the same cases. B takes its address formats from A."""

    def __init__(self, a: Interpreter, b: Interpreter, sees_shared: bool = True) -> None:
        self.a, self.b = a, b
        self.sees_shared = sees_shared
        self.spare_steps = 20_000  # it grows once B has turned out to be merely slow
        self._keeps_payloads = not any(instr.op in ("fneg", "fabs") for instr in a.program.instrs())
        self.by_turns = may_pick_by_turns(a.program, b.program)
        if self.by_turns:  # or else B's waits would change what its atomics find
            a.keep_in_step()
            b.keep_in_step()
        self.samples = shared_samples(a.program, b.program)
        a.share(self.samples, leads=True)
        b.share(self.samples, leads=False)
        if has_flags(a.program) or has_flags(b.program):
            a.note_accesses()
            b.note_accesses()

    def steps_of_b(self, left: Outcome) -> int:
        return SLOWDOWN * left.steps + self.spare_steps

    def shows_something(self, left: Outcome) -> bool:
        """Whether a run of A had an effect that B could have got wrong."""
        effects = left.effects if self.sees_shared else outside_shared_memory(left).effects
        return not all(isinstance(effect, End) or is_barrier(effect) for effect in effects)

    def differences(self, left: Outcome, right: Outcome) -> Iterator[Difference]:
        """`left` is from the case that A was last bound to."""
        outputs = (self.a.placed or {}).get(SHADER_OUT)
        if outputs and self.a.program.stage == "TESS_CTRL":
            yield from patch_differences(left, right, outputs)
            return
        if not self.sees_shared:
            left, right = outside_shared_memory(left), outside_shared_memory(right)
        if self.by_turns and not right.stop:
            left, right, wrong = without_gathered(left, right)
            yield from wrong
        if not right.stop and [who for who, _ in left.turns] != [who for who, _ in right.turns]:
            left, right = by_invocation(left), by_invocation(right)  # one has a subgroup operation more, say
        yield from differences(left, right, self._keeps_payloads, self.a.program.stage)
        if not right.stop:
            yield from self.flag_differences(left, right)

    def flag_differences(self, left: Outcome, right: Outcome) -> Iterator[Difference]:
        for each in broken_promises(left, right, self.a.program.stage, self.by_turns):
            yield each._replace(is_of_flags=True)


def shares_layout(a: Program, b: Program) -> bool:
    """Whether B declares its shared variables where A does. If it declares none, it is taken to have them there."""
    left, right = (variables_in(program, SHARED) for program in (a, b))
    is_lowered = not any(instr.var and instr.var.mode == SHARED for instr in b.instrs())
    is_renamed = is_lowered and not {x.name for x in right} <= {x.name for x in left}
    in_a, in_b = (
        {(is_renamed or x.name, x.driver_location, size_of(x.type)) for x in variables}
        for variables in (left, right)
    )
    return in_b <= in_a


def hides_layout(a: Program, b: Program) -> bool:
    """Whether B may have put A's shared variables in another order, without saying so."""
    return len(variables_in(a, SHARED)) > 1 and not variables_in(b, SHARED)
