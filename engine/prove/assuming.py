"""What a rule gains by assuming something of floats."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from nirsat.engine.ir.freedoms import (
    CONTRACT,
    NO_INF,
    NO_NAN,
    NO_SIGNED_ZERO,
    RECIPROCAL,
    Freedoms,
)
from nirsat.engine.language.assumptions import float_nodes
from nirsat.engine.language.declarations import LOOSE
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.terms import Const, Node, Query, Shape, Term
from nirsat.engine.language.values import shape_of
from nirsat.engine.prove.case import Unsupported
from nirsat.engine.prove.execution import Frame
from nirsat.engine.prove.exposure import exposed
from nirsat.engine.prove.same_value import Sides
from nirsat.engine.prove.undefined import is_open, with_zero
from nirsat.engine.smt.alu import is_infinite, is_nan
from nirsat.engine.smt.formulas import FALSE, Formula
from nirsat.engine.smt.logic import some

_MOST_FORMS = 256
_CONVERSIONS = ("f2f16", "f2f32", "f2f64")


def allowed_sides(instance: Instance, frame: Frame, result: Term, *, is_as_in_nir: bool) -> Sides:
    """The left side with its contractions. undefined.py says what `is_as_in_nir` takes away, and may give."""
    pattern, assumes = instance.pattern, instance.rule.assumes
    is_loose = is_as_in_nir and instance.answers.get(Query("param", (LOOSE,))) == 1
    lefts = list(islice(_forms(pattern, assumes, "+-" * is_loose, frame), _MOST_FORMS + 1))
    if len(lefts) > _MOST_FORMS:
        raise Unsupported(f"its left side can be contracted in more than {_MOST_FORMS} ways")
    has_open_signs = is_as_in_nir and any(node.op == "fsign" for node in instance.built)
    rights = list(islice(_forms(result, frozenset(), "+" * has_open_signs, frame), _MOST_FORMS))

    def is_free(lane: Formula) -> Formula:
        return some(
            is_assumed_away(instance, frame, lane), is_open(frame, pattern, lane) if is_loose else FALSE
        )

    return Sides([*map(frame.value, lefts)], [*map(frame.value, rights)], is_free, NO_SIGNED_ZERO in assumes)


def is_assumed_away(instance: Instance, frame: Frame, lane: Formula) -> Formula:
    """That the lane depends on a NaN or an infinity where the rule assumes that there is none."""
    found = []
    for word, test in (NO_NAN, is_nan), (NO_INF, is_infinite):
        among = instance.assumed_of.get(word)
        for term, k in exposed(frame, instance.pattern, lane, among) if among else ():
            floats = frame.value(term).as_numbers
            found.append(test(frame.case.concrete(floats.bits), floats[k]))
    return some(*found)


def _forms(term: Term, assumes: Freedoms, zeros: str, frame: Frame) -> Iterator[Term]:
    """The term, each that `contract` and `reciprocal` make of it, and each whose `fsign` gives one of the `zeros`."""
    if not ((assumes or zeros) and isinstance(term, Node) and float_nodes(term, frame.world.ops)):
        yield term
        return
    for operands in product(*(islice(_forms(x, assumes, zeros, frame), _MOST_FORMS) for x in term.operands)):
        node = term if operands == term.operands else replace(term, operands=operands)
        yield node
        if node.op == "fsign":
            yield from (with_zero(node, zero) for zero in zeros)
        if CONTRACT in assumes:
            yield from _contractions(node, frame)
        if RECIPROCAL in assumes and node.op == "fdiv":
            yield _applied("fmul", operands[0], _applied("frcp", operands[1]))


def _contractions(node: Node, frame: Frame) -> Iterator[Term]:
    match node.op, node.operands:
        case "fadd" | "fsub", (a, b):
            b = b if node.op == "fadd" else _applied("fneg", b)
            for first, second in (a, b), (b, a):
                for fused, factors in _products(first):
                    form = _applied(fused, *factors, second)
                    is_signed_zero = fused == "ffmaz" and isinstance(first, Node) and first.op != "fmulz"
                    yield _unless_zero(factors, node, form) if is_signed_zero else form
        case "ffma" | "ffmaz", (a, b, c):
            yield _applied("fadd", _applied(node.op.replace("ffma", "fmul"), a, b), c)
        case "fmul", (a, b):
            for first, second in (a, b), (b, a):
                if isinstance(second, Node) and second.op == "frcp":
                    yield _applied("fdiv", first, *second.operands)
        case outer, (Node(inner, (source,)),) if outer in _CONVERSIONS and inner in _CONVERSIONS:
            is_back = outer == f"f2f{frame.case.concrete(frame.value(source).bits)}"
            yield source if is_back else replace(node, operands=(source,))


def _products(term: Term) -> Iterator[tuple[str, tuple[Term, Term]]]:
    """Of a product, also under a change of sign: the operation that fuses it, and its factors."""
    match term:
        case Node("fmul", (a, b)):
            yield "ffma", (a, b)
        case Node("fmulz", (a, b)):
            yield "ffmaz", (a, b)
        case Node("fabs", (inner,)):
            for fused, (a, b) in _products(inner):
                yield fused, (_applied("fabs", a), _applied("fabs", b))
        case Node("fneg", (inner,)):
            for fused, (a, b) in _products(inner):
                yield fused, (_applied("fneg", a), b)
                yield fused, (a, _applied("fneg", b))


def _unless_zero(factors: tuple[Term, Term], plain: Node, fused: Node) -> Node:
    """The zero of `fmulz` has one sign, so negating a factor does not negate it."""
    shape = shape_of(plain)
    zeros = (Node("feq", (x, Const(0, shape)), (), Shape(1, shape.components)) for x in factors)
    return Node("bcsel", (_applied("ior", *zeros), plain, fused), (), shape)


def _applied(op: str, *operands: Term) -> Node:
    return Node(op, operands, (), operands[0].shape)
