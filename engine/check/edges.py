"""What is worth trying at an operation: both sides of each choice that it makes, and the edge between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import TypeAlias

from nirsat.engine.check.expressions import TESTS, Expressions, Node, Term, value_of
from nirsat.engine.check.solver import Demand
from nirsat.engine.interpreter.open_results import is_open
from nirsat.engine.ir.floats import FRACTION_BITS, QUIET_NAN, encoder
from nirsat.engine.ir.hard_numbers import all_but_tie, special_floats
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr

# Makes, for a use of an operation, the truth values that are to hold.
Aim: TypeAlias = Callable[[Expressions, Node, Random], list[Term]]
_Sides: TypeAlias = Callable[[Expressions, Node], tuple[Term, Term]]

_LONGEST_WAY = 40  # from a value to where it shows
_MARGINS = (70, 1100, 1100)  # counters often step by the size of a workgroup
_DIVISIONS = ("udiv", "idiv", "umod", "imod", "irem")
_TO_FLOAT = ("f2f", "i2f", "u2f")


def _operands(e: Expressions, node: Node) -> tuple[Term, Term]:
    return node.args[0], node.args[1]


def _against(number: Callable[[int], int]) -> _Sides:
    return lambda e, node: (node.args[0], number(node.bits))


def _against_real(real: float) -> _Sides:
    return _against(lambda bits: encoder(bits)(real))


def _wrapped(op: str) -> _Sides:
    return lambda e, node: (e.apply(op, node.bits, *node.args), mask(node.bits - 1))


# The two numbers whose order an operation's result turns on.
_UNSIGNED: dict[str, list[_Sides]] = {
    **{op: [_operands] for op in ("ieq", "ine", "ult", "uge", "umin", "umax", "usub_sat", "usub_borrow")},
    **{
        op: [lambda e, n: (n.args[0], e.apply("inot", n.bits, n.args[1]))]
        for op in ("uadd_sat", "uadd_carry")
    },
}
_SIGNED: dict[str, list[_Sides]] = {
    **{op: [_operands] for op in ("ilt", "ige", "imin", "imax")},
    **{op: [_against(lambda bits: 0), _against(lambda bits: 1 << bits - 1)] for op in ("iabs", "isign")},
    "iadd_sat": [_wrapped("iadd")],
    "isub_sat": [_wrapped("isub")],
}
_REAL: dict[str, list[_Sides]] = {
    **{op: [_operands] for op in ("feq", "fneu", "flt", "fge", "fmin", "fmax", "slt", "sge", "seq", "sne")},
    **{op: [_against_real(0)] for op in ("fabs", "fsign")},
    "fsat": [_against_real(0), _against_real(1)],
}


def _is(truth: int, operand: int | None = None) -> Aim:
    def aim(e: Expressions, node: Node, random: Random) -> list[Term]:
        term = node if operand is None else node.args[operand]
        return [term if truth else e.apply("inot", 1, term)]

    return aim


BOTH_WAYS = (_is(1), _is(0))


def by_far(truth: int) -> Aim:
    """For the test of a loop's counter: it goes this way, and will for many more passes."""

    def aim(e: Expressions, node: Node, random: Random) -> list[Term]:
        wanted = truth
        while node.op == "inot" and isinstance(node.args[0], Node):
            node, wanted = node.args[0], 1 - wanted
        if node.op not in ("ult", "uge", "ilt", "ige") or node.bits < 16:
            return [0]
        low, high = node.args if node.op.endswith("lt") == bool(wanted) else node.args[::-1]
        margin = random.choice(_MARGINS)
        moved, to = (high, value_of(low) + margin) if isinstance(high, Node) else (low, high - margin)
        return [
            e.apply("ieq", node.bits, moved, to & mask(node.bits)),
            node if wanted else e.apply("inot", 1, node),
        ]

    return aim


def _between(
    sides: _Sides, relation: Callable[[Callable[..., Term], Term, Term, int, Random], list[Term]]
) -> Aim:
    def aim(e: Expressions, node: Node, random: Random) -> list[Term]:
        return relation(lambda op, *args: e.apply(op, node.bits, *args), *sides(e, node), node.bits, random)

    return aim


def _integer_edges(op: str, sides: _Sides, less: str) -> Iterator[Aim]:
    if op not in ("ieq", "ine"):
        yield _between(sides, lambda f, a, b, w, r: [f("ieq", a, b)])
    if op not in TESTS:
        yield _between(sides, lambda f, a, b, w, r: [f(less, a, b)])
        yield _between(sides, lambda f, a, b, w, r: [f(less, b, a)])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", f("iadd", a, 1), b)])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", a, f("iadd", b, 1))])
    if op in ("ieq", "ine"):  # apart in one high bit
        yield _between(sides, lambda f, a, b, w, r: [f("ieq", f("ixor", a, b), 1 << r.randrange(w // 2, w))])
    else:
        yield _between(sides, lambda f, a, b, w, r: [f("ilt", f("ixor", a, b), 0)])


def _float_edges(op: str, sides: _Sides, tame: bool) -> Iterator[Aim]:
    if op not in ("feq", "fneu"):
        yield _between(sides, lambda f, a, b, w, r: [f("feq", a, b)])
    if op not in TESTS:
        yield _between(sides, lambda f, a, b, w, r: [f("flt", a, b)])
        yield _between(sides, lambda f, a, b, w, r: [f("flt", b, a)])
    if tame:
        return
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", f("iadd", a, 1), b)])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", a, f("iadd", b, 1))])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", a, QUIET_NAN[w])])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", b, QUIET_NAN[w])])
    yield _between(sides, lambda f, a, b, w, r: [f("ieq", f("ixor", a, b), 1 << w - 1), f("feq", b, 0)])


@cache
def choices(op: str, bits: int, tame: bool) -> tuple[Aim, ...]:
    """For a comparison, a select or a clamp. Any other operation has none."""
    if op == "bcsel":
        return _is(1, 0), _is(0, 0)
    aims = list(BOTH_WAYS if op in TESTS else ())
    for sides in _UNSIGNED.get(op, ()) if bits > 1 else ():
        aims += _integer_edges(op, sides, "ult")
    for sides in _SIGNED.get(op, ()):
        aims += _integer_edges(op, sides, "ilt")
    for sides in _REAL.get(op, ()):
        aims += _float_edges(op, sides, tame)
    return tuple(aims)


def _operand_is(position: int, number: Callable[[int, Random], int]) -> Aim:
    def aim(e: Expressions, node: Node, random: Random) -> list[Term]:
        operand = node.args[position] if position < len(node.args) else 0
        if not isinstance(operand, Node):
            return [0]
        return [e.apply("ieq", operand.width, operand, number(operand.width, random) & mask(operand.width))]

    return aim


def _shown(e: Expressions, node: Node, random: Random) -> list[Term]:
    return [1]


def _is_negative(position: int) -> Aim:
    def aim(e: Expressions, node: Node, random: Random) -> list[Term]:
        operand = node.args[position]
        return [e.apply("ilt", operand.width, operand, 0) if isinstance(operand, Node) else 0]

    return aim


@cache
def extremes(op: str, operands: int, takes_floats: bool) -> tuple[Aim, ...]:
    """For an operation that only one of two programs has."""
    if op == "bcsel":
        return ()
    numbers: list[Callable[[int, Random], int]] = [lambda w, r: 0, lambda w, r: 1 << w - 1]
    if takes_floats:
        numbers += [
            lambda w, r: QUIET_NAN.get(w, 0),
            lambda w, r: encoder(max(w, 16))(r.choice((math.inf, -math.inf))),
            lambda w, r: r.choice(special_floats(max(w, 16))),
            lambda w, r: encoder(max(w, 16))(r.randint(-3, 2) + 0.5),
        ]
    else:
        numbers += [
            lambda w, r: -1,
            lambda w, r: r.choice((1, mask(w - 1), w, w - 1)),
            lambda w, r: r.getrandbits(w),
        ]
    aims = [_operand_is(position, number) for number in numbers for position in range(operands)]
    aims += [_has_small_negative_divisor] * (op in _DIVISIONS)
    # A result that is rounded twice is wrong only next to a tie, and chance finds none.
    aims += [_sums_to_all_but_a_tie] * (op == "ffma") + [_is_just_past_a_tie] * (op[:3] in _TO_FLOAT)
    return _shown, *map(_is_negative, range(operands)), *aims


def _sums_to_all_but_a_tie(e: Expressions, node: Node, random: Random) -> list[Term]:
    numbers = all_but_tie(node.bits, encoder(node.bits)(1.0) + 1, random.choice((1, -1)))
    return [e.apply("ieq", node.bits, x, number) for x, number in zip(node.args, numbers, strict=True)]


def _is_just_past_a_tie(e: Expressions, node: Node, random: Random) -> list[Term]:
    bits, is_float = node.bits, node.op.startswith("f")
    digits = FRACTION_BITS[bits] if is_float else bits - 2
    if (lost := digits - FRACTION_BITS[node.width]) < 2:
        return [0]
    power_of_two = encoder(bits)(1.0) if is_float else 1 << digits
    return [e.apply("ieq", bits, node.args[0], power_of_two + (1 << lost - 1) + 1)]


def _all_telling(e: Expressions, node: Node, random: Random) -> list[Term]:
    return [e.apply("ult", x.width, 1, x) for x in node.args if isinstance(x, Node) and x.width > 1]


def _has_small_negative_divisor(e: Expressions, node: Node, random: Random) -> list[Term]:
    """Then the signed quotient is not 0, and the unsigned one is."""
    return [
        e.apply("ieq", node.bits, node.args[1], mask(node.bits)),
        e.apply("ine", node.bits, node.args[0], 0),
    ]


@cache
def in_addresses(op: str) -> tuple[Aim, ...]:
    """For an operation that only one of two programs has, where most extremes would lead out of bounds."""
    if op in _DIVISIONS:
        return _all_telling, _is_negative(0), _has_small_negative_divisor
    takes_sign = op[1:3] in ("2u", "2i") or op.endswith("shr") or "extract" in op
    return (_all_telling, _is_negative(0)) if takes_sign else (_all_telling,)


@dataclass(frozen=True)
class Wrapping:
    """The aim to break an instruction's promise that it does not wrap."""

    instr: Instr

    def __call__(self, e: Expressions, node: Node, random: Random) -> list[Term]:
        return [
            is_open(
                self.instr, node.args, node, lambda op, *x: e.apply(op, 1 if op == "ior" else node.bits, *x)
            )
        ]


def to_show(e: Expressions, node: Node, random: Random) -> list[Demand]:
    """What must hold so that a change in a value is not lost on one of its ways to a store or a branch."""
    wishes: list[Term] = []
    for _ in range(_LONGEST_WAY):
        users = [user for user in node.users if user.sides]
        if not users or (node.is_seen and random.random() < 0.7):
            break
        node, passed = random.choice(users), node
        wishes += _passes(e, node, passed, random)
    return [(wish, 1) for wish in wishes if isinstance(wish, Node)]


def _passes(e: Expressions, node: Node, operand: Node, random: Random) -> list[Term]:
    op, bits = node.op, node.bits
    if op == "bcsel":
        condition, then, otherwise = node.args
        if operand is condition:
            return [e.apply("ine", node.width, then, otherwise)]
        return [condition if operand is then else e.apply("inot", 1, condition)]
    others = [arg for arg in node.args[:2] if arg is not operand]
    if op == "fsat":
        return [e.apply("flt", bits, 0, operand), e.apply("flt", bits, operand, encoder(bits)(1))]
    if len(others) != 1 or len(node.args) < 2:
        return []
    if op in ("iand", "imul"):
        return [e.apply("ine", bits, others[0], 0)]
    if op == "ior":
        return [e.apply("ine", bits, others[0], mask(bits))]
    if op in ("fmul", "ffma") and operand in node.args[:2]:
        return [e.apply("fneu", bits, others[0], 0)]
    if op[1:] in ("min", "max"):
        sides = (operand, others[0]) if op[1:] == "min" else (others[0], operand)
        return [e.apply(f"{op[0]}lt", bits, *sides)]
    return []
