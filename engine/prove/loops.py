"""The three loops of a result. Each form has an argument of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Protocol

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.language.terms import Branch, Loop, Node, Sequence, Term, nodes_in
from nirsat.engine.prove.case import Case, Concluded, Misbuilt, Open, Unsupported, Vector, either, vector_of
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.memory import ACCESS, NEVER_CHANGES, Cell, Trace, where
from nirsat.engine.prove.others import served_together
from nirsat.engine.smt.formulas import FALSE, Formula, lift, unknowns_in
from nirsat.engine.smt.logic import at_most, differs, equal, every, implies, less, negated

MOST_TRIPS = 16
_FEW_TRIPS = 2  # tried first, for a counterexample that can be read
_TRIPS = "how a counted loop is followed"  # a choice: a number of trips, or one of these
_TOO_MANY, _IN_STEP = "past the most trips", "in step"
_LIMITS: dict[int | str, str] = {
    _TOO_MANY: f"its loop may make more than {MOST_TRIPS} trips, and the proof follows no more",
    _IN_STEP: f"it holds for {_FEW_TRIPS} trips, but the loops of its two sides do not go in step",
}


class Running(Protocol):
    """What a loop needs of the `Frame` that met it."""

    case: Case
    trace: Trace
    names: dict[str, Vector | Deref]

    def value(self, term: Term) -> Vector: ...

    def sequence(self, sequence: Sequence) -> Vector | None: ...

    def inner(self, trace: Trace, names: Mapping[str, Vector]) -> Running: ...


def run_loop(frame: Running, loop: Loop, ops: OpTable) -> None:
    trace, outer = frame.trace, frame.trace.path
    if loop.form == "retry" and any(ops[node.op].summary.convergent for node in nodes_in(loop.head)):
        raise Unsupported("which invocations are still in a retry is not known, so it cannot ask them")
    {"counted": _counted, "retry": _retry, "each": _each}[loop.form](frame, loop)
    trace.path = every(outer, negated(trace.ended))


def _each(frame: Running, loop: Loop) -> None:
    """An invocation runs the body in one trip, along with those that hold its value, and then leaves."""
    first, served = loop.head.steps
    assert first.result and isinstance(first.action, Node) and isinstance(served.action, Branch)
    own, trace = frame.value(first.action.operands[0]), frame.trace
    frame.names[first.result.name] = own
    trace.path = every(trace.path, served_together(frame.case, frame.case.all_lanes(own)))
    if (result := frame.sequence(served.action.then)) and served.result:
        frame.names[served.result.name] = result


def _retry(frame: Running, loop: Loop) -> None:
    """Any wrong guess must change nothing. Then only the last trip counts, whose guess is what memory holds."""
    (carried,), trace, case = loop.carried, frame.trace, frame.case
    guessing = frame.inner(_aside(trace), {})
    guessing.sequence(loop.setup)
    bits = case.concrete(guessing.value(carried.start).bits)
    guess = case.number("?guess", 0, (1 << bits) - 1, len(trace.paths), varies=True)
    trying = frame.inner(_aside(trace), {carried.var.name: vector_of(bits, guess)})
    trying.sequence(loop.head)
    found, swapped = trying.value(carried.following), trying.trace.writes[len(trace.writes) :]
    _oblige_only_swaps(trace, trying.trace, swapped)
    inputs = (found[0], *(part for cell in swapped for part in cell.spot))
    depends = any(guess in unknowns_in(formula) for formula in inputs)
    trace.require("what a retry finds depends on its guess, so it may never end", lift(not depends))
    for cell in swapped:
        assert cell.value is not None and cell.before is not None
        is_idle = implies(every(cell.spot.present, differs(found[0], guess)), equal(cell.value, cell.before))
        failure = "a retry changes memory although its guess was wrong"
        case.oblige(failure, is_idle, ("guess", guess), ("found", found))
    _oblige_harmless_guess(trace, guessing.trace, swapped)
    frame.names[carried.var.name] = found
    frame.sequence(loop.head)


def _aside(trace: Trace) -> Trace:
    """A copy, for accesses that the left side has no counterpart for."""
    lists = ("paths", "reads", "writes", "events", "questions", "stores")
    return replace(trace, model=None, **{name: getattr(trace, name).copy() for name in lists})


def _oblige_only_swaps(trace: Trace, trip: Trace, swapped: list[Cell]) -> None:
    if others := trip.events[len(trace.events) :] + trip.questions[len(trace.questions) :]:
        raise Unsupported(f"the prover does not know what {others[0].op} does in a trip that fails")
    is_atomic = all(cell.before is not None for cell in swapped)
    if not (swapped and is_atomic and len(trip.reads) == len(trace.reads) + len(swapped)):
        raise Misbuilt("a retry must hold an atomic, and no other access to memory")


def _oblige_harmless_guess(trace: Trace, guessing: Trace, swapped: list[Cell]) -> None:
    if any(getattr(guessing, name) != getattr(trace, name) for name in ("writes", "events", "questions")):
        raise Misbuilt("the first guess of a retry does more than read")
    demanded = swapped[0].labels[ACCESS] & flags.ACCESS["non-uniform"] | flags.ATOMIC
    for cell in guessing.reads[len(trace.reads) :]:
        present, access = cell.spot.present, cell.labels[ACCESS]
        failure = "the first guess of a retry reads bytes that its swap does not touch"
        trace.case.oblige(failure, implies(present, cell.spot.is_among(swapped)), *where("right", cell.spot))
        is_marked = negated(demanded & ~access | cell.labels[NEVER_CHANGES])
        failure = "the first guess must be an atomic load, and non-uniform if the swap is"
        trace.case.oblige(failure, implies(present, is_marked), ("access", access))


def _counted(frame: Running, loop: Loop) -> None:
    """A few trips come first. Then a left side's loop goes in step with the right side's, which else needs a bound."""
    case, trace = frame.case, frame.trace
    if _TRIPS not in case.choices:
        raise Open(_TRIPS, (_FEW_TRIPS, _IN_STEP) if trace.is_left else (_FEW_TRIPS, _TOO_MANY, MOST_TRIPS))
    trips, first, end = case.choices[_TRIPS], frame.value(loop.carried[0].start)[0], _end_of(frame, loop)
    if trips == _IN_STEP:
        _any_trip(frame, loop, first, end)
    elif trips == _TOO_MANY:
        case.oblige("the loop may make more trips", implies(trace.path, at_most(end, first + MOST_TRIPS)))
        raise Concluded
    else:
        case.assume_everywhere(implies(trace.path, at_most(end, first + int(trips))))
        _unroll(frame, loop, (less(first + number, end) for number in range(int(trips))))


def limit_of_loops(case: Case) -> str | None:
    """Why a failure in this case would show no fault of the rule."""
    return _LIMITS.get(case.choices.get(_TRIPS, 0))


def _unroll(frame: Running, loop: Loop, trips: Iterable[Formula]) -> None:
    """`trips` says of each whether it is made."""
    trace, outer, counter = frame.trace, frame.trace.path, loop.carried[0]
    values = {each.var.name: frame.value(each.start) for each in loop.carried}
    for is_made in trips:
        trace.path = every(outer, is_made, negated(trace.ended))
        if trace.path is FALSE:
            break
        trip = frame.inner(trace, values)
        trip.sequence(loop.tail)
        values = {
            x.var.name: either(is_made, trip.value(x.following), values[x.var.name]) for x in loop.carried
        }
        values[counter.var.name] = trip.value(counter.following)  # nothing sees it after the last trip
    frame.names.update(values)


def _any_trip(frame: Running, loop: Loop, first: Formula, end: Formula) -> None:
    """By induction: two loops that start alike stay so, if one trip from any state does the same in both.

    Events mark the trip off, so memory may hold anything before it and after the loop.
    """
    case, trace, outer = frame.case, frame.trace, frame.trace.path
    starts = [frame.value(each.start) for each in loop.carried]

    def mark(what: str, values: list[Vector], **bounds: Formula) -> Formula:
        return trace.happen(
            f"{what} {len(values)}", {**bounds, **{f"value {k}": x for k, x in enumerate(values)}}
        )

    def any_values(label: str, position: Formula) -> dict[str, Vector]:
        pairs = enumerate(zip(loop.carried, starts, strict=True))
        return {
            x.var.name: case.any_vector(label, like.bits, like.count, position, k) for k, (x, like) in pairs
        }

    values = any_values("carried", position := mark("a loop with", starts, end=end))
    counter = values[loop.carried[0].var.name][0]
    trace.path = every(outer, at_most(first, counter), less(counter, end))
    trip = frame.inner(trace, values)
    trip.sequence(loop.tail)
    mark("the end of a trip with", [trip.value(each.following) for each in loop.carried])
    trace.path = every(outer, negated(trace.ended))
    mark("the end of a loop with", [])
    frame.names.update(any_values("left by a loop", position))


def _end_of(frame: Running, loop: Loop) -> Formula:
    assert isinstance(loop.head.result, Node)
    return frame.value(loop.head.result.operands[1])[0]
