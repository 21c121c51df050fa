"""Rules about several statements. The pattern is one node whose operands are the statements, and the
result ends in a step for each value that it gives."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.ir.ops import GIVES, GROUP_OPS, GROUPS, PURE
from nirsat.engine.language.declarations import Rule, statements_of
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.implied import of_replacement
from nirsat.engine.language.patterns import PatternReader
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Node, Sequence, Step, Term, nodes_in
from nirsat.engine.language.unparse import unparse
from nirsat.engine.language.values import Bundle, Scope, Value, shape_of
from nirsat.engine.support.errors import NirsatError, Place


def members_of(pattern: Term) -> list[Node]:
    """The statements of a pattern that has several, and none of any other."""
    operands = pattern.operands if isinstance(pattern, Node) and pattern.op in GROUP_OPS else ()
    return [member for member in operands if isinstance(member, Node)]


def read_pattern(rule: Rule, expander: Expander, scope: Scope) -> Term:
    parts = [part for part in rule.subject.parts if part.present] if rule.subject.kind == "block" else []
    for gap in parts[:1] + parts[-1:]:
        if gap.kind == "gap":
            raise NirsatError("'..' stands between two statements of a pattern", scope.place(gap))
    if not rule.is_group:
        return PatternReader(expander, scope).root(rule.subject)
    members: list[Node] = []
    gaps = 0
    for part in parts:
        if part.kind == "gap":
            gaps |= 1 << len(members) - 1
        else:
            members.append(_read_member(part, members, expander, scope))
    if len(members) not in GROUPS:
        raise NirsatError(f"a pattern has {max(GROUPS)} statements at most", scope.place(rule.subject))
    return Node(GROUPS[len(members)], tuple(members), (("gaps", gaps),), None)


def _named(statement: Syntax) -> tuple[str, Syntax]:
    """The name that `let` or `@` gives it, if any, and the statement itself."""
    is_named = statement.kind in ("let", "alias")
    return (statement.parts[0].text, statement.parts[1]) if is_named else ("", statement)


def _read_member(statement: Syntax, earlier: list[Node], expander: Expander, scope: Scope) -> Node:
    (name, written), place, ops = _named(statement), scope.place(statement), expander.declarations.ops
    first_rest = scope.names.pop("...", None)
    is_call = written.kind in ("call", "annotated")
    read = PatternReader(expander, scope).root(written) if is_call else None
    if not isinstance(read, Node) or ops[read.op].effect is PURE:
        raise NirsatError("each part of this pattern must be a statement, such as a load or a store", place)
    if ops[read.op].optional:
        raise NirsatError("a texture instruction cannot be one of several statements", place)
    for nested in nodes_in(read)[1:]:
        if ops[nested.op].effect is not PURE and nested not in earlier and {*nodes_in(nested)} & {*earlier}:
            raise NirsatError(f"{nested.op} comes after a statement, so list it as one too", place)
    operands = read.operands
    if isinstance(first_rest, Bundle):
        if isinstance(own_rest := scope.names.get("..."), Bundle):
            operands = _with_shared_rest(operands, own_rest, first_rest, expander, place)
        scope.names["..."] = first_rest
    member = replace(read, operands=operands, turn=len(earlier) + 1)
    expander.matched.append(member)
    if name in scope.names:
        raise NirsatError(f"'{name}' is already bound", place)
    if name:
        scope.names[name] = member if member.shape else Bundle((), dict(member.indices), carried=True)
    return member


def _with_shared_rest(
    operands: tuple[Term, ...], own: Bundle, first: Bundle, expander: Expander, place: Place
) -> tuple[Term, ...]:
    if [term.shape is None for term in own.operands] != [term.shape is None for term in first.operands]:
        raise NirsatError("each '...' of a pattern must stand for the same operands", place)
    shared = dict(zip(own.operands, first.operands, strict=True))
    for ours, theirs in shared.items():
        if ours.shape:
            expander.state.unify_shapes(ours.shape, shape_of(theirs), "an operand of '...'", place)
    return tuple(shared.get(term, term) for term in operands)


def group_replacement(rule: Rule, members: list[Node], expander: Expander, scope: Scope) -> Sequence:
    if rule.once:
        raise NirsatError("a rule about several statements cannot be 'once'", rule.place)
    sequence = _Replacement(rule, members, expander, scope.inner()).sequence()
    for member in members:
        for implied in of_replacement(member, sequence, expander.declarations.ops):
            expander.state.require(implied, rule.place)
    return sequence


class _Replacement:
    def __init__(self, rule: Rule, members: list[Node], expander: Expander, scope: Scope) -> None:
        self.rule, self.members, self.expander, self.scope = rule, members, expander, scope
        named = list(zip(map(_named, statements_of(rule.subject)), members, strict=True))
        self.by_name = {name: member for (name, _), member in named if name}
        self.spellings = {member: self._spelling(written) for (_, written), member in named}
        self.kept: set[Node] = set()
        self.given: dict[Term, Term] = {}  # what stands for each statement's result
        self.steps: list[Step] = []

    def sequence(self) -> Sequence:
        result, last = self.rule.result, self.members[-1]
        place = self.scope.place(result)
        value: Value = None
        for statement in result.parts if result.kind == "block" else (result,):
            value = self._statement(statement) if statement.present and statement.kind != "gap" else None
        if last.shape and last not in self.given and value is not None:
            self._give(last, value, place)
        for member in (member for member in self.members if member.shape):
            if member not in self.given:
                raise NirsatError(f"the right side gives no value for {self._title(member)}", place)
            self.steps.append(Step(Node(GIVES, (self.given[member],), (("turn", member.turn),), None), None))
        return Sequence(tuple(self.steps), None)

    def _statement(self, statement: Syntax) -> Value:
        if statement.kind != "assignment":
            return self._value(statement)
        name, place = statement.parts[0].text, self.scope.place(statement)
        member = self.by_name.get(name)
        if member is None or member.shape is None:
            raise NirsatError(f"'{name}' is not the result of a statement of the pattern", place)
        if member in self.given:
            raise NirsatError(f"'{name}' has its value already", place)
        self._give(member, self._value(statement.parts[1]), place)
        return None

    def _value(self, node: Syntax) -> Value:
        builder, place = self.expander.builder, self.scope.place(node)
        outer, builder.steps = builder.steps, []
        member = self._repeated(node)
        value = self._keep(member, place) if member else self.expander.expand(node, self.scope)
        for step in builder.steps:
            if not isinstance(step.action, Node):
                raise NirsatError("a rule about several statements cannot make a branch or a loop", place)
            operands = tuple(self._renewed(operand, place, {}) for operand in step.action.operands)
            self.steps.append(Step(replace(step.action, operands=operands), step.result))
        builder.steps = outer
        return value

    def _repeated(self, node: Syntax) -> Node | None:
        """The statement of the pattern that this names, or spells again."""
        left = [member for member in self.members if member not in self.kept and member not in self.given]
        if node.kind == "name":
            return next((member for member in left if member is self.by_name.get(node.text)), None)
        return next((member for member in left if self.spellings[member] == self._spelling(node)), None)

    def _spelling(self, node: Syntax) -> str:
        return unparse(node.parts[0] if node.kind == "annotated" else node, self.scope.context)

    def _keep(self, member: Node, place: Place) -> Value:
        op, places = self.expander.declarations.ops[member.op], [place] * (len(member.operands) + 1)
        result = self.expander.builder.apply(op, member.operands, dict(member.indices), places)
        self.kept.add(member)
        if member.shape:
            self._give(member, result, place)
        return result

    def _give(self, member: Node, value: Value, place: Place) -> None:
        what = f"the value for {self._title(member)}"
        term = self.expander.builder.shaped(value, shape_of(member), what, place)
        self.given[member] = self._renewed(term, place, {})

    def _renewed(self, term: Term, place: Place, done: dict[Term, Term]) -> Term:
        """With what the right side has given in place of each result of the left."""
        if not isinstance(term, Node) or term in self.given:
            return self.given.get(term, term)
        if term in self.members:
            title = self._title(term)
            raise NirsatError(f"{title} has no value yet: first keep its statement, or give it one", place)
        if term not in done:
            operands = tuple(self._renewed(operand, place, done) for operand in term.operands)
            done[term] = replace(term, operands=operands)
        return done[term]

    def _title(self, member: Node) -> str:
        names = (f"'{name}'" for name, named in self.by_name.items() if named == member)
        return next(names, f"statement {member.turn}")
