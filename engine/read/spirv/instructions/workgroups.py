"""Operations across a workgroup. NIR has none, so they go through shared memory."""

from __future__ import annotations

from nirsat.engine.ir import flags
from nirsat.engine.ir.program import Instr, Variable
from nirsat.engine.ir.refusal import unsupported
from nirsat.engine.ir.types import Vector
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Pointer, Table, Value
from nirsat.engine.read.spirv.instructions import memory, pointers
from nirsat.engine.read.spirv.instructions.arithmetic import all_of
from nirsat.engine.read.spirv.instructions.sync import scope, workgroup_barrier
from nirsat.engine.read.spirv.instructions.system_values import invocation_count, system_value

HANDLERS: Table[Handler] = Table()


def _shared_cell(context: Context, value: Instr) -> Instr:
    type_ = Vector("bool" if value.bits == 1 else "uint", value.bits, value.components)
    return context.deref_of(context.declare(Variable("group", flags.SHARED, type_)))


def _published(context: Context, cell: Instr) -> Instr:
    """The second barrier keeps the cell's next use from overtaking a slow reader."""
    workgroup_barrier(context, flags.SHARED)
    value = memory.load_deref(context, cell)
    workgroup_barrier(context, flags.SHARED)
    return value


def broadcast(context: Context, value: Instr, source: Instr) -> Instr:
    b, cell = context.builder, _shared_cell(context, value)
    own = b.swizzle(system_value(context, "LocalInvocationId", source.bits), *range(source.components))
    with b.only_if(all_of(b, b.ieq(own, source))):
        memory.store_deref(context, cell, value)
    return _published(context, cell)


def combine(context: Context, scan: str, op: str, value: Instr) -> Instr:
    b, cell = context.builder, _shared_cell(context, value)
    before = b.intrinsic(f"workgroup_scan_{op}_deref", cell, value, shape=(value.bits, value.components))
    total = _published(context, cell)
    if scan == "reduce":
        return total
    return before if scan == "exclusive_scan" else b.alu(op, before, value)


@HANDLERS("OpGroupAsyncCopy")
def _async_copy(context: Context, instruction: Instruction) -> Value:
    """The invocations share the elements out, and copy them at once."""
    if scope(context, instruction[0]) != "WORKGROUP":
        raise unsupported("any scope but Workgroup")
    b, count, stride = context.builder, context.ssa(instruction[3]), context.ssa(instruction[4])

    def element(id_: int, index: Instr) -> Pointer:
        pointer = context.pointer(id_)
        index = index if pointer.storage == "Workgroup" else b.imul(index, stride)
        return pointers.offset_by(context, pointer, index, context.type_of(id_))

    first = system_value(context, "LocalInvocationIndex", count.bits)
    with b.counting(first, count, invocation_count(context, count.bits)) as index:
        target, source = element(instruction[1], index), element(instruction[2], index)
        memory.store(context, target, memory.load(context, source))
    return context.value(instruction[5])


@HANDLERS("OpGroupWaitEvents")
def _wait(context: Context, instruction: Instruction) -> None:
    workgroup_barrier(context, flags.SHARED | flags.GLOBAL)
