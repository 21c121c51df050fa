"""Tests a claim that the solver gave up on: at inputs that Hypothesis draws, and at many near each."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from nirsat.engine.ir.floats import FRACTION_BITS
from nirsat.engine.prove.case import Case
from nirsat.engine.prove.edges import at_edges, corners
from nirsat.engine.prove.trials import SMALL, Inputs, Trials
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.smt.logic import equal, every
from nirsat.engine.smt.solver import Solver

EXAMPLES = 50
NEIGHBOURS = 60  # of each example
_CANCELLING = 20  # more of each, where there are three floats of one width
_REPAIRS = 30  # drawn inputs that the solver may move inside the guards
_SETTINGS = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=(Phase.generate,),
)
_WORK = 20_000_000  # steps of evaluation for each further way of testing: about a second
_MOST_DRAWS = 30_000
_BRIEFER = 30  # times fewer draws go to a case that is like an earlier one
_SWEEPS = 8  # times as much work may go into trying every input


def sample(
    case: Case, claim: Formula, solver: Solver, *, is_thorough: bool, lead: Mapping[str, int]
) -> Model | int:
    """A counterexample, or else the number of inputs that met the assumptions."""
    trials = Trials(every(*case.assumptions), claim)
    sampler = _Sampler(trials, solver)
    examples = st.tuples(*(st.integers(unknown.low, unknown.high) for unknown in trials.unknowns))
    chosen = settings(_SETTINGS, max_examples=round(EXAMPLES * max(solver.effort, 1)))
    try:
        return sampler.failures[find(examples, sampler.fails_near, settings=chosen)]
    except NoSuchExample:
        pass
    if trials.allowed:
        trials.tighten(case.tightest)
        tests = round(_WORK * max(solver.effort, 0.5) / trials.cost)
        ways = [
            corners(trials, next(iter(trials.allowed))),
            _many(trials, min(tests, _MOST_DRAWS) // _BRIEFER),
        ]
        if is_thorough:
            ways = [
                _all_inputs(trials, _SWEEPS * tests),
                _many(trials, min(tests, _MOST_DRAWS)),
                at_edges(trials, solver, tests),
            ]
        known = {k: lead[name] for k in trials.data if (name := trials.unknowns[k].detail.name) in lead}
        for inputs in itertools.chain([trials.changed(next(iter(trials.allowed)), known)], *ways):
            if model := trials.failure(inputs):
                return model
    return len(trials.allowed)


class _Sampler:
    def __init__(self, trials: Trials, solver: Solver) -> None:
        self.trials, self.solver = trials, solver
        self.failures: dict[Inputs, Model] = {}
        self._allowed: Inputs | None = None
        self._repairs = 0

    def fails_near(self, drawn: Inputs) -> bool:
        if drawn in self.failures:
            return True
        start = self._within_guards(drawn)
        self.trials.draws.rng.seed(hash(drawn))
        for inputs in self._near(start) if start is not None else ():
            if model := self.trials.failure(inputs):
                self.failures[drawn] = model
                return True
        return False

    def _within_guards(self, drawn: Inputs) -> Inputs | None:
        """Narrow guards are rarely met by chance, so the solver keeps some drawn values and chooses the rest."""
        trials = self.trials
        if self._allowed is not None:
            pairs = zip(trials.unknowns, self._allowed, drawn, strict=True)
            drawn = tuple(old if unknown.high <= SMALL else new for unknown, old, new in pairs)
        if trials.is_allowed(*drawn):
            return drawn
        self._repairs += 1
        pins = [*map(equal, trials.unknowns, drawn)]
        for kept in (pins[self._repairs % 2 :: 2], []) if self._repairs <= _REPAIRS else ():
            if isinstance(model := self.solver.solve([trials.assumed, *kept], quick=True), Model):
                self._allowed = tuple(map(model, trials.unknowns))
                break
        return self._allowed

    def _near(self, start: Inputs) -> Iterator[Inputs]:
        trials = self.trials
        yield start
        for _ in range(NEIGHBOURS):
            yield trials.neighbour(start)
        for bits, places in _floats(trials):
            for _ in range(_CANCELLING if len(places) >= 3 else 0):
                three = zip(trials.draws.rng.sample(places, 3), trials.draws.cancelling(bits), strict=True)
                yield trials.changed(start, dict(three))


def _floats(trials: Trials) -> Iterator[tuple[int, list[int]]]:
    """For each width, the inputs that may be floats of it."""
    for bits in FRACTION_BITS if trials.draws.has_floats else ():
        if places := [k for k in trials.data if trials.unknowns[k].high == (1 << bits) - 1]:
            yield bits, places


def _all_inputs(trials: Trials, most: int) -> Iterator[Inputs]:
    """Every value of the data, where they are few: one of 16 bits, say, or two of 8. Lanes and counts stay."""
    ranges = [range(trials.unknowns[k].low, trials.unknowns[k].high + 1) for k in trials.data]
    if math.prod(each.stop - each.start for each in ranges) <= most:
        start = next(iter(trials.allowed))
        for values in itertools.product(*ranges):
            yield trials.changed(start, dict(zip(trials.data, values, strict=True)))


def _many(trials: Trials, count: int) -> Iterator[Inputs]:
    """More of the same. In every other one, all floats have few digits, so that results fall on ties."""
    rng, starts, floats = random.Random(0), list(trials.allowed), list(_floats(trials))
    for number in range(count):
        start = rng.choice(starts)
        if floats and number % 2:
            yield trials.changed(
                start, {k: trials.draws.few_digits(bits) for bits, places in floats for k in places}
            )
        else:
            yield (inputs := trials.neighbour(start))
            if number % 4 == 0 and not trials.is_allowed(*inputs):
                yield trials.allowed_neighbour(start)
