"""The hard numbers that `check` draws, and those that suit one formula: its constants, multiples and ties."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from nirsat.engine.ir.floats import FRACTION_BITS, decoder, encoder
from nirsat.engine.ir.hard_numbers import edgy_float, edgy_integer

# The kinds of number that a draw gives, each as often as it is listed.
_KINDS = (
    *["ordinary"] * 4,
    *["edgy"] * 3,
    "run of ones",
    "few bits",
    "constant",
    "constant",
    "multiple",
    "any",
)
_FLOAT_KINDS = (
    *_KINDS,
    *["edgy float"] * 3,
    "end of a half",
    "tie",
    "half a step",
    "few digits",
    "extreme",
    "extreme",
)
_HALF_ENDS = (2.0**-24, 2.0**-14, 65520.0)  # where a conversion to 16 bits underflows or overflows


class Draws:
    """`constants` are those of the formula under test."""

    def __init__(self, rng: random.Random, constants: Sequence[int], *, has_floats: bool) -> None:
        self.rng, self.constants, self.has_floats = rng, constants or [0], has_floats

    def number(self, bits: int, others: Sequence[int]) -> int:
        """A bit pattern, which the caller wraps. `others` are the other inputs."""
        rng, is_float = self.rng, self.has_floats and bits in FRACTION_BITS
        kind, nudge = rng.choice(_FLOAT_KINDS if is_float else _KINDS), rng.choice((0, 0, 1, -1))
        sign = rng.getrandbits(1) << max(bits - 1, 0)
        match kind:
            case "ordinary" if is_float:
                floats = (
                    rng.uniform(0, 2),
                    rng.uniform(0, 200),
                    rng.randrange(80) / 2,
                    2 ** rng.uniform(-30, 15),
                )
                number = encoder(bits)(rng.choice(floats))
            case "ordinary":
                return rng.randrange(2 * bits + 1) * rng.choice((1, 1, -1))
            case "run of ones":
                number = (1 << rng.randint(0, bits)) - (1 << rng.randint(0, bits) >> 1)
            case "few bits":  # an integer that is a tie for a float is among these
                top = rng.randrange(bits or 1)
                number = 1 << top | 1 << top >> rng.choice((11, 24, 53, top // 2)) | 1 << rng.randint(0, top)
            case "constant":
                number = rng.choice(self.constants)
            case "edgy":
                return edgy_integer(bits or 1, rng, others) ^ sign
            case "edgy float":
                return edgy_float(bits, rng, others)
            case "multiple":  # a quotient is least exact just below the last multiples of its divisor
                divisor, end = max(abs(rng.choice([*others, rng.choice(self.constants)])), 1), 1 << bits
                return (
                    rng.choice((end, end, end >> 1)) // divisor - rng.randrange(2)
                ) * divisor - rng.randrange(2)
            case "end of a half":
                number = encoder(bits)(rng.choice(_HALF_ENDS))
            case "tie":
                number = self._tie(bits)
            case "half a step":  # added to another input, it makes a tie
                number = encoder(bits)(
                    math.ulp(self._float(rng.choice(others), bits)) * 2 ** (51 - FRACTION_BITS[bits])
                )
            case "extreme":  # where results become subnormal, or overflow
                steps = rng.getrandbits(FRACTION_BITS[bits] + rng.choice((1, 2, 5)))
                number = rng.choice((steps, steps, encoder(bits)(math.inf) - steps))
            case "few digits":
                number = self.few_digits(bits)
            case _:
                number = rng.getrandbits(bits)
        return number + nudge ^ sign

    def few_digits(self, bits: int) -> int:
        """Sums and products of such floats often lie exactly between two floats."""
        rng, fraction = self.rng, FRACTION_BITS[bits]
        digits = rng.randint(0, fraction) if rng.getrandbits(1) else fraction // 2 + rng.randint(0, 1)
        one = encoder(bits)(1.0) >> fraction
        exponent = rng.choice((rng.randrange(2 * one + 1), one + rng.randint(-4, 4), rng.randrange(3)))
        return (rng.getrandbits(1) << bits - 1 - fraction | exponent) << fraction | (
            rng.getrandbits(digits) | bool(digits)
        ) << fraction - digits

    def cancelling(self, bits: int) -> tuple[int, int, int]:
        """One float is all but the product of two others, since only then do that product's low bits show."""
        rng, encode, decode = self.rng, encoder(bits), decoder(bits)

        def near(number: float) -> int:
            distance = rng.getrandbits(rng.randrange(FRACTION_BITS[bits] + 1))
            return encode(number * rng.choice((1, -1))) + distance * rng.choice((1, -1))

        # Close to a power of two, a product and its neighbours may differ in their exponents.
        a, b = (near(rng.choice((2.0, rng.uniform(1, 4)))) for _ in range(2))
        return a, b, near(decode(a) * decode(b))

    def _tie(self, bits: int) -> int:
        """Half way between two narrower floats, or two whole numbers."""
        rng, narrower = self.rng, [width for width in FRACTION_BITS if width < bits]
        if not narrower or rng.random() < 0.3:
            return encoder(bits)(rng.getrandbits(rng.randint(1, FRACTION_BITS[bits])) + 0.5)
        width = rng.choice(narrower)
        below = rng.getrandbits(width - 1) >> rng.choice((0, 0, 0, width - FRACTION_BITS[width]))
        return encoder(bits)((self._float(below, width) + self._float(below + 1, width)) / 2)

    @staticmethod
    def _float(pattern: int, bits: int) -> float:
        return decoder(bits)(pattern % (1 << bits))
