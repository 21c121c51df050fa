"""Copies from one place in memory to another."""

from __future__ import annotations

import math

from nirsat.engine.ir import derefs
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.types import Vector, size_of
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Pointer, Table
from nirsat.engine.read.spirv.growing import is_open_array
from nirsat.engine.read.spirv.instructions.memory import (
    MAX_UNROLLED,
    load,
    load_deref,
    memory_operands,
    store,
    store_deref,
)
from nirsat.engine.read.spirv.instructions.pointers import index_into

HANDLERS: Table[Handler] = Table()

BYTE = Vector("uint", 8)
MAX_SCALAR, MAX_PIECE = 8, 16  # the bytes in a component, and in all that one access moves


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
    """In the widest pieces that the alignment allows, or byte by byte if the size is not constant."""
    builder = context.builder
    to, from_ = context.deref(target), context.deref(source)

    def move(piece: Vector, index: Instr, offset: int = 0) -> None:
        written = _piece_at(builder, to, offset, piece, index)
        value = load_deref(context, _piece_at(builder, from_, offset, piece, index), source.access)
        store_deref(context, written, value, target.access)

    size = builder.resize(builder.shaped(size, size.bits), to.bits)
    zero = builder.constant(to.bits, 0)
    if size.kind is not Kind.CONST:
        with builder.counting(zero, size) as index:
            move(BYTE, index)
        return
    known = min(_largest_alignment(to), _largest_alignment(from_))
    unit = min(MAX_SCALAR, max(alignment, known))
    done = 0
    while left := size.values[0] - done:
        while unit > left:
            unit //= 2
        piece = Vector("uint", 8 * unit, min(4, MAX_PIECE // unit, left // unit))
        count = left // size_of(piece)
        if count > MAX_UNROLLED:
            with builder.counting(zero, builder.constant(to.bits, count)) as index:
                move(piece, index, done)
        else:
            for number in range(count):
                move(piece, zero, done + number * size_of(piece))
        done += count * size_of(piece)


def _largest_alignment(deref: Instr) -> int:
    return math.gcd(*derefs.known_alignment(deref))


def _piece_at(builder: Builder, deref: Instr, offset: int, piece: Vector, index: Instr) -> Instr:
    """The piece of that index, among those that start `offset` bytes after the deref."""
    modes = deref.number("modes")
    start = derefs.step(
        builder, derefs.cast(builder, deref, modes, BYTE), builder.constant(deref.bits, offset), 1
    )
    pieces = derefs.cast(builder, start, modes, piece, alignment=piece.scalar_size)
    return derefs.step(builder, pieces, index, size_of(piece))
