"""A pause in the lowering round, once derefs are plain accesses and before the target's rules replace those."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.egraph.contents import Contents
from nirsat.engine.egraph.select import Request
from nirsat.engine.groups.finding import has_neighbours
from nirsat.engine.groups.outlines import relation_of, statement_ops
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library, shipped_sources
from nirsat.engine.lower.rounds import Rounds


def is_worth_pausing(rounds: Rounds, midway: Sequence[Rule], first: Sequence[Rule]) -> bool:
    """`midway` are the rules that would run in the pause, and `first` those that would run before it."""
    program, library = rounds.lowering.program, rounds.saturator.library
    relations = {relation_of(rule, library) for rule in midway}
    if None in relations:  # a user's rule would never run otherwise
        return True
    return (
        bool(relations) and has_neighbours(program, library, relations) and not _has_a_choice(rounds, first)
    )


def _has_a_choice(rounds: Rounds, first: Sequence[Rule]) -> bool:
    """Whether cost is to decide how an access is lowered. In the pause it is not yet known what each way costs."""
    program, library, selector = rounds.lowering.program, rounds.saturator.library, rounds.saturator.selector
    offers = tuple(rule for rule in first if _is_a_second_way(rule, library))
    functions = (Contents(program, body, library.ops) for body in program.bodies())
    return any(selector.select(Request((offers,)), contents).rewrites for contents in functions)


def _is_a_second_way(rule: Rule, library: Library) -> bool:
    """A target's own rule on derefs competes with the common one, even if both lower."""
    is_targets = rule.context.source.shipped and rule.context.source not in shipped_sources()
    return (rule.kind == "rule" or is_targets) and bool(statement_ops(rule, library))
