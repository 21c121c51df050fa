"""Whether two floats are the same but for rounding."""

from __future__ import annotations

import math
from collections import Counter
from fractions import Fraction
from typing import TypeAlias

from nirsat.engine.ir.floats import decoder, encoder
from nirsat.engine.prove.lookup import in_32_bits
from nirsat.engine.smt import alu
from nirsat.engine.smt.formulas import Formula, lift
from nirsat.engine.smt.logic import some

_MOST_TERMS = 16
_DEEPEST = 12  # operations
_ABSOLUTE, _RELATIVE = 2.0**-10, 2.0**-20  # of a position in texels; devices filter in steps of 2^-8

_Product: TypeAlias = tuple[Fraction, frozenset[tuple[Formula, int]]]  # a number, and powers of other floats


def differ_by_rounding(a: Formula, b: Formula) -> bool:
    """Whether both multiply out to the same sum of products, with no term cancelling another.

    Unless something overflows or underflows, each operation then errs by at most an ulp of the terms' sizes.
    """
    return Counter(_terms(a, _DEEPEST)) == Counter(_terms(b, _DEEPEST))


def _terms(value: Formula, depth: int) -> list[_Product]:
    if value.op == "const" and math.isfinite(number := decoder(32)(value.low)):
        return [(Fraction(number), frozenset())] if number else []
    whole = [(Fraction(1), frozenset({(value, 1)}))]
    op = value.detail.name if value.op == "builtin" and value.detail.bits == 32 and depth else ""
    if op not in ("fadd", "fmul", "ffma", "fdiv"):
        return whole
    first, second, *addend = (_terms(operand, depth - 1) for operand in value.args)
    if op == "fadd":
        terms = first + second
    elif op == "fdiv":
        terms = [_times(term, second[0], -1) for term in first] if len(second) == 1 else whole
    else:
        terms = [_times(x, y, 1) for x in first for y in second] + (addend[0] if addend else [])
    return terms if len(terms) <= _MOST_TERMS else whole


def _times(a: _Product, b: _Product, power: int) -> _Product:
    powers = Counter(dict(a[1]))
    powers.update({factor: power * own for factor, own in b[1]})
    return a[0] * b[0] ** power, frozenset(item for item in powers.items() if item[1])


def are_near(a: Formula, b: Formula) -> Formula:
    """Of two positions in texels: whether rounding might be all that parts them."""
    absolute, relative = (lift(encoder(32)(bound)) for bound in (_ABSOLUTE, _RELATIVE))
    allowed = in_32_bits("fadd", in_32_bits("fmul", in_32_bits("fabs", a), relative), absolute)
    gap = in_32_bits("fabs", in_32_bits("fsub", a, b))
    return some(alu.same_float(32, a, b), alu.lane("fge", 32, 1, allowed, gap))
