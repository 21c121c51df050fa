"""The operations on formulas that need conditions: division, magnitudes and extremes."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.interpreter.alu import lanewise
from nirsat.engine.language.statics import MAX_SHIFT
from nirsat.engine.smt.formulas import TRUE, Builtin, Formula, Operand, is_one_bit, lift, make, order, wrap
from nirsat.engine.smt.logic import at_most, differs, equal, every, less, negated, select, some


def builtin(name: str, bits: int, result_bits: int, *args: Formula) -> Formula:
    """A lane of an ALU operation that integer arithmetic does not spell out, as the interpreter computes it."""
    if all(arg.op == "const" for arg in args):
        return lift(lanewise(name, bits)(*(arg.low for arg in args)))
    return make("builtin", args, Builtin(name, bits, result_bits), 0, (1 << result_bits) - 1)


def signed(formula: Formula, bits: int) -> Formula:
    """A bit pattern, read in two's complement."""
    return formula - (formula >> bits - 1 << bits)


def quotient(a: Formula, b: Operand) -> Formula:
    """Rounded toward zero. A divisor below 1 counts as 1."""
    b = maximum(b, 1)
    if a.low < 0:
        size = quotient(magnitude(a), b)
        return select(less(a, 0), -size, size)
    if b.op == "const" and b.low & (b.low - 1) == 0:
        return a >> b.low.bit_length() - 1
    return make("/", (a, b), None, a.low // b.high, a.high // b.low)


def remainder(a: Formula, b: Operand) -> Formula:
    """What `quotient` leaves."""
    b = maximum(b, 1)
    if a.low < 0:
        size = remainder(magnitude(a), b)
        return select(less(a, 0), -size, size)
    if b.op == "const" and (a.op == "const" or b.low & (b.low - 1) == 0):
        return lift(a.low % b.low) if a.op == "const" else a & b.low - 1
    return make("%", (a, b), None, 0, min(a.high, b.high - 1))


def magnitude(a: Formula) -> Formula:
    if a.low >= 0 or a.high <= 0:
        return a if a.low >= 0 else -a
    return make("if", (less(a, 0), -a, a), None, 0, max(a.high, -a.low))


def bit_length(a: Formula) -> Formula:
    a = magnitude(a)
    for top in filter(is_one_bit, a.args if a.op == "sum" else ()):
        if (a - top).low >= 0 and less(a - top, top) is TRUE:
            return top.args[1] + 1
    return make("bit_length", (a,), None, a.low.bit_length(), a.high.bit_length())


def minimum(a: Operand, b: Operand) -> Formula:
    a, b = sorted((lift(a), lift(b)), key=order)
    if a.high <= b.low or b.high <= a.low or a is b:
        return a if a.high <= b.low else b
    return make("min", (a, b), None, min(a.low, b.low), min(a.high, b.high))


def maximum(a: Operand, b: Operand) -> Formula:
    a, b = sorted((lift(a), lift(b)), key=order)
    if a.high <= b.low or b.high <= a.low or a is b:
        return b if a.high <= b.low else a
    return make("max", (a, b), None, max(a.low, b.low), max(a.high, b.high))


def clamp(a: Formula, low: int, high: int) -> Formula:
    return minimum(maximum(a, low), high)


# By a formula's `op`: what builds it again from other arguments.
BUILDERS: dict[str, Callable[..., Formula]] = {
    "*": Formula.__mul__,
    "/": quotient,
    "%": remainder,
    "&": Formula.__and__,
    "|": Formula.__or__,
    "^": Formula.__xor__,
    "<<": Formula.__lshift__,
    ">>": Formula.__rshift__,
    "==": equal,
    "<": less,
    "not": negated,
    "all": every,
    "if": select,
    "min": minimum,
    "max": maximum,
    "bit_length": bit_length,
}

# The operations of the rule language, as language/statics.py defines them.
STATIC_OPERATIONS: dict[str, Callable[..., Formula]] = {
    **BUILDERS,
    "+": Formula.__add__,
    "-": Formula.__sub__,
    "<<": lambda a, b: a << clamp(b, 0, MAX_SHIFT),
    ">>": lambda a, b: a >> clamp(b, 0, MAX_SHIFT),
    "ones": lambda a: builtin("bit_count", 32, 6, wrap(a, 32)),
    "!=": differs,
    "<=": at_most,
    "&&": every,
    "||": some,
}
