"""Loads and stores."""

from __future__ import annotations

from typing import NamedTuple

from nirsat.engine.ir import derefs, flags
from nirsat.engine.ir.program import Instr, Kind, Variable
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.types import Vector
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import (
    NON_UNIFORM,
    ORDERING,
    Context,
    Handler,
    Pointer,
    Table,
    Value,
    access_named,
    access_of,
    as_list,
    as_ssa,
)
from nirsat.engine.read.spirv.enumerants import supported_bits
from nirsat.engine.read.spirv.instructions.latitude import indexed
from nirsat.engine.read.spirv.instructions.pointers import aligned, index_into
from nirsat.engine.read.spirv.low_precision import narrowed
from nirsat.engine.read.spirv.types import SpirvType

HANDLERS: Table[Handler] = Table()

RESTRICT = flags.ACCESS["restrict"]  # says something of a variable, not of one access
MAX_UNROLLED = 64  # the stores of a longer fill are a loop

OPERAND_ACCESS = {
    "Volatile": "volatile",
    "Nontemporal": "non-temporal",
    "MakePointerAvailable": "coherent",
    "MakePointerVisible": "coherent",
}
WITHOUT_ARGUMENT = ("Volatile", "Nontemporal", "NonPrivatePointer")  # other memory operands take a word
# In these storage classes a vector is read and written whole, with a mask.
WHOLE_VECTORS = ("Function", "Private", "Input", "Output")


def local_variable(context: Context, name: str, type_: SpirvType, alignment: int = 0) -> Pointer:
    variable = Variable(name, flags.FUNCTION_TEMP, context.in_memory(type_, "Function"))
    if type_.without_arrays().kind == "RayQueryKHR":
        variable.qualifiers |= {"ray_query"}
    return Pointer(context.root_of(context.declare(variable, alignment)), type_, "Function")


def _parts(context: Context, pointer: Pointer) -> list[Pointer]:
    context.check_size(pointer.pointee)
    if pointer.pointee.kind == "Array" and not pointer.pointee.length:
        raise Refusal("an array that is sized at run time cannot be read or written whole")
    indices = (context.builder.constant(32, k) for k in range(pointer.pointee.length))
    return [index_into(context, pointer, index) for index in indices]


def _vector_around(pointer: Pointer) -> Pointer | None:
    """For a pointer to a component that cannot be accessed alone."""
    whole = pointer.whole
    if whole is None or whole.kind != "Vector" or pointer.storage not in WHOLE_VECTORS:
        return None
    return Pointer(
        pointer.root, whole, pointer.storage, pointer.path[:-1], pointer.access, is_narrow=pointer.is_narrow
    )


def load(context: Context, pointer: Pointer) -> Value:
    builder, type_ = context.builder, pointer.pointee
    if type_.is_handle and pointer.storage == "UniformConstant":
        handle = context.deref(pointer)
        context.carry(handle, pointer.access & (NON_UNIFORM | ORDERING))
        return [handle, handle] if type_.is_composite else handle
    if type_.is_composite:
        return [load(context, part) for part in _parts(context, pointer)]
    if vector := _vector_around(pointer):
        whole, index = as_ssa(load(context, vector)), pointer.path[-1]
        return indexed(context, builder.extract(whole, index), index, whole.components)
    deref, path = context.locate(pointer)
    if deref.op == "load_helper_invocation" and pointer.access & flags.VOLATILE:  # it then follows demotion
        return builder.intrinsic("is_helper_invocation", shape=(1, 1))
    if deref.kind is not Kind.DEREF:
        return builder.extract(deref, path[0]) if path else deref
    for index in path:
        deref = derefs.part(builder, deref, index)
    return _passed_through(context, pointer, load_deref(context, deref, pointer.access))


def _passed_through(context: Context, pointer: Pointer, value: Value) -> Instr:
    return as_ssa(narrowed(context, value, pointer.pointee) if pointer.is_narrow else value)


def load_deref(context: Context, deref: Instr, access: int = 0) -> Instr:
    return context.builder.intrinsic("load_deref", deref, shape=_shape(deref), access=access & ~RESTRICT)


def _is_long_fill(pointer: Pointer, value: Value) -> bool:
    array = pointer.pointee
    if array.kind != "Array" or array.length <= MAX_UNROLLED or pointer.storage == "Output":
        return False
    elements = as_list(value, array.length)
    return all(element is elements[0] for element in elements)


def store(context: Context, pointer: Pointer, value: Value) -> None:
    builder = context.builder
    if _is_long_fill(pointer, value):
        count = builder.constant(32, pointer.pointee.length)
        with builder.counting(builder.constant(32, 0), count) as index:
            store(context, index_into(context, pointer, index), as_list(value)[0])
    elif pointer.pointee.is_composite:
        parts = _parts(context, pointer)
        for part, member in zip(parts, as_list(value, len(parts)), strict=True):
            store(context, part, member)
    elif vector := _vector_around(pointer):
        _store_component(context, vector, pointer.path[-1], _passed_through(context, pointer, value))
    else:
        store_deref(context, context.deref(pointer), _passed_through(context, pointer, value), pointer.access)


def _store_component(context: Context, vector: Pointer, index: Instr, value: Instr) -> None:
    builder = context.builder
    if vector.storage != "Output":
        whole = builder.insert(as_ssa(load(context, vector)), index, value)
        store(context, vector, indexed(context, whole, index, whole.components))
        return
    # Other invocations may be writing the other components.
    for lane in range(vector.pointee.components):
        if index.kind is not Kind.CONST or index.values[0] == lane:
            with builder.only_if(builder.ieq(index, lane)):
                store_deref(context, context.deref(vector), value, vector.access, 1 << lane)


def require_writable(deref: Instr) -> None:
    if not deref.number("modes") & ~flags.READ_ONLY:
        raise Refusal("it writes to memory that can only be read")


def store_deref(context: Context, deref: Instr, value: Instr, access: int = 0, mask: int = 0) -> None:
    require_writable(deref)
    value = context.builder.shaped(value, *_shape(deref))
    mask = mask or (1 << value.components) - 1
    context.builder.intrinsic("store_deref", deref, value, wrmask=mask, access=access & ~RESTRICT)


def _shape(deref: Instr) -> tuple[int, int]:
    if not isinstance(deref.type, Vector):
        raise Refusal("the pointer's type does not match what it points to")
    return deref.type.bits, deref.type.components


class MemoryOperands(NamedTuple):
    access: int
    alignment: int  # 0 if none is stated
    rest: tuple[int, ...]  # the words after them

    def applied_to(self, context: Context, pointer: Pointer) -> Pointer:
        return aligned(context, pointer.with_access(self.access), self.alignment)


def memory_operands(words: tuple[int, ...]) -> MemoryOperands:
    mask, *arguments = words or (0,)
    names = supported_bits("MemoryAccess", mask)
    count = sum(name not in WITHOUT_ARGUMENT for name in names)
    if len(arguments) < count:
        raise Refusal("a memory operand is missing")
    alignment = arguments[0] if "Aligned" in names else 0
    return MemoryOperands(access_named(names, OPERAND_ACCESS), alignment, words[1 + count :])


@HANDLERS("OpLoad")
def _load(context: Context, instruction: Instruction) -> Value:
    pointer = memory_operands(instruction.operands[1:]).applied_to(context, context.pointer(instruction[0]))
    return load(context, pointer.with_access(access_of(context.decorations(instruction))))


@HANDLERS("OpStore")
def _store(context: Context, instruction: Instruction) -> None:
    pointer = memory_operands(instruction.operands[2:]).applied_to(context, context.pointer(instruction[0]))
    store(context, pointer, context.value(instruction[1]))
