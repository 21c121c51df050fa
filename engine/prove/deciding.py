"""Decides a claim under a case's assumptions, giving the solver no more of them than it needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from nirsat.engine.prove.case import Case
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import Formula, below, unknowns_in
from nirsat.engine.smt.logic import every, negated
from nirsat.engine.smt.solver import Answer, Solver


class Decider:
    """With fewer assumptions, the many cases that differ only in the others become one query."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._unknowns: dict[Formula, frozenset[Formula]] = {}

    def refute(self, case: Case, claim: Formula, *, quick: bool, needs_model: bool) -> Answer:
        """Without `needs_model`, a counterexample may break assumptions that have nothing to do with the claim."""
        related = self._related(case.assumptions, claim)
        lean = self._related(self._without_loose_ends(related, claim), claim)
        if (
            len(lean) < len(related)
            and self.solver.solve([*lean, negated(claim)], quick=True) == "impossible"
        ):
            return "impossible"
        answer = self.solver.solve([*related, negated(claim)], quick=quick)
        if isinstance(answer, Model) and needs_model and len(related) < len(case.assumptions):
            return self.solver.solve([*case.assumptions, negated(claim)], quick=quick)
        return answer

    def follows(self, case: Case, claim: Formula) -> bool:
        """Whether it follows from those assumptions that speak of nothing else but the shader."""
        own = self._unknowns_of(claim)
        given = [
            assumption
            for assumption in case.assumptions
            if all(other.detail.name.startswith("shader.") for other in self._unknowns_of(assumption) - own)
        ]
        return self.solver.solve([*given, negated(claim)]) == "impossible"

    def witness(self, case: Case) -> Answer:
        """An input that meets the assumptions. Often the smallest or the largest values do."""
        assumed = every(*case.assumptions)
        parts = list(below(assumed))
        for given in ({}, {part: part.high for part in parts if part.op == "unknown"}):
            if (model := Model(given, parts))(assumed):
                return model
        return self.solver.solve([assumed], quick=True)

    def _unknowns_of(self, formula: Formula) -> frozenset[Formula]:
        if formula not in self._unknowns:
            self._unknowns[formula] = frozenset(unknowns_in(formula))
        return self._unknowns[formula]

    def _related(self, assumptions: Iterable[Formula], claim: Formula) -> list[Formula]:
        """Those that a chain of shared unknowns links to the claim."""
        rest = {a: {unknown.detail for unknown in self._unknowns_of(a)} for a in assumptions}
        reached, related = {unknown.detail for unknown in self._unknowns_of(claim)}, []
        while found := [a for a, names in rest.items() if not reached.isdisjoint(names)]:
            related += found
            reached.update(*map(rest.pop, found))
        return related

    def _without_loose_ends(self, assumptions: list[Formula], claim: Formula) -> list[Formula]:
        """An assumption about an unknown that nothing else mentions can usually be met by choosing that."""
        while True:
            ties = [a for a in assumptions if len(self._values_in(a)) > 1]
            # The claim counts twice, so that none of its own unknowns is a loose end.
            uses = Counter(unknown.detail for a in [claim, claim, *ties] for unknown in self._values_in(a))
            kept = [a for a in assumptions if all(uses[unknown.detail] > 1 for unknown in self._values_in(a))]
            if len(kept) == len(assumptions):
                return kept
            assumptions = kept

    def _values_in(self, formula: Formula) -> frozenset[Formula]:
        """Its unknowns, but for those that only say whose attribute another is."""
        unknowns = self._unknowns_of(formula)
        return unknowns.difference(u.args[0] for u in unknowns if u.detail.name.startswith("{0}."))
