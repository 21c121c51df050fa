"""Storage images."""

from __future__ import annotations

from nirsat.engine.ir import flags
from nirsat.engine.ir.program import Index, Instr
from nirsat.engine.ir.refusal import unsupported
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import NON_UNIFORM, Context, Handler, Table, Texel, Value, access_named
from nirsat.engine.read.spirv.instructions import memory
from nirsat.engine.read.spirv.instructions.texels import (
    Handle,
    Operands,
    as_result,
    handle_of,
    image_operands,
    leading,
    texel_result,
    texel_type,
)
from nirsat.engine.read.spirv.types import DIMENSIONS, Image

HANDLERS: Table[Handler] = Table()

OPERAND_ACCESS = {
    "MakeTexelAvailable": "coherent", "MakeTexelVisible": "coherent", "VolatileTexel": "volatile",
    "Nontemporal": "non-temporal",
}  # fmt: skip
QUERIES = ("size", "levels", "samples", "format", "order")  # these touch no texel


def _padded(context: Context, value: Instr) -> Instr:
    return context.builder.vector([value, *[context.builder.undefined(value.bits)] * (4 - value.components)])


def intrinsic(
    context: Context, op: str, handle: Handle, srcs: list[Instr], shape: tuple[int, int], access: int = 0,
    **indices: Index,
) -> Instr:  # fmt: skip
    access |= context.carried.get(handle.deref, 0) & (NON_UNIFORM if op in QUERIES else ~0)
    return context.builder.intrinsic(
        f"image_deref_{op}", handle.deref, *srcs, shape=shape, image_dim=handle.dim,
        image_array="true" if handle.image.is_array else "false", format=handle.image.format,
        access=access | handle.image.access, **indices,
    )  # fmt: skip


def _place(context: Context, image: Image, coordinate: Instr, sample: Instr | None) -> list[Instr]:
    b = context.builder
    count = min(
        DIMENSIONS[image.dim] + image.is_array, 3, coordinate.components
    )  # a cube's layer joins its face
    coordinate = b.resize(leading(context, coordinate, count), 32, signed=True)
    return [_padded(context, coordinate), b.resize(sample, 32) if sample else b.undefined(32)]


def _operand(context: Context, operands: Operands, name: str) -> Instr | None:
    return context.ssa(operands[name][0]) if name in operands else None


def _place_and_level(context: Context, image: Image, coordinate: int, operands: Operands) -> list[Instr]:
    for name in operands:
        if "Offset" in name:
            raise unsupported(f"the image operand {name}")
    place = _place(context, image, context.ssa(coordinate), _operand(context, operands, "Sample"))
    return [*place, _operand(context, operands, "Lod") or context.builder.constant(32, 0)]


@HANDLERS("OpImageRead", "OpImageSparseRead")
def _read(context: Context, instruction: Instruction) -> Value:
    handle, operands = handle_of(context, *context.lookup(instruction[0])), image_operands(instruction, 2)
    srcs = _place_and_level(context, handle.image, instruction[1], operands)
    type_, access = texel_result(context, instruction), access_named(operands, OPERAND_ACCESS)
    op, count = ("sparse_load", 5) if "Sparse" in instruction.name else ("load", 4)
    dest_type = texel_type(handle.image, type_, operands)
    texel = intrinsic(context, op, handle, srcs, (type_.bits, count), access, dest_type=dest_type)
    return as_result(context, instruction, texel)


@HANDLERS("OpImageWrite")
def _write(context: Context, instruction: Instruction) -> None:
    handle, operands = handle_of(context, *context.lookup(instruction[0])), image_operands(instruction, 3)
    *place, lod = _place_and_level(context, handle.image, instruction[1], operands)
    srcs = [*place, _padded(context, context.ssa(instruction[2])), lod]
    src_type = texel_type(handle.image, context.type_of(instruction[2]), operands)
    intrinsic(
        context, "store", handle, srcs, (0, 0), access_named(operands, OPERAND_ACCESS), src_type=src_type
    )


@HANDLERS("OpImageTexelPointer")
def _texel_pointer(context: Context, instruction: Instruction) -> Value:
    return Texel(context.pointer(instruction[0]), context.ssa(instruction[1]), context.ssa(instruction[2]))


def texel_access(
    context: Context, texel: Texel, access: int, op: str, data: list[Instr], bits: int
) -> Instr | None:
    """An atomic operation, load or store through OpImageTexelPointer."""
    handle = handle_of(context, memory.load(context, texel.image), texel.image.pointee)
    place = _place(context, handle.image, texel.coordinate, texel.sample)
    lod, type_ = context.builder.constant(32, 0), f"{handle.image.texel.base}{bits}"
    access |= flags.ACCESS["coherent"]
    if op == "store":
        intrinsic(
            context, op, handle, [*place, _padded(context, data[0]), lod], (0, 0), access, src_type=type_
        )
        return None
    if op == "load":
        loaded = intrinsic(context, op, handle, [*place, lod], (bits, 4), access, dest_type=type_)
        return leading(context, loaded, 1)
    name = "atomic_swap" if op == "cmpxchg" else "atomic"
    return intrinsic(context, name, handle, place + data, (bits, 1), access, atomic_op=op)
