"""How far the rewrites that a source permits can move a float, given how far they move its operands.

A lone operation does not move. A rounding may be left out only between two operations that may both contract,
and terms may be reordered only among operations that may all reassociate.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from nirsat.engine.interpreter.alu import Scalar, lanewise
from nirsat.engine.ir.floats import FRACTION_BITS, decoder, encoder, spacing
from nirsat.engine.ir.freedoms import (
    CONTRACT,
    NO_INF,
    NO_NAN,
    NO_SIGNED_ZERO,
    REASSOCIATE,
    RECIPROCAL,
    Freedoms,
)
from nirsat.engine.ir.integers import mask

_ZEROS = -1, 0  # their ranks
_ROUNDINGS = 4  # of half an ulp, for each operation: one in either program, and as many to spare
_FUNCTION_ULPS = 4

COMPARISONS = ("feq", "fneu", "flt", "fge", "seq", "sne", "slt", "sge")
_EQUALITIES = ("feq", "fneu", "seq", "sne")
_FUNCTIONS = ("fsqrt", "frsq", "fexp2", "flog2", "fsin", "fcos", "fpow")
_ARITHMETIC = {"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv}
_SAWTEETH = ("frexp_sig", "frem_exact")
_FORMULAS: dict[str, Callable[..., Drift]] = {
    "ffma": lambda f, a, b, c: f("fadd", f("fmul", a, b), c),
    "flrp": lambda f, a, b, t: f("fadd", f("fmul", a, f("fsub", _one(t), t)), f("fmul", b, t)),
    "frcp": lambda f, a: f("fdiv", _one(a), a),
    "ffract": lambda f, a: f("fsub", a, f("ffloor", a)),
    "fmod": lambda f, a, b: f("fsub", a, f("fmul", b, f("ffloor", f("fdiv", a, b)))),
    "frem": lambda f, a, b: f("fsub", a, f("fmul", b, f("ftrunc", f("fdiv", a, b)))),
}


class Unbounded(Exception):
    """The result may be anything."""


def rank(pattern: int, bits: int) -> int:
    """A float's position among those of its width, with -0 just below +0 and the NaNs at both ends."""
    return ~(pattern & mask(bits - 1)) if pattern >> bits - 1 else pattern


def pattern_at(position: int, bits: int) -> int:
    return ~position | 1 << bits - 1 if position < 0 else position


class Chain(NamedTuple):
    """Sums and products that may be computed in any order."""

    size: float  # the sum of the terms' magnitudes
    terms: int
    grain: float  # a power of two that divides every term, or 0
    gain: float  # no partial result is larger, and none is multiplied by more


@dataclass(frozen=True, slots=True, eq=False)
class Drift:
    """A float as the interpreter computed it, with the ranks that it may have instead."""

    bits: int
    pattern: int
    low: int
    high: int
    is_loose: bool = False  # it was rounded, by an operation that may contract
    chain: Chain | None = None

    @classmethod
    def fixed(cls, pattern: int, bits: int) -> Drift:
        return cls(bits, pattern, position := rank(pattern, bits), position)

    @property
    def moves(self) -> bool:
        return self.low != self.high

    @property
    def number(self) -> float:
        return decoder(self.bits)(self.pattern)

    @property
    def ends(self) -> tuple[float, float]:
        decode = decoder(self.bits)
        return decode(pattern_at(self.low, self.bits)), decode(pattern_at(self.high, self.bits))

    def allows(self, pattern: int) -> bool:
        return self.low <= rank(pattern, self.bits) <= self.high

    def corners(self) -> list[int]:
        """The patterns between which arithmetic is monotonic."""
        ranks = {self.low, self.high, *(zero for zero in _ZEROS if self.low < zero < self.high)}
        return [pattern_at(position, self.bits) for position in ranks]

    def widened(self, distance: float) -> Drift:
        (low, high), encode, bits = self.ends, encoder(self.bits), self.bits
        if not math.isfinite(distance):
            raise Unbounded
        return replace(self, low=rank(encode(low - distance), bits), high=rank(encode(high + distance), bits))


def _one(like: Drift) -> Drift:
    return Drift.fixed(encoder(like.bits)(1.0), like.bits)


def float_result(op: str, free: Freedoms, operands: Sequence[Drift], compute: Scalar, bits: int) -> Drift:
    """`compute` takes the operands' patterns, and gives one of `bits` bits. Raises Unbounded."""
    pattern = compute(*(x.pattern for x in operands))
    if op in _FORMULAS and (op != "ffma" or CONTRACT in free):
        spelt = _FORMULAS[op](lambda name, *parts: _step(name, free, parts), *operands)
        own = rank(pattern, bits)
        return _valid(
            replace(spelt, pattern=pattern, low=min(spelt.low, own), high=max(spelt.high, own)), free
        )
    if op in COMPARISONS:
        return Drift.fixed(other_result(op, free, operands, compute), bits)
    is_sign = op in ("fneg", "fabs")  # they are part of the operation before them
    taken = _taken(operands, free - {CONTRACT} if is_sign else free)
    ranks = [rank(x, bits) for x in _at_corners(taken, compute)]
    result = _valid(Drift(bits, pattern, min(ranks), max(ranks)), free)
    if is_sign:
        return replace(result, is_loose=operands[0].is_loose, chain=operands[0].chain)
    if op in _SAWTEETH and result.high - result.low > sum(x.high - x.low for x in taken):
        raise Unbounded
    if op in ("fsin", "fcos") and taken[0].moves:
        low, high = taken[0].ends
        result = result.widened(high - low)
    return _valid(_rounded(op, free, taken, result), free)


def other_result(op: str, free: Freedoms, operands: Sequence[Drift], compute: Scalar) -> int:
    """Of a comparison or a conversion. Raises Unbounded unless it is the same wherever the operands lie."""
    taken = _taken(operands, free)
    if op in COMPARISONS and taken[0] is not taken[1]:
        if REASSOCIATE in free and any(x.chain for x in taken):  # a term may change sides
            taken = [_step("fsub", free, operands), Drift.fixed(0, taken[0].bits)]
        (a, b), (c, d) = (x.ends for x in taken)
        if op in _EQUALITIES and a <= d and c <= b and (a < b or c < d):
            raise Unbounded
    first, *others = set(_at_corners(taken, compute))
    if others:
        raise Unbounded
    return first


def _step(op: str, free: Freedoms, operands: Sequence[Drift]) -> Drift:
    bits = operands[0].bits
    return float_result(op, free, operands, lanewise(op, bits), bits)


def _taken(operands: Sequence[Drift], free: Freedoms) -> list[Drift]:
    """As an operation with these freedoms may see them. One that stands twice is still one."""
    seen = {}
    for x in operands:
        is_unrounded = x.is_loose and CONTRACT in free
        if is_unrounded and math.isinf(x.number):  # it need not have overflowed
            raise Unbounded
        seen[x] = _valid(replace(x, low=x.low - 1, high=x.high + 1) if is_unrounded else x, free)
    return [seen[x] for x in operands]


def _valid(x: Drift, free: Freedoms) -> Drift:
    """With either sign for a zero, if that is allowed."""
    low, high = x.ends
    if not (math.isfinite(low) and math.isfinite(high)):
        if math.isnan(low) and math.isnan(high) and NO_NAN not in free:
            return Drift.fixed(x.pattern, x.bits)
        if x.moves or math.isnan(low) or NO_INF in free:
            raise Unbounded
    if NO_SIGNED_ZERO in free and not (low and high):
        return replace(x, low=min(x.low, _ZEROS[0]), high=max(x.high, _ZEROS[1]))
    return x


def _at_corners(operands: Sequence[Drift], compute: Scalar) -> list[int]:
    distinct = list(dict.fromkeys(operands))
    positions = list(map(distinct.index, operands))
    return [compute(*(corner[k] for k in positions)) for corner in product(*(x.corners() for x in distinct))]


def _rounded(op: str, free: Freedoms, operands: Sequence[Drift], result: Drift) -> Drift:
    """Adds what the operation's own rounding leaves open."""
    if CONTRACT not in free or any(math.isnan(x.number) for x in operands):
        return result
    if any(math.isinf(x.number) for x in operands):
        if REASSOCIATE not in free or op not in _ARITHMETIC:
            return result
        if any(x.chain for x in operands):  # in another order, it may meet a zero or another infinity
            raise Unbounded
        return replace(result, chain=Chain(math.inf, 1, 0, math.inf))
    if op in _ARITHMETIC:
        return _chained(op, free, operands, result)
    if op in _FUNCTIONS and REASSOCIATE in free and math.isfinite(result.number):
        result = result.widened(_function_error(op, operands[0], result))
    is_narrowed = op.startswith("f2f") and result.number != operands[0].number
    return replace(result, is_loose=is_narrowed or op in _FUNCTIONS)


def _function_error(op: str, operand: Drift, result: Drift) -> float:
    """A power may go through a logarithm, whose error grows with its size."""
    size = max(map(abs, result.ends))
    if op == "fpow" and operand.ends[0] <= 0:
        raise Unbounded
    return _FUNCTION_ULPS * spacing(size, result.bits) * (1 + abs(math.frexp(size)[1]) * (op == "fpow"))


def _chained(op: str, free: Freedoms, operands: Sequence[Drift], result: Drift) -> Drift:
    bits, reorders = result.bits, REASSOCIATE in free
    x, y = (each.chain if reorders and each.chain else _single(each) for each in operands)
    if op == "fdiv":
        y = _inverse(y, operands[1])
    if op in ("fadd", "fsub"):
        size = x.size + y.size
        chain = Chain(size, x.terms + y.terms, min(x.grain, y.grain), max(x.gain, y.gain, size))
        exposed = x.size * y.terms + y.size * x.terms  # each term may be rounded once for each of the others
    else:
        chain = Chain(x.size * y.size, 1, x.grain * y.grain, x.gain * y.gain)
        exposed = chain.size
    tiny, digits = spacing(0, bits), FRACTION_BITS[bits] + 1
    is_exact = not (x.size or y.size) or (
        chain.grain >= tiny * chain.gain and chain.size < chain.grain * 2.0**digits
    )
    if (reorders and any(each.chain for each in operands)) or (op == "fdiv" and RECIPROCAL in free):
        if math.isinf(decoder(bits)(encoder(bits)(chain.gain))):
            raise Unbounded
        if not is_exact:
            result = result.widened(_ROUNDINGS * (exposed / 2**digits + tiny * chain.gain))
    if not math.isfinite(result.number):
        return replace(result, is_loose=True)
    is_loose = not is_exact and (any(each.moves for each in operands) or _rounds(op, operands, result))
    return replace(result, is_loose=is_loose, chain=chain if reorders else None)


def _rounds(op: str, operands: Sequence[Drift], result: Drift) -> bool:
    return bool(_ARITHMETIC[op](*(Fraction(x.number) for x in operands)) != Fraction(result.number))


def _single(x: Drift) -> Chain:
    low, high = x.ends
    size = max(abs(low), abs(high))
    numerator, denominator = size.as_integer_ratio()
    grain = 0 if low != high else (numerator & -numerator) / denominator if size else math.inf
    return Chain(size, 1, grain, max(1, size))


def _inverse(chain: Chain, divisor: Drift) -> Chain:
    low, high = divisor.ends
    size = math.inf if low <= 0 <= high else 1 / min(abs(low), abs(high))
    return Chain(size, 1, size if chain.grain == chain.size else 0, chain.gain * max(1, size))
