"""Makes constants and composites, and takes them apart."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value, as_list, as_ssa
from nirsat.engine.read.spirv.instructions.latitude import indexed

HANDLERS: Table[Handler] = Table()
NO_COMPONENT = 0xFFFFFFFF
MEMBERS_PER_INSTRUCTION = 64  # copying this many takes about as long as emitting one


@HANDLERS("OpConstant", "OpSpecConstant")
def _constant(context: Context, instruction: Instruction) -> Value:
    bits = context.result_bits(instruction)
    stated = context.builder.constant(bits, instruction[0] | (instruction[1] << 32 if bits == 64 else 0))
    return context.constants.value(context.builder, instruction, stated)


@HANDLERS("OpConstantTrue", "OpConstantFalse", "OpSpecConstantTrue", "OpSpecConstantFalse")
def _truth(context: Context, instruction: Instruction) -> Value:
    stated = context.builder.constant(1, int(instruction.name.endswith("True")))
    return context.constants.value(context.builder, instruction, stated)


@HANDLERS("OpConstantNull")
def _null(context: Context, instruction: Instruction) -> Value:
    return context.null(context.result(instruction))


@HANDLERS("OpUndef")
def _undefined(context: Context, instruction: Instruction) -> Value:
    return context.undefined(context.result(instruction))


@HANDLERS("OpCopyObject", "OpCopyLogical", "OpExpectKHR", "OpArithmeticFenceEXT")
def _copy(context: Context, instruction: Instruction) -> Value:
    return context.lookup(instruction[0])[0]


@HANDLERS("OpCompositeConstruct", "OpConstantComposite", "OpSpecConstantComposite", "OpSampledImage")
def _construct(context: Context, instruction: Instruction) -> Value:
    context.check_size(context.result(instruction))
    if not context.result(instruction).is_composite:
        return context.builder.vector([context.ssa(id_) for id_ in instruction.operands])
    return [context.value(id_) for id_ in instruction.operands]


@HANDLERS(
    "OpCompositeConstructReplicateEXT",
    "OpConstantCompositeReplicateEXT",
    "OpSpecConstantCompositeReplicateEXT",
)
def _replicate(context: Context, instruction: Instruction) -> Value:
    type_ = context.result(instruction)
    context.check_size(type_)
    if type_.is_composite:
        return [context.value(instruction[0])] * type_.length
    return context.builder.shaped(context.ssa(instruction[0]), *type_.shape)


@HANDLERS("OpCompositeExtract")
def _extract(context: Context, instruction: Instruction) -> Value:
    value = context.value(instruction[0])
    for index in instruction.operands[1:]:
        value = context.builder.swizzle(value, index) if isinstance(value, Instr) else _member(value, index)
    return value


def _member(value: Value, index: int) -> Value:
    if index >= len(members := as_list(value)):
        raise Refusal(f"the index {index} is out of range")
    return members[index]


@HANDLERS("OpCompositeInsert")
def _insert(context: Context, instruction: Instruction) -> Value:
    builder = context.builder

    def replaced(whole: Value, path: tuple[int, ...]) -> Value:
        if not path:
            return context.value(instruction[0])
        if isinstance(whole, Instr):
            return builder.insert(whole, builder.constant(32, path[0]), context.ssa(instruction[0]))
        member, members = replaced(_member(whole, path[0]), path[1:]), list(as_list(whole))
        builder.spend(len(members) // MEMBERS_PER_INSTRUCTION)
        members[path[0]] = member
        return members

    return replaced(context.value(instruction[1]), instruction.operands[2:])


@HANDLERS("OpVectorExtractDynamic")
def _extract_dynamic(context: Context, instruction: Instruction) -> Value:
    builder, vector, index = context.builder, context.ssa(instruction[0]), context.ssa(instruction[1])
    component = builder.extract(vector, index)
    if vector not in context.beyond:
        return indexed(context, component, index, vector.components)
    return builder.bcsel(builder.ult(index, vector.components), component, context.beyond[vector])


@HANDLERS("OpVectorInsertDynamic")
def _insert_dynamic(context: Context, instruction: Instruction) -> Value:
    vector, part, index = context.first_ssas(instruction, 3)
    return indexed(context, context.builder.insert(vector, index, part), index, vector.components)


@HANDLERS("OpVectorShuffle")
def _shuffle(context: Context, instruction: Instruction) -> Value:
    builder, a, b = context.builder, context.ssa(instruction[0]), context.ssa(instruction[1])

    def component(index: int) -> Instr:
        if index == NO_COMPONENT:
            return builder.undefined(a.bits)
        return builder.swizzle(a, index) if index < a.components else builder.swizzle(b, index - a.components)

    return builder.vector([component(index) for index in instruction.operands[2:]])


@HANDLERS("OpSelect")
def _select(context: Context, instruction: Instruction) -> Value:
    condition = context.ssa(instruction[0])

    def choose(a: Value, b: Value) -> Value:
        context.builder.spend(1)
        if isinstance(a, list):
            return [choose(*pair) for pair in zip(a, as_list(b, len(a)), strict=True)]
        return context.builder.bcsel(condition, as_ssa(a), as_ssa(b))

    return choose(context.value(instruction[1]), context.value(instruction[2]))
