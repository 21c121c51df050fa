"""Gives one texel to all ways of writing one lookup, in one program or in two that are being compared.

docs/textures.md states the model. prove/textures.py has it again, for rules.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_ROUNDING = 2.0**-20  # of the largest term of a position
_UNDERFLOW = 2.0**-100


class Coordinate(NamedTuple):
    value: float
    size: float  # of the largest term in it


def coordinate(*terms: float) -> Coordinate:
    return Coordinate(sum(terms), max(map(abs, terms)))


def _distance(ours: Sequence[Coordinate], theirs: Sequence[Coordinate]) -> float:
    """The largest along any axis, relative to the terms' sizes."""

    def along(a: Coordinate, b: Coordinate) -> float:
        if not (math.isfinite(a.value) and math.isfinite(b.value)):
            return 0 if repr(a.value) == repr(b.value) else math.inf
        return abs(a.value - b.value) / max(a.size, b.size, _UNDERFLOW)

    return max(map(along, ours, theirs), default=0)


@dataclass
class Samples:
    """The lookups on one input. Each is known by the call that was the first to make it."""

    rounds: bool = (
        False  # whether one program does arithmetic on coordinates that the other leaves to the device
    )
    has_rounded: bool = False  # on any input
    derivatives: set[tuple[str, int, int]] = field(
        default_factory=set
    )  # the operation, an operand and its result
    _known: defaultdict[Hashable, dict[str, tuple[tuple[Coordinate, ...], bytes]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def forget(self) -> None:
        self._known.clear()
        self.derivatives.clear()

    def first_call(self, call: bytes, exact: Hashable, place: tuple[Coordinate, ...]) -> bytes:
        """Of the lookups that agree with this one in what is `exact`, and in `place` up to rounding."""
        known = self._known[exact]
        if (key := repr(place)) not in known:  # as text, a NaN equals itself
            others = known.values() if self.rounds else ()
            distance, first = min(
                ((_distance(place, at), theirs) for at, theirs in others), default=(math.inf, call)
            )
            self.has_rounded |= 0 < distance <= _ROUNDING
            known[key] = place, first if distance <= _ROUNDING else call
        return known[key][1]
