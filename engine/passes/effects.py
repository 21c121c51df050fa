"""What an instruction may do besides giving its value, and so where it may move."""

from __future__ import annotations

from nirsat.engine.ir.flags import ACCESS, VOLATILE
from nirsat.engine.ir.ops import PURE, READS, REORDERABLE, WRITES, Effect, Op, OpTable
from nirsat.engine.ir.program import ALU, CONST, DEREF, PHI, TEX, Instr, Kind
from nirsat.engine.ir.summary import ANYTHING, TEXTURE, Summary

_EFFECT_OF_KIND = {CONST: PURE, Kind.UNDEF: PURE, DEREF: PURE, TEX: READS, PHI: READS}


def effect_of(instr: Instr, ops: OpTable) -> Effect:
    """What the table does not know may do anything."""
    if effect := _EFFECT_OF_KIND.get(instr.kind):
        return effect
    op = ops.get(instr.op)
    if op is None or op.kind is not instr.kind:
        return PURE if instr.op == "swizzle" and instr.kind is ALU else WRITES
    if op.effect is not PURE and (access := instr.number("access")):
        if access & VOLATILE:
            return WRITES
        if op.effect is READS and access & ACCESS["reorderable"] and only_reads_memory(op):
            return REORDERABLE
    return op.effect


def only_reads_memory(op: Op) -> bool:
    """Whether its result would be the same anywhere, if memory did not change."""
    return op.has_meaning and not (op.summary.convergent or op.summary.changes)


def summary_of(instr: Instr, ops: OpTable) -> Summary:
    if instr.kind is TEX:
        return TEXTURE
    op = ops.get(instr.op)
    if op is not None and op.kind is instr.kind:
        return op.summary
    return ANYTHING if effect_of(instr, ops) is WRITES else Summary()
