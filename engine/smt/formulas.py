"""Formulas over unbounded integers: the one form that values, statics and conditions all take.

A 32-bit sum is `wrap(a + b, 32)`. Each formula knows bounds on its value, so it can be given to the solver
as bit vectors or as integers, and it can be evaluated. Equal formulas are one object, and sums are kept
in a normal form, so most of what a lowering carries over unchanged never reaches the solver.

This module has the polynomials and bit operations. logic.py adds conditions, and arithmetic.py the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from nirsat.engine.ir.closure import closure

_MAX_EXPANSION = 16  # terms that multiplying out may give


class Unknown(NamedTuple):
    name: str
    low: int
    high: int


class Sum(NamedTuple):
    constant: int
    factors: tuple[int, ...]  # one for each argument


_LESS_ONE = Sum(-1, (1,))


class Builtin(NamedTuple):
    name: str
    bits: int  # of the first operand
    result_bits: int


class Formula:
    """Its value lies from `low` to `high`. `number` counts formulas as they are made, so parts come first.

    `detail` is an Unknown, a Sum or a Builtin for the `op` of that name, and the width for a "wrap".
    """

    __slots__ = ("args", "detail", "high", "low", "number", "op")

    def __init__(self, op: str, args: tuple[Formula, ...], detail: Any, low: int, high: int) -> None:
        self.op, self.args, self.detail, self.low, self.high = op, args, detail, low, high
        self.number = len(_table)

    @property
    def value(self) -> int | None:
        return self.low if self.op == "const" else None

    def __bool__(self) -> bool:
        raise TypeError("a formula is neither true nor false before it is solved")

    def __add__(self, other: Operand) -> Formula:
        return sum_of([(self, 1), (lift(other), 1)])

    def __sub__(self, other: Operand) -> Formula:
        return sum_of([(self, 1), (lift(other), -1)])

    def __rsub__(self, other: int) -> Formula:
        return sum_of([(self, -1)], other)

    def __neg__(self) -> Formula:
        return 0 - self

    def __invert__(self) -> Formula:
        return -1 - self

    def __mul__(self, other: Operand) -> Formula:
        return _product(self, lift(other))

    def __and__(self, other: Operand) -> Formula:
        return _bitwise("&", self, lift(other))

    def __or__(self, other: Operand) -> Formula:
        return _bitwise("|", self, lift(other))

    def __xor__(self, other: Operand) -> Formula:
        return _bitwise("^", self, lift(other))

    def __lshift__(self, count: Operand) -> Formula:
        """The count must be small and not negative."""
        count = lift(count)
        if count.op == "const" or self is FALSE:
            return self * (1 << count.low)
        if self.op == "<<":
            return self.args[0] << self.args[1] + count
        return make("<<", (self, count), None, *_ends(self, 1 << count.low, 1 << count.high))

    def __rshift__(self, count: Operand) -> Formula:
        count = lift(count)
        if count is FALSE:
            return self
        if self.op == ">>" and count.op != "const" and self.args[1].op != "const":
            return self.args[0] >> self.args[1] + count
        if count.op == "const" and (simpler := _shifted_right(self, count.low)) is not None:
            return simpler
        ends = [end >> by for end in (self.low, self.high) for by in (count.low, count.high)]
        return make(">>", (self, count), None, min(ends), max(ends))

    __radd__ = __add__
    __rmul__ = __mul__


Operand: TypeAlias = Formula | int

_table: dict[object, Formula] = {}
_normal_forms: dict[tuple[Formula, int], Formula] = {}


def make(op: str, args: tuple[Formula, ...], detail: Any, low: int, high: int) -> Formula:
    """The one formula with these parts, which the caller has simplified and bounded."""
    if low == high:
        return lift(low)
    key = op, args, detail
    found = _table.get(key)
    if found is None:
        found = _table[key] = Formula(op, args, detail, low, high)
    return found


def lift(value: Operand) -> Formula:
    if isinstance(value, Formula):
        return value
    found = _table.get(value)
    if found is None:
        found = _table[value] = Formula("const", (), None, int(value), int(value))
    return found


FALSE, TRUE = lift(0), lift(1)


def forget() -> None:
    """Drops all formulas, so that the text of a query does not depend on what was proved before it."""
    _table.clear()
    _normal_forms.clear()
    _table.update({0: FALSE, 1: TRUE})


def unknown(name: str, low: int, high: int, *args: Operand) -> Formula:
    """Any number in the range. With arguments it is any function of them."""
    return make("unknown", tuple(map(lift, args)), Unknown(name, low, high), low, high)


def _ends(formula: Formula, low: int, high: int) -> tuple[int, int]:
    """Bounds on its product with a number from `low` to `high`."""
    ends = formula.low * low, formula.low * high, formula.high * low, formula.high * high
    return min(ends), max(ends)


def parts(formula: Formula) -> tuple[int, Iterable[tuple[Formula, int]]]:
    """As a sum: the constant, and each term with its factor."""
    if formula.op == "sum":
        return formula.detail.constant, zip(formula.args, formula.detail.factors, strict=True)
    return (formula.low, ()) if formula.op == "const" else (0, ((formula, 1),))


def sum_of(terms: Iterable[tuple[Formula, int]], constant: int = 0) -> Formula:
    factors: dict[Formula, int] = {}
    for term, factor in terms:
        if term.op == "const":
            constant += factor * term.low
        elif term.op == "sum":
            constant += factor * term.detail.constant
            for inner, times in zip(term.args, term.detail.factors, strict=True):
                factors[inner] = factors.get(inner, 0) + factor * times
        else:
            factors[term] = factors.get(term, 0) + factor
    args = sorted((term for term, factor in factors.items() if factor), key=order)
    if len(args) == 1 and not constant and factors[args[0]] == 1:
        return args[0]
    low = high = constant
    for term in args:
        factor = factors[term]
        low += factor * (term.low if factor > 0 else term.high)
        high += factor * (term.high if factor > 0 else term.low)
    return make("sum", tuple(args), Sum(constant, tuple([factors[term] for term in args])), low, high)


def _shifted_right(formula: Formula, count: int) -> Formula | None:
    """A simpler form of the shift, if there is one."""
    if formula.op == "wrap" and count < formula.detail:
        return wrap(formula.args[0] >> count, formula.detail - count)
    if formula.op == "<<" and formula.args[1].low >= count:
        return formula.args[0] << formula.args[1] - count
    if formula.op == ">>" and formula.args[1].op == "const":
        return formula.args[0] >> formula.args[1].low + count
    if formula.op != "sum":
        return None
    constant, terms = parts(formula)
    whole = [(term, factor >> count) for term, factor in terms if factor % (1 << count) == 0]
    if not whole and constant >> count == 0:
        return None
    high = sum_of(whole, constant >> count)
    return high + (formula - (high << count) >> count)


def order(formula: Formula) -> int:
    return formula.number


def total(terms: Iterable[Formula]) -> Formula:
    return sum_of((term, 1) for term in terms)


def _product(a: Formula, b: Formula) -> Formula:
    if a.op == "const" or b.op == "const":
        return sum_of([(b, a.low)] if a.op == "const" else [(a, b.low)])
    for shifted, other in ((a, b), (b, a)):
        if shifted.op == "<<":
            return shifted.args[0] * other << shifted.args[1]
    first, *rest = sorted((f for x in (a, b) for f in (x.args if x.op == "*" else (x,))), key=order)
    for factor in rest:
        first = make("*", (first, factor), None, *_ends(first, factor.low, factor.high))
    return first


def width(*formulas: Formula) -> tuple[int, bool]:
    """The bits that hold them all, and whether that is in two's complement."""
    low, high = min(f.low for f in formulas), max(f.high for f in formulas)
    if low >= 0:
        return max(high.bit_length(), 1), False
    return max(max(high, 0).bit_length(), (~low).bit_length()) + 1, True


def _bitwise(op: str, a: Formula, b: Formula) -> Formula:
    if a.op == "const" or (b.op != "const" and b.number < a.number):
        a, b = b, a
    if a.op == "const":
        return lift(a.low & b.low if op == "&" else a.low | b.low if op == "|" else a.low ^ b.low)
    if a is b:
        return FALSE if op == "^" else a
    if op == "&" and _is_low_mask(a) != _is_low_mask(b):
        mask, number = (a, b) if _is_low_mask(a) else (b, a)
        number = _reduce_under(number, mask)
        return FALSE if number is FALSE else make(op, (number, mask), None, 0, mask.high)
    if b.op == "const":
        if op == "&" and b.low >= 0 and b.low & (b.low + 1) == 0:
            return wrap(a, b.low.bit_length())
        if b.low == (-1 if op == "&" else 0):
            return a
    if op == "&" and (a.low >= 0 or b.low >= 0):
        return make(op, (a, b), None, 0, min(x.high for x in (a, b) if x.low >= 0))
    bits, is_signed = width(a, b)
    return make(op, (a, b), None, -(1 << bits - 1) if is_signed else 0, (1 << bits - is_signed) - 1)


def _is_low_mask(formula: Formula) -> bool:
    """Whether it is (1 << n) - 1, for an n that is not known."""
    return formula.op == "sum" and formula.detail == _LESS_ONE and is_one_bit(formula.args[0])


def is_one_bit(formula: Formula) -> bool:
    return formula.op == "<<" and formula.args[0] is TRUE


def _reduce_under(formula: Formula, mask: Formula) -> Formula:
    """A simpler number with the same bits under a low mask."""
    bits = mask.high.bit_length()
    constant, terms = parts(reduced(formula, bits))
    bare = ((t.args[0] if t.op == "&" and t.args[1] is mask else t, factor) for t, factor in terms)
    constant, terms = parts(reduced(sum_of(bare, constant), bits))
    return sum_of(((term, factor) for term, factor in terms if term is not mask.args[0]), constant)


def wrap(formula: Formula, bits: int) -> Formula:
    """The number modulo 2^bits."""
    if formula.low >= 0 and not formula.high >> bits:
        return formula
    formula = reduced(formula, bits)
    if formula.low >> bits == formula.high >> bits:
        return formula - (formula.low >> bits << bits)
    return make("wrap", (formula,), bits, 0, (1 << bits) - 1)


def reduced(formula: Formula, bits: int) -> Formula:
    """A polynomial in normal form that equals the formula modulo 2^bits."""
    if formula.op not in ("wrap", "sum", "*", "<<"):
        return formula
    if (formula, bits) not in _normal_forms:
        _normal_forms[formula, bits] = _expanded(formula, bits)
    return _normal_forms[formula, bits]


def _expanded(formula: Formula, bits: int) -> Formula:
    if formula.op == "wrap":
        return reduced(formula.args[0], bits) if formula.detail >= bits else formula
    if formula.op == "sum":
        constant, terms = parts(formula)
        # A factor that ends in zeros leaves so many fewer bits of its term to matter.
        needed = ((term, factor, bits - (factor & -factor).bit_length() + 1) for term, factor in terms)
        result = sum_of(((reduced(term, k), factor) for term, factor, k in needed if k > 0), constant)
    elif formula.op == "<<":
        result = sum_of((term << formula.args[1], factor) for term, factor in _terms(formula.args[0], bits))
    else:
        left, right = (_terms(arg, bits) for arg in formula.args)
        if len(left) * len(right) > _MAX_EXPANSION:
            return formula
        result = sum_of((a * b, m * n) for a, m in left for b, n in right)
    half = 1 << bits >> 1  # each factor becomes the one nearest to 0, so that x - y stays small
    constant, terms = parts(result)
    return sum_of(
        ((term, half - (half - factor) % (1 << bits)) for term, factor in terms), constant % (1 << bits)
    )


def _terms(formula: Formula, bits: int) -> list[tuple[Formula, int]]:
    constant, terms = parts(reduced(formula, bits))
    return [*terms, (TRUE, constant)] if constant else [*terms]


def below(*roots: Formula) -> Iterator[Formula]:
    """The formulas and all their parts, each after its own parts."""
    return iter(sorted(closure(roots, attrgetter("args")), key=order))


def unknowns_in(*roots: Formula) -> list[Formula]:
    return [part for part in below(*roots) if part.op == "unknown"]
