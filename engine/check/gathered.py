"""Atomics that one invocation of B does for several of A's.

Where B updates a place less often than A between two barriers, the place must still pass only through values that
it has in A, in their order, and end the same. What the atomics return shows in its uses.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from nirsat.engine.check.compare import Difference, without_effects
from nirsat.engine.check.wording import Byte, place_in_words
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.effects import End, Ordered, Write, is_barrier
from nirsat.engine.ir.flags import VOLATILE


class _Place(NamedTuple):
    start: Byte
    size: int
    group: tuple[int, int, int]
    barriers: int  # that the invocation has passed


def without_gathered(a: Outcome, b: Outcome) -> tuple[Outcome, Outcome, list[Difference]]:
    """Both runs without such updates, and what is wrong with those of B."""
    ours, theirs = _updates(a), _updates(b)
    places = [place for place, found in theirs.items() if len(found) < len(ours.get(place, ()))]
    wrong = [x for p in places for x in _compared(p, _values(a, ours[p]), _values(b, theirs[p]))]
    left, right = (
        _without(outcome, {position for place in places for position in updates[place]})
        for outcome, updates in ((a, ours), (b, theirs))
    )
    return left, right, wrong


def _updates(outcome: Outcome) -> dict[_Place, list[int]]:
    """Their positions among the effects."""
    found, barriers = defaultdict(list), Counter[End]()
    for who, start, end in outcome.spans:
        for position, effect in enumerate(outcome.effects[start:end], start):
            barriers[who] += is_barrier(effect)
            if isinstance(effect, Ordered) and effect.action == "update" and not effect.flags & VOLATILE:
                found[
                    _Place(Byte(effect.object, effect.offset), effect.size, who.group, barriers[who])
                ].append(position)
    return found


def _values(outcome: Outcome, positions: list[int]) -> list[int]:
    updates = (outcome.effects[position] for position in positions)
    return [int.from_bytes(update.data, "little") for update in updates if isinstance(update, Ordered)]


def _compared(place: _Place, ours: list[int], theirs: list[int]) -> Iterator[Difference]:
    where, remaining = f"the atomics at {place_in_words(place.start)}", iter(ours)
    if ours[-1] != theirs[-1]:
        yield Difference(f"{where} leave {ours[-1]:#x} in A, and {theirs[-1]:#x} in B")
    elif strays := [value for value in theirs if value not in remaining]:
        yield Difference(f"in B {where} pass through {strays[0]:#x}, and in A they do not")


def _without(outcome: Outcome, updates: set[int]) -> Outcome:
    """An update follows its write."""
    return without_effects(
        outcome, updates | {k - 1 for k in updates if isinstance(outcome.effects[k - 1], Write)}
    )
