"""A judge that excuses the differences which A's float controls permit."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cache, cached_property

from nirsat.engine.check.compare import Difference, scalar_in
from nirsat.engine.check.drift import Drift, pattern_at, rank
from nirsat.engine.check.judge import Finding, Grade, Judge, Side
from nirsat.engine.check.leeway import UNBOUNDED, Leeway, drifts_among
from nirsat.engine.check.pair import Pair
from nirsat.engine.interpreter import Interpreter, Outcome
from nirsat.engine.interpreter.compiler import Watched
from nirsat.engine.interpreter.dependence import Sources
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.freedoms import freedoms
from nirsat.engine.ir.modes import float_widths
from nirsat.engine.ir.program import Kind

_VAGUE = (
    16  # two floats within their bound tell nothing if they are further apart than this part of their size
)


class _FreeSide(Side):
    dependence: Leeway

    @cached_property
    def _free_blocks(self) -> set[int]:
        program, ops = self.plain.program, self.plain.library.ops
        return {
            position
            for position, block in enumerate(self.plain.blocks)
            if any(float_widths(instr, ops) and freedoms(instr, program) for instr in block.instrs)
        }

    def needs_tracing(self, outcome: Outcome) -> bool:
        return not self._free_blocks.isdisjoint(outcome.reached) or super().needs_tracing(outcome)


class LenientJudge(Judge):
    most_differences = None  # a real one may follow any number that are excused

    def __init__(self, pair: Pair) -> None:
        super().__init__(pair)
        self._a = _FreeSide(pair.a, Leeway(pair.a.program, pair.a.library.ops))
        self.sides = self._a, self.sides[1]

    def _overdue(self, left: Outcome, right: Outcome, steps: int) -> Finding | None:
        if self._a.needs_tracing(left):
            self._a.dependence.offers = lambda drift: ()
            self._run(self._a.tracing, left.case, steps)
            if self._a.dependence.may_stray:
                return Finding(Grade.UNBOUNDED, left.case)
        return super()._overdue(left, right, steps)

    def _graded(self, left: Outcome, right: Outcome, steps: int) -> Finding | None:
        leeway = self._a.dependence
        leeway.offers, leeway.has_yielded = self._offers(left), False
        found = super()._graded(left, right, steps)
        return found or (Finding(Grade.ROUNDED, left.case) if leeway.has_yielded else None)

    def _grade_of(self, left: Outcome, right: Outcome, difference: Difference) -> Finding:
        if not self._a.is_traced:
            excuse = None
        elif left.stop or right.stop:  # A stops only if it took B's operands
            excuse = Grade.UNBOUNDED if left.stop or self._a.dependence.may_stray else None
        else:
            excuse = _excuse(difference, self._a.sources(left, difference, 0))
        return super()._grade_of(left, right, difference) if excuse is None else Finding(excuse, left.case)

    @cached_property
    def _probing(self) -> Interpreter:
        calls = (x for x in self.pair.b.program.instrs() if x.kind in (Kind.TEX, Kind.INTRINSIC))
        return self.pair.b.varied(Watched({x for x in calls if not x.op.startswith("store_")}))

    def _offers(self, left: Outcome) -> Callable[[Drift], Sequence[int]]:
        """Finds the operands of B's textures and intrinsics that lie within a drift."""

        @cache
        def ranks(bits: int) -> list[int]:
            probes = self._run(self._probing, left.case, self.pair.steps_of_b(left)).probes
            given = (zip(instr.srcs, call, strict=True) for instr, calls in probes.items() for call in calls)
            vectors = (lanes for operands in given for src, lanes in operands if src.bits == bits)
            return sorted({rank(lane, bits) for lanes in vectors for lane in lanes})

        def within(drift: Drift) -> list[int]:
            known = ranks(drift.bits)
            found = known[bisect_left(known, drift.low) : bisect_right(known, drift.high)]
            return [pattern_at(position, drift.bits) for position in found]

        return within


def _excuse(difference: Difference, sources: Sources) -> Grade | None:
    """`sources` are those of what A does at the difference."""
    if UNBOUNDED in sources:
        return Grade.UNBOUNDED
    moving = [drift for drift in drifts_among(sources) if drift.moves]
    if not (moving and difference.byte):
        return None
    has_own_bound = False
    for drift in moving:
        a, b = (scalar_in(side, difference.byte, drift.bits) for side in difference.contents)
        has_own_bound |= a == drift.pattern
        if a == drift.pattern and b is not None and drift.allows(b):
            other = decoder(drift.bits)(b)
            is_close = _VAGUE * abs(drift.number - other) <= abs(drift.number)
            return Grade.ROUNDED if is_close else Grade.UNBOUNDED
    return None if has_own_bound else Grade.UNBOUNDED
