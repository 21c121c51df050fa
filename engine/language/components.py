"""Numbers that differ by component, as `#[c]` binds them.

Such a number is an `if` on a symbol for the component, so that all arithmetic applies to it as it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from nirsat.engine.ir.ops import COUNTS
from nirsat.engine.language.statics import arith, unknowns
from nirsat.engine.language.terms import Arith, Static, Sym

_POSITIONS = {count: Sym(f"a component of {count}") for count in COUNTS[1:]}


def by_component(numbers: Sequence[Static]) -> Static:
    position, chosen = _POSITIONS[len(numbers)], numbers[-1]
    for k in reversed(range(len(numbers) - 1)):
        chosen = arith("if", arith("==", position, k), numbers[k], chosen)
    return chosen


def counts_in(number: Static) -> list[int]:
    """The lengths of the vectors that it is computed from. A plain number has none."""
    parts = set(unknowns(number))
    return [count for count, position in _POSITIONS.items() if position in parts]


def component(number: Static, k: Static) -> Static:
    if isinstance(number, Arith):
        return arith(number.op, *(component(arg, k) for arg in number.args))
    return k if number in _POSITIONS.values() else number


def components(number: Static) -> list[Static]:
    """A plain number has one."""
    return [component(number, k) for k in range(max(counts))] if (counts := counts_in(number)) else [number]


def in_every_component(test: Static) -> Static:
    return reduce(partial(arith, "&&"), components(test))
