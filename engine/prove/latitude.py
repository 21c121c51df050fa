"""Results that an operation leaves open: the bits of a NaN, and whatever it gives outside its domain."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import Case, Vector
from nirsat.engine.smt.alu import with_any_nan
from nirsat.engine.smt.formulas import Formula, unknown
from nirsat.engine.smt.logic import select


def as_float(case: Case, call: Call, result: Vector) -> Vector:
    """The result of an operation on floats, which is any NaN where it is one."""
    numbers = result.as_numbers

    def lane(k: Formula) -> Formula:
        operands = [operand.as_numbers[k] for operand in call.vectors() if call.op.lanewise]
        return with_any_nan(call.op.name, case.concrete(result.bits), numbers[k], operands or [k, numbers[k]])

    loose = Vector(result.bits, result.count, lane)
    loose.as_numbers, loose.is_float, loose.is_open = numbers, True, result.is_open
    return loose


def moved(build: Callable[..., Vector], *operands: Vector) -> Vector:
    """For an operation that only moves lanes about, and so needs no NaN's bits to give a number."""
    result = build(*operands)
    if any(operand.as_numbers is not operand for operand in operands):
        result.as_numbers = build(*(operand.as_numbers for operand in operands))
    return result


def where_defined(
    name: str,
    result: Vector,
    is_defined: Callable[[Formula], Formula],
    key: Callable[[Formula], Sequence[Formula]],
) -> Vector:
    """Elsewhere a lane is any value, though the same one for the same `key`."""

    def lane(k: Formula) -> Formula:
        label = f"what {name} gives where it is undefined"
        anything = unknown(label, 0, (1 << result.bits.high) - 1, *key(k))
        return select(is_defined(k), result[k], anything)

    partial = Vector(result.bits, result.count, lane)
    partial.is_open = lambda k: select(is_defined(k), 0, 1)
    return partial
