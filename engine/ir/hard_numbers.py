"""Numbers at which arithmetic tends to go wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from random import Random

from nirsat.engine.ir.floats import FRACTION_BITS, QUIET_NAN, decoder, encoder
from nirsat.engine.ir.integers import mask

_REALS = (0.0, 1.0, 0.5, 1.5, 2.0, 2.5, 255.0, 65504.0, 2.0**23, 2.0**24, 2.0**31, 2.0**32, 2.0**63, math.inf)


@cache
def special_floats(bits: int) -> tuple[int, ...]:
    """With both signs: zero, subnormals, ties, the ends of the integers and of the floats, and NaN."""
    infinity, normal, one = encoder(bits)(math.inf), 1 << FRACTION_BITS[bits], encoder(bits)(1.0)
    patterns = [*map(encoder(bits), _REALS), 0, 1, normal - 1, normal, one - 1, one + 1, infinity - 1]
    signed = [pattern | sign for pattern in patterns for sign in (0, 1 << bits - 1)]
    return *signed, QUIET_NAN[bits], QUIET_NAN[bits]


def all_but_tie(bits: int, addend: int, sign: int) -> tuple[int, int, int]:
    """Operands of a fused sum whose product falls just short of half a step of the addend.

    If the sum is rounded twice, it lands on a tie, and from an odd addend it then goes the wrong way.
    """
    encode, decode, least = encoder(bits), decoder(bits), 2.0 ** -FRACTION_BITS[bits]
    step = round(math.log2(decode(addend + 1) - decode(addend)))
    a, b = math.ldexp(1 + least, step // 2), math.ldexp(1 - least, step - step // 2 - 1)
    return encode(sign * a), encode(b), addend


def edgy_float(bits: int, random: Random, earlier: Sequence[int]) -> int:
    """`earlier` are other floats of the input, to be equal to, next to, or cancelled."""
    roll, sign = random.random(), random.getrandbits(1) << bits - 1
    if (
        roll < 0.3
        and earlier
        and (other := random.choice(earlier)) & mask(bits - 1) < encoder(bits)(math.inf)
    ):
        return max(0, (other & mask(bits - 1)) + random.choice((0, 0, 1, -1))) | sign
    if roll < 0.8:
        return random.choice(special_floats(bits))
    return random.randrange(encoder(bits)(math.inf)) | sign


def edgy_integer(bits: int, random: Random, earlier: Sequence[int]) -> int:
    roll, step = random.random(), random.choice((0, 0, 1, -1))
    if roll < 0.3 and earlier:
        return random.choice(earlier) + step & mask(bits)
    if roll < 0.7:
        return random.choice((0, 0, 0, 1, 1 << bits - 1)) + step & mask(bits)
    if roll < 0.85:
        return (random.choice((1, -1)) << random.randrange(bits)) + step & mask(bits)
    return random.getrandbits(random.randint(1, bits))
