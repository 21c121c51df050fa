"""Marks what SPIR-V leaves undefined and NIR does not, for `check`."""

from __future__ import annotations

from nirsat.engine.ir.cfg import first_block
from nirsat.engine.ir.program import Body, Instr, Kind, blocks, undefined
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Value
from nirsat.engine.read.spirv.grammar import name_of
from nirsat.engine.read.spirv.instructions.conversions import rounded_operand

_SHIFTS = ("OpShiftLeftLogical", "OpShiftRightLogical", "OpShiftRightArithmetic")
_TO_INTEGER = {"OpConvertFToU": "unsigned_converted", "OpConvertFToS": "signed_converted"}
# Each of these takes the result, and then the instruction's operands.
_MARKS = {
    **dict.fromkeys(("OpUDiv", "OpUMod"), "unsigned_divided"),
    **dict.fromkeys(("OpSDiv", "OpSRem", "OpSMod"), "signed_divided"),
    **dict.fromkeys(("FMin", "FMax", "fmin_common", "fmax_common"), "picked"),
    **dict.fromkeys(("UClamp", "u_clamp"), "unsigned_clamped"),
    **dict.fromkeys(("SClamp", "s_clamp"), "signed_clamped"),
    **dict.fromkeys(("NClamp", "fclamp"), "number_clamped"),
    "FClamp": "float_clamped",
}
_FACTORS = {
    f"{sign[0]}_{name}24": f"{sign}_multiplied" for sign in ("signed", "unsigned") for name in ("mul", "mad")
}


def indexed(context: Context, result: Instr, index: Instr, components: int) -> Instr:
    if not context.keeps_latitude or (index.kind is Kind.CONST and index.values[0] < components):
        return result
    return context.builder.alu("spirv::indexed", result, index, components)


def separate_undefined_values(body: Body) -> None:
    """Each use of one may see another value."""
    first, made = first_block(body), []
    for block in blocks(body):
        for instr in block.instrs:
            for position, source in enumerate(instr.srcs):
                if source.kind is Kind.UNDEF:
                    made.append(undefined(source.bits, source.components))
                    instr.srcs[position] = made[-1]
    first.instrs[:0] = made


def left_open(context: Context, instruction: Instruction, result: Value) -> Value:
    name, operands = instruction.name, instruction.operands
    if not isinstance(result, Instr):
        return result
    if name == "OpExtInst":
        name, operands = name_of(context.module.extended_sets[operands[0]], operands[1]), operands[2:]
    if name in _SHIFTS:
        count = context.ssa(operands[1])
        is_safe = count.kind is Kind.CONST and max(count.values) < result.bits
        return result if is_safe else context.builder.alu("spirv::shifted", result, count)
    if name in _TO_INTEGER and "SaturatedConversion" not in context.decorations(instruction):
        return context.builder.alu(
            f"spirv::{_TO_INTEGER[name]}", result, rounded_operand(context, instruction)
        )
    if name in _FACTORS:
        return context.builder.alu(f"spirv::{_FACTORS[name]}", result, *map(context.ssa, operands[:2]))
    if name in _MARKS:
        return context.builder.alu(f"spirv::{_MARKS[name]}", result, *map(context.ssa, operands))
    return result
