"""One case of a proof: what has been chosen, what is assumed, and what remains to be shown.

Widths, counts and modes stay unknowns for as long as possible. Code that needs one as a plain number
raises `Open`, and the case is then run again for each value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias, TypeVar

from nirsat.engine.egraph.schema import INDEX_BITS, encode
from nirsat.engine.ir.ops import COUNTS
from nirsat.engine.smt.arithmetic import maximum, minimum
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, Operand, Unknown, below, lift, total, unknown
from nirsat.engine.smt.logic import conjuncts, equal, implies, less, negated, one_of, select, truth

T = TypeVar("T")
Choices: TypeAlias = Mapping[Hashable, int | str]

WORD = (1 << 32) - 1
NAMES = 1 << INDEX_BITS - 1, (1 << INDEX_BITS) - 1  # the numbers that stand for names
IDENTITIES = 0, 0xFFFF  # of types, variables and derefs
_READABLE_FIRST = (32, 64, 16, 8)  # the order of widths in which counterexamples are sought


class FormatOf(NamedTuple):
    """The choice of an address format."""

    modes: int


class _Whether(NamedTuple):
    condition: Formula


class Open(Exception):
    """The case must be run again for each of these answers."""

    def __init__(self, subject: Hashable, options: Iterable[int | str]) -> None:
        self.subject, self.options = subject, tuple(options)


class Impossible(Exception):
    """No program has this case."""


class NoAddress(Impossible):
    """An address is needed in memory that has none."""


class Misbuilt(Exception):
    """The right side builds something that has no meaning in this case. The argument says what."""


class Concluded(Exception):
    """The obligations so far are all that this case has."""


class Unsupported(Exception):
    """The prover knows no meaning for something. The argument says what."""


def each_case(first: Choices, run: Callable[[Choices], T]) -> Iterator[T]:
    """What `run` gives under each way of answering the questions that it raises."""
    pending = [first]
    while pending:
        choices = pending.pop()
        try:
            yield run(choices)
        except Impossible:
            pass
        except Open as question:
            pending += [{**choices, question.subject: answer} for answer in reversed(question.options)]


def name(text: str) -> Formula:
    return lift(encode(text))


class Vector:
    """A value of the program. Its lanes are a function, so that its count can stay unknown.

    `as_numbers` is the same but for the bits of NaNs, which is all that operations on floats see.
    """

    def __init__(self, bits: Formula, count: Formula, lane: Callable[[Formula], Formula]) -> None:
        self.bits, self.count, self._lane = bits, count, lane
        self.asked: dict[Formula, Formula] = {}
        self.as_numbers = self
        self.is_float = False  # where a lane is a NaN, it may be any NaN
        self.is_open: Callable[[Formula], Formula] = lambda lane: FALSE  # where a lane may be anything

    def __getitem__(self, lane: Operand) -> Formula:
        lane = FALSE if self.count is TRUE else lift(lane)
        if lane not in self.asked:
            self.asked[lane] = self._lane(lane)
        return self.asked[lane]


def vector_of(bits: Operand, *lanes: Formula) -> Vector:
    def pick(lane: Formula) -> Formula:
        if lane.op == "const":
            return lanes[min(max(lane.low, 0), len(lanes) - 1)]
        earlier = reversed(range(len(lanes) - 1))
        return reduce(lambda rest, k: select(equal(lane, k), lanes[k], rest), earlier, lanes[-1])

    return Vector(lift(bits), lift(len(lanes)), pick)


def either(condition: Formula, a: Vector, b: Vector) -> Vector:
    return Vector(b.bits, b.count, lambda k: select(condition, a[k], b[k]))


Shown: TypeAlias = Formula | Vector | None


class Obligation(NamedTuple):
    failure: str  # what is wrong if it does not hold
    condition: Formula
    sides: Sequence[tuple[str, Shown]] = ()


class Case:
    """An unknown's name is a template over its arguments. One that starts with `?` is not shown to users."""

    def __init__(self, choices: Choices, memberships: dict[Formula, Formula]) -> None:
        self.choices = choices
        self.assumptions: dict[Formula, None] = {}
        self.obligations: list[Obligation] = []
        self.shown: dict[str, Formula | Vector] = {}
        self.floats: set[str] = set()  # the names among those that the pattern uses as floats
        self.flags: set[str] = set()  # the names that a pattern gives to access flags
        # While these are unknown, a counterexample may not be real.
        self.open_shapes: dict[Formula, None] = {}
        self.open_counts: dict[Formula, None] = {}
        # These are the same, or hold, in every invocation.
        self.uniform: set[Unknown] = set()
        self.everywhere: list[Formula] = []
        self.tightest: dict[Formula, Formula] = {}  # the value that tests most, for a finding or a lane
        self.at_finish: list[Callable[[], None]] = []
        self._memberships = memberships
        self._options: dict[Formula, Sequence[int]] = {}
        self._lanewise: list[tuple[Vector, Callable[[Formula], Formula]]] = []
        self._once: set[Hashable] = set()

    def assume(self, *conditions: Formula) -> None:
        for condition in conditions:
            for part in conjuncts(truth(condition)):
                if part is FALSE or negated(part) in self.assumptions:
                    raise Impossible
                self.assumptions[part] = None

    def assume_everywhere(self, *conditions: Formula) -> None:
        self.everywhere += conditions
        self.assume(*conditions)

    def oblige(self, failure: str, condition: Formula, *sides: tuple[str, Shown]) -> None:
        if condition is not TRUE:
            self.obligations.append(Obligation(failure, condition, sides))

    def is_first(self, *key: Hashable) -> bool:
        is_new = key not in self._once
        self._once.add(key)
        return is_new

    def number(self, label: str, low: int, high: int, *args: Operand, varies: bool = False) -> Formula:
        """An unknown, or the value that this case has chosen for it. Unless it `varies`, all invocations share it."""
        if not varies:
            self.uniform.add(Unknown(label, low, high))
        formula = unknown(label, low, high, *args)
        if formula not in self.choices:
            return formula
        chosen = lift(int(self.choices[formula]))
        if args:
            self.assume(equal(formula, chosen))
        return chosen

    def choice(self, label: str, options: Sequence[int], *args: Operand) -> Formula:
        """An unknown that `concrete` can split the case on."""
        formula = self.number(label, min(options), max(options), *args)
        if formula.op == "const":
            self.assume(lift(formula.low in options))
        elif formula not in self._options:
            self._options[formula] = options
            if formula not in self._memberships:
                is_range = len(options) == formula.high - formula.low + 1
                self._memberships[formula] = TRUE if is_range else one_of(formula, options)
            self.assume(self._memberships[formula])
        return formula

    def concrete(self, formula: Formula) -> int:
        if formula.op == "const":
            return formula.low
        for part in below(formula):
            if options := self._options.get(part):
                is_count = 2 in options
                preferred = [] if is_count else [bits for bits in _READABLE_FIRST if bits in options]
                raise Open(part, dict.fromkeys([*preferred, *options]))
        raise Unsupported("a shape or a mode here is computed from something that has no fixed set of values")

    def decide(self, condition: Formula) -> bool:
        """Splits the case on a condition."""
        condition = truth(condition)
        if condition.op == "const":
            return condition is TRUE
        if _Whether(condition) not in self.choices:
            for holds, claim in ((True, condition), (False, negated(condition))):
                if all(part in self.assumptions for part in conjuncts(claim)):
                    return holds
            raise Open(_Whether(condition), (1, 0))
        holds = bool(self.choices[_Whether(condition)])
        self.assume(condition if holds else negated(condition))
        return holds

    def lanes(self, count: Formula) -> list[tuple[Formula, Formula]]:
        """Each lane, and whether it exists. Of an unknown count there is one, which stands for any."""
        if count.op == "const":
            return [(lift(k), TRUE) for k in range(count.low)]
        self.open_counts[count] = None
        lane = self.number("?lane", 0, max(COUNTS) - 1)
        if count.op == "unknown" and count.low > 0:  # of a lane past the vector's end, any claim holds
            self.tightest[lane] = maximum(self.tightest.get(lane, FALSE), minimum(lane, count - 1))
        return [(lane, less(lane, count))]

    def all_lanes(self, vector: Vector) -> list[Formula]:
        return [vector[k] for k in range(self.concrete(vector.count))]

    def joined(self, vector: Vector) -> Formula:
        """All its bits as one number."""
        return total(lane << k * self.concrete(vector.bits) for k, lane in enumerate(self.all_lanes(vector)))

    def any_vector(self, label: str, bits: Formula, count: Formula, *args: Operand) -> Vector:
        for part, unknowns in ((bits, self.open_shapes), (count, self.open_counts)):
            if part.op != "const":
                unknowns[part] = None
        return Vector(bits, count, lambda lane: unknown(f"?{label}", 0, (1 << bits.high) - 1, lane, *args))

    def common_vector(self, label: str, bits: Formula, count: Formula, *args: Operand) -> Vector:
        """As `any_vector`, but the same function of its arguments in every invocation."""
        self.uniform.add(Unknown(f"?{label}", 0, (1 << bits.high) - 1))
        return self.any_vector(label, bits, count, *args)

    def assume_of_lanes(self, vector: Vector, claim: Callable[[Formula], Formula]) -> None:
        """Takes effect in `finish`, when it is known which lanes matter."""
        self._lanewise.append((vector, claim))

    def finish(self) -> None:
        for vector, _ in self._lanewise:
            for position in range(vector.count.value or 1):
                vector[position]  # asking for a lane records it
        for vector, claim in self._lanewise:
            for lane, value in list(vector.asked.items()):
                self.assume_everywhere(implies(less(lane, vector.count), claim(value)))
        for action in self.at_finish:
            action()
