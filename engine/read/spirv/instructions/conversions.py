"""Conversions, with their rounding modes and saturation."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.grammar import known_name
from nirsat.engine.read.spirv.instructions import floats
from nirsat.engine.read.spirv.module import literal
from nirsat.engine.read.spirv.refusal import unsupported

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


def _goes_outward(b: Builder, is_negative: Instr, rounding: str) -> Instr:
    """Whether a directed rounding leads away from zero."""
    if rounding == "RTZ":
        return b.like(is_negative, 0)
    return is_negative if rounding == "RTN" else b.inot(is_negative)


def narrow_float(b: Builder, x: Instr, bits: int, rounding: str | None) -> Instr:
    if bits >= x.bits or rounding is None:
        return b.resize_float(x, bits)
    if bits == 16 and rounding == "RTZ":
        return b.f2f16_rtz(x)
    nearest = b.f2f16_rtne(x) if bits == 16 else b.resize_float(x, bits)
    if rounding == "RTE":
        return nearest
    # Neighbouring floats have neighbouring bit patterns, so a wrong direction is mended by one.
    size, rounded = b.fabs(x), b.fabs(b.resize_float(nearest, x.bits))
    larger = b.bcsel(b.flt(rounded, size), b.iadd(nearest, 1), nearest)
    smaller = b.bcsel(b.flt(size, rounded), b.isub(nearest, 1), nearest)
    return b.bcsel(_goes_outward(b, b.ilt(x, 0), rounding), larger, smaller)


@HANDLERS("OpFConvert")
def _float_to_float(context: Context, instruction: Instruction) -> Value:
    bits = context.result_bits(instruction)
    return narrow_float(context.builder, context.ssa(instruction[0]), bits, _rounding(context, instruction))


@HANDLERS("OpConvertSToF", "OpConvertUToF")
def _integer_to_float(context: Context, instruction: Instruction) -> Value:
    b, x, bits = context.builder, context.ssa(instruction[0]), context.result_bits(instruction)
    signed, rounding = instruction.name == "OpConvertSToF", _rounding(context, instruction)
    fraction = floats.fraction_bits(bits)
    if rounding is None or rounding == "RTE" or x.bits <= fraction:
        return b.alu(f"{'i' if signed else 'u'}2f{bits}", x)
    # Without the bits that do not fit, the conversion is exact, and rounds towards zero.
    is_negative = b.ilt(x, 0) if signed else b.shaped(0, 1, x.components)
    size = b.iabs(x) if signed else x
    dropped = b.imax(b.isub(b.ufind_msb(size), fraction), 0)
    kept = b.ishl(b.ushr(size, dropped), dropped)
    if bits == 16:
        kept = b.umin(kept, int(floats.largest(16)))
    inward = b.alu(f"u2f{bits}", kept)
    moves = b.iand(b.ine(kept, size), _goes_outward(b, is_negative, rounding))
    rounded = b.bcsel(moves, b.iadd(inward, 1), inward)
    return b.bcsel(is_negative, b.fneg(rounded), rounded)


@HANDLERS("OpConvertFToS", "OpConvertFToU")
def _float_to_integer(context: Context, instruction: Instruction) -> Value:
    b, x, bits = context.builder, context.ssa(instruction[0]), context.result_bits(instruction)
    signed, rounding = instruction.name == "OpConvertFToS", _rounding(context, instruction)
    op = f"f2{'i' if signed else 'u'}{bits}"
    if rounding in TO_INTEGRAL:
        x = b.alu(TO_INTEGRAL[rounding], x)
    if "SaturatedConversion" not in context.decorations(instruction):
        return b.alu(op, x)
    x = b.resize_float(x, max(x.bits, 32))
    low, high = _limits(bits, signed)
    is_high = b.fge(x, float(high + 1))
    inside = b.bcsel(b.ior(is_high, floats.is_nan(b, x)), 0.0, b.fmax(x, float(low)))
    return b.bcsel(is_high, high, b.alu(op, inside))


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
