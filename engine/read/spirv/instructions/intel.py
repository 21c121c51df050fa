"""Intel's subgroup instructions that NIR has no intrinsic for."""

from __future__ import annotations

from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Pointer, Table, Value, as_ssa
from nirsat.engine.read.spirv.instructions import memory, pointers
from nirsat.engine.read.spirv.instructions.system_values import lane_count, own_lane

HANDLERS: Table[Handler] = Table()


@HANDLERS("OpSubgroupShuffleDownINTEL", "OpSubgroupShuffleUpINTEL")
def _shuffle_two(context: Context, instruction: Instruction) -> Value:
    """The two operands stand side by side, as in a subgroup of twice the size."""
    b, size = context.builder, lane_count(context)
    first, second, delta = context.first_ssas(instruction, 3)
    own = own_lane(context)
    index = b.iadd(own, delta if "Down" in instruction.name else b.isub(size, delta))
    lane = b.iand(index, b.isub(size, 1))
    halves = [b.intrinsic_on("shuffle", half, lane) for half in (first, second)]
    return b.bcsel(b.ult(index, size), *halves)


@HANDLERS("OpSubgroupBlockReadINTEL", "OpSubgroupBlockWriteINTEL")
def _block_access(context: Context, instruction: Instruction) -> Value | None:
    """Component k of each invocation lies in the k-th run of SubgroupMaxSize elements."""
    b, size = context.builder, lane_count(context)
    own, pointer, type_ = own_lane(context), context.pointer(instruction[0]), context.type_of(instruction[0])

    def element(k: int) -> Pointer:
        return pointers.offset_by(context, pointer, b.iadd(own, b.imul(size, k)), type_)

    if "Read" in instruction.name:
        count = context.result(instruction).components
        return b.vector([as_ssa(memory.load(context, element(k))) for k in range(count)])
    for k, lane in enumerate(b.lanes(context.ssa(instruction[1]))):
        memory.store(context, element(k), lane)
    return None
