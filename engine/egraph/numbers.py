"""Statics as egglog primitives.

An i64 that overflows makes a rule silently not match, so each number carries a bound on its size, and
whatever might not fit is computed as a BigInt. egglog has no conditional, so tests become 0 or 1 by
arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nirsat.engine.egraph.schema import INDEX_BITS, encode
from nirsat.engine.language.statics import MAX_SHIFT, TESTS
from nirsat.engine.language.terms import Arith, Query, Static, Sym

_SMALL_BITS = 62


class Number(NamedTuple):
    text: str
    bits: int  # the magnitude is below 2^bits
    big: bool = False
    value: int | None = None
    most: int | None = None  # if stated, it lies between 0 and this


def literal(value: int | str) -> Number:
    number = encode(value)
    if number.bit_length() <= _SMALL_BITS:
        return Number(str(number), number.bit_length(), value=number)
    return Number(f'(from-string "{number}")', number.bit_length(), True, number)


def as_big(number: Number) -> str:
    return number.text if number.big else f"(bigint {number.text})"


ZERO, ONE = literal(0), literal(1)


class Numbers:
    """Appends what it computes to a rule's query, where a result is worked out once."""

    def __init__(self, query: list[str], leaf: Callable[[Sym | Query], Number]) -> None:
        self.query = query
        self.leaf = leaf
        self._known: dict[Static, Number] = {}
        self._named: dict[str, str] = {}

    def of(self, static: Static) -> Number:
        if isinstance(static, int | str):
            return literal(static)
        if static not in self._known:
            is_arith = isinstance(static, Arith)
            self._known[static] = self._arith(static) if is_arith else self.leaf(static)  # type: ignore[arg-type]
        return self._known[static]

    def require(self, test: Static) -> None:
        if isinstance(test, Arith) and test.op in ("==", "!=", "<", "<="):
            self.compare(test.op, *map(self.of, test.args))
        else:
            self.compare("!=", self.of(test), ZERO)

    def compare(self, op: str, a: Number, b: Number) -> None:
        left, right = (as_big(a), as_big(b)) if a.big or b.big else (a.text, b.text)
        self.query.append(f"({'=' if op == '==' else op} {left} {right})")

    def index(self, static: Static) -> str:
        """The number as an i64 column. The rule does not apply where it would not fit."""
        number = self.of(static)
        if number.bits > INDEX_BITS:
            self.limit(number, INDEX_BITS)
        return self._small(number, INDEX_BITS).text

    def limit(self, number: Number, bits: int) -> None:
        """The rule applies only where the magnitude is below 2^bits."""
        self.compare("<", number, literal(1 << bits))
        self.compare("<", literal(-1 << bits), number)

    def wrapped(self, static: Static, width: Static) -> str:
        """The number modulo 2^width, as a BigInt."""
        number, bits = self.of(static), self.of(width)
        if number.value is not None and (bits.value is not None or number.value in (0, 1)):
            return as_big(literal(number.value % (1 << (bits.value or 1))))
        if bits.value is not None:
            ones = as_big(literal((1 << bits.value) - 1))
        else:
            ones = self._name(f"(- (<< (bigint 1) {self._small(bits, 7).text}) (bigint 1))")
        return self._name(f"(& {as_big(number)} {ones})")

    def _name(self, text: str) -> str:
        if text not in self._named:
            self._named[text] = f"n{len(self._named)}"
            self.query.append(f"(= {self._named[text]} {text})")
        return self._named[text]

    def _small(self, number: Number, bits: int) -> Number:
        if not number.big:
            return number
        return Number(
            self._name(f"(to-i64 (to-f64 (bigrat {number.text} (bigint 1))))"), min(bits, number.bits)
        )

    def _apply(self, op: str, bits: int, *args: Number) -> Number:
        big = bits > _SMALL_BITS or any(arg.big for arg in args)
        return Number(self._name(f"({op} {' '.join(as_big(a) if big else a.text for a in args)})"), bits, big)

    def _sum(self, op: str, a: Number, b: Number) -> Number:
        return a if b.value == 0 else self._apply(op, max(a.bits, b.bits) + 1, a, b)

    def _clamped(self, number: Number, low: int, high: int) -> Number:
        if number.value is not None:
            return literal(min(max(number.value, low), high))
        if number.most is not None and low <= 0 and number.most <= high:
            return number
        raised = self._apply("max", number.bits, number, literal(low))
        bits = min(number.bits, max(abs(low), abs(high)).bit_length())
        return self._small(self._apply("min", bits, raised, literal(high)), bits)

    def _is_nonzero(self, number: Number) -> Number:
        sign = self._clamped(number, -1, 1)
        return Number(self._name(f"(* {sign.text} {sign.text})"), 1)

    def _truth(self, static: Static) -> Number:
        is_test = isinstance(static, Arith) and static.op in TESTS
        return self.of(static) if is_test else self._is_nonzero(self.of(static))

    def _not(self, truth: Number) -> Number:
        return self._apply("-", 1, ONE, truth)

    def _arith(self, static: Arith) -> Number:
        op = static.op
        if op in ("&&", "||"):
            return self._apply(op[0], 1, *map(self._truth, static.args))
        if op == "if":
            yes = self._truth(static.args[0])
            a, b = map(self.of, static.args[1:])
            bits = max(a.bits, b.bits)
            return self._apply(
                "+", bits, self._apply("*", bits, yes, a), self._apply("*", bits, self._not(yes), b)
            )
        if op == "bit_length":
            a = self.of(static.args[0])
            if a.big or a.bits == _SMALL_BITS:
                length = self._small(Number(f"(bits {as_big(a)})", a.bits.bit_length(), True), INDEX_BITS)
            else:
                length = Number(self._name(f"(log2 (+ (* 2 (abs {a.text})) 1))"), a.bits.bit_length())
            return length._replace(most=a.bits)
        if op == "ones":
            return self._ones(self.of(static.args[0]))
        a, b = map(self.of, static.args)
        if op in ("+", "-"):
            return self._sum(op, a, b)
        if op == "*":
            return self._apply(op, a.bits + b.bits, a, b)
        if op in ("/", "%"):
            divisor = literal(max(b.value, 1)) if b.value is not None else self._apply("max", b.bits, b, ONE)
            return self._apply(op, a.bits if op == "/" else divisor.bits, a, divisor)
        if op in ("min", "max"):
            return self._apply(op, max(a.bits, b.bits), a, b)
        if op in ("&", "|", "^"):
            masks = [n.bits for n in (a, b) if op == "&" and n.value is not None and n.value >= 0]
            return self._apply(op, min(masks, default=max(a.bits, b.bits) + 1), a, b)
        if op in ("<<", ">>"):
            return self._shift(op, a, self._clamped(b, 0, MAX_SHIFT))
        if op in ("==", "!="):
            differs = self._is_nonzero(self._sum("-", a, b))
            return differs if op == "!=" else self._not(differs)
        if op == "<":
            return self._clamped(self._sum("-", b, a), 0, 1)
        return self._not(self._clamped(self._sum("-", a, b), 0, 1))

    def _ones(self, number: Number) -> Number:
        """Adds up neighbouring groups of bits, each twice as wide as the last."""
        text = self._small(self._apply("&", 32, number, literal(0xFFFFFFFF)), 32).text
        for step, kept in enumerate((0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0xFFFF)):
            text = self._name(f"(+ (& {text} {kept}) (& (>> {text} {1 << step}) {kept}))")
        return Number(text, 6)

    def _shift(self, op: str, a: Number, count: Number) -> Number:
        most = min(count.most or (1 << count.bits) - 1, MAX_SHIFT) if count.value is None else count.value
        bits = a.bits + most if op == "<<" else a.bits
        big = a.big or max(bits, most) > _SMALL_BITS
        return Number(self._name(f"({op} {as_big(a) if big else a.text} {count.text})"), bits, big)
