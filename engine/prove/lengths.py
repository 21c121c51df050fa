"""Rules that are unrolled over an array's length or a struct's fields."""

from __future__ import annotations

from functools import partial

from nirsat.engine.language.choices import lengths_named_in
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.patterns import PatternReader
from nirsat.engine.language.state import Answers, Clash, Question, Settled, State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Query, Static
from nirsat.engine.language.values import Scope
from nirsat.engine.prove.case import Unsupported, each_case
from nirsat.engine.prove.matching import answered, assume_match
from nirsat.engine.prove.theory import Theory
from nirsat.engine.smt.solver import Solver
from nirsat.engine.support.errors import NirsatError

MAX_LENGTH = 16  # of the arrays and structs that a rule is unrolled for


def is_length(subject: Static) -> bool:
    return isinstance(subject, Query) and subject.name == "type.length"


def longer_lengths(rule: Rule) -> list[int]:
    """A few past MAX_LENGTH: those just beyond the usual limits, and beyond each number in the rule."""
    return sorted(n for n in {MAX_LENGTH + 1, 33, *lengths_named_in(rule)} if n > MAX_LENGTH)


def may_be_longer(theory: Theory, rule: Rule, answers: Answers, length: Static, solver: Solver) -> bool:
    """Whether the guards let this length pass MAX_LENGTH, given what else has been answered."""
    state, scope = State(answers), Scope(rule.context)
    expander = Expander(theory.library.declarations, state)
    try:
        pattern = PatternReader(expander, scope).root(rule.subject)
        for guard in rule.guards:
            state.require(expander.number(guard, scope), rule.place)
    except Clash:
        return False
    except (Question, NirsatError):
        return True
    settled = Settled(state)
    is_longer = arith("<", MAX_LENGTH, length)
    guards = [*(settled.guard(guard) for guard, _ in state.guards), settled.static(is_longer)]
    conditions = tuple((guard, rule.place) for guard in guards)
    longer = Instance(rule, settled.term(pattern), conditions, 0, state.open_domains(), state.answers)
    frames = each_case(answered(theory, longer), partial(assume_match, theory, longer, runs=False))
    try:
        return any(solver.solve(list(frame.case.assumptions)) != "impossible" for frame in frames)
    except Unsupported:
        return True
