"""IEEE 754 bit patterns, to and from Python's numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

_CODES = {16: "eH", 32: "fI", 64: "dQ"}
FRACTION_BITS = {16: 10, 32: 23, 64: 52}
SMALLEST_EXPONENT = {16: -14, 32: -126, 64: -1022}
QUIET_NAN = {16: 0x7E00, 32: 0x7FC00000, 64: 0x7FF8 << 48}

# The bits of the analysis `ruled_out`. Each float is just one of the first six, and may be one of the last two.
KINDS = ("nan", "negative", "zero", "below_one", "one", "above_one", "infinite", "fractional")


class Packers(NamedTuple):
    """Between bytes and some floats of one width, as patterns or as numbers."""

    from_patterns: Callable[..., bytes]
    to_numbers: Callable[[bytes], tuple[float, ...]]
    from_numbers: Callable[..., bytes]
    to_patterns: Callable[[bytes], tuple[int, ...]]


@cache
def packers(bits: int, count: int) -> Packers:
    numbers, patterns = (struct.Struct(f"<{count}{code}") for code in _CODES[bits])
    return Packers(patterns.pack, numbers.unpack, numbers.pack, patterns.unpack)


@cache
def decoder(bits: int) -> Callable[[int], float]:
    pack, unpack, _, _ = packers(bits, 1)
    return lambda pattern: unpack(pack(pattern))[0]


@cache
def encoder(bits: int) -> Callable[[float], int]:
    """Rounds to nearest even. Every NaN becomes the same one."""
    (_, _, pack, unpack), nan = packers(bits, 1), QUIET_NAN[bits]

    def encode(number: float) -> int:
        if number != number:
            return nan
        try:
            return unpack(pack(number))[0]
        except OverflowError:
            return encode(math.copysign(math.inf, number))

    return encode


def rounded(number: float, bits: int) -> float:
    return decoder(bits)(encoder(bits)(number))


def from_integer(number: int, bits: int) -> int:
    excess = number.bit_length() - 53
    if excess > 0 and bits < 64:
        sticky = number & ((1 << excess) - 1) != 0
        number = (number >> excess | sticky) << excess
    return encoder(bits)(float(number))


def spacing(number: float, bits: int) -> float:
    """The distance from a finite number to the next one of greater magnitude."""
    exponent = math.frexp(number)[1] - 1 if number else SMALLEST_EXPONENT[bits]
    return math.ldexp(1, max(exponent, SMALLEST_EXPONENT[bits]) - FRACTION_BITS[bits])
