"""Simplifies a conjunction by what its own parts say, before the solver sees it."""

from __future__ import annotations

from collections.abc import Mapping

from nirsat.engine.smt.arithmetic import BUILDERS, builtin, clamp, quotient
from nirsat.engine.smt.formulas import (
    FALSE,
    TRUE,
    Formula,
    below,
    parts,
    sum_of,
    unknown,
    unknowns_in,
    wrap,
)
from nirsat.engine.smt.logic import conjuncts, equal, every, negated, some

_ROUNDS = 3


def rebuilt(formula: Formula, args: list[Formula]) -> Formula:
    """The same operation on these arguments."""
    if tuple(args) == formula.args:
        return formula
    op, detail = formula.op, formula.detail
    if op == "sum":
        return sum_of(zip(args, detail.factors, strict=True), detail.constant)
    if op == "unknown":
        return unknown(detail.name, detail.low, detail.high, *args)
    if op == "builtin":
        return builtin(detail.name, detail.bits, detail.result_bits, *args)
    return wrap(args[0], detail) if op == "wrap" else BUILDERS[op](*args)


def with_new_parts(roots: tuple[Formula, ...], replacements: Mapping[Formula, Formula]) -> list[Formula]:
    """The roots themselves are not replaced, only what lies below them."""
    new: dict[Formula, Formula] = {}
    for formula in below(*roots):
        args = [replacements[arg] if arg in replacements else new[arg] for arg in formula.args]
        new[formula] = rebuilt(formula, args)
    return [new[root] for root in roots]


def simplified(whole: Formula) -> Formula:
    """An equivalent formula."""
    for _ in range(_ROUNDS):
        before, whole = whole, _propagated(whole)
        if whole is before or whole.op == "const":
            break
    return whole


def _propagated(whole: Formula) -> Formula:
    """Within each part, takes the others for granted. The bounds stay as they are, since they justify the rest."""
    known: dict[Formula, Formula] = {}
    bounds: dict[Formula, tuple[int, int]] = {}
    kept, atoms, outcomes = [], [], []
    for condition in conjuncts(whole):
        holds = condition.op != "not"
        atom = condition if holds else condition.args[0]
        known[atom] = TRUE if holds else FALSE
        if bound := _bound(atom, holds):
            part, low, high = bound
            earlier = bounds.get(part, (part.low, part.high))
            bounds[part] = max(low, earlier[0]), min(high, earlier[1])
            kept.append(condition)
        else:
            atoms.append(atom)
            outcomes.append(holds)
    for part, (low, high) in bounds.items():
        if low > high:
            return FALSE
        if low == high or high.bit_length() < part.high.bit_length() or part.low < 0 <= low:
            known[part] = clamp(part, low, high)
    renewed = with_new_parts(tuple(atoms), known)
    return every(*kept, *(a if holds else negated(a) for a, holds in zip(renewed, outcomes, strict=True)))


def _bound(atom: Formula, holds: bool) -> tuple[Formula, int, int] | None:
    """The range that a comparison with a number leaves to the other side."""
    if atom.op not in ("==", "<") or (atom.op == "==" and not holds):
        return None
    a, b = atom.args
    if b.op == "const":
        if atom.op == "==":
            return a, b.low, b.low
        return (a, a.low, b.low - 1) if holds else (a, b.low, a.high)
    if a.op == "const":
        return (b, a.low + 1, b.high) if holds else (b, b.low, a.low)
    return None


def with_products_joined(whole: Formula) -> Formula:
    """Makes one unknown of a sum of products, as `signed(i) * stride` is. It has every model that `whole` has."""
    for part in below(whole):
        if part.op == "sum" and len(part.args) > 1 and all(arg.op == "*" for arg in part.args):
            for product, factor in parts(part)[1]:
                if factor == 1:
                    joined = unknown("?products", part.low, part.high)
                    return with_new_parts((whole,), {product: joined - (part - product)})[0]
    return whole


def with_products_expanded(whole: Formula) -> Formula:
    """Where a product's high half is taken, multiplies all out. It has a model if `whole` has one.

    An unknown whose high part is a factor first becomes two: that part, and the rest.
    """
    if not any(part.op == ">>" and part.args[0].op == "*" for part in below(whole)):
        return whole
    factors = (factor for part in below(whole) if part.op == "*" for factor in part.args)
    cuts = {x.args[0]: x.args[1].value for x in factors if x.op == ">>" and x.args[0].op == "unknown"}
    halves = {
        x: unknown(f"?low {x.number}", 0, (1 << cut) - 1)
        + (unknown(f"?high {x.number}", x.low >> cut, x.high >> cut) << cut)
        for x, cut in cuts.items()
        if cut
    }
    (whole,) = with_new_parts((whole,), halves)
    products = (part for part in below(whole) if part.op == "*")
    return with_new_parts((whole,), {part: _multiplied_out(*part.args) for part in products})[0]


def _multiplied_out(a: Formula, b: Formula) -> Formula:
    left, right = ([(TRUE, constant), *terms] for constant, terms in map(parts, (a, b)))
    return sum_of((x * y, m * n) for x, m in left for y, n in right)


def with_quotients_reduced(whole: Formula) -> Formula:
    """Adds that a division by a multiple of 2^k ignores the k low bits, where such a multiple is assumed."""
    zeros = [part.args[0] for part in conjuncts(whole) if part.op == "==" and part.args[1] is FALSE]
    lemmas = []
    for division in (part for part in below(whole) if part.op == "/"):
        a, b = division.args
        unknowns = set(unknowns_in(b))
        for low in zeros:
            if low.op == "wrap" and not unknowns.isdisjoint(below(low)):
                reduced = quotient(a >> low.detail, b >> low.detail)
                lemmas.append(some(wrap(b, low.detail), equal(division, reduced)))
    return every(whole, *lemmas)
