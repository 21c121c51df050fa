"""Conversions, with their rounding modes and saturation."""

from __future__ import annotations

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import unsupported
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.grammar import known_name
from nirsat.engine.read.spirv.module import literal

HANDLERS: Table[Handler] = Table()
TO_INTEGRAL = {"RTE": "fround_even", "RTP": "fceil", "RTN": "ffloor"}
ROUNDED = ("OpFConvert", "OpConvertSToF", "OpConvertUToF", "OpConvertFToS", "OpConvertFToU")
SATURATED = (
    "OpConvertFToS",
    "OpConvertFToU",
    "OpUConvert",
    "OpSConvert",
    "OpSatConvertSToU",
    "OpSatConvertUToS",
)


def _rounding(context: Context, instruction: Instruction) -> str | None:
    decorations = context.decorations(instruction)
    if "FPRoundingMode" not in decorations:
        return None
    return known_name("FPRoundingMode", literal(decorations, "FPRoundingMode"))


def require_applicable(context: Context, instruction: Instruction) -> None:
    """All other instructions round to nearest and wrap."""
    rounding, name = _rounding(context, instruction), instruction.name
    if rounding not in (None, "RTE") and name not in ROUNDED:
        raise unsupported(f"the decoration FPRoundingMode {rounding} on this instruction")
    if "SaturatedConversion" in context.decorations(instruction) and name not in SATURATED:
        raise unsupported("the decoration SaturatedConversion on this instruction")


def _limits(bits: int, signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def narrow_float(b: Builder, x: Instr, bits: int, rounding: str | None) -> Instr:
    if bits >= x.bits or rounding is None or (bits, rounding) == (32, "RTE"):
        return b.resize_float(x, bits)
    in_nir = {"RTE": "f2f16_rtne", "RTZ": "f2f16_rtz"} if bits == 16 else {}
    return b.alu(in_nir.get(rounding, f"convert::f2f{bits}_{rounding.lower()}"), x)


@HANDLERS("OpFConvert")
def _float_to_float(context: Context, instruction: Instruction) -> Value:
    bits = context.result_bits(instruction)
    return narrow_float(context.builder, context.ssa(instruction[0]), bits, _rounding(context, instruction))


@HANDLERS("OpConvertSToF", "OpConvertUToF")
def _integer_to_float(context: Context, instruction: Instruction) -> Value:
    op = f"{'i' if instruction.name == 'OpConvertSToF' else 'u'}2f{context.result_bits(instruction)}"
    if (rounding := _rounding(context, instruction)) and rounding != "RTE":
        op = f"convert::{op}_{rounding.lower()}"
    return context.builder.alu(op, context.ssa(instruction[0]))


def rounded_operand(context: Context, instruction: Instruction) -> Instr:
    """Of a conversion to an integer, which itself rounds towards zero."""
    x, rounding = context.ssa(instruction[0]), _rounding(context, instruction)
    return context.builder.alu(TO_INTEGRAL[rounding], x) if rounding in TO_INTEGRAL else x


@HANDLERS("OpConvertFToS", "OpConvertFToU")
def _float_to_integer(context: Context, instruction: Instruction) -> Value:
    b, x = context.builder, rounded_operand(context, instruction)
    op = f"f2{'i' if instruction.name == 'OpConvertFToS' else 'u'}{context.result_bits(instruction)}"
    return b.alu(f"convert::{op}_sat" if "SaturatedConversion" in context.decorations(instruction) else op, x)


@HANDLERS("OpUConvert", "OpSConvert", "OpSatConvertSToU", "OpSatConvertUToS")
def _integer_to_integer(context: Context, instruction: Instruction) -> Value:
    b, x, bits = context.builder, context.ssa(instruction[0]), context.result_bits(instruction)
    name = instruction.name
    from_signed = name in ("OpSConvert", "OpSatConvertSToU")
    to_signed = name in ("OpSConvert", "OpSatConvertUToS")
    if "Sat" in name or "SaturatedConversion" in context.decorations(instruction):
        (least, most), (low, high) = _limits(x.bits, from_signed), _limits(bits, to_signed)
        if least < low:
            x = b.imax(x, low)
        if most > high:
            x = b.alu("imin" if from_signed else "umin", x, high)
    return b.resize(x, bits, signed=from_signed and bits > x.bits)


@HANDLERS("OpConvertPtrToU", "OpConvertUToPtr")
def _pointer_and_integer(context: Context, instruction: Instruction) -> Value:
    return context.builder.resize(context.ssa(instruction[0]), context.result_bits(instruction))


@HANDLERS("OpBitcast")
def _bitcast(context: Context, instruction: Instruction) -> Value:
    return context.builder.bitcast(context.ssa(instruction[0]), context.result_bits(instruction))
