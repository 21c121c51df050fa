"""Keeps chains of derefs free of casts that say nothing, and reads constants through them."""

from __future__ import annotations

from nirsat.engine.ir.constant_data import loaded_constant
from nirsat.engine.ir.derefs import is_inside, known_alignment
from nirsat.engine.ir.flags import CONSTANT, VOLATILE
from nirsat.engine.ir.program import DEREF, Instr, constant
from nirsat.engine.ir.types import Opaque

_ACCESSES = ("load_deref", "store_deref", "deref_atomic", "deref_atomic_swap")


def fold_pointer(instr: Instr) -> Instr | None:
    """A `Fold` for derefs and for what goes through them."""
    if instr.op == "deref_cast":
        return _fold_cast(instr)
    if instr.op == "deref_ptr_as_array" and instr.srcs[1].op == "load_const" and not instr.srcs[1].values[0]:
        return instr.srcs[0]
    if instr.op == "deref_mode_is":
        modes, asked = instr.srcs[0].number("modes"), instr.number("mem_modes")
        return None if modes & asked and modes & ~asked else constant(1, bool(modes & asked))
    if instr.op in ("deref_struct", "deref_array", *_ACCESSES):
        instr.srcs[0] = _uncast(instr.srcs[0])
    if instr.kind is DEREF and instr.srcs:
        _narrow(instr)
    is_plain_load = instr.op == "load_deref" and not instr.number("access") & VOLATILE
    return (
        loaded_constant(instr.srcs[0])
        if is_plain_load and instr.srcs[0].number("modes") == CONSTANT
        else None
    )


def _narrow(deref: Instr) -> None:
    if modes := deref.number("modes") & deref.srcs[0].number("modes"):
        deref.indices = {
            **deref.indices,
            "modes": modes,
        }  # a new table, since copies of a program share theirs


def _fold_cast(cast: Instr) -> Instr | None:
    parent, stated = cast.srcs[0], cast.number("align_mul")
    if isinstance(cast.type, Opaque) and isinstance(parent.type, Opaque):
        return parent
    if not is_inside(cast) or cast.number("align_offset") or parent.number("align_offset"):
        return None
    _narrow(cast)
    if parent.op == "deref_cast":
        cast.srcs[0], stated = parent.srcs[0], max(stated, parent.number("align_mul"))
    if stated and is_inside(cast):
        mul, offset = known_alignment(cast.srcs[0])
        if mul > 1 and stated <= mul and offset % stated == 0:
            stated = 0  # it adds nothing to what is known
    cast.indices = {**cast.indices, "align_mul": stated}
    return None


def _uncast(deref: Instr) -> Instr:
    """The parent of a cast that changes neither type, modes nor alignment."""
    if deref.op != "deref_cast" or deref.number("align_mul"):
        return deref
    parent = deref.srcs[0]
    is_same = parent.kind is DEREF and parent.type == deref.type
    return parent if is_same and parent.number("modes") == deref.number("modes") else deref
