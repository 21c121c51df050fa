"""Turns what speaks of `used(v)` into a plain equality, which the graph and the prover take like any other.

`bits::used(v, m)` is v where the program uses only its bits m, and means `iand(v, m)`. A rule says that its two sides
are equal under that. A fact says that clearing the other bits of an operand changes nothing under it.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

from nirsat.engine.ir.ops import USED_BITS, Effect, widths_of
from nirsat.engine.language.declarations import Declarations, Rule
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.statics import unknowns
from nirsat.engine.language.terms import Const, Node, Query, Static, Sym, Term, Var, nodes_in
from nirsat.engine.language.values import Scope, shape_of
from nirsat.engine.support.errors import NirsatError, Source

MASK = Sym("used")


def asks_for_used(rule: Rule, declarations: Declarations) -> bool:
    """A helper or an operation of that name takes it over."""
    if not _may_ask(rule.context.source) or "used" not in rule.context.callees(rule.node):
        return False
    return rule.operand is not None or not (
        "used" in declarations.ops or declarations.helper("used", rule.context)
    )


@cache
def _may_ask(source: Source) -> bool:
    return bool(re.search(r"\bused\s*\(", source.text or ""))


def allow_asking(rule: Rule, pattern: Term, expander: Expander) -> None:
    is_pure = isinstance(pattern, Node) and expander.declarations.ops[pattern.op].effect is Effect.PURE
    if not is_pure or pattern.shape is None or rule.analysis or rule.is_about_branches:
        raise NirsatError(
            "only a rule about a pure value, or a fact about used, can ask for used", rule.place
        )
    expander.state.restrict(
        pattern.shape.bits, widths_of("I"), "the width of a value whose bits are used", rule.place
    )
    expander.used = pattern, MASK


def under_mask(term: Term, rule: Rule, op: str = USED_BITS) -> Node:
    if any(node.op == USED_BITS for node in nodes_in(term)):
        raise NirsatError(f"a rule that asks for used cannot have {USED_BITS}", rule.place)
    return Node(op, (term, Const(MASK, shape_of(term))), (), term.shape)


def with_operand_cleared(rule: Rule, pattern: Term, expander: Expander, scope: Scope) -> Term:
    """The right side of a fact. `cleared_in` reads it."""
    assert rule.operand and isinstance(pattern, Node)
    operand, found = scope.names.get(rule.operand.text), expander.number(rule.result, scope)
    # Facts about different operands must hold together, so none may count on two being equal.
    is_plain = len({each for each in pattern.operands if not isinstance(each, Node)}) == len(pattern.operands)
    if (
        not is_plain
        or pattern.op not in rule.mentions
        or not isinstance(operand, Var)
        or operand not in pattern.operands
    ):
        message = "a fact about used takes one operation on different names, as in used(a) in v @ iand(a, #c)"
        raise NirsatError(message, scope.place(rule.operand))
    asked = (
        part
        for static in (found, *(guard for guard, _ in expander.state.guards))
        for part in unknowns(static)
    )
    if any(isinstance(part, Query) for part in asked):
        raise NirsatError("a fact about used can only ask for constants, widths and used", rule.place)
    cleared = Node("iand", (operand, Const(found, shape_of(operand))), (), operand.shape)
    operands = tuple(cleared if each == operand else each for each in pattern.operands)
    return under_mask(replace(pattern, operands=operands), rule, "iand")


def unmarked(side: object) -> Term:
    assert isinstance(side, Node)
    return side.operands[0]


def cleared_in(result: object) -> tuple[int, Static]:
    """Of a fact's right side: the position of the operand, and its bits that are used."""
    operation = unmarked(result)
    assert isinstance(operation, Node)
    position, cleared = next((k, each) for k, each in enumerate(operation.operands) if isinstance(each, Node))
    assert isinstance(cleared.operands[1], Const)
    return position, cleared.operands[1].value
