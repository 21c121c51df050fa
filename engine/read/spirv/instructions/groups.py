"""Operations across a subgroup. Those that may also have a workgroup's scope are passed on for that."""

from __future__ import annotations

from nirsat.engine.ir.refusal import Refusal, unsupported
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.grammar import name_of
from nirsat.engine.read.spirv.instructions import workgroups
from nirsat.engine.read.spirv.instructions.sync import scope
from nirsat.engine.read.spirv.instructions.system_values import lane_count, own_lane

HANDLERS: Table[Handler] = Table()

# These take their operands over as they are, after the scope if they have one.
DIRECT = {
    "OpGroupNonUniformElect": "elect", "OpGroupNonUniformAll": "vote_all", "OpGroupNonUniformAny": "vote_any",
    "OpGroupNonUniformBroadcast": "read_invocation",
    "OpGroupNonUniformBroadcastFirst": "read_first_invocation",
    "OpGroupNonUniformBallot": "ballot", "OpGroupNonUniformInverseBallot": "inverse_ballot",
    "OpGroupNonUniformBallotBitExtract": "ballot_bitfield_extract",
    "OpGroupNonUniformBallotFindLSB": "ballot_find_lsb", "OpGroupNonUniformBallotFindMSB": "ballot_find_msb",
    "OpGroupNonUniformShuffle": "shuffle", "OpGroupNonUniformShuffleXor": "shuffle_xor",
    "OpGroupNonUniformShuffleUp": "shuffle_up", "OpGroupNonUniformShuffleDown": "shuffle_down",
    "OpGroupNonUniformQuadBroadcast": "quad_broadcast",
    "OpSubgroupBallotKHR": "ballot", "OpSubgroupFirstInvocationKHR": "read_first_invocation",
    "OpSubgroupAllKHR": "vote_all", "OpSubgroupAnyKHR": "vote_any",
    "OpSubgroupReadInvocationKHR": "read_invocation",
    "OpSubgroupShuffleINTEL": "shuffle", "OpSubgroupShuffleXorINTEL": "shuffle_xor",
}  # fmt: skip
COMBINERS = {
    "IAdd": "iadd", "FAdd": "fadd", "IMul": "imul", "FMul": "fmul", "SMin": "imin", "UMin": "umin",
    "FMin": "fmin", "SMax": "imax", "UMax": "umax", "FMax": "fmax", "BitwiseAnd": "iand", "BitwiseOr": "ior",
    "BitwiseXor": "ixor", "LogicalAnd": "iand", "LogicalOr": "ior", "LogicalXor": "ixor",
}  # fmt: skip
REDUCTIONS = {
    form.format(name): op
    for name, op in COMBINERS.items()
    for form in ("OpGroupNonUniform{}", "OpGroup{}", "OpGroup{}KHR", "OpGroup{}NonUniformAMD")
}
QUAD_SWAPS = ("quad_swap_horizontal", "quad_swap_vertical", "quad_swap_diagonal")
SCANS = {"Reduce": "reduce", "InclusiveScan": "inclusive_scan", "ExclusiveScan": "exclusive_scan"}


def _after_scope(context: Context, instruction: Instruction) -> tuple[int, ...]:
    if instruction.name.startswith("OpSubgroup"):
        return instruction.operands
    if scope(context, instruction[0]) != "SUBGROUP":
        raise unsupported("any scope but Subgroup")
    return instruction.operands[1:]


@HANDLERS(*DIRECT)
def _direct(context: Context, instruction: Instruction) -> Value:
    b, op = context.builder, DIRECT[instruction.name]
    srcs = [context.ssa(id_) for id_ in _after_scope(context, instruction)]
    srcs[1:] = [b.resize(index, 32) for index in srcs[1:]]
    if "find" in op:
        return b.resize(b.intrinsic(op, *srcs, shape=(32, 1)), context.result_bits(instruction))
    return b.intrinsic(op, *srcs, shape=context.result(instruction).shape)


@HANDLERS("OpGroupNonUniformAllEqual", "OpSubgroupAllEqualKHR")
def _all_equal(context: Context, instruction: Instruction) -> Value:
    value = _after_scope(context, instruction)[0]
    op = "vote_feq" if context.type_of(value).base == "float" else "vote_ieq"
    return context.builder.intrinsic(op, context.ssa(value), shape=(1, 1))


@HANDLERS("OpGroupNonUniformQuadSwap")
def _quad_swap(context: Context, instruction: Instruction) -> Value:
    value, direction = _after_scope(context, instruction)[:2]
    if (number := context.number(direction)) >= len(QUAD_SWAPS):
        raise Refusal(f"{number} is not a direction")
    return context.builder.intrinsic_on(QUAD_SWAPS[number], context.ssa(value))


@HANDLERS("OpGroupNonUniformRotateKHR")
def _rotate(context: Context, instruction: Instruction) -> Value:
    b = context.builder
    value, delta, *cluster = (context.ssa(id_) for id_ in _after_scope(context, instruction))
    size = b.resize(cluster[0], 32) if cluster else lane_count(context)
    own = own_lane(context)
    index = b.bitfield_select(b.isub(size, 1), b.iadd(own, b.resize(delta, 32)), own)
    return b.intrinsic_on("shuffle", value, index)


@HANDLERS("OpGroupNonUniformQuadAllKHR", "OpGroupNonUniformQuadAnyKHR")
def _quad_vote(context: Context, instruction: Instruction) -> Value:
    op = "iand" if "All" in instruction.name else "ior"
    return context.builder.intrinsic_on(
        "reduce", context.ssa(instruction[0]), reduction_op=op, cluster_size=4
    )


def _scan(number: int) -> str:
    name = name_of("GroupOperation", number)
    if name.removeprefix("Clustered") not in SCANS:
        raise unsupported(f"the group operation {name}")
    return SCANS[name.removeprefix("Clustered")]


@HANDLERS("OpGroupNonUniformBallotBitCount")
def _bit_count(context: Context, instruction: Instruction) -> Value:
    operation, value = _after_scope(context, instruction)[:2]
    op = "ballot_bit_count_" + _scan(operation).removesuffix("_scan")
    count = context.builder.intrinsic(op, context.ssa(value), shape=(32, 1))
    return context.builder.resize(count, context.result_bits(instruction))


@HANDLERS(*REDUCTIONS)
def _reduction(context: Context, instruction: Instruction) -> Value:
    op, scan, value = REDUCTIONS[instruction.name], _scan(instruction[1]), context.ssa(instruction[2])
    if scope(context, instruction[0]) == "WORKGROUP":
        return workgroups.combine(context, scan, op, value)
    _, _, *cluster = _after_scope(context, instruction)
    indices = {"cluster_size": context.number(cluster[0])} if cluster and scan == "reduce" else {}
    return context.builder.intrinsic_on(scan, value, reduction_op=op, **indices)


@HANDLERS("OpGroupAll", "OpGroupAny")
def _vote(context: Context, instruction: Instruction) -> Value:
    is_all, value = instruction.name == "OpGroupAll", context.ssa(instruction[1])
    if scope(context, instruction[0]) == "WORKGROUP":
        return workgroups.combine(context, "reduce", "iand" if is_all else "ior", value)
    return context.builder.intrinsic("vote_all" if is_all else "vote_any", value, shape=(1, 1))


@HANDLERS("OpGroupBroadcast")
def _broadcast(context: Context, instruction: Instruction) -> Value:
    b, value, source = context.builder, context.ssa(instruction[1]), context.ssa(instruction[2])
    if scope(context, instruction[0]) == "WORKGROUP":
        return workgroups.broadcast(context, value, source)
    return b.intrinsic_on("read_invocation", value, b.resize(source, 32))
