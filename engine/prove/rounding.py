"""Whether two floats are the same but for rounding."""

from __future__ import annotations

from collections import Counter
from fractions import Fraction
from itertools import chain, product, starmap
from typing import NamedTuple

from nirsat.engine.ir.floats import decoder, encoder
from nirsat.engine.prove.lookup import SIZE, in_32_bits
from nirsat.engine.smt import alu
from nirsat.engine.smt.formulas import Formula, lift, order
from nirsat.engine.smt.logic import some

_MOST_TERMS = 16
_DEEPEST = 12  # operations
_ABSOLUTE, _RELATIVE = 2.0**-10, 2.0**-20  # of a position in texels; devices filter in steps of 2^-8


class _Product(NamedTuple):
    number: Fraction
    above: tuple[Formula, ...] = ()  # the other factors, in a fixed order
    below: tuple[Formula, ...] = ()  # the divisors


def differ_by_rounding(a: Formula, b: Formula) -> bool:
    """Whether both multiply out to the same sum of products, in which nothing but a texture's size cancels.

    Unless something overflows or underflows, each operation then errs by at most an ulp of the terms' sizes.
    """
    ours, theirs = (
        Counter(x for x in _terms(side, _DEEPEST) if x != _Product(Fraction(0))) for side in (a, b)
    )
    return ours == theirs


def _terms(value: Formula, depth: int) -> list[_Product]:
    if value.op == "const" and (
        not (number := decoder(32)(value.low)) or _RELATIVE <= abs(number) <= 1 / _RELATIVE
    ):
        return [_Product(Fraction(number))]
    whole = [_Product(Fraction(1), (value,))]
    op = value.detail.name if value.op == "builtin" and value.detail.bits == 32 and depth else ""
    if op not in ("fadd", "fmul", "ffma", "fdiv"):
        return whole
    first, second, *addend = (_terms(operand, depth - 1) for operand in value.args)
    if op == "fdiv":
        if len(second) > 1 or not (divisor := second[0]).number:
            return whole
        second = [_Product(1 / divisor.number, divisor.below, divisor.above)]
    terms = first + second if op == "fadd" else [*starmap(_times, product(first, second)), *chain(*addend)]
    return terms if len(terms) <= _MOST_TERMS else whole


def _times(a: _Product, b: _Product) -> _Product:
    above, below = Counter(a.above + b.above), Counter(a.below + b.below)
    sizes = Counter(filter(_is_size, (above & below).elements()))
    return _Product(
        a.number * b.number, *(tuple(sorted((x - sizes).elements(), key=order)) for x in (above, below))
    )


def _is_size(factor: Formula) -> bool:
    """Any other factor might be 0 or infinite."""
    is_converted = factor.op == "builtin" and factor.detail.name == "u2f32"
    return is_converted and factor.args[0].op == "unknown" and factor.args[0].detail.name == SIZE


def are_near(a: Formula, b: Formula) -> Formula:
    """Of two positions in texels: whether rounding might be all that parts them."""
    absolute, relative = (lift(encoder(32)(bound)) for bound in (_ABSOLUTE, _RELATIVE))
    allowed = in_32_bits("fadd", in_32_bits("fmul", in_32_bits("fabs", a), relative), absolute)
    gap = in_32_bits("fabs", in_32_bits("fsub", a, b))
    return some(alu.same_float(32, a, b), alu.lane("fge", 32, 1, allowed, gap))
