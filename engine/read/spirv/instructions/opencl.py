"""The arithmetic of OpenCL.std, the extended instruction set of kernels."""

from __future__ import annotations

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Instr
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.instructions import glsl, memory
from nirsat.engine.read.spirv.instructions.arithmetic import fused
from nirsat.engine.read.spirv.instructions.formulas import Formula, handlers

# Each is the operation `cl::` and its name. The formulas of the first kind recover what each rounding lost.
PRECISE = (
    "acos", "acosh", "acospi", "asin", "asinh", "asinpi", "atan", "atanh", "atanpi", "atan2", "atan2pi",
    "cosh", "cospi", "sinh", "sinpi", "tan", "tanh", "tanpi", "exp", "exp10", "expm1", "log", "log10", "log1p",
    "pow", "pown", "powr", "rootn", "cbrt", "hypot", "length", "distance", "normalize",
)  # fmt: skip
NAMESAKES = (
    "round", "copysign", "maxmag", "minmag", "fdim", "remainder", "ilogb", "logb", "nextafter", "nan", "sign",
    "fast_normalize", "clz", "ctz",
)  # fmt: skip

# A native_ function promises no precision, and a half_ one 8,192 ulps. Devices keep that only for the first of these.
NATIVE_WILL_DO = "divide", "recip", "sqrt", "rsqrt", "exp", "exp2", "exp10"
NATIVE = *NATIVE_WILL_DO, "cos", "sin", "tan", "log", "log2", "log10", "powr"

# These store their second result through a pointer.
PAIRS = {
    "fract": ("cl::fract", "ffloor"), "modf": ("glsl::modf", "ftrunc"), "sincos": ("fsin", "fcos"),
    "frexp": ("cl::frexp", "cl::frexp_exponent"), "remquo": ("cl::remainder", "cl::remquo_quotient"),
    "lgamma_r": ("flgamma", "cl::lgamma_sign"),
}  # fmt: skip


def _integer_formulas(sign: str) -> dict[str, Formula]:
    """`sign` is NIR's prefix: i or u."""
    return {
        **{name: f"{sign}{name}" for name in ("add_sat", "sub_sat", "hadd", "rhadd", "max", "min")},
        **{name: f"cl::{sign}{name}" for name in ("abs_diff", "mad_hi", "mad_sat")},
        "clamp": f"glsl::{sign}clamp", "mul_hi": f"{sign}mul_high",
        "mul24": "imul", "mad24": lambda b, x, y, z: b.iadd(b.imul(x, y), z),
        "abs": "iabs" if sign == "i" else lambda b, x: x,
        "upsample": lambda b, x, y: b.ior(b.ishl(b.resize(x, 2 * x.bits), x.bits), b.resize(y, 2 * x.bits)),
    }  # fmt: skip


def _cross(b: Builder, x: Instr, y: Instr) -> Instr:
    product = b.alu("glsl::cross", b.swizzle(x, 0, 1, 2), b.swizzle(y, 0, 1, 2))
    return b.vector([product, b.constant(x.bits, 0)]) if x.components == 4 else product


def _mad(b: Builder, x: Instr, y: Instr, z: Instr) -> Instr:
    return b.ffma(x, y, z) if b.fuses_mad else b.fadd(b.fmul(x, y), z)


def _shuffle2(b: Builder, x: Instr, y: Instr, mask: Instr) -> Instr:
    index = b.iand(mask, x.components - 1)
    return b.bcsel(b.ieq(b.iand(mask, x.components), 0), b.extract(x, index), b.extract(y, index))


FORMULAS: dict[str, Formula] = {
    "ceil": "fceil", "floor": "ffloor", "trunc": "ftrunc", "rint": "fround_even",
    "cos": "fcos", "sin": "fsin", "exp2": "fexp2", "log2": "flog2", "sqrt": "fsqrt", "rsqrt": "frsq",
    "erf": "ferf", "erfc": "ferfc", "tgamma": "ftgamma", "lgamma": "flgamma",
    "fabs": "fabs", "fma": fused, "mad": _mad, "ldexp": "ldexp", "fmod": "frem_exact",
    "fmax": "fmax", "fmin": "fmin", "fmax_common": "fmax", "fmin_common": "fmin", "fclamp": glsl.float_clamp,
    "mix": lambda b, x, y, t: _mad(b, b.fsub(y, x), t, x), "cross": _cross,
    "fast_length": "glsl::length", "fast_distance": "glsl::distance",
    **{name: f"glsl::{name}" for name in ("degrees", "radians", "step", "smoothstep")},
    **{name: f"cl::{name}" for name in NAMESAKES},
    "popcount": lambda b, x: b.resize(b.bit_count(x), x.bits),
    "rotate": lambda b, x, n: b.urol(x, b.resize(n, 32)),
    "bitselect": lambda b, x, y, mask: b.bitfield_select(mask, y, x),
    "select": lambda b, x, y, c: b.bcsel(b.ilt(c, 0) if c.components > 1 else b.ine(c, 0), y, x),
    "shuffle": lambda b, x, mask: b.extract(x, b.iand(mask, x.components - 1)), "shuffle2": _shuffle2,
    **{f"native_{name}": f"cl::native_{name}" for name in NATIVE},
    **{f"half_{name}": f"cl::native_{name}" for name in NATIVE_WILL_DO},
    **{f"half_{name}": f"cl::half_{name}" for name in ("log", "log2", "log10")},
    "half_sin": "fsin", "half_cos": "fcos",
    **{f"{letter}_{name}": formula
       for letter, sign in {"s": "i", "u": "u"}.items() for name, formula in _integer_formulas(sign).items()},
}  # fmt: skip

HANDLERS: Table[Handler] = Table(handlers(FORMULAS))


@HANDLERS(*PRECISE, "half_tan", "half_powr")
def _precise(context: Context, instruction: Instruction) -> Value:
    name, srcs = instruction.name.removeprefix("half_"), map(context.ssa, instruction.operands)
    return context.builder.alu(f"cl::{name}", *srcs, flags=frozenset(["exact"]))


@HANDLERS(*PAIRS)
def _pair(context: Context, instruction: Instruction) -> Value:
    srcs = [context.ssa(id_) for id_ in instruction.operands[:-1]]
    result, stored = (context.builder.alu(op, *srcs) for op in PAIRS[instruction.name])
    memory.store(context, context.pointer(instruction.operands[-1]), stored)
    return result
