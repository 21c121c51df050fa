"""Changes an input's numbers until some of its expressions have wanted values.

A wanted result is passed down through each operation's inverse. Where that fails, as when a number occurs
twice, a numeric search takes over. Nothing here is certain: only running the input shows what it does.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import TypeAlias

from nirsat.engine.check.expressions import TESTS, Expressions, Leaf, Node, Term
from nirsat.engine.check.inverses import inverse
from nirsat.engine.ir.floats import decoder, encoder
from nirsat.engine.ir.hard_numbers import edgy_float, edgy_integer
from nirsat.engine.ir.integers import mask, signed

Demand: TypeAlias = tuple[Node, int]

_REPAIRS = 12  # of demands that the way to another has broken
_WISHES = 6
_DEMANDS_PER_STEP = 8  # that are only looked at
_SECANTS = 14
_REACH = 32
_GROWTH = 24  # of a step that changed nothing, as where the number is divided first
_RANDOM_TRIES = 24
_SMALLEST, _LARGEST = 2.0**-12, 2.0**14  # of a tame float


class _Spent(Exception):
    """The steps for one demand are used up."""


class Solver:
    """With `tame`, floats stay ordinary numbers, which every device computes with alike."""

    def __init__(self, expressions: Expressions, random: Random, tame: bool = False) -> None:
        self.expressions, self.random, self.tame = expressions, random, tame
        self.leaves = list(expressions.leaves.values())
        self.changes: dict[Leaf, int] = {}
        self.held: dict[Demand, None] = {}  # met by earlier calls, and still to hold
        self.steps = 0  # taken
        self._limit = 0
        self._changed = 0  # as masks of leaves
        self._frozen = 0
        self._known: dict[Node, int] = {}  # values that the changes have moved

    def meet(self, demands: Sequence[Demand], wishes: Iterable[Demand], steps: int) -> bool:
        """The first demand is the goal. If they cannot all be met, nothing changes."""
        settled = 0
        for node, _ in self.held:
            settled |= node.leaves & self._changed
        if not self._attempt([*demands, *self.held], settled, steps):
            return False
        self.held |= dict.fromkeys(demands)
        unmet = 0
        for wish in wishes:
            if unmet < _WISHES and not self.holds(wish):
                unmet += 1
                self._attempt([wish, *self.held], settled, steps // 2)
            if self.holds(wish):
                self.held[wish] = None
        return True

    def meet_with(self, demand: Demand, guesses: dict[Leaf, int], steps: int) -> bool:
        """Changes only these leaves, starting from the guesses."""
        for leaf, guess in guesses.items():
            self._set(leaf, guess)
        return self._attempt([demand], ~sum(leaf.leaves for leaf in guesses), steps)

    def holds(self, demand: Demand) -> bool:
        return self.value(demand[0]) == demand[1]

    def _attempt(self, demands: list[Demand], settled: int, steps: int) -> bool:
        start = dict(self.changes)
        self.steps += len(demands) // _DEMANDS_PER_STEP
        for ways, share in ((self._by_turns, self._by_turns), steps), ((self._jointly,), steps // 2):
            self._limit = self.steps + share
            with contextlib.suppress(_Spent):
                for way in ways:
                    self._frozen = settled
                    if way(demands, settled):
                        return True
                    self._restore(start)
            self._restore(start)
        return False

    def _by_turns(self, demands: list[Demand], settled: int) -> bool:
        """Each repair leaves alone what the earlier ones have set, if it can."""
        for _ in range(_REPAIRS):
            broken = next((demand for demand in demands if not self.holds(demand)), None)
            if broken is None:
                return True
            before = dict(self.changes)
            if not self._force(*broken):
                if self._frozen == settled:
                    return False
                self._restore(before)
                self._frozen = settled
                if not self._force(*broken):
                    return False
            self._frozen |= self._moved(before)
        return False

    def _jointly(self, demands: list[Demand], settled: int) -> bool:
        """Searches along one number, while others follow so that the remaining demands hold."""
        (goal, wanted), others = demands[0], [x for x in demands[1:] if x[0].leaves & demands[0][0].leaves]
        while goal.op in ("inot", "iand", "ior") and goal.width == 1:
            parts = [(x, wanted ^ (goal.op == "inot")) for x in goal.args if isinstance(x, Node)]
            parts.sort(key=self.holds)
            is_all = goal.op == "inot" or wanted == (goal.op == "iand")
            (goal, wanted), others = parts[0], others + parts[1:] * is_all
        if not others or goal.op not in TESTS:
            return False
        for leaf in self._free_leaves(goal):

            def follow(leaf: Leaf = leaf) -> None:
                self._frozen = settled | leaf.leaves
                for demand in others:
                    if not self.holds(demand):
                        self._force(*demand)

            if self._searched(goal, wanted, leaf, follow) and all(map(self.holds, demands)):
                return True
            self._frozen = settled
        return False

    # Values

    def value(self, term: Term) -> int:
        if not isinstance(term, Node):
            return term
        if not term.leaves & self._changed:
            return term.value
        known = self._known.get(term)
        if known is None:
            self.steps += 1
            values = []
            for arg in term.args:  # a comprehension would double the depth of the recursion
                values.append(self.value(arg))
            known = self._known[term] = term.function(*values)
        return known

    def _set(self, leaf: Leaf, value: int) -> None:
        if (
            self.tame
            and leaf.is_float
            and value
            and not _SMALLEST < abs(decoder(leaf.width)(value)) < _LARGEST
        ):
            return
        if not leaf.low <= value <= leaf.high:
            value = leaf.low if value < leaf.low or signed(value, leaf.width) < 0 else leaf.high
        pending: list[Node] = [leaf]
        self._known[leaf] = value
        while pending:
            for user in pending.pop().users:
                if self._known.pop(user, None) is not None:
                    pending.append(user)
        if not self._changed & leaf.leaves:
            # A known value may rest on this leaf through nodes that were never looked up.
            self._known = {node: x for node, x in self._known.items() if not node.leaves & leaf.leaves}
        self.changes[leaf] = self._known[leaf] = value
        self._changed |= leaf.leaves

    def _restore(self, changes: dict[Leaf, int]) -> None:
        if changes != self.changes:
            self.changes, self._changed = dict(changes), sum(leaf.leaves for leaf in changes)
            self._known = {**changes}  # type: ignore[dict-item]

    def _moved(self, before: dict[Leaf, int]) -> int:
        return sum(
            leaf.leaves for leaf, value in self.changes.items() if before.get(leaf, leaf.value) != value
        )

    def _spend(self) -> None:
        self.steps += 3
        if self.steps > self._limit:
            raise _Spent

    # Passing a result down

    def _force(self, node: Node, wanted: int) -> bool:
        """If it fails, it may still have come closer."""
        if self.value(node) == wanted:
            return True
        self._spend()
        if isinstance(node, Leaf):
            if not node.leaves & self._frozen:
                self._set(node, wanted)
            return self.value(node) == wanted
        free = self._free_operands(node)
        for position in free * 2 if len(free) > 1 or node.op in TESTS else free:
            operand, values = node.args[position], [self.value(arg) for arg in node.args]
            guess = inverse(node, position, wanted, values, self.random, self.tame)
            if guess is not None and isinstance(operand, Node):
                self._force(operand, guess)
                if self.value(node) == wanted:
                    return True
        if node.op not in TESTS or node.bits == 1:
            return False
        return any(self._searched(node, wanted, leaf) for leaf in self._free_leaves(node)[:2])

    def _free_operands(self, node: Node) -> list[int]:
        """In random order, but mostly with those first that can change without moving an address."""
        free = [k for k, arg in enumerate(node.args) if isinstance(arg, Node) and arg.leaves & ~self._frozen]
        if len(free) > 1:
            self.random.shuffle(free)
            if self.random.random() < 0.8:
                taken = self._frozen | self.expressions.addressing
                free.sort(key=lambda k: not node.args[k].leaves & ~taken)  # type: ignore[union-attr]
        return free

    def _free_leaves(self, node: Node) -> list[Leaf]:
        free, found = node.leaves & ~self._frozen, list[Leaf]()
        while free and len(found) < 16:
            found.append(self.leaves[free.bit_length() - 1])
            free ^= found[-1].leaves
        return self.random.sample(found, min(3, len(found)))

    # Numeric search

    def _gap(self, test: Node) -> float:
        a, b = map(self.value, test.args)
        if test.op[0] == "f":
            gap = decoder(test.bits)(a) - decoder(test.bits)(b)
            return gap if math.isfinite(gap) else 0.0
        if test.op in ("ult", "uge"):
            return a - b
        if test.op in ("ilt", "ige"):
            return signed(a, test.bits) - signed(b, test.bits)
        return signed(a - b & mask(test.bits), test.bits)

    def _searched(
        self, test: Node, wanted: int, leaf: Leaf, follow: Callable[[], None] = lambda: None
    ) -> bool:
        """Secants, then halving once the edge lies between two guesses, and at last chance."""
        bits, start = leaf.width, dict(self.changes)
        is_float = leaf.is_float and bits >= 16

        def gap_at(x: float) -> float | None:
            """None once the test gives what is wanted."""
            self._spend()
            self._set(leaf, encoder(bits)(x) if is_float else int(x) & mask(bits))
            follow()
            return None if self.value(test) == wanted else self._gap(test)

        x = decoder(bits)(self.value(leaf)) if is_float else signed(self.value(leaf), bits)
        x = x if abs(x) < 1 << 14 else 1  # so that nothing wraps on the way
        step: float = 0.25 if is_float else 1
        gap = gap_at(x)
        for _ in range(_SECANTS):
            if gap is None or (following := gap_at(x + step)) is None:
                return True
            if gap * following < 0 and _halved(x, x + step, gap, gap_at, is_float):
                return True
            if following == gap:
                step *= _GROWTH
                continue
            x, gap, step = x + step, following, following * step / (gap - following)
            reach = _REACH * (abs(x) + 1)  # on a curve, a longer step would overshoot and wrap
            step = max(-reach, min(reach, step))
            step = step * 1.001 if is_float else math.ceil(step) if step > 0 else math.floor(step) or 1
            if not abs(step) < 1e30 or not step:
                break
        for _ in range(_RANDOM_TRIES):
            pattern = (edgy_float if is_float and not self.tame else edgy_integer)(bits, self.random, [])
            pattern = self.random.choice((pattern, self.random.getrandbits(bits)))
            if gap_at(decoder(bits)(pattern) if is_float else pattern) is None:
                return True
        self._restore(start)
        return False


def _halved(
    x: float, y: float, gap_at_x: float, gap_at: Callable[[float], float | None], is_float: bool
) -> bool:
    for _ in range(40):
        middle = (x + y) / 2 if is_float else (x + y) // 2
        if middle in (x, y):
            break
        if (gap := gap_at(middle)) is None:
            return True
        x, y = (middle, y) if (gap < 0) == (gap_at_x < 0) else (x, middle)
    return False
