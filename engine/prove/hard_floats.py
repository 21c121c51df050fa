"""The few floats on which a quotient, a root, a fused sum or a sine is hardest to round. Chance would not find them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction

from nirsat.engine.interpreter.floats import half_pi
from nirsat.engine.ir.floats import FRACTION_BITS, encoder
from nirsat.engine.ir.hard_numbers import all_but_tie
from nirsat.engine.prove.trials import Inputs, Trials
from nirsat.engine.smt.evaluation import compiled
from nirsat.engine.smt.formulas import Formula, below, unknowns_in

_MISSES = range(-31, 32, 2)  # how far a result lies from a tie, in the smallest units there are
_DIVISORS = 40


def hard_inputs(trials: Trials, pool: list[Inputs]) -> Iterator[Inputs]:
    """Each goes to an input that the operation's first operand is made from."""
    for part in below(trials.claim):
        name, bits = part.detail[:2] if part.op == "builtin" else ("", 0)
        if name == "ffma":
            yield from _all_but_ties(trials, pool[0], part)
        if name not in ("fdiv", "fsqrt", "fsin", "fcos"):
            continue
        if name == "fdiv":
            yield from _exact_ties(trials, pool[0], *part.args)
        places = [k for k in _places(trials, part.args)[0] if trials.unknowns[k].high == 2**bits - 1]
        last = compiled(trials.unknowns, part.args[-1])
        starts = {last(*start) if name == "fdiv" else 0: start for start in pool if trials.is_allowed(*start)}
        for divisor, start in list(starts.items())[: _DIVISORS if places else 0]:
            digits = FRACTION_BITS[bits] + 1
            if name == "fdiv":
                numbers = _dividends(divisor % (1 << digits - 1) | 1 << digits - 1, digits)
            else:
                numbers = _squares(digits) if name == "fsqrt" else _near_quarter_turns(digits)
            yield from (trials.changed(start, {places[0]: encoder(bits)(number)}) for number in numbers)


def _places(trials: Trials, operands: Sequence[Formula]) -> list[list[int]]:
    """For each operand, the inputs that it is made from."""
    return [[k for k in trials.data if trials.unknowns[k] in unknowns_in(operand)] for operand in operands]


def _all_but_ties(trials: Trials, start: Inputs, fused: Formula) -> Iterator[Inputs]:
    places, bits = _places(trials, fused.args), fused.detail.bits
    fraction = FRACTION_BITS[bits]
    addends = (1, 1 << fraction - 1, 1 << fraction, encoder(bits)(1.0)) if all(places) else ()
    for addend, odd, sign in itertools.product(addends, (0, 1), (1, -1)):
        numbers = all_but_tie(bits, addend + odd, sign)
        yield trials.changed(start, {place[0]: number for place, number in zip(places, numbers, strict=True)})


def _exact_ties(trials: Trials, start: Inputs, *operands: Formula) -> Iterator[Inputs]:
    """Only among the subnormal numbers can a quotient be a tie exactly."""
    places = _places(trials, operands)
    if all(places) and (bits := trials.unknowns[places[0][0]].high.bit_length()) in FRACTION_BITS:
        for divisor, tie in itertools.product(range(3, 64, 2), range(1, 64, 2)):
            yield trials.changed(
                start, {places[0][0]: divisor * tie, places[1][0]: encoder(bits)(2.0 * divisor)}
            )


def _dividends(divisor: int, digits: int) -> Iterator[float]:
    """A tie has one digit more than a float. Its product with the divisor is made to end in all but zeros."""
    odd = divisor // (divisor & -divisor)
    for miss in _MISSES:
        for lost in (digits, digits + 1):
            modulus = (1 << lost) // (divisor // odd)
            tie = miss * pow(odd, -1, modulus) % modulus | 1 << digits
            yield (tie * divisor + (1 << lost - 1) >> lost) / (1 << digits)


def _squares(digits: int) -> Iterator[float]:
    """The same for a tie's square. A root modulo a power of two is found bit by bit."""
    for miss in _MISSES:
        root = 1
        for known in range(3, digits + 2):
            root += (root * root - 4 * miss + 3 >> known & 1) << known - 1
        for tie in (root, -root):
            yield (tie % (1 << digits) | 1 << digits) ** 2 / (1 << 2 * digits)


def _near_quarter_turns(digits: int) -> Iterator[float]:
    """For each spacing of floats, those that lie closest to a multiple of pi/2."""
    for exponent in range(1 - digits, min(digits, 48) - 6):
        spacing = Fraction(2) ** exponent
        for most in (1 << digits, 1 << digits - 2):
            yield float((spacing / half_pi()).limit_denominator(most).denominator * spacing)
