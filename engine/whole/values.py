"""A program's values as formulas, and the arithmetic on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from nirsat.engine.interpreter.alu import LANEWISE
from nirsat.engine.interpreter.open_results import promises
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr
from nirsat.engine.smt import alu
from nirsat.engine.smt.arithmetic import signed
from nirsat.engine.smt.formulas import FALSE, Formula, Operand, lift, unknown, wrap
from nirsat.engine.smt.logic import less, select, some

Lanes: TypeAlias = tuple[Formula, ...]

_TOKEN_BITS = 96  # more than any value has


class Lane(NamedTuple):
    number: Formula
    has_wrapped: Formula = FALSE  # it comes from arithmetic that broke its `nsw` or `nuw`


class Value(NamedTuple):
    bits: int
    lanes: tuple[Lane, ...]

    @property
    def numbers(self) -> Lanes:
        return tuple(lane.number for lane in self.lanes)


NOTHING = Value(0, ())


def value_of(bits: int, numbers: Iterable[Operand]) -> Value:
    return Value(bits, tuple(Lane(lift(number)) for number in numbers))


def any_value(name: str, bits: int, count: int, *args: Operand) -> Value:
    """Any function of the arguments."""
    return value_of(bits, (unknown(f"{name} {k}/{count}", 0, mask(bits), *args) for k in range(count)))


def token(name: str, *args: Operand) -> Formula:
    """Stands for something that is no number, such as the content of a memory."""
    return unknown(name, 0, mask(_TOKEN_BITS), *args)


def is_token(formula: Formula) -> bool:
    return formula.op in ("unknown", "if") and formula.high == mask(_TOKEN_BITS)


def choice(condition: Formula, a: Formula, b: Formula) -> Formula:
    """`select`, without a second test of the same condition in an arm."""
    if condition.op == "not":
        condition, a, b = condition.args[0], b, a
    a, b = (x.args[k] if x.op == "if" and x.args[0] is condition else x for k, x in ((1, a), (2, b)))
    return select(condition, a, b)


def chosen(condition: Formula, a: Value, b: Value) -> Value:
    return Value(
        a.bits, tuple(_chosen(Lane(condition), *pair) for pair in zip(a.lanes, b.lanes, strict=True))
    )


def _chosen(condition: Lane, a: Lane, b: Lane) -> Lane:
    number, has_wrapped = (choice(condition.number, x, y) for x, y in zip(a, b, strict=True))
    return Lane(number, some(condition.has_wrapped, has_wrapped))


def computed(op: str, bits: int, count: int, operands: Sequence[Value]) -> Value | None:
    """None unless it is built-in arithmetic."""
    columns = zip(*(operand.lanes for operand in operands), strict=True)
    if op == "mov":
        return operands[0]
    if op == f"vec{count}":
        return Value(bits, tuple(operand.lanes[0] for operand in operands))
    if op == "bcsel":
        return Value(bits, tuple(_chosen(*column) for column in columns))
    if op in LANEWISE:
        return Value(bits, tuple(_lane(op, operands[0].bits, bits, column) for column in columns))
    if op in alu.HORIZONTAL:
        has_wrapped = some(*(lane.has_wrapped for operand in operands for lane in operand.lanes))
        numbers = alu.HORIZONTAL[op](operands[0].bits, *(operand.numbers for operand in operands))
        return Value(bits, tuple(Lane(number, has_wrapped) for number in numbers))
    return None


def _lane(op: str, bits: int, result_bits: int, operands: Sequence[Lane]) -> Lane:
    numbers = [operand.number for operand in operands]
    is_sum = op in ("ior", "ixor") and bits > 1 and (_lies_below(*numbers) or _lies_below(*numbers[::-1]))
    number = alu.lane("iadd" if is_sum else op, bits, result_bits, *numbers)
    if op in alu.DOMAINS:
        anything = unknown(f"{op} outside its domain", 0, mask(result_bits), *numbers)
        number = select(alu.DOMAINS[op](bits, *numbers), number, anything)
    wrapped = [operand.has_wrapped for operand in operands if operand.has_wrapped is not FALSE]
    return Lane(number, some(*wrapped) if wrapped else FALSE)


def _lies_below(low: Formula, high: Formula) -> bool:
    """Whether the second ends in as many zeros as the first has bits."""
    return wrap(high, low.high.bit_length()) is FALSE


def as_promised(instr: Instr, operands: Sequence[Value], result: Value) -> Value:
    """Marks the lanes in which the instruction breaks its promise not to wrap."""
    lanes = list(result.lanes)
    for promise in promises(instr):
        for k, (a, b) in enumerate(zip(operands[0].numbers, operands[1].numbers, strict=True)):
            lanes[k] = Lane(
                lanes[k].number, some(lanes[k].has_wrapped, _wraps(instr, promise == "nsw", a, b))
            )
    return Value(result.bits, tuple(lanes))


def _wraps(instr: Instr, is_signed: bool, a: Formula, b: Formula) -> Formula:
    bits = instr.bits
    x, y = (signed(a, bits), signed(b, bits)) if is_signed else (a, b)
    if instr.op == "ishl":
        exact = x << (b & bits - 1)
    else:
        exact = x * y if instr.op == "imul" else x + y if instr.op == "iadd" else x - y
    lowest = -(1 << bits - 1) if is_signed else 0
    return some(less(exact, lowest), less(lowest + mask(bits), exact))
