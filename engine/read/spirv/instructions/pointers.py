"""Computes pointers: indexing, casts between memories, comparisons and differences."""

from __future__ import annotations

from nirsat.engine.ir import derefs, flags
from nirsat.engine.ir.layout import with_layout
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.refusal import Refusal, unsupported
from nirsat.engine.ir.types import Array, stride_of
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import (
    NON_UNIFORM,
    Context,
    Handler,
    Pointer,
    Table,
    Value,
    access_of,
    as_ssa,
)
from nirsat.engine.read.spirv.grammar import NUMBERS
from nirsat.engine.read.spirv.module import literal
from nirsat.engine.read.spirv.types import BARE, EXPLICIT, SpirvType

HANDLERS: Table[Handler] = Table()


def index_into(context: Context, pointer: Pointer, index: Instr) -> Pointer:
    whole, access, is_narrow = pointer.pointee, pointer.access, pointer.is_narrow
    if index.bits == 1 or index.components > 1 or (whole.kind == "Struct" and index.kind is not Kind.CONST):
        raise Refusal("an index must be an integer, and a constant one for a struct")
    position = 0
    if whole.kind == "Struct":
        position = index.values[0]
        decorations = context.module.member_decorations.get((whole.id, position), {})
        access |= access_of(decorations)
        is_narrow |= context.is_narrow(decorations)
    path = (*pointer.path, index)
    return Pointer(pointer.root, whole.member(position), pointer.storage, path, access, whole, is_narrow)


def aligned(context: Context, pointer: Pointer, alignment: int) -> Pointer:
    """Alignment is only worth stating where addresses come from outside."""
    if not alignment or pointer.storage == "Input":
        return pointer
    if not context.is_kernel and pointer.storage != "PhysicalStorageBuffer":
        return pointer
    deref = derefs.aligned(context.builder, context.deref(pointer), alignment)
    return pointer.moved_to(deref)


@HANDLERS("OpAccessChain", "OpInBoundsAccessChain", "OpPtrAccessChain", "OpInBoundsPtrAccessChain")
def _access_chain(context: Context, instruction: Instruction) -> Value:
    pointer = context.pointer(instruction[0])
    indices = [context.ssa(id_) for id_ in instruction.operands[1:]]
    if "Ptr" in instruction.name:
        pointer = offset_by(context, pointer, indices.pop(0), context.type_of(instruction[0]))
    for index in indices:
        pointer = index_into(context, pointer, index)
    if any(map(context.is_non_uniform, (instruction.result, *instruction.operands))):
        pointer = pointer.with_access(NON_UNIFORM)
    if context.is_kernel and pointer.storage != "Input":  # plain addresses, with no root that needs the path
        return pointer.moved_to(context.deref(pointer))
    return pointer


def stride_of_pointer(context: Context, type_: SpirvType) -> int:
    """Where nirsat chooses the memory's layout, a stated ArrayStride need not match its arrays."""
    layout = context.layout_of(type_.storage)
    if layout not in (EXPLICIT, BARE):
        pointee = context.in_memory(context.types.pointee(type_), type_.storage)
        return stride_of(with_layout(Array(pointee, 1), layout))
    if not (stride := literal(context.module.decorations[type_.id], "ArrayStride")):
        raise Refusal("the pointer's type has no ArrayStride")
    return stride


def offset_by(context: Context, pointer: Pointer, index: Instr, type_: SpirvType) -> Pointer:
    if index.kind is Kind.CONST and not index.values[0]:
        return pointer
    deref = derefs.step(context.builder, context.deref(pointer), index, stride_of_pointer(context, type_))
    return pointer.moved_to(deref)


@HANDLERS("OpArrayLength")
def _array_length(context: Context, instruction: Instruction) -> Value:
    builder, buffer = context.builder, context.pointer(instruction[0])
    array = context.deref(index_into(context, buffer, builder.constant(32, instruction[1])))
    if not isinstance(array.type, Array) or array.number("modes") != flags.SSBO:
        raise unsupported("the length of anything but an array in a storage buffer")
    return builder.intrinsic(
        "deref_buffer_array_length", array, shape=(32, 1), access=buffer.access & NON_UNIFORM
    )


@HANDLERS("OpPtrCastToGeneric", "OpGenericCastToPtr")
def _change_storage(context: Context, instruction: Instruction) -> Value:
    pointer = context.pointer(instruction[0])
    return context.pointer_at(context.deref(pointer), context.result(instruction)).with_access(pointer.access)


def _is_in(context: Context, deref: Instr, storage: str) -> Instr:
    return context.builder.intrinsic("deref_mode_is", deref, shape=(1, 1), mem_modes=context.mode_of(storage))


def checked_cast(context: Context, id_: int, type_: SpirvType) -> Instr:
    deref = context.deref(context.pointer(id_))
    return context.builder.bcsel(_is_in(context, deref, type_.storage), deref, as_ssa(context.null(type_)))


@HANDLERS("OpGenericCastToPtrExplicit")
def _checked_cast(context: Context, instruction: Instruction) -> Value:
    return checked_cast(context, instruction[0], context.result(instruction))


@HANDLERS("OpGenericPtrMemSemantics")
def _semantics_of(context: Context, instruction: Instruction) -> Value:
    deref, semantics = context.deref(context.pointer(instruction[0])), NUMBERS["MemorySemantics"]
    is_local = _is_in(context, deref, "Workgroup")
    return context.builder.bcsel(is_local, semantics["WorkgroupMemory"], semantics["CrossWorkgroupMemory"])


@HANDLERS("OpPtrEqual", "OpPtrNotEqual")
def _compare(context: Context, instruction: Instruction) -> Value:
    a, b = context.ssa(instruction[0]), context.ssa(instruction[1])
    scalar, vector = ("ieq", "ball_iequal") if instruction.name == "OpPtrEqual" else ("ine", "bany_inequal")
    return context.builder.alu(scalar if a.components == 1 else f"{vector}{a.components}", a, b)


@HANDLERS("OpPtrDiff")
def _difference(context: Context, instruction: Instruction) -> Value:
    builder, type_ = context.builder, context.type_of(instruction[0])
    a, b = context.ssa(instruction[0]), context.ssa(instruction[1])
    format_ = context.format_of(context.mode_of(type_.storage))
    if format_ and format_.kind == "flat":
        a, b = (builder.bitcast(pointer, pointer.bits * pointer.components) for pointer in (a, b))
    elif a.components > 1:  # both are in one object, so only their offsets differ
        a, b = (builder.swizzle(pointer, pointer.components - 1) for pointer in (a, b))
    elements = builder.idiv(builder.isub(a, b), stride_of_pointer(context, type_))
    return builder.resize(elements, context.result_bits(instruction), signed=True)


@HANDLERS("OpSizeOf")
def _size_of(context: Context, instruction: Instruction) -> Value:
    size = stride_of_pointer(context, context.type_of(instruction[0]))
    return context.builder.constant(context.result_bits(instruction), size)
