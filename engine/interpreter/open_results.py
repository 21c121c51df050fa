"""Operands for which NIR leaves a result open: a broken `nsw` or `nuw`, a bit field outside its word, or
those for which a meaning says so.

Such a result is the usual one with the bits of an undefined value flipped in, so by default it is the usual one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from nirsat.engine.ir.ops import FIELD_OPS, OPEN_UNLESS, OpTable
from nirsat.engine.ir.program import Instr

T = TypeVar("T")  # a value, in the form that the caller computes with

_SATURATING = {"iadd": "add_sat", "isub": "sub_sat"}


def promises(instr: Instr) -> list[str]:
    """That it does not wrap."""
    return sorted(instr.flags & {"nsw", "nuw"}) if instr.op in ("iadd", "isub", "imul", "ishl") else []


def may_be_open(instr: Instr, ops: OpTable) -> bool:
    op = ops.get(instr.op)
    return bool(op and op.kind is instr.kind and (op.summary.is_partial or promises(instr)))


def is_open(instr: Instr, operands: Sequence[T], result: T, f: Callable[..., T]) -> T:
    """For one of PARTIAL_OPS, or one with promises. `f` applies an operation, by its name, to values and numbers."""
    if instr.op == OPEN_UNLESS:
        return f("ine", operands[0], 1)
    if instr.op in FIELD_OPS:
        *_, offset, count = operands
        return f("iand", f("ine", count, 0), f("uge", f("uadd_sat", offset, count), instr.bits + 1))
    first, *rest = (_wraps(instr, promise, operands, result, f) for promise in promises(instr))
    return f("ior", first, *rest) if rest else first


def _wraps(instr: Instr, promise: str, operands: Sequence[T], result: T, f: Callable[..., T]) -> T:
    (a, b), is_signed = operands, promise == "nsw"
    if instr.op == "ishl":
        return f("ine", f("ishr" if is_signed else "ushr", result, b), a)
    if instr.op != "imul":
        return f("ine", f("ui"[is_signed] + _SATURATING[instr.op], a, b), result)
    if is_signed:
        return f("ine", f("imul_high", a, b), f("ishr", result, instr.bits - 1))
    return f("ine", f("umul_high", a, b), 0)
