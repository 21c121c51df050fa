"""A rule becomes one instance for each way of answering its questions. Instances are what egglog runs
and what the prover proves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from nirsat.engine.ir.ops import ONE_WAY, ONE_WAY_DEREF, PHI_NOTES, RELAXED_FLOAT, USED_BITS, Effect
from nirsat.engine.ir.program import Kind
from nirsat.engine.language import used_bits
from nirsat.engine.language.assumptions import assumed_of, require_floats
from nirsat.engine.language.branches import statements_in_arms
from nirsat.engine.language.declarations import Declarations, Rule
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.groups import group_replacement, members_of, read_pattern
from nirsat.engine.language.implied import of_pattern, of_replacement
from nirsat.engine.language.markers import mergeable
from nirsat.engine.language.patterns import NESTABLE
from nirsat.engine.language.questions import Chooser, Fork, leaves
from nirsat.engine.language.state import Answers, Clash, FailedGuard, Question, Settled, State
from nirsat.engine.language.statics import arith, conjuncts, unknowns
from nirsat.engine.language.terms import (
    Node,
    Query,
    Sequence,
    Static,
    Sym,
    Term,
    Var,
    is_term,
    nodes_in,
    terms_in,
)
from nirsat.engine.language.values import Scope, as_static, describe, is_deref, shape_of
from nirsat.engine.language.vocabulary import ANALYSES, CONSTANTS
from nirsat.engine.support.errors import NirsatError, Place

Domains = Mapping[Sym, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Instance:
    """Where `pattern` matches and all guards hold, `result` may stand for it.

    The result is a Sequence for a statement, a Term for a value or deref, and a Static for a fact.
    A Sym is bound where it stands bare in the pattern: as an index, a constant, a width or a count.
    """

    rule: Rule
    pattern: Term
    guards: tuple[tuple[Static, Place], ...]
    result: Sequence | Term | Static
    domains: Domains  # of the widths, counts and lane numbers that are still open
    answers: Answers  # those about the program are among the guards too
    wanted: tuple[Term, ...] = ()  # it fires only if the graph has these already; that promises nothing
    has_components: bool = False  # its pattern has a constant whose components differ
    assumed_of: Mapping[str, list[Node]] = field(default_factory=dict)  # by each word after `assuming`

    @cached_property
    def built(self) -> list[Node]:
        """The operations of the result."""
        return nodes_in(self.result) if isinstance(self.result, Sequence) or is_term(self.result) else []

    @cached_property
    def makes(self) -> frozenset[str]:
        return frozenset(node.op for node in self.built)


def outcomes(rule: Rule, declarations: Declarations, choose: Chooser) -> Iterator[Instance | Clash]:
    """Each instance, and for each set of answers that gives none, the reason."""
    under = partial(expand, rule, declarations)
    return leaves(under({}), under, choose, rule.place)


def expand(
    rule: Rule, declarations: Declarations, answers: Answers
) -> Fork[Instance | Clash] | Instance | Clash:
    state = State(answers)
    try:
        return _instantiate(rule, declarations, state)
    except Question as question:
        guards = (part for guard, _ in state.guards for part in conjuncts(state.resolve(guard)))
        return Fork(answers, question.subject, question.choices, question.place, tuple(guards))
    except Clash as clash:
        return clash.with_traceback(None)


def _instantiate(rule: Rule, declarations: Declarations, state: State) -> Instance:
    scope = Scope(rule.context)
    expander = Expander(declarations, state)
    pattern = read_pattern(rule, expander, scope)
    if isinstance(pattern, Var):
        raise NirsatError("a pattern must be an operation or a constant", scope.place(rule.subject))
    if asks_for_used := used_bits.asks_for_used(rule, declarations):
        if rule.assumes:
            raise NirsatError("a rule that assumes something cannot ask which bits are used", rule.place)
        used_bits.allow_asking(rule, pattern, expander)
    matched_domains = dict(state.domains)
    if rule.widths:
        if pattern.shape is None:
            raise NirsatError("'for' lists the widths of the result, and this pattern has none", rule.place)
        state.restrict(pattern.shape.bits, rule.widths, "the result's width", rule.place)
    for implied in of_pattern(pattern, declarations.ops):
        state.require(implied, rule.place)
    for guard in rule.guards:
        state.require(expander.number(guard, scope), scope.place(guard))
    _refuse_engines_own(rule, pattern, declarations)
    if rule.assumes:
        require_floats(rule, pattern, declarations.ops)
    build = used_bits.with_operand_cleared if rule.operand else _fact if rule.analysis else replacement
    result = build(rule, pattern, expander, scope)
    if asks_for_used:
        assert is_term(result)
        pattern = used_bits.under_mask(pattern, rule)
        result = result if rule.operand else used_bits.under_mask(result, rule)
    if len(expander.wanted) > sum(g.kind == "call" and g.parts[0].text == "exists" for g in rule.guards):
        raise NirsatError("exists(...) must stand alone, as one of the rule's guards", rule.place)

    settled = state.settle({symbol for size in matched_domains for symbol in unknowns(state.resolve(size))})
    domains = state.open_domains()
    guards = _settled_guards(state, settled)
    for guard_on_size in _narrowings(matched_domains, domains, state):
        guards.setdefault(guard_on_size, rule.place)
    if isinstance(result, Sequence):
        result = settled.sequence(result)
    elif is_term(result):
        result = settled.term(result)
        if isinstance(pattern, Node):
            result = mergeable(rule, declarations.ops[pattern.op], result, declarations)
    else:
        result = settled.static(as_static(result, rule.place))
    assumed = assumed_of(rule, pattern, scope, declarations.ops) if rule.assumes else {}
    assumed = {word: [*map(settled.node, nodes)] for word, nodes in assumed.items()}
    pattern, wanted = settled.term(pattern), tuple(map(settled.term, expander.wanted))
    return Instance(
        rule, pattern, tuple(guards.items()), result, domains, state.answers, wanted, state.has_components, assumed
    )  # fmt: skip


def _refuse_engines_own(rule: Rule, pattern: Term, declarations: Declarations) -> None:
    is_statement = isinstance(pattern, Node) and declarations.ops[pattern.op].effect is not Effect.PURE
    for node in nodes_in(pattern):
        if node.op in PHI_NOTES and not (rule.analysis and node is pattern):
            # Its operands may stem from an earlier trip of a loop than the values round it.
            raise NirsatError("only a fact can be about a phi, and only as its pattern's root", rule.place)
        if node.op == USED_BITS and not rule.context.source.shipped:
            raise NirsatError(f"{USED_BITS} is the engine's own; ask used(v) in a guard", rule.place)
        if node.op in (ONE_WAY, ONE_WAY_DEREF, RELAXED_FLOAT) and not is_statement:
            raise NirsatError(
                f"{node.op} keeps two values apart, so only a statement's rule can look through it",
                rule.place,
            )


def _settled_guards(state: State, settled: Settled) -> dict[Static, Place]:
    guards: dict[Static, Place] = {}
    for condition, place in state.guards:
        for part in conjuncts(settled.guard(condition)):
            if part == 0:
                raise FailedGuard(place=place)
            if part != 1:
                guards.setdefault(part, place)
    return guards


def _narrowings(matched: Domains, final: Domains, state: State) -> Iterator[Static]:
    """Guards against the widths and counts that the pattern would match, but the rest of the rule excludes."""
    for symbol, allowed in matched.items():
        now = state.resolve(symbol)
        if isinstance(now, Sym) and now in final:
            for size in allowed:
                if size not in final[now] and not _implied(now, size, matched, state):
                    yield arith("!=", now, size)


def _implied(symbol: Sym, width: int, matched: Domains, state: State) -> bool:
    """Whether the pattern's own operations already rule the width out."""
    return any(width not in domain and state.resolve(other) == symbol for other, domain in matched.items())


def _fact(rule: Rule, pattern: Term, expander: Expander, scope: Scope) -> Static:
    analysis = ANALYSES[str(rule.analysis)]
    effect = expander.declarations.ops[pattern.op].effect if isinstance(pattern, Node) else Effect.PURE
    is_pure = effect is Effect.PURE or (rule.analysis == "is_uniform" and effect in NESTABLE)
    if not is_pure or (pattern.shape is None) != (analysis.subject == "deref"):
        raise NirsatError(f"{rule.analysis} is known of a pure {analysis.subject}", scope.place(rule.subject))
    found = expander.number(rule.result, scope)
    if rule.analysis == "is_uniform" and isinstance(pattern, Node) and pattern.op in PHI_NOTES:
        raise NirsatError(
            "invocations may reach a phi in different ways, so no fact makes it uniform", rule.place
        )
    expander.state.require_one_number(found, "a finding", scope.place(rule.result))
    if analysis.grows and not _covers_every_use(rule, found):
        raise NirsatError(f"a fact about {rule.analysis} must cover every use of its operation", rule.place)
    return found


def _covers_every_use(rule: Rule, found: Static) -> bool:
    """Its pattern only names the operands, each once, and it asks nothing that may have no answer."""
    if rule.guards or rule.widths or rule.subject.kind != "call":
        return False
    parts = [part.parts[1] if part.kind == "named" else part for part in rule.subject.parts[1].parts]
    names = [part.text for part in parts if part.kind == "name" and part.text != "_"]
    is_plain = all(part.kind in ("name", "rest") for part in parts) and len(set(names)) == len(names)
    asked = {part.name for part in unknowns(found) if isinstance(part, Query)}
    is_fresh = {*rule.context.family, *CONSTANTS}.isdisjoint(names)
    return is_plain and is_fresh and asked <= {"points_to", "may_reach", "var.modes"}


def replacement(rule: Rule, pattern: Term, expander: Expander, scope: Scope) -> Sequence | Term:
    """The right side of a rewrite, once it is known to fit what the pattern matches."""
    if members := members_of(pattern):
        return group_replacement(rule, members, expander, scope)
    state, place = expander.state, scope.place(rule.result)
    op = expander.declarations.ops[pattern.op] if isinstance(pattern, Node) else None
    if rule.once and (op is None or op.effect is Effect.PURE):
        raise NirsatError("only a rule about a statement can be 'once'", rule.place)
    if op and op.kind is Kind.DEREF:
        deref = expander.expand(rule.result, scope)
        if not is_deref(deref) or expander.builder.steps:
            raise NirsatError(f"a deref can only become another deref, not {describe(deref)}", place)
        return deref
    sequence = expander.sequence(rule.result, scope, wants_result=pattern.shape is not None)
    if pattern.shape:
        if sequence.result is None:
            raise NirsatError("the left side has a result, and the right side gives none", place)
        state.unify_shapes(shape_of(sequence.result), pattern.shape, "the right side", place)
    if isinstance(pattern, Node) and op and op.effect is not Effect.PURE:
        in_arms = statements_in_arms(pattern)
        if any(term is statement for term in terms_in(sequence) for statement in in_arms):
            raise NirsatError("a statement goes with its arm, so the right side cannot use its value", place)
        for statement in (pattern, *in_arms):
            for implied in of_replacement(statement, sequence, expander.declarations.ops):
                state.require(implied, rule.place)
        return sequence
    if sequence.steps or sequence.result is None:
        raise NirsatError(
            "a pure value cannot become a branch or an effect; bcsel selects between values", place
        )
    return sequence.result
