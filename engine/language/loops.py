"""Expands the three loops that a result may hold. Each form has its own proof, in prove/loops.py."""

from __future__ import annotations

from functools import reduce
from typing import Protocol

from nirsat.engine.ir.ops import widths_of
from nirsat.engine.language.calls import Expanding
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Carried, Const, Loop, Node, Sequence, Shape, Step, Term, Var
from nirsat.engine.language.values import Scope, Value, as_number, as_value, shape_of
from nirsat.engine.support.errors import NirsatError, Place

_NOTHING = Sequence((), None)


class Sequencing(Expanding, Protocol):
    def sequence(self, node: Syntax, scope: Scope, *, wants_result: bool = True) -> Sequence: ...


def expand_counted(expander: Sequencing, node: Syntax, scope: Scope) -> Value:
    """`for k in first..end [with name = start] { ... }`. With numbers for both bounds, it unrolls."""
    name, bounds, kept, body = node.parts
    state, place = expander.state, scope.place(node)
    limits = [expander.expand(bound, scope) for bound in bounds.parts]
    value = expander.expand(kept.parts[1], scope) if kept.present else None

    def inside(k: Value, so_far: Value) -> Scope:
        own = {kept.parts[0].text: so_far} if kept.present else {}
        return Scope(scope.context, {**scope.names, name.text: k, **own})

    if not any(isinstance(limit, Var | Node) for limit in limits):
        places = map(scope.place, bounds.parts)
        low, high = (int(state.concrete(as_number(x, at), at)) for x, at in zip(limits, places, strict=True))
        for k in range(low, high):
            value = expander.expand(body, inside(k, value))
        return value if kept.present else None

    shape = Shape(state.width(widths_of("I")), 1)
    first, end = (expander.builder.shaped(limit, shape, "a loop's bound", place) for limit in limits)
    counter, start = (
        Var(state.name("counter"), shape),
        as_value(value, state, place) if kept.present else None,
    )
    so_far = Var(state.name("carried"), start.shape) if start else None
    trip = expander.sequence(body, inside(counter, so_far), wants_result=kept.present)
    carried = [Carried(counter, first, _applied(expander, "iadd", place, counter, 1))]
    if so_far and start:
        carried.append(Carried(so_far, start, _next(expander, trip, so_far, scope.place(body))))
    test = Sequence((), _applied(expander, "uge", place, counter, end))
    _add(expander, Loop("counted", _NOTHING, tuple(carried), test, Sequence(trip.steps, None)))
    return so_far


def expand_retry(expander: Sequencing, node: Syntax, scope: Scope) -> Value:
    """`retry old from GUESS { SWAP }`: what the swap finds is the next guess, until the two are the same."""
    name, first, body = node.parts
    state, place = expander.state, scope.place(node)
    guess = expander.sequence(first, scope)
    if guess.result is None:
        raise NirsatError("a retry starts from a value: a guess at what memory holds", scope.place(first))
    state.unify(shape_of(guess.result).components, 1, "the component count of a guess", scope.place(first))
    old = Var(state.name("guess"), guess.result.shape)
    trip = expander.sequence(body, Scope(scope.context, {**scope.names, name.text: old}))
    found = _next(expander, trip, old, scope.place(body))
    head = Sequence(trip.steps, _applied(expander, "ieq", place, found, old))
    _add(
        expander,
        Loop("retry", Sequence(guess.steps, None), (Carried(old, guess.result, found),), head, _NOTHING),
    )
    return old


def expand_each(expander: Sequencing, node: Syntax, scope: Scope) -> Value:
    """`for each j of i { ... }`: in each trip, those invocations run the body whose `i` is the first one's."""
    name, subject, body = node.parts
    builder, state, place = expander.builder, expander.state, scope.place(node)
    own = as_value(expander.expand(subject, scope), state, scope.place(subject))
    outer, builder.steps = builder.steps, []
    try:
        first = _applied(expander, "read_first_invocation", place, own)
        lanes = range(int(state.concrete(shape_of(own).components, place)))
        same = (
            _applied(expander, "ieq", place, *(builder.lane(x, k, place) for x in (own, first)))
            for k in lanes
        )
        is_served = reduce(lambda a, b: _applied(expander, "iand", place, a, b), same)
        served = expander.sequence(body, Scope(scope.context, {**scope.names, name.text: first}))
        waiting = Sequence((), Const(0, shape_of(served.result)) if served.result else None)
        result = builder.branch(is_served, served, waiting, place)
        head = Sequence(tuple(builder.steps), is_served)
    finally:
        builder.steps = outer
    _add(expander, Loop("each", _NOTHING, (), head, _NOTHING))
    return result


def _applied(expander: Sequencing, op: str, place: Place, *operands: Value) -> Term:
    return as_value(expander.builder.apply_at(op, operands, place), expander.state, place)


def _next(expander: Sequencing, trip: Sequence, carried: Var, place: Place) -> Term:
    if trip.result is None:
        raise NirsatError("this must end with the value that the next trip starts from", place)
    expander.state.unify_shapes(shape_of(trip.result), shape_of(carried), "what a trip gives", place)
    return trip.result


def _add(expander: Sequencing, loop: Loop) -> None:
    expander.builder.steps.append(Step(loop, None))
