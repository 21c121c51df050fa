"""The extended instruction set of shaders, GLSL.std.450."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.flags import SHADER_IN
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.types import Vector
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.instructions import memory
from nirsat.engine.read.spirv.instructions.arithmetic import SPECIAL
from nirsat.engine.read.spirv.instructions.formulas import Formula, handlers
from nirsat.engine.read.spirv.instructions.matrices import columns, determinant, inverse

HUGE_EXPONENT = 4096  # takes any double to infinity, or to zero


def _is_always(value: Instr, number: float) -> bool:
    if value.kind is not Kind.CONST or value.bits < 16:
        return False
    return all(decoder(value.bits)(lane) == number for lane in value.values)


def float_clamp(b: Builder, x: Instr, low: Instr, high: Instr) -> Instr:
    return (
        b.fsat(x) if _is_always(low, 0.0) and _is_always(high, 1.0) else b.alu("glsl::fclamp", x, low, high)
    )


def modf(b: Builder, x: Instr) -> list[Value]:
    return [b.alu("glsl::modf", x, flags=SPECIAL), b.ftrunc(x)]


def _ldexp(b: Builder, x: Instr, n: Instr) -> Instr:
    if n.bits > 32:
        n = b.imax(b.imin(n, HUGE_EXPONENT), -HUGE_EXPONENT)
    return b.ldexp(x, b.resize(n, 32, signed=True))


# Each is the operation `glsl::` and its name in lower case.
NAMESAKES = (
    "Radians", "Degrees", "Tan", "Asin", "Acos", "Atan", "Atan2", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
    "Exp", "Log", "UClamp", "Step", "SmoothStep", "Length", "Distance", "Cross", "Normalize", "FaceForward", "Reflect",
)  # fmt: skip

FORMULAS: dict[str, Formula] = {
    "Round": "fround_even", "RoundEven": "fround_even", "Trunc": "ftrunc", "Floor": "ffloor", "Ceil": "fceil",
    "Fract": "ffract", "FAbs": "fabs", "SAbs": "iabs", "FSign": "fsign", "SSign": "isign",
    "Sin": "fsin", "Cos": "fcos", "Pow": "fpow", "Exp2": "fexp2", "Log2": "flog2", "Sqrt": "fsqrt",
    "InverseSqrt": "frsq", "ModfStruct": modf,
    "FMin": "fmin", "UMin": "umin", "SMin": "imin",
    "FMax": "fmax", "UMax": "umax", "SMax": "imax",
    "FClamp": float_clamp, "SClamp": "glsl::iclamp", "FMix": "flrp", "Fma": "ffma", "Ldexp": _ldexp,
    **{f"{way}{kind}{count}": f"{way.lower()}_{kind.lower()}_{count}"
       for way in ("Pack", "Unpack") for kind in ("Snorm", "Unorm") for count in ("4x8", "2x16")},
    "PackHalf2x16": "pack_half_2x16", "UnpackHalf2x16": "unpack_half_2x16",
    "PackDouble2x32": "pack_64_2x32", "UnpackDouble2x32": "unpack_64_2x32",
    "Refract": lambda b, i, n, ratio: b.alu("glsl::refract", i, n, b.resize_float(ratio, i.bits)),
    **{name: f"glsl::{name.lower()}" for name in NAMESAKES},
}  # fmt: skip

HANDLERS: Table[Handler] = Table(handlers(FORMULAS))
FINDS = {"FindILsb": "find_lsb", "FindSMsb": "ifind_msb", "FindUMsb": "ufind_msb"}


@HANDLERS("NMin", "NMax", "NClamp")
def _ignoring_nan(context: Context, instruction: Instruction) -> Value | None:
    """NIR's fmin and fmax prefer the operand that is a number, as long as NaNs are respected."""
    context.builder.float_flags |= SPECIAL
    return HANDLERS[instruction.name.replace("N", "F")](context, instruction)


@HANDLERS(*FINDS)
def _find_bit(context: Context, instruction: Instruction) -> Value:
    b, op, value = context.builder, FINDS[instruction.name], context.ssa(instruction[0])
    if op == "ifind_msb" and value.bits != 32:  # NIR has it at that width alone
        op, value = "ufind_msb", b.ixor(value, b.ishr(value, value.bits - 1))
    position = b.alu(op, value)
    return context.builder.resize(position, context.result_bits(instruction), signed=True)


@HANDLERS("Determinant")
def _determinant(context: Context, instruction: Instruction) -> Value:
    return determinant(context.builder, columns(context, instruction[0]))


@HANDLERS("MatrixInverse")
def _inverse(context: Context, instruction: Instruction) -> Value:
    return [*inverse(context.builder, columns(context, instruction[0]))]


@HANDLERS("Modf")
def _modf_through_pointer(context: Context, instruction: Instruction) -> Value:
    part, whole = modf(context.builder, context.ssa(instruction[0]))
    memory.store(context, context.pointer(instruction[1]), whole)
    return part


@HANDLERS("Frexp", "FrexpStruct")
def _frexp(context: Context, instruction: Instruction) -> Value:
    b, x = context.builder, context.ssa(instruction[0])
    significand, exponent = b.frexp_sig(x), b.frexp_exp(x)
    if instruction.name == "FrexpStruct":
        return [significand, b.resize(exponent, context.result(instruction).member(1).shape[0], signed=True)]
    pointer = context.pointer(instruction[1])
    memory.store(context, pointer, b.resize(exponent, pointer.pointee.shape[0], signed=True))
    return significand


@HANDLERS("InterpolateAtCentroid", "InterpolateAtSample", "InterpolateAtOffset")
def interpolate(context: Context, instruction: Instruction) -> Value:
    b, pointer = context.builder, context.pointer(instruction[0])
    is_component = pointer.whole is not None and pointer.whole.kind == "Vector"
    deref = context.deref(replace(pointer, path=pointer.path[:-1]) if is_component else pointer)
    if deref.number("modes") != SHADER_IN or not isinstance(deref.type, Vector):
        raise Refusal("only a scalar or vector input can be interpolated")
    where = instruction.name.removeprefix("InterpolateAt").removesuffix("AMD").lower()
    srcs = [] if where == "centroid" else [context.ssa(instruction[1])]
    shape = deref.type.bits, deref.type.components
    value = b.intrinsic(f"interp_deref_at_{where}", deref, *srcs, shape=shape)
    return b.extract(value, pointer.path[-1]) if is_component else value
