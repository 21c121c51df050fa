"""Rules that are unrolled over an array's length or a struct's fields."""

from __future__ import annotations

from functools import partial

from nirsat.engine.errors import NirsatError
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.patterns import PatternReader
from nirsat.engine.language.state import Clash, Question, Settled, State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Query, Static
from nirsat.engine.language.values import Scope
from nirsat.engine.prove.case import each_case
from nirsat.engine.prove.matching import answered, assume_match
from nirsat.engine.prove.solver import Solver
from nirsat.engine.prove.theory import Theory

MAX_LENGTH = 16  # of the arrays and structs that a rule is unrolled for


def is_length(subject: Static) -> bool:
    return isinstance(subject, Query) and subject.name == "type.length"


def may_be_longer(theory: Theory, instance: Instance, solver: Solver) -> bool:
    """Whether the rule is unrolled over a length that its guards do not keep within MAX_LENGTH."""
    lengths = [subject for subject in instance.answers if is_length(subject)]
    if not lengths:
        return False
    rule = instance.rule
    state, scope = State({s: a for s, a in instance.answers.items() if s not in lengths}), Scope(rule.context)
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
    is_longer: Static = 0
    for length in lengths:
        is_longer = arith("||", is_longer, arith("<", MAX_LENGTH, length))
    guards = [*(settled.guard(guard) for guard, _ in state.guards), settled.static(is_longer)]
    conditions = tuple((guard, rule.place) for guard in guards)
    longer = Instance(rule, settled.term(pattern), conditions, 0, state.open_domains(), state.answers)
    frames = each_case(answered(theory, longer), partial(assume_match, theory, longer, runs=False))
    return any(solver.solve(list(frame.case.assumptions)) != "impossible" for frame in frames)
