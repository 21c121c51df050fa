"""Keeps a value rule from making two values one where it only shows that the right may stand for the left.

A rewrite puts both sides into one class, and whoever uses either may get the other. That is wrong where the left
side is allowed several results: `fmul(a, -1.0)` may give any NaN, and `ixor(a, 0x80000000)` may not. The right side
then goes under a marker, and only the marker joins the class.
"""

from __future__ import annotations

import math

from nirsat.engine.ir.ops import COUNTS, ONE_WAY, ONE_WAY_DEREF, UP_TO_NAN, Op, OpTable
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.assumptions import kept_apart
from nirsat.engine.language.declarations import TOLERANCE, Declarations, Rule
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Const, Node, Term
from nirsat.engine.language.values import Real

_VECTORS = frozenset(f"vec{count}" for count in COUNTS[1:])


def mergeable(rule: Rule, root: Op, result: Term, declarations: Declarations) -> Term:
    """What may join the class of a pattern whose root is this operation."""
    ops, is_float = declarations.ops, root.gives_float
    if rule.assumes:
        return kept_apart(result)
    if root.kind is Kind.DEREF:  # the shipped rules are proved to keep every promise, in both directions
        return result if rule.context.source.shipped else Node(ONE_WAY_DEREF, (result,), (), None)
    if root.summary.is_partial or (is_float and declarations.own_helper(TOLERANCE, rule.context)):
        return _marked(result, ONE_WAY, ops)
    return _marked(result, UP_TO_NAN, ops) if is_float else result


def _marked(term: Term, marker: str, ops: OpTable) -> Term:
    if isinstance(term, Node) and term.op in _VECTORS:  # so that its lanes can still be picked out
        return Node(term.op, tuple(_marked(lane, marker, ops) for lane in term.operands), (), term.shape)
    if marker == UP_TO_NAN and isinstance(term, Const):
        return _with_one_nan(term)
    if marker == UP_TO_NAN and _gives_any_nan(term, ops):
        return term
    return Node(marker, (term,), (), term.shape)


def _gives_any_nan(term: Term, ops: OpTable) -> bool:
    if not isinstance(term, Node):
        return False
    if term.op in ("bcsel", "lane"):
        return all(_gives_any_nan(operand, ops) for operand in term.operands[term.op == "bcsel" :])
    return ops[term.op].gives_float


def _with_one_nan(constant: Const) -> Const:
    """Two rules that gave different NaNs would make those two constants equal."""
    bits = constant.shape.bits
    magnitude = arith("&", constant.value, arith("-", arith("<<", 1, arith("-", bits, 1)), 1))
    if isinstance(constant.value, int) and constant.value == 0:
        return constant
    is_nan = arith("<", Real(math.inf).bits(bits), magnitude)
    return Const(arith("if", is_nan, Real(math.nan).bits(bits), constant.value), constant.shape)
