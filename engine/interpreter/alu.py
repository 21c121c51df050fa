"""What the built-in ALU operations compute. Values are unsigned bit patterns.

An entry of either table takes the width of the first operand and gives the function.
`LANEWISE` functions take and give one lane. `HORIZONTAL` functions take and give tuples of lanes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import TypeAlias

from nirsat.engine.interpreter import floats, special
from nirsat.engine.interpreter.formulas import FORMULAS, as_function
from nirsat.engine.ir.floats import QUIET_NAN, decoder, encoder, from_integer, packers, rounded
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.ir.ops import COUNTS

Lanes: TypeAlias = tuple[int, ...]
Scalar: TypeAlias = Callable[..., int]
Lanewise: TypeAlias = Callable[[int], Scalar]
Horizontal: TypeAlias = Callable[[int], Callable[..., Lanes]]


def saturated(number: int, bits: int) -> int:
    """The pattern of the nearest signed number that fits."""
    highest = mask(bits - 1)
    return max(~highest, min(highest, number)) & mask(bits)


def _masked(make: Callable[[int, int], Scalar]) -> Lanewise:
    """For an operation that needs the width and its mask."""
    return lambda w: make(w, mask(w))


def _any_width(function: Scalar) -> Lanewise:
    return lambda w: function


def _on_signed(function: Scalar) -> Lanewise:
    def make(w: int) -> Scalar:
        sign, m = 1 << w - 1, mask(w)
        return lambda a, b: function((a ^ sign) - sign, (b ^ sign) - sign) & m

    return make


def _saturating(function: Scalar) -> Lanewise:
    return lambda w: lambda a, b: saturated(function(signed(a, w), signed(b, w)), w)


def _quotient(a: int, b: int) -> int:
    return 0 if not b else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _extract(w: int, is_signed: bool) -> Scalar:
    def extract(value: int, offset: int, count: int) -> int:
        if not count or offset + count > w:
            return 0
        field = value >> offset & mask(count)
        return signed(field, count) & mask(w) if is_signed else field

    return extract


def _insert(w: int) -> Scalar:
    def insert(base: int, field: int, offset: int, count: int) -> int:
        if not count or offset + count > w:
            return 0 if count else base
        hole = mask(count) << offset
        return base & ~hole | field << offset & hole

    return insert


def _piece(size: int, is_signed: bool) -> Lanewise:
    def piece(w: int, value: int, position: int) -> int:
        field = (signed(value, w) if is_signed else value) >> (position * size % max(w, 32)) & mask(size)
        return (signed(field, size) if is_signed else field) & mask(w)

    return lambda w: partial(piece, w)


_WORD = mask(32)

_INTEGER: dict[str, Lanewise] = {
    "iabs": _masked(lambda w, m: lambda a: abs(signed(a, w)) & m),
    "isign": _masked(lambda w, m: lambda a: m if a >> w - 1 else min(a, 1)),
    "imul_high": lambda w: _on_signed(lambda a, b: a * b >> w)(w),
    "iadd_sat": _saturating(operator.add),
    "isub_sat": _saturating(operator.sub),
    "uadd_sat": _masked(lambda w, m: lambda a, b: min(a + b, m)),
    "usub_sat": _any_width(lambda a, b: max(a - b, 0)),
    "usub_borrow": _any_width(lambda a, b: int(a < b)),
    "uhadd": _any_width(lambda a, b: a + b >> 1),
    "urhadd": _any_width(lambda a, b: a + b + 1 >> 1),
    "ihadd": _on_signed(lambda a, b: a + b >> 1),
    "irhadd": _on_signed(lambda a, b: a + b + 1 >> 1),
    "idiv": _on_signed(_quotient),
    "imod": _on_signed(lambda a, b: b and a % b),
    "irem": _on_signed(lambda a, b: b and a - b * _quotient(a, b)),
    "urol": _masked(lambda w, m: lambda a, n: (a << n % w | a >> -n % w) & m),
    "uror": _masked(lambda w, m: lambda a, n: (a >> n % w | a << -n % w) & m),
    "bitfield_reverse": lambda w: lambda a: int(f"{a:0{w}b}"[::-1], 2),
    "bit_count": _any_width(int.bit_count),
    "find_lsb": _any_width(lambda a: (a & -a).bit_length() - 1 & _WORD),
    "ufind_msb": _any_width(lambda a: a.bit_length() - 1 & _WORD),
    "ifind_msb": _masked(lambda w, m: lambda a: min(a, a ^ m).bit_length() - 1 & _WORD),
    "ubitfield_extract": partial(_extract, is_signed=False),
    "ibitfield_extract": partial(_extract, is_signed=True),
    "bitfield_insert": _insert,
    **{f"extract_{sign}{size}": _piece(size, sign == "i") for sign in "ui" for size in (8, 16)},
}


def unary(function: Callable[[float], float]) -> Lanewise:
    """An entry for a function on doubles, rounded once."""

    def make(w: int) -> Scalar:
        decode, encode = decoder(w), encoder(w)
        return lambda a: encode(function(decode(a)))

    return make


def binary(function: Callable[[float, float], float]) -> Lanewise:
    def make(w: int) -> Scalar:
        (as_bytes, as_floats, _, _), (_, _, rounded_bytes, as_pattern) = packers(w, 2), packers(w, 1)
        encode, nan = encoder(w), QUIET_NAN[w]

        def apply(a: int, b: int) -> int:
            x, y = as_floats(as_bytes(a, b))
            number = function(x, y)
            try:  # as `encode`, which would take a third longer
                return as_pattern(rounded_bytes(number))[0] if number == number else nan
            except OverflowError:
                return encode(number)

        return apply

    return make


def _stepwise(function: Callable[..., float], operands: int) -> Lanewise:
    """For a function that rounds on the way, and so takes the width last."""

    def make(w: int) -> Scalar:
        (as_bytes, as_floats, _, _), encode = packers(w, operands), encoder(w)
        return lambda *xs: encode(function(*as_floats(as_bytes(*xs)), w))

    return make


def _fused(w: int) -> Scalar:
    (as_bytes, as_floats, _, _), encode, fused = packers(w, 3), encoder(w), floats.fused

    def apply(a: int, b: int, c: int) -> int:
        x, y, z = as_floats(as_bytes(a, b, c))
        return encode(fused(x, y, z, w))

    return apply


def _comparison(function: Callable[[float, float], bool]) -> Lanewise:
    def make(w: int) -> Scalar:
        as_bytes, as_floats, _, _ = packers(w, 2)

        def compare(a: int, b: int) -> int:
            x, y = as_floats(as_bytes(a, b))
            return 1 if function(x, y) else 0

        return compare

    return make


def _remainder(to_whole: Callable[[float], float]) -> Lanewise:
    return _stepwise(lambda a, b, w: a - rounded(b * to_whole(rounded(floats.divide(a, b), w)), w), 2)


def _quantize(a: float) -> float:
    return math.copysign(0, a) if abs(a) < 2**-14 else rounded(a, 16)


_FLOAT: dict[str, Lanewise] = {
    "fadd": binary(operator.add),
    "fsub": binary(operator.sub),
    "fmul": binary(operator.mul),
    "fdiv": binary(floats.divide),
    "fmin": binary(floats.minimum),
    "fmax": binary(floats.maximum),
    "fpow": binary(floats.power),
    "ffma": _fused,
    "flrp": _stepwise(lambda a, b, t, w: rounded(a * rounded(1 - t, w), w) + rounded(b * t, w), 3),
    "fmod": _remainder(floats.floor),
    "frem": _remainder(floats.trunc),
    "slt": binary(lambda a, b: float(a < b)),
    "sge": binary(lambda a, b: float(a >= b)),
    "seq": binary(lambda a, b: float(a == b)),
    "sne": binary(lambda a, b: float(a != b)),
    "fsat": unary(lambda a: floats.clamp(a, 0.0, 1.0)),
    "fsign": unary(lambda a: 0.0 if a != a else a and math.copysign(1, a)),
    "frcp": unary(lambda a: floats.divide(1, a)),
    "frsq": unary(lambda a: floats.divide(1, floats.square_root(a))),
    "fsqrt": unary(floats.square_root),
    "fexp2": unary(lambda a: floats.power(2, a)),
    "flog2": unary(floats.log2),
    "fsin": unary(lambda a: floats.circular(math.sin, a)),
    "fcos": unary(lambda a: floats.circular(math.cos, a)),
    "ferf": unary(math.erf),
    "ferfc": unary(math.erfc),
    "ftgamma": unary(special.gamma),
    "flgamma": unary(special.log_gamma),
    "frem_exact": binary(special.exact_remainder),
    "ftrunc": unary(floats.trunc),
    "fceil": unary(floats.ceil),
    "ffloor": unary(floats.floor),
    "fround_even": unary(floats.round_even),
    "ffract": unary(lambda a: a - floats.floor(a)),
    "fquantize2f16": unary(_quantize),
    "frexp_sig": unary(lambda a: math.frexp(a)[0]),
    "frexp_exp": lambda w: lambda a: math.frexp(decoder(w)(a))[1] & _WORD,
    "ldexp": lambda w: lambda a, n: encoder(w)(floats.scale(decoder(w)(a), signed(n, 32))),
    "feq": _comparison(operator.eq),
    "fneu": _comparison(operator.ne),
    "flt": _comparison(operator.lt),
    "fge": _comparison(operator.ge),
}


def _to_integer(lowest: int, highest: int) -> Lanewise:
    def make(w: int) -> Scalar:
        decode, m = decoder(w), highest - lowest
        return lambda a: floats.to_integer(decode(a), lowest, highest) & m

    return make


def _to_integers(to: int) -> dict[str, Lanewise]:
    return {f"f2u{to}": _to_integer(0, mask(to)), f"f2i{to}": _to_integer(~mask(to - 1), mask(to - 1))}


def _to_floats(to: int) -> dict[str, Lanewise]:
    encode = encoder(to)

    def from_whole(w: int, sign: int) -> Scalar:
        if w < 64 and to > 16:  # a double holds it, and it cannot overflow
            _, _, as_bytes, as_pattern = packers(to, 1)
            return lambda a: as_pattern(as_bytes((a ^ sign) - sign))[0]
        return lambda a: from_integer((a ^ sign) - sign, to)

    return {
        f"u2f{to}": lambda w: from_whole(w, 0),
        f"i2f{to}": lambda w: from_whole(w, 1 << w - 1),
        f"f2f{to}": lambda w: lambda a: encode(decoder(w)(a)),
        f"b2f{to}": _any_width(lambda a: encode(float(a))),
    }


def _widen_half(pattern: int) -> int:
    return encoder(32)(decoder(16)(pattern & 0xFFFF))


LANEWISE: dict[str, Lanewise] = {
    **{name: partial(as_function, name) for name in FORMULAS},
    **_INTEGER,
    **_FLOAT,
    **{name: entry for to in (8, 16, 32, 64) for name, entry in _to_integers(to).items()},
    **{name: entry for to in (16, 32, 64) for name, entry in _to_floats(to).items()},
    "f2f16_rtne": _to_floats(16)["f2f16"],
    "f2f16_rtz": lambda w: lambda a: floats.encode_toward_zero(decoder(w)(a), 16),
    "unpack_half_2x16_split_x": _any_width(_widen_half),
    "unpack_half_2x16_split_y": _any_width(lambda a: _widen_half(a >> 16)),
}


@cache
def lanewise(name: str, bits: int) -> Scalar:
    """The function for one lane, where the first operand has this width."""
    return LANEWISE[name](bits)


def to_normalized(number: float, bits: int, is_signed: bool) -> int:
    """A unorm or snorm field."""
    clamped = 0.0 if number != number else floats.clamp(number, -float(is_signed), 1.0)
    return round(rounded(clamped * mask(bits - is_signed), 32)) & mask(bits)


def from_normalized(field: int, bits: int, is_signed: bool) -> float:
    return max(-1.0, (signed(field, bits) if is_signed else field) / mask(bits - is_signed))


def _dot(w: int, a: Lanes, b: Lanes) -> int:
    return reduce(lanewise("fadd", w), map(lanewise("fmul", w), a, b))


def _if_floats_equal(answer: int) -> Horizontal:
    """It gives `answer` if all lanes are equal, and otherwise the opposite."""

    def make(w: int) -> Callable[..., Lanes]:
        def compare(a: Lanes, b: Lanes) -> Lanes:
            as_bytes, as_floats, _, _ = packers(w, len(a))
            is_equal = all(map(operator.eq, as_floats(as_bytes(*a)), as_floats(as_bytes(*b))))
            return (answer if is_equal else 1 - answer,)

        return compare

    return make


def _packing(name: str, size: int, pack: Scalar, unpack: Scalar) -> dict[str, Horizontal]:
    shifts = range(0, 32, size)
    return {
        f"pack_{name}": lambda w: lambda v: (sum(pack(x) << at for x, at in zip(v, shifts, strict=True)),),
        f"unpack_{name}": lambda w: lambda a: tuple(unpack(a[0] >> at & mask(size)) for at in shifts),
    }


def _normalized_packing(size: int, is_signed: bool) -> dict[str, Horizontal]:
    return _packing(
        f"{'s' if is_signed else 'u'}norm_{32 // size}x{size}",
        size,
        lambda x: to_normalized(max(-1.0, decoder(32)(x)), size, is_signed),
        lambda field: encoder(32)(from_normalized(field, size, is_signed)),
    )


_REDUCTIONS: dict[str, Horizontal] = {
    "fdot": lambda w: lambda a, b: (_dot(w, a, b),),
    "ball_fequal": _if_floats_equal(1),
    "ball_iequal": lambda w: lambda a, b: (int(a == b),),
    "bany_fnequal": _if_floats_equal(0),
    "bany_inequal": lambda w: lambda a, b: (int(a != b),),
}

HORIZONTAL: dict[str, Horizontal] = {
    **{f"{name}{count}": entry for name, entry in _REDUCTIONS.items() for count in COUNTS[1:]},
    "fdph": lambda w: lambda a, b: (lanewise("fadd", w)(_dot(w, a, b), b[3]),),
    **_packing("half_2x16", 16, lanewise("f2f16", 32), _widen_half),
    "pack_half_2x16_split": lambda w: lambda a, b: HORIZONTAL["pack_half_2x16"](w)(a + b),
    **_normalized_packing(16, False),
    **_normalized_packing(16, True),
    **_normalized_packing(8, False),
    **_normalized_packing(8, True),
}

_ATOMIC_AS_ALU = (
    "iadd", "isub", "imin", "umin", "imax", "umax", "iand", "ior", "ixor", "fadd", "fmin", "fmax",
)  # fmt: skip
_ATOMIC: dict[str, Lanewise] = {
    "xchg": _any_width(lambda old, data: data),
    "ordered_add": LANEWISE["iadd"],
    "cmpxchg": _any_width(lambda old, compare, data: data if old == compare else old),
    "fcmpxchg": lambda w: lambda old, compare, data: data if lanewise("feq", w)(old, compare) else old,
    "inc_wrap": _any_width(lambda old, limit: 0 if old >= limit else old + 1),
    "dec_wrap": _any_width(lambda old, limit: limit if old == 0 or old > limit else old - 1),
    **{name: LANEWISE[name] for name in _ATOMIC_AS_ALU},
}


def atomic_update(name: str, bits: int) -> Scalar | None:
    """The new value from the old one and the operands, for an `atomic_op`."""
    return _ATOMIC[name](bits) if name in _ATOMIC else None
