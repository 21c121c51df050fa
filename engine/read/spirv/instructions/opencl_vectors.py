"""OpenCL.std's loads and stores of vectors through pointers to scalars."""

from __future__ import annotations

from nirsat.engine.ir import derefs
from nirsat.engine.ir.ops import COUNTS
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.types import Vector
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import ORDERING, Context, Handler, Table, Value
from nirsat.engine.read.spirv.grammar import known_name
from nirsat.engine.read.spirv.instructions import memory
from nirsat.engine.read.spirv.instructions.conversions import narrow_float

HANDLERS: Table[Handler] = Table()


def _vector_at(context: Context, instruction: Instruction, first: int, count: int) -> Instr:
    """The deref of a vector whose offset and pointer are the operands from `first`."""
    b, pointer = context.builder, context.pointer(instruction[first + 1])
    scalar = pointer.pointee
    if not scalar.base or scalar.components > 1 or count not in COUNTS:
        raise Refusal("it needs a pointer to scalars, and a vector's number of them")
    type_ = Vector(scalar.base, scalar.bits, count)
    is_aligned = instruction.name.startswith(("vloada", "vstorea"))
    stride = type_.scalar_size * (4 if is_aligned and count == 3 else count)
    deref = context.deref(pointer)
    vectors = derefs.cast(b, deref, deref.number("modes"), type_, stride)
    vector = derefs.step(b, vectors, b.shaped(context.ssa(instruction[first]), deref.bits), stride)
    return derefs.aligned(b, vector, stride if is_aligned else type_.scalar_size)


@HANDLERS("vloadn", "vload_half", "vload_halfn", "vloada_halfn")
def _load(context: Context, instruction: Instruction) -> Value:
    bits, count = context.result(instruction).shape
    vector = _vector_at(context, instruction, 0, count)
    loaded = memory.load_deref(context, vector, context.pointer(instruction[1]).access & ORDERING)
    return context.builder.resize_float(loaded, bits)


@HANDLERS("vstoren", "vstore_half", "vstore_halfn", "vstorea_halfn")
@HANDLERS("vstore_half_r", "vstore_halfn_r", "vstorea_halfn_r")
def _store(context: Context, instruction: Instruction) -> None:
    value = context.ssa(instruction[0])
    if instruction.name != "vstoren":
        rounding = known_name("FPRoundingMode", instruction[3]) if instruction.name.endswith("_r") else "RTE"
        value = narrow_float(context.builder, value, 16, rounding)
    vector = _vector_at(context, instruction, 1, value.components)
    memory.store_deref(context, vector, value, context.pointer(instruction[2]).access & ORDERING)


@HANDLERS("prefetch")
def _prefetch(context: Context, instruction: Instruction) -> None:
    """Only a hint."""
