"""That the right side of a rule gives the value that its left side does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nirsat.engine.ir.ops import Effect
from nirsat.engine.language.terms import Node, Term
from nirsat.engine.prove.case import Vector
from nirsat.engine.prove.execution import World
from nirsat.engine.smt.alu import is_close, is_zero, same_float
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula
from nirsat.engine.smt.logic import equal, every, implies, negated, some

# OpenCL gives it no bound in ulps, and near its zeros the interpreter meets none either.
_CANCELS = ("flgamma",)


class Sides(NamedTuple):
    """Each value that the right side may have must be one that the left side may have."""

    lefts: Sequence[Vector]  # the first is the pattern's own
    rights: Sequence[Vector]
    is_free: Callable[[Formula], Formula] = lambda lane: FALSE  # where a lane may be anything
    zeros_are_alike: bool = False


def oblige_same_value(world: World, pattern: Term, sides: Sides) -> None:
    """A value rule gets the latitude of its root operation alone. language/markers.py is the engine's side of that."""
    case, left, root = (
        world.case,
        sides.lefts[0],
        world.ops[pattern.op] if isinstance(pattern, Node) else None,
    )
    is_shared = root is None or root.effect is Effect.PURE
    is_float = left.is_float and (not is_shared or bool(root and root.gives_float))
    world.tolerance *= is_float

    def same(wanted: Vector, right: Vector, lane: Formula) -> Formula:
        if not is_float:
            return equal(wanted[lane], right[lane])
        a, b = wanted.as_numbers[lane], right.as_numbers[lane]
        if a is b:
            return TRUE
        bits = case.concrete(left.bits)
        ways = [same_float(bits, a, b, world.tolerance)]
        if world.tolerance and root and root.name in _CANCELS:
            ways.append(is_close(bits, a, b, world.tolerance))
        if sides.zeros_are_alike:
            ways.append(every(is_zero(bits, a), is_zero(bits, b)))
        return some(*ways)

    for lane, exists in case.lanes(left.count):
        is_open = left.is_open(lane) if root and (root.summary.is_partial or not is_shared) else FALSE
        is_due, is_free = every(exists, world.left.path, negated(is_open)), sides.is_free(lane)
        for right in sides.rights:
            holds = implies(is_due, some(is_free, *(same(each, right, lane) for each in sides.lefts)))
            case.oblige("the two sides give different results", holds, ("left", left), ("right", right))
