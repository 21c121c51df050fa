"""Keeps chains of derefs free of casts that say nothing, and tracks their modes and alignments."""

from __future__ import annotations

from nirsat.engine.ir.flags import CONSTANT, VOLATILE
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.types import Opaque
from nirsat.engine.read.spirv.cfg.builder import Alignment, Builder
from nirsat.engine.read.spirv.cfg.constant_data import loaded_constant
from nirsat.engine.read.spirv.cfg.derefs import displacement, known_alignment, lowest_bit

ACCESSES = ("load_deref", "store_deref", "deref_atomic", "deref_atomic_swap")


def fold_deref(builder: Builder, deref: Instr) -> Instr | None:
    if deref.var:
        builder.deref_alignments[deref] = Alignment(builder.variable_alignments.get(deref.var, 1))
        return None
    if deref.op == "deref_cast":
        return _fold_cast(builder, deref)
    if deref.op != "deref_ptr_as_array":
        deref.srcs[0] = _uncast(deref.srcs[0])
    elif deref.srcs[1].kind is Kind.CONST and not deref.srcs[1].values[0]:
        return deref.srcs[0]
    deref.indices["modes"] = deref.srcs[0].number("modes")
    parent = known_alignment(builder, deref.srcs[0])
    distance, stride = displacement(deref)
    mul = min(parent.mul, lowest_bit(stride)) if stride else parent.mul
    builder.deref_alignments[deref] = Alignment(mul, (parent.offset + distance) % mul)
    return None


def _fold_cast(builder: Builder, deref: Instr) -> Instr | None:
    parent, stated = deref.srcs[0], deref.number("align_mul")
    if parent.kind is Kind.DEREF:
        if isinstance(deref.type, Opaque) and isinstance(parent.type, Opaque):
            return parent
        if not (modes := deref.number("modes") & parent.number("modes")):
            parent = builder.mov(parent)  # only its bits carry over into another memory
        else:
            deref.indices["modes"] = modes
            if parent.op == "deref_cast":
                parent, stated = parent.srcs[0], max(stated, parent.number("align_mul"))
    known = known_alignment(builder, parent)
    if known.mul > 1 and 0 < stated <= known.mul and known.offset % stated == 0:
        stated = 0  # it adds nothing to what is known
    deref.srcs[0], deref.indices["align_mul"] = parent, stated
    builder.deref_alignments[deref] = Alignment(stated) if stated else known
    return None


def _uncast(deref: Instr) -> Instr:
    """The parent of a cast that changes neither type, modes nor alignment."""
    if deref.op != "deref_cast" or deref.number("align_mul"):
        return deref
    parent = deref.srcs[0]
    is_same = parent.kind is Kind.DEREF and parent.type == deref.type
    return parent if is_same and parent.number("modes") == deref.number("modes") else deref


def fold_access(builder: Builder, instr: Instr) -> Instr | None:
    if instr.op == "deref_mode_is":
        modes, asked = instr.srcs[0].number("modes"), instr.number("mem_modes")
        may_be, may_not_be = bool(modes & asked), bool(modes & ~asked)
        return None if may_be and may_not_be else builder.constant(1, int(may_be))
    if instr.op in ACCESSES:
        deref = instr.srcs[0] = _uncast(instr.srcs[0])
        is_plain_load = instr.op == "load_deref" and not instr.number("access") & VOLATILE
        if is_plain_load and deref.number("modes") == CONSTANT:
            return loaded_constant(builder, deref)
    return None
