"""Whether B computes with `RelaxedPrecision` a result that A computes in full. A plain run does not show it."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.check.judge import sources_at
from nirsat.engine.check.pair import Pair
from nirsat.engine.interpreter import Case
from nirsat.engine.interpreter.alu import Scalar, lanewise
from nirsat.engine.interpreter.dependence import Dependence, Source, marked
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.tracing import Onlooker
from nirsat.engine.ir.integers import signed
from nirsat.engine.ir.ops import NARROW_FLOAT, NARROWED, OPEN_UNLESS
from nirsat.engine.ir.program import Program

_LOW = frozenset([Source("a value of low precision")])


def _is_mark(site: Site) -> bool:
    return site.op == OPEN_UNLESS and site.instr.op in NARROWED


class _Narrowing(Onlooker):
    """Keeps 16 bits wherever a device may."""

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        if not _is_mark(site):
            return function
        if site.instr.op == NARROW_FLOAT:
            down, up = lanewise("f2f16", 32), lanewise("f2f32", 16)
            return lambda _, x: up(down(x))
        return lambda _, x: x if -0x8000 <= signed(x, 32) <= 0xFFFF else x & 0xFFFF


class _Following(Dependence):
    def __init__(self) -> None:
        super().__init__()
        self.counts = lambda invention: False

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        return (lambda _, x: marked(x, _LOW)) if _is_mark(site) else super().arithmetic(site, function)


def has_low_precision(program: Program) -> bool:
    return any(instr.op in NARROWED for instr in program.instrs())


def lost_precision(pair: Pair, cases: Iterable[tuple[Case, int]]) -> str | None:
    """Each case has its steps."""
    if not has_low_precision(pair.b.program):
        return None
    following = _Following()
    a, narrowed = pair.a.varied(tracer=following), pair.b.varied(tracer=_Narrowing())
    for case, steps in cases:
        left = a.run(case, steps)
        pair.a.run(case, steps)  # a control shader's outputs are read from its machine
        usual, right = (b.run(case, pair.steps_of_b(left)) for b in (pair.b, narrowed))
        if left.stop or usual.stop or right.stop:
            continue
        excused = {each.value for each in pair.differences(left, usual)}
        for each in pair.differences(left, right):
            if each.value not in excused and not sources_at(following, left, each, 0):
                return f"only B has RelaxedPrecision here, and if a device takes it: {each.text}"
    return None
