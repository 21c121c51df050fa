"""Float arithmetic that never rounds, as z3 terms. It keeps NaN, the infinities and the sign of zero."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import z3  # type: ignore[import-untyped]

Truth: TypeAlias = Any  # z3 has no types


class Real(NamedTuple):
    is_nan: Truth
    is_infinite: Truth  # unless it is a NaN
    is_negative: Truth
    value: Any  # unless it is either

    @property
    def is_zero(self) -> Truth:
        return z3.And(z3.Not(self.is_nan), z3.Not(self.is_infinite), self.value == 0)


def _signed(is_nan: Truth, is_infinite: Truth, sign: Truth, value: Any) -> Real:
    """`sign` is for a zero or an infinity."""
    return Real(is_nan, is_infinite, z3.If(z3.Or(is_infinite, value == 0), sign, value < 0), value)


def any_real() -> Real:
    return _signed(z3.FreshBool(), z3.FreshBool(), z3.FreshBool(), z3.FreshReal())


def exactly(number: float) -> Real:
    truths = math.isnan(number), math.isinf(number), math.copysign(1, number) < 0
    is_nan, is_infinite, is_negative = map(z3.BoolVal, truths)
    return Real(
        is_nan, is_infinite, is_negative, z3.RealVal(Fraction(number) if math.isfinite(number) else 0)
    )


def same(a: Real, b: Real) -> Truth:
    sizes = z3.If(a.is_infinite, b.is_infinite, z3.And(z3.Not(b.is_infinite), a.value == b.value))
    return z3.If(a.is_nan, b.is_nan, z3.And(z3.Not(b.is_nan), a.is_negative == b.is_negative, sizes))


def _select(condition: Truth, a: Real, b: Real) -> Real:
    return Real(*(z3.If(condition, x, y) for x, y in zip(a, b, strict=True)))


def _negation(a: Real) -> Real:
    return a._replace(is_negative=z3.Not(a.is_negative), value=-a.value)


def _sum(a: Real, b: Real) -> Real:
    is_nan = z3.Or(a.is_nan, b.is_nan, z3.And(a.is_infinite, b.is_infinite, a.is_negative != b.is_negative))
    of_zero = z3.And(a.is_negative, b.is_negative)
    sign = z3.If(a.is_infinite, a.is_negative, z3.If(b.is_infinite, b.is_negative, of_zero))
    return _signed(is_nan, z3.Or(a.is_infinite, b.is_infinite), sign, a.value + b.value)


def _product(a: Real, b: Real) -> Real:
    is_nan = z3.Or(a.is_nan, b.is_nan, z3.And(a.is_infinite, b.is_zero), z3.And(a.is_zero, b.is_infinite))
    return Real(
        is_nan, z3.Or(a.is_infinite, b.is_infinite), a.is_negative != b.is_negative, a.value * b.value
    )


def _reciprocal(a: Real) -> Real:
    return a._replace(is_infinite=a.is_zero, value=z3.If(z3.Or(a.is_infinite, a.value == 0), 0, 1 / a.value))


def _root(a: Real) -> Real:
    is_nan = z3.Or(a.is_nan, z3.And(a.is_negative, z3.Not(a.is_zero)))
    return a._replace(is_nan=is_nan, value=z3.Sqrt(z3.If(a.value < 0, 0, a.value)))


def _is_ordered(a: Real, b: Real) -> Truth:
    return z3.Not(z3.Or(a.is_nan, b.is_nan))


def _is_less(a: Real, b: Real) -> Truth:
    below_other = z3.And(a.is_negative, z3.Not(z3.And(b.is_infinite, b.is_negative)))
    holds = z3.If(a.is_infinite, below_other, z3.If(b.is_infinite, z3.Not(b.is_negative), a.value < b.value))
    return z3.And(_is_ordered(a, b), holds)


def _is_equal(a: Real, b: Real) -> Truth:
    return z3.And(_is_ordered(a, b), z3.Not(_is_less(a, b)), z3.Not(_is_less(b, a)))


def _minimum(a: Real, b: Real) -> Real:
    return _select(z3.Or(b.is_nan, _is_less(a, b), z3.And(_is_equal(a, b), a.is_negative)), a, b)


def _maximum(a: Real, b: Real) -> Real:
    return _negation(_minimum(_negation(a), _negation(b)))


# Each takes and gives a Real for a float, and a Truth for a bit.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "fneg": _negation,
    "fabs": lambda a: _select(a.is_negative, _negation(a), a),
    "fadd": _sum,
    "fsub": lambda a, b: _sum(a, _negation(b)),
    "fmul": _product,
    "frcp": _reciprocal,
    "fsqrt": _root,
    "frsq": lambda a: _reciprocal(_root(a)),
    "fdiv": lambda a, b: _product(a, _reciprocal(b)),
    "ffma": lambda a, b, c: _sum(_product(a, b), c),
    "flrp": lambda a, b, t: _sum(_product(a, _sum(exactly(1), _negation(t))), _product(b, t)),
    "fmin": _minimum,
    "fmax": _maximum,
    "fsat": lambda a: _minimum(_maximum(a, exactly(0)), exactly(1)),
    "flt": _is_less,
    "fge": lambda a, b: z3.And(_is_ordered(a, b), z3.Not(_is_less(a, b))),
    "feq": _is_equal,
    "fneu": lambda a, b: z3.Not(_is_equal(a, b)),
    **{f"b2f{bits}": lambda a: _select(a, exactly(1), exactly(0)) for bits in (16, 32, 64)},
    "bcsel": _select,
}
LOGIC: dict[str, Callable[..., Truth]] = {"iand": z3.And, "ior": z3.Or, "inot": z3.Not, "bcsel": z3.If}
