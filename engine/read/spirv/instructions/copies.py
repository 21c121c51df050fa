"""Copies from one place in memory to another."""

from __future__ import annotations

from nirsat.engine.ir import derefs
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Pointer, Table
from nirsat.engine.read.spirv.growing import is_open_array
from nirsat.engine.read.spirv.instructions.memory import (
    RESTRICT,
    load,
    memory_operands,
    require_writable,
    store,
)
from nirsat.engine.read.spirv.instructions.pointers import index_into

HANDLERS: Table[Handler] = Table()


@HANDLERS("OpCopyMemory", "OpCopyMemorySized")
def _copy(context: Context, instruction: Instruction) -> None:
    is_sized = instruction.name == "OpCopyMemorySized"
    target, source = context.pointer(instruction[0]), context.pointer(instruction[1])
    writing = memory_operands(instruction.operands[2 + is_sized :])
    reading = memory_operands(writing.rest) if writing.rest else writing
    target, source = writing.applied_to(context, target), reading.applied_to(context, source)
    if is_sized:
        alignment = min(writing.alignment, reading.alignment)
        copy_bytes(context, target, source, context.ssa(instruction[2]), alignment)
    else:
        copy(context, target, source)


def copy(context: Context, target: Pointer, source: Pointer) -> None:
    """An array whose length the host may set is copied by a loop."""
    if not is_open_array(context, source.pointee):
        store(context, target, load(context, source))
        return
    b = context.builder
    with b.counting(b.constant(32, 0), b.resize(context.ssa(source.pointee.length_id), 32)) as index:
        copy(context, index_into(context, target, index), index_into(context, source, index))


def copy_bytes(context: Context, target: Pointer, source: Pointer, size: Instr, alignment: int) -> None:
    b, size = context.builder, context.builder.shaped(size, size.bits)
    to, from_ = (derefs.aligned(b, context.deref(side), alignment) for side in (target, source))
    if size.bits == 1:
        raise Refusal("a size must be an integer")
    require_writable(to)
    b.intrinsic(
        "memcpy_deref",
        to,
        from_,
        size,
        dst_access=target.access & ~RESTRICT,
        src_access=source.access & ~RESTRICT,
    )
