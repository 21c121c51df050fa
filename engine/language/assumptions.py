"""`assuming`: the freedoms that a rule needs of each float operation that it matches."""

from __future__ import annotations

from nirsat.engine.ir.freedoms import FREEDOMS, NO_INF, NO_NAN, Freedoms
from nirsat.engine.ir.ops import PURE, RELAXED_FLOAT, OpTable
from nirsat.engine.language.declarations import Context, Rule
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Node, Term, nodes_in
from nirsat.engine.language.values import Scope
from nirsat.engine.support.errors import NirsatError, unknown


def assumed_in(clauses: Syntax, kind: str, context: Context) -> Freedoms:
    words = [word for word, _ in _listed(clauses)]
    for word in words:
        if kind == "fact":
            raise NirsatError(
                "a fact holds for every use of a value, so it can assume nothing", context.place(word)
            )
        if context.text(word) not in FREEDOMS:
            raise unknown("assumption", context.text(word), FREEDOMS, context.place(word))
    return frozenset(map(context.text, words))


def _listed(clauses: Syntax) -> list[tuple[Syntax, ...]]:
    """Each word, with the names in its parentheses."""
    return [each.parts for clause in clauses.parts if clause.kind == "assuming" for each in clause.parts]


def assumed_of(rule: Rule, pattern: Term, scope: Scope, ops: OpTable) -> dict[str, list[Node]]:
    """For each word, the float operations of which the proof may assume it: those that it names, or all."""
    floats, found = float_nodes(pattern, ops), dict[str, list[Node]]()
    for word, names in _listed(rule.node.parts[-1]):
        if names.present and word.text not in (NO_NAN, NO_INF):
            raise NirsatError(f"only {NO_NAN} and {NO_INF} can name operations", scope.place(word))
        named = []
        for name in names.parts:
            if not isinstance(node := scope.names.get(name.text), Node) or node not in floats:
                raise NirsatError(
                    f"'{name.text}' does not name a float operation of the pattern", scope.place(name)
                )
            named.append(node)
        found.setdefault(rule.context.text(word), []).extend(named or floats)
    return found


def float_nodes(pattern: Term, ops: OpTable) -> list[Node]:
    return [node for node in nodes_in(pattern) if ops[node.op].is_about_floats]


def require_floats(rule: Rule, pattern: Term, ops: OpTable) -> None:
    if not float_nodes(pattern, ops):
        raise NirsatError("'assuming' is about float operations, and the pattern has none", rule.place)
    if not isinstance(pattern, Node) or ops[pattern.op].effect is not PURE or pattern.shape is None:
        raise NirsatError("only a rule about a value can assume something", rule.place)


def kept_apart(result: Term) -> Node:
    """egraph/compile.py fills in the indices from the instructions that matched."""
    return Node(RELAXED_FLOAT, (result,), (("root", 0), ("allowed", 0)), result.shape)
