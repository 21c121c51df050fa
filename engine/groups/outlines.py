"""What a rule about several statements asks of them, in outline. It says which groups are worth loading."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from nirsat.engine.egraph.candidates import Candidates
from nirsat.engine.groups.spans import Relation
from nirsat.engine.ir.ops import PURE
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.groups import members_of, read_pattern
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import under_all_answers
from nirsat.engine.language.state import Answers, State, parameter_answers
from nirsat.engine.language.terms import Const, Node, Static, Term, Var, known
from nirsat.engine.language.values import Scope


class Operand(NamedTuple):
    member: int
    position: int


class Tie(NamedTuple):
    """The pattern has a name at `anchor`, and at `other` the same name, or its sum with a constant."""

    anchor: Operand
    other: Operand
    is_shifted: bool


class Outline(NamedTuple):
    ops: tuple[str, ...]
    gaps: int  # bit k: a `..` follows statement k
    ties: tuple[Tie, ...]
    relation: (
        Relation | None
    )  # that of a shipped rule, which also asks nothing of what its operands are made of


@functools.lru_cache(1024)
def statement_ops(rule: Rule, library: Library) -> frozenset[str]:
    """Those that its pattern names. This expands nothing."""
    ops = library.ops
    return frozenset(name for name in rule.mentions if name in ops and ops[name].effect is not PURE)


@functools.lru_cache(1024)
def _patterns(rule: Rule, library: Library) -> list[Node]:
    def under(answers: Answers) -> Node:
        pattern = read_pattern(rule, Expander(library.declarations, State(answers)), Scope(rule.context))
        assert isinstance(pattern, Node)
        return pattern

    return list(under_all_answers(under, parameter_answers(library.settings), library.every_case, rule.place))


@functools.lru_cache(1024)
def outlines_of(rule: Rule, library: Library) -> list[Outline]:
    def outline(pattern: Node) -> Outline:
        members, gaps = members_of(pattern), known(dict(pattern.indices)["gaps"])
        return Outline(tuple(x.op for x in members), gaps, _ties(members), relation_of(rule, library))

    return list(map(outline, _patterns(rule, library)))


@functools.lru_cache(1 << 14)
def takes_shapes(rule: Rule, shapes: tuple[tuple[int, int], ...], candidates: Candidates) -> bool:
    """Whether it may apply to values of these shapes: of each statement's operands, then of its result."""
    library = candidates.library
    pattern, *others = _patterns(rule, library)
    if others or not relation_of(rule, library):  # a user's rule may ask what only the program can answer
        return True
    stated = (term.shape for member in members_of(pattern) for term in (*member.operands, member))
    widths, lengths = zip(*shapes, strict=True)
    answers = parameter_answers(library.settings)
    answers |= {shape.components: length for shape, length in zip(stated, lengths, strict=True) if shape}

    def choose(subject: Static, choices: tuple[int, ...] | None) -> Iterable[int | str] | None:
        return [answers[subject]] if subject in answers else library.every_case(subject, choices)

    return any(
        each.widths and each.widths.admit(widths) for each in candidates.of(rule, choose, lambda _: True)
    )


@functools.lru_cache(1024)
def relation_of(rule: Rule, library: Library) -> Relation | None:
    """A shipped rule joins accesses that abut into a new one, or else lets one stand for another that it overlaps."""
    if not rule.context.source.shipped:
        return None
    return "overlap" if statement_ops(rule, library).isdisjoint(rule.context.callees(rule.result)) else "abut"


def _ties(members: list[Node]) -> tuple[Tie, ...]:
    terms = {
        Operand(turn, position): term
        for turn, member in enumerate(members)
        for position, term in enumerate(member.operands)
    }
    anchors = {term: at for at, term in reversed(terms.items()) if isinstance(term, Var)}
    ties = (
        Tie(anchors[name], at, name is not term)
        for at, term in terms.items()
        if isinstance(name := _without_constant(term), Var) and name in anchors
    )
    return tuple(tie for tie in ties if tie.anchor.member != tie.other.member)


def _without_constant(term: Term) -> Term:
    is_sum = isinstance(term, Node) and term.op == "iadd"
    rest = [x for x in term.operands if not isinstance(x, Const)] if isinstance(term, Node) and is_sum else []
    return rest[0] if len(rest) == 1 else term
