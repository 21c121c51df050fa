"""For an operation and a wanted result, what one operand would have to be while the others stay."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random

from nirsat.engine.check.expressions import TESTS, Node
from nirsat.engine.interpreter import floats
from nirsat.engine.ir.floats import QUIET_NAN, decoder, encoder
from nirsat.engine.ir.integers import mask, signed

# From the wanted result, the operand's own value and the other's.
_OF_REALS: dict[str, Callable[[float, float, float], float]] = {
    "fadd": lambda t, own, other: t - other,
    "fmul": lambda t, own, other: t / other if other else 1.0,
    "fneg": lambda t, own, other: -t,
    "fabs": lambda t, own, other: math.copysign(t, own),
    "frcp": lambda t, own, other: 1 / t,
    "fsqrt": lambda t, own, other: t * t,
    "frsq": lambda t, own, other: 1 / (t * t),
    "fexp2": lambda t, own, other: math.log2(t),
    "flog2": lambda t, own, other: 2.0**t,
    "fsin": lambda t, own, other: math.asin(t),
    "fcos": lambda t, own, other: math.acos(t),
    "ffract": lambda t, own, other: t,
}


def inverse(
    node: Node, position: int, wanted: int, values: Sequence[int], random: Random, tame: bool
) -> int | None:
    """One that gives the result if there is such a guess, else one that is a step toward it."""
    operand = node.args[position]
    assert isinstance(operand, Node)
    first, trial, limit = None, list(values), mask(operand.width)
    for guess in _guesses(node, position, wanted, values, random, tame):
        trial[position] = guess & limit
        if node.function(*trial) == wanted:
            return guess & limit
        first = guess & limit if first is None else first
    return first


def _guesses(
    node: Node, position: int, t: int, values: Sequence[int], random: Random, tame: bool
) -> Iterator[int]:
    op, bits, own = node.op, node.bits, values[position]
    other = values[1 - position] if len(values) > 1 and position < 2 else 0
    if op == "bcsel":
        yield from [1 - own] if position == 0 else [t] if position == 2 - values[0] else []
    elif op == "ixor" and (shift := _own_shift(node)):
        if node.args[position] is not shift:  # each round settles as many further bits as it shifts by
            for _ in range(bits):
                own = t ^ shift.function(own, shift.args[1])
            yield own
    elif op in ("imul", "fmul") and node.args[0] is node.args[1]:
        root = math.isqrt(t) if op == "imul" else encoder(bits)(floats.square_root(abs(decoder(bits)(t))))
        yield root
    elif op in TESTS:
        yield from _beside(other, bits, op[0] == "f", random, tame)
    elif op[0] == "f" or op[1:3] == "2f" or op in ("slt", "sge", "seq", "sne", "ldexp"):
        yield from _of_floats(node, position, t, values)
    elif position and op.endswith(("shl", "shr", "rol", "ror")):
        yield from (count for count in range(bits) if node.function(other, count) == t)
    else:
        yield from _of_integers(op, bits, position, t, own, other, values, random)


def _own_shift(node: Node) -> Node | None:
    """The operand that is the other one shifted by a constant, as in a hash."""
    x, y = node.args
    return (
        y
        if isinstance(y, Node) and y.op in ("ushr", "ishl") and y.args[0] is x and type(y.args[1]) is int
        else None
    )


def _beside(other: int, bits: int, is_float: bool, random: Random, tame: bool) -> Iterator[int]:
    """Values that are equal to, above and below another: just so, or by a margin."""
    is_near = random.random() < 0.5
    if not is_float:
        margin = 1 if is_near else 1 + random.getrandbits(random.randint(1, min(bits, 10)))
        yield from (other + step for step in ((0, margin, -margin) if is_near else (margin, -margin, 0)))
        yield from (other + 1, other - 1)
        return
    real = decoder(bits)(other)
    if not math.isfinite(real):
        yield from (other, encoder(bits)(random.random()))
        return
    if is_near and not tame:
        yield from (other, other + 1, other - 1, other ^ 1 << bits - 1 | 1)
    apart = max(abs(real), 0.25) * random.choice((0.125, 0.5, 1.5))
    yield from map(encoder(bits), (real + apart, real - apart, real))


def _of_integers(
    op: str, bits: int, position: int, t: int, own: int, other: int, values: Sequence[int], random: Random
) -> Iterator[int]:
    count, sign = other % bits, 1 << bits - 1
    match op:
        case "iadd" | "uadd_sat" | "iadd_sat":
            yield t - other
        case "isub" | "usub_sat" | "isub_sat":
            yield other - t if position else t + other
        case "ixor":
            yield t ^ other
        case "iand":
            yield own & ~other | t
        case "ior":
            yield t & (own | ~other)
        case "inot" | "ineg" | "bitfield_reverse":
            yield {"inot": ~t, "ineg": -t}.get(op) or int(f"{t:0{bits}b}"[::-1], 2) * (
                op == "bitfield_reverse"
            )
        case "imul":
            yield from _factors(t, other, bits, random)
        case "ishl":
            yield t >> count | (own & ~mask(bits - count) if random.random() < 0.5 else 0)
        case "ushr" | "ishr":
            yield t << count | own & mask(count)
        case "urol" | "uror":
            yield from (t >> k | t << bits - k for k in (count, bits - count))
        case "udiv" | "idiv" if position:
            yield from (other // (t or 1), signed(other, bits) // (signed(t, bits) or 1), other + 1)
        case "udiv" | "idiv":
            yield from (t * other + own % (other or 1), t * other)
        case "umod" | "imod" | "irem":
            yield from (t + 1 + other, other - t) if position else (own - own % (other or 1) + t, t)
        case "umul_high" | "imul_high":
            yield -(-(t << bits) // other) if other else sign - 1
        case "uhadd" | "ihadd" | "urhadd" | "irhadd":
            yield 2 * t - other
        case "uadd_carry" | "usub_borrow":
            yield from (~other, -other, other, other + 1, other - 1, 0, -1)
        case "iabs":
            yield random.choice((t, -t))
        case "bit_count":
            yield sum(1 << k for k in random.sample(range(bits), min(t, bits)))
        case "find_lsb" | "ufind_msb" | "ifind_msb":
            yield 1 << t if t < bits else 0
        case "ubitfield_extract" | "ibitfield_extract" if not position:
            yield _with_field(own, t, other % bits, min(values[2], bits))
        case "extract_u8" | "extract_i8" | "extract_u16" | "extract_i16" if not position:
            yield _with_field(own, t, other * int(op[9:]) % bits, int(op[9:]))
        case "bitfield_insert" if position < 2:
            yield t >> values[2] % bits if position else t
        case _ if op[1:3] in ("2u", "2i"):
            yield own & ~mask(int(op[3:])) | t if random.random() < 0.5 else t
        case _:
            yield t


def _with_field(value: int, field: int, offset: int, size: int) -> int:
    return value & ~(mask(size) << offset) | (field & mask(size)) << offset


def _factors(product: int, factor: int, bits: int, random: Random) -> Iterator[int]:
    if not factor:
        yield 1
        return
    yield (product + random.choice((0, factor - 1))) // factor  # a later sum may make up the rest
    yield signed(product, bits) // signed(factor, bits)
    if random.random() < 0.75:  # it is exact, but too large for an id or an index
        twos = (factor & -factor).bit_length() - 1
        yield (product >> twos) * pow(factor >> twos, -1, 1 << bits) & mask(bits - twos)


def _of_floats(node: Node, position: int, wanted: int, values: Sequence[int]) -> Iterator[int]:
    op, bits = node.op, node.bits
    if op == "frexp_exp" or (op == "ldexp" and position):
        yield encoder(bits)(floats.scale(0.75, signed(wanted, 32))) if op == "frexp_exp" else 0
        return
    t = float(signed(wanted, node.width) if op[:3] == "f2i" else wanted)
    t = t if op[:3] in ("f2i", "f2u") else decoder(node.width)(wanted)
    if op[1:3] == "2f" and op[0] != "f":
        yield (round(t) if math.isfinite(t) else 0) if op[0] != "b" else int(bool(t))
        return
    if t != t:
        yield QUIET_NAN[bits]
        return
    try:
        guess = encoder(bits)(_real_operand(op, position, t, [decoder(bits)(x & mask(bits)) for x in values]))
    except (ArithmeticError, ValueError):
        return
    yield from (guess + step for step in (0, 1, -1, 2, -2))


def _real_operand(op: str, position: int, t: float, reals: list[float]) -> float:
    own, other = reals[position], reals[1 - position] if position < 2 <= len(reals) else 0.0
    match op:
        case "fsub":
            return other - t if position else t + other
        case "fdiv":
            return other / t if position else t * other
        case "ffma":
            return t - reals[0] * reals[1] if position == 2 else (t - reals[2]) / other if other else 1.0
        case "fpow":
            return math.log(t, other) if position else math.pow(t, 1 / other)
        case "flrp":
            a, b, share = reals
            if position == 2:
                return (t - a) / (b - a)
            return (t - a * (1 - share)) / share if position else (t - b * share) / (1 - share)
        case "slt" | "sge" | "seq" | "sne":
            return other if (op in ("sge", "seq")) == bool(t) else other + (1 if position else -1)
    return _OF_REALS[op](t, own, other) if op in _OF_REALS else t
