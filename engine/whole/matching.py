"""Proves values equal, and then uses one formula for both, so that what is built on them is equal at sight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice

from nirsat.engine.smt.alu import COMMUTES
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, order
from nirsat.engine.smt.logic import differs, equal, every, less, negated
from nirsat.engine.smt.rewriting import rebuilt
from nirsat.engine.whole.facts import Facts, Need
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.pieces import is_opaque, own_parts
from nirsat.engine.whole.values import is_token

_CANDIDATES = 2
_TELLING = 5  # different numbers in a column, for it to be evidence by itself
_WASTE = 0.2  # the share of the budget that wrong guesses may take
_MAX_DEPTH = 120
_MOST_OWN = 200
_STEPS_PER_COMPARISON = 200


class Matcher:
    """`ahead` has a bit for each of A's loops that B has not entered. Nothing of B's may be told in their terms."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.samples = facts, facts.samples
        self.ahead = 0
        self.suspects: list[Formula] = []
        self._alike: defaultdict[Hashable, list[Formula]] = defaultdict(list)
        self._seen: set[Formula] = set()
        self._depth = self._wasted = 0

    def is_at_hand(self, formula: Formula) -> bool:
        return not self.samples[formula].loops & self.ahead

    def merged(self, value: Formula, path: Path) -> Formula:
        """An earlier formula that equals it here, or else itself."""
        if value.op == "const" or value in self._seen:
            return value
        column, leaves, _ = self.samples[value]
        is_telling = len(set(column)) >= _TELLING
        alike = self._alike[column if is_telling else (column, leaves)]
        candidates = list(islice(filter(self.is_at_hand, alike), _CANDIDATES))
        if len(set(column)) == 1 and not is_opaque(value):
            candidates.insert(0, lift(column[0]))
        for other in candidates if self._wasted < _WASTE * self.facts.allowed else ():
            before = self.facts.steps
            if self.same(value, other, path, Need.WISH if is_telling else Need.GUESS):
                return other
            self._wasted += self.facts.steps - before
        alike.append(value)
        self._seen.add(value)
        return value

    def all_same(
        self, a: Sequence[Formula], b: Sequence[Formula], path: Path, need: Need = Need.MUST
    ) -> bool:
        return len(a) == len(b) and all(self.same(x, y, path, need) for x, y in zip(a, b, strict=True))

    def same(self, a: Formula, b: Formula, path: Path, need: Need = Need.MUST) -> bool:
        a, b = path.narrowed(a), path.narrowed(b)
        if a is b or path.formula is FALSE or self.facts.is_proved(claim := equal(a, b), path):
            return True
        self.facts.spend(_STEPS_PER_COMPARISON)
        self._depth += 1
        try:
            is_same = self._depth < _MAX_DEPTH and self._compare(a, b, path, need)
        finally:
            self._depth -= 1
        if is_same:
            self.facts.note_proved(claim, path.formula, self.facts.visible)
        return is_same

    def _compare(self, a: Formula, b: Formula, path: Path, need: Need) -> bool:
        if is_opaque(a) and is_opaque(b) and _function(a) == _function(b) and a.args:
            is_signless = TRUE if a.detail == b.detail else less(a.args[0], 1 << a.detail.bits - 1)
            if not self.facts.holds(is_signless, path, need):
                return self._suspect(every(path.formula, negated(is_signless)), need)
            return self._same_arguments(a, b, path, need) or self._is_void(path, need)
        split = max((x for x in (a, b) if x.op == "if"), key=order, default=None)
        if split is not None and is_token(split):
            return self._by_cases(a, b, split.args[0], path, need)
        if is_token(a):
            return self._is_void(path, need) or self._suspect(path.formula, need)
        if a.op == b.op == "if" and a.args[0] is b.args[0]:
            return self._by_cases(a, b, a.args[0], path, need)
        is_against_load = (
            split is not None and need > Need.GUESS and any(is_opaque(x) and x.args for x in (a, b))
        )
        if split is not None and is_against_load and self._by_cases(a, b, split.args[0], path, Need.WISH):
            return True
        a = self._aligned(a, b, path, need)
        if self.facts.holds(equal(a, b), path, need):
            return True
        if split is not None and need is Need.MUST and self._by_cases(a, b, split.args[0], path, Need.WISH):
            return True
        return self._suspect(every(path.formula, differs(a, b)), need)

    def _suspect(self, condition: Formula, need: Need) -> bool:
        if need is Need.MUST:
            self.suspects.append(condition)
        return False

    def _is_void(self, path: Path, need: Need) -> bool:
        return need > Need.GUESS and self.facts.holds(FALSE, path, Need.WISH)

    def _same_arguments(self, a: Formula, b: Formula, path: Path, need: Need) -> bool:
        orders = [b.args]
        if b.op == "builtin" and b.detail.name in COMMUTES:
            orders.append((b.args[1], b.args[0], *b.args[2:]))
        best = max(orders, key=lambda args: sum(map(self.likeness, a.args, args)))
        return self.all_same(a.args, best, path, need)

    def likeness(self, a: Formula, b: Formula) -> int:
        agreeing = sum(x == y for x, y in zip(self.samples[a].column, self.samples[b].column, strict=True))
        return agreeing + ((a.op, a.detail) == (b.op, b.detail))

    def _by_cases(self, a: Formula, b: Formula, condition: Formula, path: Path, need: Need) -> bool:
        arms = path.then(condition), path.then(negated(condition))
        if any(arm.formula is path.formula for arm in arms):
            return False
        is_shared = all(x.op == "if" and x.args[0] is condition for x in (a, b))
        return all(
            (not is_shared and self.facts.holds(FALSE, arm, Need.GUESS)) or self.same(a, b, arm, need)
            for arm in arms
        )

    def _aligned(self, a: Formula, b: Formula, path: Path, need: Need) -> Formula:
        """`a`, with the loads and float operations of `b` in place of its own where they are equal."""
        ours, theirs = own_parts(a, b, _MOST_OWN)
        new: dict[Formula, Formula] = {}
        for part in reversed(ours):
            if not is_opaque(part):
                new[part] = rebuilt(part, [new.get(arg, arg) for arg in part.args])
            elif part.args:
                alike = [
                    other for other in theirs if is_opaque(other) and _function(other) == _function(part)
                ]
                alike.sort(key=lambda other: -self.likeness(part, other))
                equals = (x for x in alike[:_CANDIDATES] if self.same(part, x, path, min(need, Need.WISH)))
                new[part] = next(equals, part)
        return new.get(a, a)


def _function(opaque: Formula) -> object:
    """The two conversions of an integer to a float are one function, where the integer is not negative."""
    detail = opaque.detail
    return detail._replace(name=detail.name.replace("i2f", "u2f")) if opaque.op == "builtin" else detail
