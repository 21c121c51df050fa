"""Comparisons and conditions: formulas whose value is 0 or 1. Any number but 0 counts as true."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.smt.formulas import (
    FALSE,
    TRUE,
    Formula,
    Operand,
    is_one_bit,
    lift,
    make,
    order,
    parts,
    sum_of,
    wrap,
)

TESTS = frozenset({"==", "<", "not", "all"})


def select(condition: Formula, a: Operand, b: Operand) -> Formula:
    condition, a, b = truth(condition), lift(a), lift(b)
    if condition.op == "const" or a is b:
        return b if condition is FALSE else a
    if condition.op == "not":
        condition, a, b = condition.args[0], b, a
    if (a, b) in ((TRUE, FALSE), (FALSE, TRUE)):
        return condition if a is TRUE else negated(condition)
    return make("if", (condition, a, b), None, min(a.low, b.low), max(a.high, b.high))


def equal(a: Operand, b: Operand) -> Formula:
    a, b = lift(a), lift(b)
    if a is b or a.high < b.low or b.high < a.low:
        return lift(a is b)
    if a.op == "const" or (b.op != "const" and b.number < a.number):
        a, b = b, a
    if b.op == "const" and (a.low, a.high) == (0, 1):
        return a if b is TRUE else negated(a)
    for wrapped, other in ((a, b), (b, a)):
        if wrapped.op == "wrap" and wrapped.args[0] is other:
            return every(at_most(0, other), less(other, 1 << wrapped.detail))
    if a.op == b.op == "wrap" and a.detail == b.detail and (apart := _apart(a.args[0], b.args[0])):
        return equal(wrap(apart[0], a.detail), wrap(apart[1], a.detail))
    if apart := _apart(a, b):
        return equal(*apart)
    return make("==", (a, b), None, 0, 1)


def _apart(a: Formula, b: Formula) -> tuple[Formula, Formula] | None:
    """Two sums without the terms that they share, if they share any."""
    if "sum" not in (a.op, b.op):
        return None
    shared = sum_of(set(parts(a)[1]).intersection(parts(b)[1]))
    return None if shared is FALSE else (a - shared, b - shared)


def differs(a: Operand, b: Operand) -> Formula:
    return negated(equal(a, b))


def less(a: Operand, b: Operand) -> Formula:
    a, b = lift(a), lift(b)
    if a is b or a.high < b.low or a.low >= b.high:
        return lift(a.high < b.low)
    if "const" in (a.op, b.op) and (constant := parts(b if a.op == "const" else a)[0]):
        return less(a - constant, b - constant)
    if a.op == "&" and is_one_bit(b) and a.args[1] is b - 1:
        return TRUE
    if apart := _apart(a, b):
        return less(*apart)
    return make("<", (a, b), None, 0, 1)


def at_most(a: Operand, b: Operand) -> Formula:
    return negated(less(b, a))


def truth(a: Operand) -> Formula:
    a = lift(a)
    return a if a.low >= 0 and a.high <= 1 else differs(a, 0)


def negated(a: Operand) -> Formula:
    a = truth(a)
    if a.op == "const":
        return FALSE if a is TRUE else TRUE
    return a.args[0] if a.op == "not" else make("not", (a,), None, 0, 1)


def conjuncts(a: Formula) -> tuple[Formula, ...]:
    return a.args if a.op == "all" else () if a is TRUE else (a,)


def every(*conditions: Operand) -> Formula:
    found = {part for condition in conditions for part in conjuncts(truth(condition))}
    if FALSE in found or any(
        part.op == "not" and found.issuperset(conjuncts(part.args[0])) for part in found
    ):
        return FALSE
    if len(found) < 2:
        return found.pop() if found else TRUE
    return make("all", tuple(sorted(found, key=order)), None, 0, 1)


def some(*conditions: Operand) -> Formula:
    return negated(every(*map(negated, conditions)))


def implies(premise: Operand, conclusion: Operand) -> Formula:
    return negated(every(premise, negated(conclusion)))


def one_of(a: Formula, options: Iterable[int]) -> Formula:
    return some(*(equal(a, option) for option in options))


def is_power_of_two(a: Formula) -> Formula:
    return TRUE if is_one_bit(a) else every(less(0, a), equal(a & a - 1, 0))
