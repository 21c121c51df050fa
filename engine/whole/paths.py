"""The conditions under which an invocation gets somewhere, and what happens where several ways meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift
from nirsat.engine.smt.logic import conjuncts, every, negated, some

T = TypeVar("T")


class Path(NamedTuple):
    steps: tuple[Formula, ...] = ()  # outermost first
    formula: Formula = TRUE

    def then(self, condition: Formula) -> Path:
        if condition is TRUE:
            return self
        return Path((*self.steps, condition), every(self.formula, condition))

    def decides(self, condition: Formula) -> bool | None:
        """As far as that takes no solver."""
        both = every(self.formula, condition)
        return False if both is FALSE else True if both is self.formula else None

    def follows(self, other: Formula) -> bool:
        own = conjuncts(self.formula)
        return all(part in own for part in conjuncts(other))

    def narrowed(self, value: Formula) -> Formula:
        """Without the choices at its top that have been made on the way here."""
        if not self.steps:
            return value
        while value.op == "if" and (way := self.decides(value.args[0])) is not None:
            value = value.args[1 if way else 2]
        if (value.low, value.high) == (0, 1) and (way := self.decides(value)) is not None:
            return lift(way)
        return value


NOWHERE = Path().then(FALSE)


def joined(ways: Sequence[tuple[Path, T]], choose: Callable[[Formula, T, T], T]) -> tuple[Path, T]:
    """One for all the ways, which exclude each other. The two arms of a branch give the path before it again."""
    first = ways[0][0].steps
    depth = 0
    while all(depth < len(path.steps) and path.steps[depth] is first[depth] for path, _ in ways):
        depth += 1
    before = Path(first[:depth], every(*first[:depth]))
    if len(ways) == 1:
        return ways[0]
    groups: dict[object, list[tuple[Path, T]]] = {}
    for position, way in enumerate(ways):
        groups.setdefault(way[0].steps[depth : depth + 1] or position, []).append(way)
    parts = [joined(group, choose) for group in groups.values()]
    tests = [every(*path.steps[depth:]) for path, _ in parts]
    turns = [every(*path.steps[depth : depth + 1]) for path, _ in parts]
    if len(parts) == 2 and turns[0] is negated(turns[1]):
        return before.then(some(*tests)), choose(turns[0], parts[0][1], parts[1][1])
    result = parts[-1][1]
    for test, (_, part) in zip(tests[-2::-1], parts[-2::-1], strict=True):
        result = choose(test, part, result)
    return before.then(some(*tests)), result
