"""`assuming`: the freedoms that a rule needs of each float operation that it matches."""

from __future__ import annotations

from nirsat.engine.ir.freedoms import FREEDOMS, Freedoms
from nirsat.engine.ir.ops import PURE, RELAXED_FLOAT, OpTable
from nirsat.engine.language.declarations import Context, Rule
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Node, Term, nodes_in
from nirsat.engine.support.errors import NirsatError, unknown


def assumed_in(clauses: Syntax, kind: str, context: Context) -> Freedoms:
    words = [word for clause in clauses.parts if clause.kind == "assuming" for word in clause.parts]
    for word in words:
        if kind == "fact":
            raise NirsatError(
                "a fact holds for every use of a value, so it can assume nothing", context.place(word)
            )
        if context.text(word) not in FREEDOMS:
            raise unknown("assumption", context.text(word), FREEDOMS, context.place(word))
    return frozenset(map(context.text, words))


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
