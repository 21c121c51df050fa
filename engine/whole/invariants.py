"""Guesses what holds of a loop's counters on every pass, and keeps the guesses that induction proves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from nirsat.engine.ir.integers import mask
from nirsat.engine.smt.formulas import Formula, order, parts, wrap
from nirsat.engine.smt.logic import at_most, equal, implies, negated
from nirsat.engine.whole.carrying import Carried
from nirsat.engine.whole.facts import Need
from nirsat.engine.whole.memory import Space
from nirsat.engine.whole.pieces import top_of
from nirsat.engine.whole.record import SourceLoop
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import Lane

_PARTS = 60  # of a formula, among which a counter is looked for
_TAG_BITS = 2


def add_invariants(run: Run, loop: SourceLoop) -> None:
    """That a generic pointer keeps its tag, and that a counter stays below a bound."""
    tests = [x for x in top_of(loop.repeats.formula, _PARTS) if x.op in ("<", "==")]
    pointers = run.world.library.formats[run.program.formats["global"]]
    for cargo, carried in loop.carried.items():
        if isinstance(cargo, Space) or cargo.bits == 1 or carried.following.number.op == "builtin":
            continue
        first, number, following = (lane.number for lane in carried)
        if pointers.kind == "tagged" and cargo.bits == pointers.bits:
            _try(run, loop, carried, partial(_same_top, cargo.bits - _TAG_BITS, first))
        counter, step = (
            max((term for term, _ in parts(number)[1]), key=order),
            wrap(following - number, cargo.bits),
        )
        if counter not in top_of(step, _PARTS):
            bounds = sorted({*_bounds(counter, step, tests), mask(cargo.bits - 1)})
            claims = (partial(at_most, b=bound) for bound in bounds if first.low <= bound < number.high)
            any(_try(run, loop, carried, claim) for claim in claims)
            for _, limit in _limits(counter, tests):
                if limit.op != "const" and not run.matcher.samples[limit].loops & loop.bit:
                    _try(run, loop, carried, partial(at_most, b=limit))


def _same_top(below: int, a: Formula, b: Formula) -> Formula:
    return equal(a >> below, b >> below)


def _limits(counter: Formula, tests: list[Formula]) -> Iterator[tuple[Formula, Formula]]:
    """Each test of the counter, with what it is held against."""
    for test in tests:
        for side, limit in (test.args, test.args[::-1]):
            if counter in top_of(side, _PARTS) and counter not in top_of(limit, _PARTS):
                yield test, limit


def _bounds(counter: Formula, step: Formula, tests: list[Formula]) -> Iterator[int]:
    for test, limit in _limits(counter, tests):
        near = (-step.high, 0) if test.op == "==" else (0, step.high - 1, 2 * step.high)
        yield from (abs(limit.high) + distance for distance in near)


def _try(run: Run, loop: SourceLoop, carried: Carried, claim: Callable[[Formula], Formula]) -> bool:
    def of(lane: Lane) -> Formula:
        return implies(negated(lane.has_wrapped), claim(lane.number))

    holds, on_any = run.facts.holds, of(carried.any)
    is_kept = holds(of(carried.first), loop.entry, Need.GUESS) and holds(
        of(carried.following), loop.repeats.then(on_any), Need.GUESS
    )
    if is_kept:
        run.facts.add(on_any, loop.entry)
    return is_kept
