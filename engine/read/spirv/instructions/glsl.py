"""The extended instruction set of shaders, GLSL.std.450."""

from __future__ import annotations

import math
from dataclasses import replace

from nirsat.engine.ir.flags import SHADER_IN
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.types import Vector
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.cfg.builder import Builder, float_value
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.instructions import floats, memory
from nirsat.engine.read.spirv.instructions.formulas import Formula, handlers
from nirsat.engine.read.spirv.instructions.matrices import columns, cross, determinant, dot, inverse
from nirsat.engine.read.spirv.refusal import Refusal

HUGE_EXPONENT = 4096  # takes any double to infinity, or to zero


def _is_always(value: Instr, number: float) -> bool:
    if value.kind is not Kind.CONST or value.bits < 16:
        return False
    return all(float_value(lane, value.bits) == number for lane in value.values)


def clamp(kind: str) -> Formula:
    """`kind` is NIR's prefix: f, i or u."""

    def between(b: Builder, x: Instr, low: Instr, high: Instr) -> Instr:
        if kind == "f" and _is_always(low, 0.0) and _is_always(high, 1.0):
            return b.fsat(x)
        return b.alu(f"{kind}min", b.alu(f"{kind}max", x, low), high)

    return between


def length(b: Builder, x: Instr) -> Instr:
    return b.fabs(x) if x.components == 1 else b.fsqrt(dot(b, x, x))


def normalize(b: Builder, x: Instr) -> Instr:
    return b.fsign(x) if x.components == 1 else b.fmul(x, b.frsq(dot(b, x, x)))


def step(b: Builder, edge: Instr, x: Instr) -> Instr:
    return b.bcsel(b.flt(x, edge), b.like(x, 0.0), 1.0)


def smoothstep(b: Builder, low: Instr, high: Instr, x: Instr) -> Instr:
    t = b.fsat(b.fdiv(b.fsub(x, low), b.fsub(high, low)))
    return b.fmul(b.fmul(t, t), b.ffma(t, -2.0, 3.0))


def _refract(b: Builder, incident: Instr, normal: Instr, ratio: Instr) -> Instr:
    ratio, cosine = b.resize_float(ratio, incident.bits), dot(b, normal, incident)
    k = b.fsub(1.0, b.fmul(b.fmul(ratio, ratio), b.fsub(1.0, b.fmul(cosine, cosine))))
    bent = b.fsub(b.fmul(incident, ratio), b.fmul(normal, b.ffma(ratio, cosine, b.fsqrt(k))))
    return b.bcsel(b.flt(k, 0.0), 0.0, bent)


def _exp(b: Builder, x: Instr) -> Instr:
    return b.fexp2(b.fmul(x, 1 / math.log(2)))


def _log(b: Builder, x: Instr) -> Instr:
    return b.fmul(b.flog2(x), math.log(2))


def _tanh(b: Builder, x: Instr) -> Instr:
    """Past the bound the result is 1 to the last bit, and further on the exponential would overflow."""
    bound = 5.0 if x.bits == 16 else 20.0
    t = b.fexp2(b.fmul(b.fmin(x, bound), 2 / math.log(2)))
    return b.fdiv(b.fsub(t, 1.0), b.fadd(t, 1.0))


def _asinh(b: Builder, x: Instr) -> Instr:
    return b.fmul(b.fsign(x), _log(b, b.fadd(b.fabs(x), b.fsqrt(b.ffma(x, x, 1.0)))))


def _modf(b: Builder, x: Instr) -> Value:
    return [*floats.modf(b, x)]


def _ldexp(b: Builder, x: Instr, n: Instr) -> Instr:
    if n.bits > 32:
        n = b.imax(b.imin(n, HUGE_EXPONENT), -HUGE_EXPONENT)
    return b.ldexp(x, b.resize(n, 32, signed=True))


FORMULAS: dict[str, Formula] = {
    "Round": "fround_even", "RoundEven": "fround_even", "Trunc": "ftrunc", "Floor": "ffloor", "Ceil": "fceil",
    "Fract": "ffract", "FAbs": "fabs", "SAbs": "iabs", "FSign": "fsign", "SSign": "isign",
    "Radians": lambda b, x: b.fmul(x, math.pi / 180), "Degrees": lambda b, x: b.fmul(x, 180 / math.pi),
    "Sin": "fsin", "Cos": "fcos", "Tan": floats.tan,
    "Asin": floats.asin, "Acos": floats.acos, "Atan": floats.atan, "Atan2": floats.atan2,
    "Sinh": lambda b, x: b.fmul(b.fsub(_exp(b, x), _exp(b, b.fneg(x))), 0.5),
    "Cosh": lambda b, x: b.fmul(b.fadd(_exp(b, x), _exp(b, b.fneg(x))), 0.5),
    "Tanh": _tanh, "Asinh": _asinh,
    "Acosh": lambda b, x: _log(b, b.fadd(x, b.fsqrt(b.ffma(x, x, -1.0)))),
    "Atanh": lambda b, x: b.fmul(_log(b, b.fdiv(b.fadd(1.0, x), b.fsub(1.0, x))), 0.5),
    "Pow": "fpow", "Exp": _exp, "Log": _log, "Exp2": "fexp2", "Log2": "flog2", "Sqrt": "fsqrt",
    "InverseSqrt": "frsq", "ModfStruct": _modf,
    "FMin": "fmin", "UMin": "umin", "SMin": "imin",
    "FMax": "fmax", "UMax": "umax", "SMax": "imax",
    "FClamp": clamp("f"), "UClamp": clamp("u"), "SClamp": clamp("i"),
    "FMix": "flrp", "Step": step, "SmoothStep": smoothstep, "Fma": "ffma", "Ldexp": _ldexp,
    **{f"{way}{kind}{count}": f"{way.lower()}_{kind.lower()}_{count}"
       for way in ("Pack", "Unpack") for kind in ("Snorm", "Unorm") for count in ("4x8", "2x16")},
    "PackHalf2x16": "pack_half_2x16", "UnpackHalf2x16": "unpack_half_2x16",
    "PackDouble2x32": "pack_64_2x32", "UnpackDouble2x32": "unpack_64_2x32",
    "Length": length, "Distance": lambda b, x, y: length(b, b.fsub(x, y)), "Cross": cross,
    "Normalize": normalize,
    "FaceForward": lambda b, n, i, reference: b.bcsel(b.flt(dot(b, reference, i), 0.0), n, b.fneg(n)),
    "Reflect": lambda b, i, n: b.ffma(n, b.fmul(dot(b, n, i), -2.0), i), "Refract": _refract,
}  # fmt: skip

HANDLERS: Table[Handler] = Table(handlers(FORMULAS))
FINDS = {"FindILsb": "find_lsb", "FindSMsb": "ifind_msb", "FindUMsb": "ufind_msb"}


@HANDLERS("NMin", "NMax", "NClamp")
def _ignoring_nan(context: Context, instruction: Instruction) -> Value | None:
    """NIR's fmin and fmax prefer the operand that is a number, as long as NaNs are respected."""
    context.builder.float_flags |= floats.SPECIAL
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
    part, whole = floats.modf(context.builder, context.ssa(instruction[0]))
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
