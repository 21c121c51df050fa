"""The conditions under which an invocation gets somewhere, and what happens where several ways meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from nirsat.engine.ir.closure import leaves_first
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift
from nirsat.engine.smt.logic import conjuncts, every, negated, some, truth

T = TypeVar("T")


class _Conjuncts(NamedTuple):
    held: frozenset[Formula]
    opposites: frozenset[Formula]
    denied: list[tuple[Formula, ...]]  # conditions that do not all hold


@lru_cache(maxsize=8)
def _conjuncts_of(formula: Formula) -> _Conjuncts:
    """Many questions are put to one path, and none should take longer for the path being long."""
    held = conjuncts(formula)
    denied = [part.args[0].args for part in held if part.op == "not" and part.args[0].op == "all"]
    return _Conjuncts(frozenset(held), frozenset(map(negated, held)), denied)


class Path(NamedTuple):
    steps: tuple[Formula, ...] = ()  # outermost first
    formula: Formula = TRUE

    def then(self, condition: Formula) -> Path:
        if condition is TRUE:
            return self
        return Path((*self.steps, condition), every(self.formula, condition))

    def decides(self, condition: Formula) -> bool | None:
        """As far as that takes no solver."""
        (held, opposites, denied), asked = _conjuncts_of(self.formula), conjuncts(truth(condition))
        if FALSE in (self.formula, condition) or not opposites.isdisjoint(asked):
            return False
        new = set(asked) - held
        denied = [*denied, *(conjuncts(part.args[0]) for part in new if part.op == "not")]
        if any(all(part in held or part in new for part in parts) for parts in denied):
            return False
        return None if new else True

    def follows(self, other: Formula) -> bool:
        """Two paths mostly start alike, so the latest conditions are looked at first."""
        return all(map(_conjuncts_of(self.formula).held.__contains__, reversed(conjuncts(other))))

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
    if len(ways) == 1:
        return ways[0]
    whole = _Fork(ways, 0)
    for fork in leaves_first([whole], _Fork.split):  # each early return is one level more
        fork.join(choose)
    return Path(whole.steps, every(*whole.steps)), whole.result


class _Fork(Generic[T]):
    """Ways that are the same up to `start`. Once they are joined, `steps` lead from there to the `result`."""

    def __init__(self, ways: Sequence[tuple[Path, T]], start: int) -> None:
        self.ways, self.start = ways, start
        self.steps, self.result = ways[0][0].steps[start:], ways[0][1]
        self.arms: list[_Fork[T]] = []

    def split(self) -> list[_Fork[T]]:
        if len(self.ways) > 1:
            first, depth = self.ways[0][0].steps, self.start
            while all(depth < len(path.steps) and path.steps[depth] is first[depth] for path, _ in self.ways):
                depth += 1
            groups: dict[object, list[tuple[Path, T]]] = {}
            for position, way in enumerate(self.ways):
                groups.setdefault(way[0].steps[depth : depth + 1] or position, []).append(way)
            self.steps, self.arms = first[self.start : depth], [_Fork(x, depth) for x in groups.values()]
        return self.arms

    def join(self, choose: Callable[[Formula, T, T], T]) -> None:
        if not self.arms:
            return
        tests = [every(*arm.steps) for arm in self.arms]
        turns = [every(*arm.steps[:1]) for arm in self.arms]
        is_branch = len(turns) == 2 and turns[0] is negated(turns[1])
        self.result = self.arms[-1].result
        for test, arm in zip((turns if is_branch else tests)[-2::-1], self.arms[-2::-1], strict=True):
            self.result = choose(test, arm.result, self.result)
        if (either := some(*tests)) is not TRUE:
            self.steps += (either,)
