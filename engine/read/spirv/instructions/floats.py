"""Float functions that NIR has no operation for, made from those that it has.

They keep to OpenCL's error bounds wherever fexp2, flog2, fsin, fcos and fpow are good to about an ulp.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from nirsat.engine.ir.program import Instr
from nirsat.engine.read.spirv.cfg.builder import Builder, Operand, float_value
from nirsat.engine.read.spirv.refusal import Refusal

SPECIAL = frozenset(["inf", "nan"])
INFINITY, NAN = math.inf, math.nan

LN_2 = Fraction("0.693147180559945309417232121458176568")
LN_10 = Fraction("2.302585092994045684017991454684364208")
PI = Fraction("3.141592653589793238462643383279502884")


def fraction_bits(bits: int) -> int:
    if bits < 16:
        raise Refusal("a type is not a float")
    return {16: 10, 32: 23, 64: 52}[bits]


def largest(bits: int) -> float:
    return float_value((1 << bits - 1) - (1 << fraction_bits(bits)) - 1, bits)


def is_nan(b: Builder, x: Instr) -> Instr:
    return b.fneu(x, x, flags=SPECIAL)


def is_infinite(b: Builder, x: Instr) -> Instr:
    return b.feq(b.fabs(x), INFINITY, flags=SPECIAL)


def is_finite(b: Builder, x: Instr) -> Instr:
    return b.flt(b.fabs(x), INFINITY, flags=SPECIAL)


def is_normal(b: Builder, x: Instr) -> Instr:
    return b.iand(is_finite(b, x), b.uge(b.fabs(x), 1 << fraction_bits(x.bits)))


def copy_sign(b: Builder, size: Operand, sign: Instr) -> Instr:
    top = 1 << sign.bits - 1
    return b.ior(b.iand(b.like(sign, size), top - 1), b.iand(sign, top))


def times_sign(b: Builder, x: Instr, sign: Instr) -> Instr:
    return b.ixor(x, b.iand(sign, 1 << sign.bits - 1))


def is_odd(b: Builder, x: Instr) -> Instr:
    return b.feq(b.ffract(b.fmul(b.fabs(x), 0.5)), 0.5)


def _two_parts(b: Builder, number: Fraction, bits: int) -> tuple[float, float]:
    """The nearest float, and what it lacks."""
    high = float_value(b.constant(bits, float(number)).values[0], bits)
    return high, float(number - Fraction(high))


def _polynomial(b: Builder, x: Instr, coefficients: Sequence[float]) -> Instr:
    total = b.like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = b.ffma(total, x, coefficient)
    return total


def scaled(b: Builder, x: Instr, factor: Fraction) -> Instr:
    """The product with a constant, rounded about once."""
    high, low = _two_parts(b, factor, x.bits)
    is_plain = b.iand(is_finite(b, x), b.fneu(x, 0.0))
    return b.bcsel(is_plain, b.ffma(x, high, b.fmul(x, low)), x)


# Exponentials and logarithms.


def exponential(b: Builder, x: Instr, log2_of_base: Fraction = 1 / LN_2) -> Instr:
    high, low = _two_parts(b, log2_of_base, x.bits)
    power = b.fmul(x, high)
    lost = b.ffma(x, low, b.ffma(x, high, b.fneg(power)))
    rough = b.fexp2(power)
    is_plain = b.iand(b.flt(0.0, rough), b.flt(rough, INFINITY))
    return b.bcsel(is_plain, b.ffma(rough, b.fmul(lost, float(LN_2)), rough), rough)


def logarithm(b: Builder, x: Instr) -> Instr:
    return scaled(b, b.flog2(x), LN_2)


def expm1(b: Builder, x: Instr) -> Instr:
    terms = [1 / math.factorial(k) for k in range(2, 20 if x.bits == 64 else 12)]
    series = b.ffma(b.fmul(x, x), _polynomial(b, x, terms), x)
    return copy_sign(b, b.bcsel(b.flt(b.fabs(x), 1.0), series, b.fsub(exponential(b, x), 1.0)), x)


def log1p(b: Builder, x: Instr) -> Instr:
    total = b.fadd(x, 1.0)
    lost = b.fdiv(b.fsub(x, b.fsub(total, 1.0)), total)
    high, low = _two_parts(b, LN_2, x.bits)
    log2 = b.flog2(total)
    mended = b.bcsel(is_finite(b, log2), b.ffma(log2, high, b.ffma(log2, low, lost)), log2)
    series = b.fmul(x, _polynomial(b, x, [1.0, -1 / 2, 1 / 3]))
    return b.bcsel(b.flt(b.fabs(x), 2.0 ** -(fraction_bits(x.bits) // 2)), series, mended)


def power(b: Builder, x: Instr, y: Instr) -> Instr:
    """C's pow, which also takes negative bases."""
    size = b.fabs(x)
    result = b.bcsel(is_odd(b, y), times_sign(b, power_of_size(b, size, y), x), power_of_size(b, size, y))
    is_complex = b.iand(b.iand(b.flt(x, 0.0), is_finite(b, x)), b.fneu(b.ftrunc(y), y))
    return b.bcsel(is_complex, NAN, result)


def power_of_size(b: Builder, size: Instr, y: Instr) -> Instr:
    """fpow is only trusted with finite operands and a positive base."""
    is_plain = b.iand(b.iand(b.flt(0.0, size), is_finite(b, size)), is_finite(b, y))
    result = b.bcsel(is_plain, b.fpow(size, y), b.fexp2(b.fmul(y, b.flog2(size))))
    return b.bcsel(b.ior(b.feq(size, 1.0), b.feq(y, 0.0)), 1.0, result)


def positive_power(b: Builder, x: Instr, y: Instr) -> Instr:
    """OpenCL's powr: exp2(y * log2(x)), with that formula's NaNs."""
    return b.bcsel(is_nan(b, b.fmul(y, b.flog2(x))), NAN, power_of_size(b, b.fabs(x), y))


def _with_parity(b: Builder, size: Instr, x: Instr, n: Instr) -> Instr:
    return b.bcsel(b.ine(b.iand(n, 1), 0), times_sign(b, size, x), size)


def integer_power(b: Builder, x: Instr, n: Instr) -> Instr:
    # A float cannot hold every n, but it can hold both of these parts.
    low = b.bcsel(b.ult(b.iabs(n), 1 << 24), 0, b.irem(n, 256))
    parts = (power_of_size(b, b.fabs(x), b.alu(f"i2f{x.bits}", part)) for part in (b.isub(n, low), low))
    return _with_parity(b, b.fmul(*parts), x, n)


def root(b: Builder, x: Instr, n: Instr) -> Instr:
    degree, size = b.alu(f"i2f{x.bits}", n), b.fabs(x)
    exponent = b.frcp(degree)
    rough = power_of_size(b, size, exponent)
    lost = b.fmul(b.fmul(b.ffma(b.fneg(degree), exponent, 1.0), exponent), logarithm(b, size))
    result = b.bcsel(b.iand(is_finite(b, lost), is_finite(b, rough)), b.ffma(rough, lost, rough), rough)
    has_none = b.ior(b.ieq(n, 0), b.iand(b.flt(x, 0.0), b.ieq(b.iand(n, 1), 0)))
    return b.bcsel(has_none, NAN, _with_parity(b, result, x, n))


def hypot(b: Builder, x: Instr, y: Instr) -> Instr:
    exponent = b.frexp_exp(b.fmax(b.fabs(x), b.fabs(y)))
    p, q = (b.ldexp(side, b.ineg(exponent)) for side in (x, y))
    result = b.ldexp(b.fsqrt(b.ffma(p, p, b.fmul(q, q))), exponent)
    return b.bcsel(b.ior(is_infinite(b, x), is_infinite(b, y)), INFINITY, result)


# Hyperbolic functions.


def _half_exponential(b: Builder, size: Instr) -> Instr:
    """exp(size) / 2, also where exp(size) overflows."""
    root_ = exponential(b, b.fmul(size, 0.5))
    return b.fmul(b.fmul(root_, 0.5), root_)


def sinh(b: Builder, x: Instr) -> Instr:
    size = b.fabs(x)
    t = expm1(b, size)
    result = b.fmul(b.fadd(t, b.fdiv(t, b.fadd(t, 1.0))), 0.5)
    return copy_sign(b, b.bcsel(is_infinite(b, t), _half_exponential(b, size), result), x)


def cosh(b: Builder, x: Instr) -> Instr:
    size = b.fabs(x)
    t = exponential(b, size)
    return b.bcsel(is_infinite(b, t), _half_exponential(b, size), b.ffma(t, 0.5, b.fdiv(0.5, t)))


def tanh(b: Builder, x: Instr) -> Instr:
    t = expm1(b, b.fmul(b.fabs(x), 2.0))
    return copy_sign(b, b.bcsel(is_infinite(b, t), 1.0, b.fdiv(t, b.fadd(t, 2.0))), x)


def _unless_huge(b: Builder, x: Instr, result: Instr) -> Instr:
    """Where x * x swamps 1, asinh and acosh are log(2x)."""
    is_huge = b.flt(2.0 ** (fraction_bits(x.bits) // 2 + 2), x)
    return b.bcsel(is_huge, b.fadd(logarithm(b, x), float(LN_2)), result)


def asinh(b: Builder, x: Instr) -> Instr:
    size, square = b.fabs(x), b.fmul(x, x)
    excess = b.fdiv(square, b.fadd(b.fsqrt(b.ffma(x, x, 1.0)), 1.0))
    return copy_sign(b, _unless_huge(b, size, log1p(b, b.fadd(size, excess))), x)


def acosh(b: Builder, x: Instr) -> Instr:
    t = b.fsub(x, 1.0)
    result = log1p(b, b.fadd(t, b.fsqrt(b.ffma(t, t, b.fadd(t, t)))))
    return b.bcsel(b.flt(x, 1.0), NAN, _unless_huge(b, x, result))


def atanh(b: Builder, x: Instr) -> Instr:
    size = b.fabs(x)
    return copy_sign(b, b.fmul(log1p(b, b.fdiv(b.fadd(size, size), b.fsub(1.0, size))), 0.5), x)


# Circular functions.


def tan(b: Builder, x: Instr) -> Instr:
    return b.fdiv(b.fsin(x), b.fcos(x))


def atan2(b: Builder, y: Instr, x: Instr) -> Instr:
    height, width = b.fabs(y), b.fabs(x)
    is_steep = b.flt(width, height)
    ratio = b.fdiv(b.bcsel(is_steep, width, height), b.bcsel(is_steep, height, width))
    ratio = b.bcsel(b.feq(height, width), b.bcsel(b.feq(height, 0.0), b.like(ratio, 0.0), 1.0), ratio)
    # Past a half, measuring from 45 degrees keeps the series short.
    is_far = b.flt(0.5, ratio)
    t = b.bcsel(is_far, b.fdiv(b.fsub(ratio, 1.0), b.fadd(ratio, 1.0)), ratio)
    square = b.fmul(t, t)
    terms = [(-1) ** k / (2 * k + 1) for k in range(1, fraction_bits(x.bits) // 2)]
    angle = b.ffma(b.fmul(t, square), _polynomial(b, square, terms), t)
    angle = b.bcsel(is_far, b.fadd(angle, math.pi / 4), angle)
    angle = b.bcsel(is_steep, b.fsub(math.pi / 2, angle), angle)
    return copy_sign(b, b.bcsel(b.ilt(x, 0), b.fsub(math.pi, angle), angle), y)


def atan(b: Builder, x: Instr) -> Instr:
    return atan2(b, x, b.like(x, 1.0))


def _other_side(b: Builder, x: Instr) -> Instr:
    return b.fsqrt(b.ffma(b.fneg(x), x, 1.0))


def asin(b: Builder, x: Instr) -> Instr:
    return atan2(b, x, _other_side(b, x))


def acos(b: Builder, x: Instr) -> Instr:
    return atan2(b, _other_side(b, x), x)


def _half_turns(b: Builder, x: Instr) -> tuple[Instr, Instr, Instr]:
    """The sine and cosine of pi times |x|'s distance from the nearest integer, and whether that is odd."""
    nearest = b.fround_even(b.fabs(x))
    rest = b.fsub(b.fabs(x), nearest)
    sine, cosine = (b.fsin(scaled(b, turns, PI)) for turns in (rest, b.fsub(0.5, b.fabs(rest))))
    return sine, cosine, is_odd(b, nearest)


def sinpi(b: Builder, x: Instr) -> Instr:
    sine, _, odd = _half_turns(b, x)
    return times_sign(b, b.bcsel(odd, b.fsub(0.0, sine), sine), x)


def cospi(b: Builder, x: Instr) -> Instr:
    _, cosine, odd = _half_turns(b, x)
    return b.bcsel(odd, b.fsub(0.0, cosine), cosine)


# Parts of a float.


def round_away(b: Builder, x: Instr) -> Instr:
    whole = b.ftrunc(x)
    return b.bcsel(b.fge(b.fabs(b.fsub(x, whole)), 0.5), b.fadd(whole, copy_sign(b, 1.0, x)), whole)


def modf(b: Builder, x: Instr) -> list[Instr]:
    whole = b.ftrunc(x)
    return [copy_sign(b, b.bcsel(is_infinite(b, x), 0.0, b.fsub(x, whole)), x), whole]


def fract(b: Builder, x: Instr) -> list[Instr]:
    floor = b.ffloor(x)
    part = b.fmin(b.fsub(x, floor), 1 - 2.0 ** -(fraction_bits(x.bits) + 1))
    part = b.bcsel(b.ior(is_infinite(b, x), b.feq(x, 0.0)), copy_sign(b, 0.0, x), part)
    return [b.bcsel(is_nan(b, x), x, part), floor]


def frexp(b: Builder, x: Instr) -> list[Instr]:
    finite = is_finite(b, x)
    return [b.bcsel(finite, b.frexp_sig(x), x), b.bcsel(finite, b.frexp_exp(x), 0)]


def ilogb(b: Builder, x: Instr) -> Instr:
    exponent = b.bcsel(b.feq(x, 0.0), -(1 << 31), b.isub(b.frexp_exp(x), 1))
    return b.bcsel(is_finite(b, x), exponent, (1 << 31) - 1)


def logb(b: Builder, x: Instr) -> Instr:
    exponent = b.bcsel(b.feq(x, 0.0), -INFINITY, b.alu(f"i2f{x.bits}", ilogb(b, x)))
    return b.bcsel(is_finite(b, x), exponent, b.fabs(x))


def nextafter(b: Builder, x: Instr, y: Instr) -> Instr:
    grows = b.ine(b.flt(x, y), b.flt(x, 0.0))
    moved = b.bcsel(b.feq(x, 0.0), copy_sign(b, 1, y), b.bcsel(grows, b.iadd(x, 1), b.isub(x, 1)))
    return b.bcsel(b.ior(is_nan(b, x), is_nan(b, y)), NAN, b.bcsel(b.feq(x, y), y, moved))


def remquo(b: Builder, x: Instr, y: Instr) -> list[Instr]:
    """The remainder nearest to zero, and the quotient's sign and seven lowest bits."""
    divisor = b.fabs(y)
    reduced = b.frem_exact(b.fabs(x), b.fmul(divisor, 128.0))
    rest = b.frem_exact(reduced, divisor)
    whole = b.fround_even(b.fdiv(b.fsub(reduced, rest), divisor))
    quotient, lacking = b.f2i32(b.fmax(whole, 0.0)), b.fsub(divisor, rest)
    rounds_up = b.ior(b.flt(lacking, rest), b.iand(b.feq(lacking, rest), is_odd(b, whole)))
    quotient = b.iand(b.iadd(quotient, b.b2i32(rounds_up)), 127)
    remainder = times_sign(b, b.bcsel(rounds_up, b.fneg(lacking), rest), x)
    return [remainder, b.bcsel(b.ilt(b.ixor(x, y), 0), b.ineg(quotient), quotient)]
