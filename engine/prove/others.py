"""What a formula is worth in another invocation.

A rule is run for one invocation. Its unknowns stand for what that one has, unless the case knows them to be the
same everywhere. Another invocation gets unknowns of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import filterfalse

from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.interface import MAX_SUBGROUP
from nirsat.engine.prove.case import Case
from nirsat.engine.prove.system import subgroup_lane, subgroup_size
from nirsat.engine.smt.formulas import TRUE, Formula, lift, order, unknown, unknowns_in
from nirsat.engine.smt.logic import conjuncts, equal, every, implies, less
from nirsat.engine.smt.rewriting import rebuilt

_ACTIVE, _SERVED = "?active", "?served with"


def _new_parts(formula: Formula, is_known: Callable[[Formula], bool]) -> list[Formula]:
    """Each after its own parts."""
    parts = closure([formula], lambda part: () if is_known(part) else part.args)
    return sorted(filterfalse(is_known, parts), key=order)


def _translated(
    formula: Formula,
    known: dict[Formula, Formula],
    of: Callable[[Formula, list[Formula]], Formula],
    stays: Callable[[Formula], bool] = lambda part: False,
) -> Formula:
    """`of` gives what stands for an unknown, from its translated arguments."""
    for part in _new_parts(formula, lambda part: part in known or stays(part)):
        args = [known.get(arg, arg) for arg in part.args]
        known[part] = of(part, args) if part.op == "unknown" else rebuilt(part, args)
    return known.get(formula, formula)


def in_a_stranger(case: Case, formula: Formula) -> Formula:
    """In any other invocation of the workgroup."""

    def theirs(part: Formula, args: list[Formula]) -> Formula:
        name, low, high = part.detail
        return unknown(name if part.detail in case.uniform else f"{name} elsewhere", low, high, *args)

    return _translated(formula, {}, theirs)


def served_together(case: Case, values: Sequence[Formula]) -> Formula:
    """For a path. It is true, but of the other lanes it lets only those through that hold the same values."""
    marker = unknown(f"{_SERVED} {len(values)}", 0, 1, *values)
    case.assume(marker)
    return marker


def _is_serving(formula: Formula) -> bool:
    return formula.op == "unknown" and formula.detail.name.startswith(_SERVED)


def _served_values(path: Formula) -> list[Formula]:
    return [value for part in conjuncts(path) if _is_serving(part) for value in part.args]


def without_serving(path: Formula) -> Formula:
    return every(*(part for part in conjuncts(path) if not _is_serving(part)))


def asks_other_lanes(formula: Formula) -> bool:
    return any(part.detail.name == _ACTIVE for part in unknowns_in(formula))


def is_same_for_all(case: Case, value: Formula, path: Formula = TRUE) -> Formula:
    """Whether all invocations that take this path together hold one value."""
    if (theirs := in_a_stranger(case, value)) is value:
        return TRUE
    together = every(*(equal(x, in_a_stranger(case, x)) for x in _served_values(path)))
    is_shared = unknown("?the same for all", 0, 1, value, theirs, together)

    def define() -> None:  # only at the end is it known what the guards say of each lane
        there = every(together, *(in_a_stranger(case, assumption) for assumption in case.everywhere))
        case.assume(equal(is_shared, implies(there, equal(value, theirs))))

    case.at_finish.append(define)
    return is_shared


class Subgroup:
    """The lanes round the invocation. One that is active has reached the rule's site."""

    def __init__(self, case: Case) -> None:
        self.case, self.own, self.size = case, subgroup_lane(case), subgroup_size(case)
        self._seen: dict[Formula, dict[Formula, Formula]] = {}
        self._shared: dict[Formula, bool] = {}
        self._located: set[object] = set()  # the unknowns that say of which lane they speak
        case.assume(self.is_active(self.own))
        case.at_finish.append(self._share_assumptions)

    def is_active(self, lane: Formula) -> Formula:
        flag = unknown(_ACTIVE, 0, 1, lane)
        self._located.add(flag.detail)
        return every(less(lane, self.size), flag)

    def at(self, formula: Formula, lane: Formula | int) -> Formula:
        """`lane` must lie below MAX_SUBGROUP."""
        other = lift(lane)
        assert other.low >= 0 and other.high < MAX_SUBGROUP
        if other is self.own or self._is_shared(formula):
            return formula

        def theirs(part: Formula, args: list[Formula]) -> Formula:
            name, low, high = part.detail
            if part is self.own:
                return other
            if _is_serving(part):
                return TRUE
            if part.detail in self.case.uniform or part.detail in self._located:
                return unknown(name, low, high, *args)
            label = f"{name} in lane {{{len(args)}}}"
            ours = unknown(label, low, high, *part.args, self.own)
            self._located.add(ours.detail)
            self.case.assume(equal(part, ours))
            return unknown(label, low, high, *args, other)

        return _translated(formula, self._seen.setdefault(other, {}), theirs, self._shared.__getitem__)

    def _is_shared(self, formula: Formula) -> bool:
        """Whether it is plainly the same in all lanes, as a ballot is."""
        for part in _new_parts(formula, self._shared.__contains__):
            is_own = part.op == "unknown" and not (
                part.detail in self.case.uniform or part.detail in self._located
            )
            self._shared[part] = not is_own and all(self._shared[arg] for arg in part.args)
        return self._shared[formula]

    def runs(self, path: Formula, lane: Formula | int) -> Formula:
        """Whether that lane takes these branches."""
        alike = (equal(self.at(value, lane), value) for value in _served_values(path))
        return every(self.is_active(lift(lane)), self.at(path, lane), *alike)

    def _share_assumptions(self) -> None:
        for lane in list(self._seen):
            for assumption in self.case.everywhere:
                self.case.assume(implies(self.is_active(lane), self.at(assumption, lane)))
