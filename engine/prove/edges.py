"""Inputs at the edges of a claim: where a guard only just holds, or a comparison in the rule changes sides."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator

from nirsat.engine.prove.hard_floats import hard_inputs
from nirsat.engine.prove.trials import Inputs, Trials
from nirsat.engine.smt.evaluation import Model, compiled
from nirsat.engine.smt.formulas import Formula, below, unknowns_in
from nirsat.engine.smt.logic import equal, negated
from nirsat.engine.smt.solver import Solver

_POOL = 200  # inputs among which two on different sides are sought
_CROSSINGS = 12  # of each comparison, at most
_TIGHTEST = 16  # inputs that are kept for each guard
_AROUND = 60  # neighbours of an input that was hard to find
_BESIDE_AN_END = 2000  # inputs
_PER_STEP = 48  # evaluations that it takes to find a step
_QUERIES = 8  # of each kind
_STEPPED = ("builtin", "/", ">>", "bit_length")
_FEW_FLOATS = 4  # operations, past which the solver has no chance even with most inputs fixed


def at_edges(trials: Trials, solver: Solver, tests: int) -> Iterator[Inputs]:
    """`tests` is about how many evaluations each way of searching may take."""
    yield from _worst_dividends(trials, tests)
    tight = list(_tightest(trials, tests))
    for inputs, fixed in tight:
        yield from _around(trials, inputs, fixed)
    pool = trials.draws.rng.sample(list(trials.allowed), min(_POOL, len(trials.allowed)))
    pool += [trials.neighbour(inputs) for inputs in pool]  # some lie beyond a guard
    yield from corners(trials, pool[0], min(tests // 16, _BESIDE_AN_END))
    yield from hard_inputs(trials, pool)
    yield from _at_steps(trials, pool, tests // _PER_STEP)
    comparisons, unmet = _comparisons(trials.assumed, trials.claim), []
    for comparison in comparisons:
        distance = compiled(trials.unknowns, comparison.args[0] - comparison.args[1])
        edges = list(_crossings(trials, distance, pool, tests // (64 * len(comparisons))))
        yield from edges
        signs = {(gap > 0) - (gap < 0) for gap in itertools.starmap(distance, [*pool, *edges])}
        if 0 not in signs or len(signs) == 1:
            unmet.append(equal(*comparison.args) if 0 not in signs else negated(equal(*comparison.args)))
    for goal in itertools.islice(filter(_is_solvable, unmet), _QUERIES):
        if isinstance(model := solver.solve([trials.assumed, goal], quick=True), Model):
            yield from _around(trials, tuple(map(model, trials.unknowns)), _positions(trials, goal))
    yield from _with_one_free(trials, solver, [*(inputs for inputs, _ in tight[:: _TIGHTEST // 2]), *pool])


def _comparisons(*formulas: Formula) -> list[Formula]:
    return [part for part in below(*formulas) if part.op in ("<", "==", "min", "max")]


def _positions(trials: Trials, formula: Formula) -> set[int]:
    return set(map(trials.unknowns.index, unknowns_in(formula)))


def _is_solvable(formula: Formula) -> bool:
    return sum(part.op == "builtin" for part in below(formula)) <= _FEW_FLOATS


def _around(trials: Trials, start: Inputs, fixed: set[int]) -> Iterator[Inputs]:
    yield start
    for _ in range(_AROUND):
        yield trials.neighbour(start, fixed)


def _edge(
    trials: Trials, start: Inputs, k: int, near: int, far: int, test: Callable[..., int], level: int = 1
) -> tuple[int, int]:
    """Bisects input `k`: the last value on the way to `far` that keeps the test at its level, and the next."""
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (middle, far) if test(*trials.changed(start, {k: middle})) == level else (near, middle)
    return near, far


def _tightest(trials: Trials, tests: int) -> Iterator[tuple[Inputs, set[int]]]:
    """Allowed inputs on which the two sides of a guard are closest, and the positions that the guard reads."""
    tried = list(itertools.islice(trials.allowed, tests))
    for guard in _comparisons(trials.assumed):
        fixed = _positions(trials, guard)
        if guard.op != "<" or fixed.isdisjoint(trials.data):
            continue
        sides = compiled(trials.unknowns, *guard.args)
        slack: dict[Inputs, tuple[float, Inputs]] = {}
        for inputs in tried:
            a, b = sides(*inputs)
            slack[tuple(inputs[k] for k in fixed)] = abs(a - b) / (abs(a) + abs(b) + 1), inputs
        yield from ((inputs, fixed) for _, inputs in heapq.nsmallest(_TIGHTEST, slack.values()))


def corners(trials: Trials, start: Inputs, beside: int = 0) -> Iterator[Inputs]:
    """The data as far up and down as the guards let it go: each input alone, and all together."""
    ends: dict[int, list[int]] = {k: [] for k in trials.data}
    for k in trials.data:
        for goal, inward in (trials.unknowns[k].low - 1, 1), (trials.unknowns[k].high + 1, -1):
            last, _ = _edge(trials, start, k, start[k], goal, trials.is_allowed)
            ends[k] += last, last + inward
            yield from _around(trials, trials.changed(start, {k: last}), {k})
            yield from (
                trials.changed(start, {k: last + inward * gap}) for gap in _gaps(trials, last, beside)
            )
    for values in itertools.islice(itertools.product(*ends.values()), _POOL):
        yield trials.changed(start, dict(zip(ends, values, strict=True)))


def _gaps(trials: Trials, end: int, count: int) -> Iterator[int]:
    """Distances from an end. A guard that is a little too wide lets in failures only near it."""
    for number in range(count):
        yield number if number % 2 else trials.draws.rng.getrandbits(number % (end.bit_length() or 1))


def _worst_dividends(trials: Trials, count: int) -> Iterator[Inputs]:
    """Each small divisor, and those of the inputs so far, with the last numbers below and on a multiple.

    A reciprocal's error is largest there.
    """
    divisions = (part for part in below(trials.claim) if part.op in ("/", "%"))
    pairs = {
        tuple(tuple(_positions(trials, arg) & {*trials.data}) for arg in part.args) for part in divisions
    }
    start, earlier = next(iter(trials.allowed)), list(trials.allowed)
    for (a,), (b,) in sorted(pair for pair in pairs if [*map(len, pair)] == [1, 1]):
        end = trials.unknowns[a].high + 1
        for divisor in {*range(1, min(count, end)), *(inputs[b] for inputs in earlier)} - {0}:
            unsigned, signed = (top - top % divisor for top in (end, end // 2))
            for dividend in (unsigned - 1, unsigned - divisor, signed - 1, 1 - signed):
                yield trials.changed(start, {a: dividend, b: divisor})


def _at_steps(trials: Trials, pool: list[Inputs], count: int) -> Iterator[Inputs]:
    """Roots, quotients and rounded numbers rise in steps, and two ways to compute one differ where it steps."""
    parts = [part for part in below(trials.claim) if part.op in _STEPPED]
    starts, rng = [inputs for inputs in pool if trials.is_allowed(*inputs)], trials.draws.rng
    value_of = functools.cache(lambda part: compiled(trials.unknowns, part))
    for _ in range(count if parts and starts and trials.data else 0):
        value, start, k = value_of(rng.choice(parts)), rng.choice(starts), rng.choice(trials.data)
        bits = trials.unknowns[k].high.bit_length()
        drawn = rng.getrandbits(bits) >> rng.choice((0, 0, rng.randrange(bits)))
        while drawn and not trials.is_allowed(*trials.changed(start, {k: drawn})):
            drawn >>= 1
        level = value(*trials.changed(start, {k: drawn}))
        step = _edge(trials, start, k, drawn, drawn - max(drawn >> 4, 1), value, level)
        yield from (trials.changed(start, {k: number}) for number in step)


def _crossings(
    trials: Trials, distance: Callable[..., int], pool: list[Inputs], count: int
) -> Iterator[Inputs]:
    """Walks from an input on one side to one on the other, and halves the step that crosses."""
    under, over = ([inputs for inputs in pool if (distance(*inputs) < 0) == side] for side in (True, False))
    for _ in range(min(max(count, 1), _CROSSINGS) if under and over else 0):
        here, there = trials.draws.rng.choice(under), trials.draws.rng.choice(over)
        for k in trials.draws.rng.sample(range(len(here)), len(here)):
            if distance(*(moved := trials.changed(here, {k: there[k]}))) < 0:
                here = moved
                continue
            low, high = _edge(trials, here, k, here[k], there[k], lambda *inputs: distance(*inputs) < 0)
            yield from (trials.changed(here, {k: value}) for value in (low, high, 2 * high - low))
            break


def _with_one_free(trials: Trials, solver: Solver, starts: list[Inputs]) -> Iterator[Inputs]:
    """With one factor or the divisor fixed, a product or a quotient is easy for the solver again."""
    if len(trials.data) < 2 or not _is_solvable(trials.claim):
        return
    tasks = ((start, free) for start in starts for free in trials.data)
    for start, free in itertools.islice(tasks, _QUERIES):
        pins = (equal(trials.unknowns[k], start[k]) for k in trials.data if k != free)
        answer = solver.solve([trials.assumed, *pins, negated(trials.claim)], quick=True)
        if isinstance(answer, Model):
            yield tuple(map(answer, trials.unknowns))
