"""A short cut for a rule about two accesses whose guards say how far apart they lie.

One query shows that the second address is the first plus that distance, wrapping and all. The other obligations
then see two addresses with one unknown, and most of them fold away. If anything fails, the case runs again without it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from nirsat.engine.ir.ops import COUNTS
from nirsat.engine.prove.case import Case
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.smt.logic import equal, implies

_STEPS = range(-max(COUNTS), max(COUNTS) + 1)


@dataclass
class Neighbours:
    case: Case
    distance: Formula  # in bytes, from the first access to the second
    first: tuple[Formula, ...] = ()  # its start, then what the second must share with it
    moved: dict[Formula, Formula] = field(default_factory=dict)
    is_in_step: bool = False  # the scalars of the two cannot overlap in part

    def note(self, start: Formula, memory: Formula, buffer: Formula, unit: Formula, path: Formula) -> None:
        """Each access of the left side, in turn."""
        if not self.first:
            self.first = start, memory, buffer, unit
        elif self.first[1:] == (memory, buffer, unit) and start is not self.first[0] and not self.moved:
            self.moved[start] = guess = self.first[0] + self.distance
            self.is_in_step = any(self.distance is unit * steps for steps in _STEPS)
            self.case.oblige("the accesses lie at another distance", implies(path, equal(start, guess)))
        else:
            self.is_in_step = False
