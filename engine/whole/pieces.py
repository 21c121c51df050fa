"""Cuts a small query out of large formulas.

What is cut off becomes a free number, so a proof of the piece is one of the whole.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence

from nirsat.engine.smt.formulas import Formula, order, unknown
from nirsat.engine.smt.rewriting import rebuilt


def is_opaque(formula: Formula) -> bool:
    """Whether nothing is known of it but that equal arguments give equal results."""
    return formula.op in ("unknown", "builtin")


def top_of(root: Formula, limit: int) -> list[Formula]:
    """Its parts that are nearest to it, so many at most."""
    found = {root: None}
    parts = [root]
    for part in parts:
        if len(parts) >= limit:
            break
        if not is_opaque(part):
            new = [arg for arg in part.args if arg not in found and arg.op != "const"]
            found |= dict.fromkeys(new)
            parts += dict.fromkeys(new)
    return parts[:limit]


def own_parts(a: Formula, b: Formula, limit: int) -> tuple[list[Formula], list[Formula]]:
    """The parts of each that lie above all that the two share, the latest first."""
    sides, pending = {a: 1, b: 2}, [(-a.number, a), (-b.number, b)]
    heapq.heapify(pending)
    own: tuple[list[Formula], list[Formula]] = [], []
    while pending and len(own[0]) + len(own[1]) < limit:
        _, part = heapq.heappop(pending)
        if sides[part] == 3 or part.op == "const":
            continue
        own[sides[part] - 1].append(part)
        for arg in () if is_opaque(part) else part.args:
            if arg not in sides:
                heapq.heappush(pending, (-arg.number, arg))
            sides[arg] = sides.get(arg, 0) | sides[part]
    return own


class Piece:
    """`conditions` are the roots, with a free number for each part that is not `kept`."""

    def __init__(self, roots: Sequence[Formula], kept: Iterable[Formula]) -> None:
        self.free: dict[Formula, Formula] = {}
        self._new: dict[Formula, Formula] = {}
        for part in sorted(set(kept), key=order):
            self._new[part] = rebuilt(part, list(map(self._cut, part.args)))
        self.conditions = list(map(self._cut, roots))

    def _cut(self, part: Formula) -> Formula:
        if part.op == "const":
            return part
        if part not in self._new:
            self._new[part] = self.free[part] = unknown(f"piece {len(self.free)}", part.low, part.high)
        return self._new[part]
