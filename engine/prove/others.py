"""What a formula is worth in another invocation.

A rule is run for one invocation. Its unknowns stand for what that one has, unless the case knows them to be the
same everywhere. Another invocation gets unknowns of its own.
"""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.interface import MAX_SUBGROUP
from nirsat.engine.prove.case import Case
from nirsat.engine.prove.system import subgroup_lane, subgroup_size
from nirsat.engine.smt.formulas import Formula, below, lift, unknown
from nirsat.engine.smt.logic import equal, every, implies, less
from nirsat.engine.smt.rewriting import rebuilt


def _translated(
    formula: Formula, known: dict[Formula, Formula], of: Callable[[Formula, list[Formula]], Formula]
) -> Formula:
    """`of` gives what stands for an unknown, from its translated arguments."""
    for part in () if formula in known else below(formula):
        if part not in known:
            args = [known[arg] for arg in part.args]
            known[part] = of(part, args) if part.op == "unknown" else rebuilt(part, args)
    return known[formula]


def in_a_stranger(case: Case, formula: Formula) -> Formula:
    """In any other invocation of the workgroup."""

    def theirs(part: Formula, args: list[Formula]) -> Formula:
        name, low, high = part.detail
        return unknown(name if part.detail in case.uniform else f"{name} elsewhere", low, high, *args)

    return _translated(formula, {}, theirs)


class Subgroup:
    """The lanes round the invocation. One that is active has reached the rule's site."""

    def __init__(self, case: Case) -> None:
        self.case, self.own, self.size = case, subgroup_lane(case), subgroup_size(case)
        self._seen: dict[Formula, dict[Formula, Formula]] = {}
        self._located: set[object] = set()  # the unknowns that say of which lane they speak
        case.assume(self.is_active(self.own))
        case.at_finish.append(self._share_assumptions)

    def is_active(self, lane: Formula) -> Formula:
        flag = unknown("?active", 0, 1, lane)
        self._located.add(flag.detail)
        return every(less(lane, self.size), flag)

    def at(self, formula: Formula, lane: Formula | int) -> Formula:
        """`lane` must lie below MAX_SUBGROUP."""
        other = lift(lane)
        assert other.low >= 0 and other.high < MAX_SUBGROUP
        if other is self.own:
            return formula

        def theirs(part: Formula, args: list[Formula]) -> Formula:
            name, low, high = part.detail
            if part is self.own:
                return other
            if part.detail in self.case.uniform or part.detail in self._located:
                return unknown(name, low, high, *args)
            label = f"{name} in lane {{{len(args)}}}"
            ours = unknown(label, low, high, *part.args, self.own)
            self._located.add(ours.detail)
            self.case.assume(equal(part, ours))
            return unknown(label, low, high, *args, other)

        return _translated(formula, self._seen.setdefault(other, {}), theirs)

    def runs(self, path: Formula, lane: Formula | int) -> Formula:
        """Whether that lane takes these branches."""
        return every(self.is_active(lift(lane)), self.at(path, lane))

    def _share_assumptions(self) -> None:
        for lane in list(self._seen):
            for assumption in self.case.everywhere:
                self.case.assume(implies(self.is_active(lane), self.at(assumption, lane)))
