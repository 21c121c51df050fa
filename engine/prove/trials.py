"""A claim, made ready to be tried on many inputs."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from nirsat.engine.prove.draws import Draws
from nirsat.engine.smt.evaluation import Model, compiled
from nirsat.engine.smt.formulas import Formula, below, unknowns_in

Inputs: TypeAlias = tuple[int, ...]  # a value for each unknown

SMALL = 64  # an unknown that is no larger is a count, a lane or a flag
_MOST = 0.9  # the share of its unknowns that a far neighbour changes
_MOST_CHANGES = 3
_FLOAT_STEPS, _DRAW_STEPS = 25, 60  # in the time of one step of integer arithmetic


class Trials:
    def __init__(self, assumed: Formula, claim: Formula) -> None:
        self.assumed, self.claim = assumed, claim
        parts = list(below(assumed, claim))
        self.unknowns = [part for part in parts if part.op == "unknown"]
        self.is_allowed, self._holds = (compiled(self.unknowns, formula) for formula in (assumed, claim))
        floats = sum(part.op == "builtin" for part in parts)
        self.cost = len(parts) + _FLOAT_STEPS * floats + _DRAW_STEPS * len(self.unknowns)
        constants = [part.low for part in parts if part.op == "const"]
        self.draws = Draws(random.Random(0), constants, has_floats=bool(floats))
        in_claim = set(unknowns_in(claim))
        # The positions of the values that the claim is about, leaving out what only stands in for a NaN's bits.
        self.data = [
            k
            for k, unknown in enumerate(self.unknowns)
            if unknown in in_claim and unknown.high > SMALL and not unknown.detail.name.startswith("?NaN")
        ]
        self.allowed: dict[Inputs, None] = {}  # those tried so far
        self._findings: dict[int, Callable[..., int]] = {}  # by position

    def tighten(self, findings: Mapping[Formula, Formula]) -> None:
        """From now on each finding is the tightest, so that a guard on `highest(a)` is a guard on `a`."""
        known = set(self.unknowns)
        for finding, tightest in findings.items():
            if known.issuperset((finding, *unknowns_in(tightest))):
                self._findings[self.unknowns.index(finding)] = compiled(self.unknowns, tightest)
        self.data = [k for k in self.data if k not in self._findings]
        self.allowed = {
            tight: None for each in self.allowed if self.is_allowed(*(tight := self.changed(each, {})))
        } or self.allowed

    def failure(self, inputs: Inputs) -> Model | None:
        if not self.is_allowed(*inputs):
            return None
        self.allowed[inputs] = None
        model = None if self._holds(*inputs) else Model(dict(zip(self.unknowns, inputs, strict=True)))
        return model if model and model(self.assumed) and not model(self.claim) else None

    def changed(self, start: Inputs, changes: Mapping[int, int]) -> Inputs:
        """Each new value is wrapped into its unknown's range."""
        values = list(start)
        for position, value in changes.items():
            unknown = self.unknowns[position]
            values[position] = unknown.low + (value - unknown.low) % (unknown.high - unknown.low + 1)
        for position, tightest in self._findings.items():
            values[position] = tightest(*values)
        return tuple(values)

    def neighbour(self, start: Inputs, fixed: Collection[int] = ()) -> Inputs:
        rng = self.draws.rng
        few = 1.5 / max(len(start), 1)  # narrow guards allow only a change or two
        share = rng.choice((_MOST, _MOST, few))
        for k, unknown in enumerate(self.unknowns):
            if k not in fixed and rng.random() < (share / 8 if unknown.high <= SMALL else share):
                start = self.changed(start, {k: self._drawn(start, k, unknown.high.bit_length())})
        return start

    def allowed_neighbour(self, start: Inputs) -> Inputs:
        """For narrow guards: the data change one by one, and a number that does not fit is drawn again, shorter."""
        for k in self.draws.rng.sample(self.data, min(len(self.data), _MOST_CHANGES)):
            bits = self.unknowns[k].high.bit_length()
            for width in (bits, bits * 3 // 4, bits // 2, bits // 4):
                changed = self.changed(start, {k: self._drawn(start, k, width) % (1 << width)})
                if self.is_allowed(*changed):
                    start = changed
                    break
        return start

    def _drawn(self, start: Inputs, position: int, bits: int) -> int:
        return self.draws.number(bits, [start[k] for k in self.data if k != position] or start)
