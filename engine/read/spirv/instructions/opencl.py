"""The arithmetic of OpenCL.std, the extended instruction set of kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from nirsat.engine.ir.program import Instr
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value, as_list, as_ssa
from nirsat.engine.read.spirv.instructions import floats, glsl, memory
from nirsat.engine.read.spirv.instructions.arithmetic import any_of, fused
from nirsat.engine.read.spirv.instructions.formulas import Formula, apply, handlers
from nirsat.engine.read.spirv.instructions.matrices import cross, dot


def _in_half_turns(function: Callable[..., Instr], b: Builder, *operands: Instr) -> Instr:
    return floats.scaled(b, function(b, *operands), 1 / floats.PI)


def _by_size(op: str, b: Builder, x: Instr, y: Instr) -> Instr:
    larger, smaller = (x, y) if op == "fmax" else (y, x)
    tie = b.bcsel(b.flt(b.fabs(x), b.fabs(y)), smaller, b.alu(op, x, y))
    return b.bcsel(b.flt(b.fabs(y), b.fabs(x)), larger, tie)


def _scaled_down(b: Builder, x: Instr) -> tuple[Instr, Instr]:
    """The vector with its largest component near 1, so that squares fit, and the exponent taken off."""
    exponent = floats.frexp(b, reduce(b.fmax, b.lanes(b.fabs(x))))[1]
    return b.ldexp(x, b.ineg(exponent)), exponent


def _length(b: Builder, x: Instr) -> Instr:
    small, exponent = _scaled_down(b, x)
    return b.ldexp(glsl.length(b, small), exponent)


def _fast_normalize(b: Builder, x: Instr) -> Instr:
    square = dot(b, x, x)
    return b.bcsel(b.feq(square, 0.0), x, b.fmul(x, b.frsq(square)))


def _normalize(b: Builder, x: Instr) -> Instr:
    infinite = floats.is_infinite(b, x)
    directions = b.bcsel(infinite, floats.copy_sign(b, 1.0, x), b.fmul(x, 0.0))
    return _fast_normalize(b, _scaled_down(b, b.bcsel(any_of(b, infinite), directions, x))[0])


def _cross(b: Builder, x: Instr, y: Instr) -> Instr:
    product = cross(b, x, y)
    return b.vector([product, b.constant(x.bits, 0)]) if x.components == 4 else product


def _sign(b: Builder, x: Instr) -> Instr:
    return b.bcsel(floats.is_nan(b, x), 0.0, b.bcsel(b.feq(x, 0.0), x, floats.copy_sign(b, 1.0, x)))


def _lgamma_r(b: Builder, x: Instr) -> Value:
    floor = b.ffloor(x)
    is_negative = b.iand(b.iand(b.flt(x, 0.0), floats.is_odd(b, floor)), b.fneu(floor, x))
    is_pole = b.iand(b.fge(0.0, x), b.feq(floor, x))
    return [b.flgamma(x), b.bcsel(is_pole, 0, b.bcsel(is_negative, -1, 1))]


# Halves are computed as floats and rounded once.
WIDENED: dict[str, Formula] = {
    "acos": floats.acos, "asin": floats.asin, "atan": floats.atan, "atan2": floats.atan2,
    "acospi": lambda b, x: _in_half_turns(floats.acos, b, x),
    "asinpi": lambda b, x: _in_half_turns(floats.asin, b, x),
    "atanpi": lambda b, x: _in_half_turns(floats.atan, b, x),
    "atan2pi": lambda b, y, x: _in_half_turns(floats.atan2, b, y, x),
    "acosh": floats.acosh, "asinh": floats.asinh, "atanh": floats.atanh,
    "cosh": floats.cosh, "sinh": floats.sinh, "tanh": floats.tanh,
    "tan": floats.tan, "cospi": floats.cospi, "sinpi": floats.sinpi,
    "tanpi": lambda b, x: b.fdiv(floats.sinpi(b, x), floats.cospi(b, x)),
    "exp": lambda b, x: floats.exponential(b, x), "expm1": floats.expm1,
    "exp10": lambda b, x: floats.exponential(b, x, floats.LN_10 / floats.LN_2),
    "log": floats.logarithm, "log1p": floats.log1p,
    "log10": lambda b, x: floats.scaled(b, b.flog2(x), floats.LN_2 / floats.LN_10),
    "pow": floats.power, "powr": floats.positive_power, "pown": floats.integer_power, "rootn": floats.root,
    "cbrt": lambda b, x: floats.root(b, x, b.shaped(3, 32, x.components)), "hypot": floats.hypot,
    "length": _length, "distance": lambda b, x, y: _length(b, b.fsub(x, y)), "normalize": _normalize,
}  # fmt: skip

# Each also has a half_ form, and its precision is left open.
NATIVE: dict[str, Formula] = {
    "cos": "fcos", "sin": "fsin", "tan": floats.tan, "divide": "fdiv", "recip": "frcp", "sqrt": "fsqrt",
    "rsqrt": "frsq", "exp2": "fexp2", "log2": "flog2", "powr": "fpow",
    "exp": glsl.FORMULAS["Exp"], "exp10": lambda b, x: b.fexp2(b.fmul(x, math.log2(10))),
    "log": glsl.FORMULAS["Log"], "log10": lambda b, x: b.fmul(b.flog2(x), math.log10(2)),
}  # fmt: skip

# These store their second result through a pointer.
PAIRS: dict[str, Formula] = {
    "fract": lambda b, x: [*floats.fract(b, x)], "modf": glsl.FORMULAS["ModfStruct"],
    "frexp": lambda b, x: [*floats.frexp(b, x)], "remquo": lambda b, x, y: [*floats.remquo(b, x, y)],
    "sincos": lambda b, x: [b.fsin(x), b.fcos(x)], "lgamma_r": _lgamma_r,
}  # fmt: skip


def _saturating_mad(b: Builder, x: Instr, y: Instr, z: Instr, sign: str) -> Instr:
    """Adds at twice the width, in two halves."""
    low, high = b.imul(x, y), b.alu(f"{sign}mul_high", x, y)
    total, high = b.iadd(low, z), b.iadd(high, b.uadd_carry(low, z))
    if sign == "u":
        return b.bcsel(b.ieq(high, 0), total, -1)
    top = x.bits - 1
    high = b.iadd(high, b.ishr(z, top))
    return b.bcsel(b.ieq(high, b.ishr(total, top)), total, b.ixor(b.ishr(high, top), (1 << top) - 1))


def _integer_formulas(sign: str) -> dict[str, Formula]:
    """`sign` is NIR's prefix: i or u."""
    return {
        "add_sat": f"{sign}add_sat", "sub_sat": f"{sign}sub_sat", "hadd": f"{sign}hadd",
        "rhadd": f"{sign}rhadd",
        "max": f"{sign}max", "min": f"{sign}min", "clamp": glsl.clamp(sign), "mul_hi": f"{sign}mul_high",
        "abs": "iabs" if sign == "i" else lambda b, x: x,
        "abs_diff": lambda b, x, y: b.isub(b.alu(f"{sign}max", x, y), b.alu(f"{sign}min", x, y)),
        "mad_hi": lambda b, x, y, z: b.iadd(b.alu(f"{sign}mul_high", x, y), z),
        "mad_sat": lambda b, x, y, z: _saturating_mad(b, x, y, z, sign),
        "mul24": "imul", "mad24": lambda b, x, y, z: b.iadd(b.imul(x, y), z),
        "upsample": lambda b, x, y: b.ior(b.ishl(b.resize(x, 2 * x.bits), x.bits), b.resize(y, 2 * x.bits)),
    }  # fmt: skip


def _mad(b: Builder, x: Instr, y: Instr, z: Instr) -> Instr:
    return b.ffma(x, y, z) if b.fuses_mad else b.fadd(b.fmul(x, y), z)


def _shuffle2(b: Builder, x: Instr, y: Instr, mask: Instr) -> Instr:
    index = b.iand(mask, x.components - 1)
    return b.bcsel(b.ieq(b.iand(mask, x.components), 0), b.extract(x, index), b.extract(y, index))


FORMULAS: dict[str, Formula] = {
    "ceil": "fceil", "floor": "ffloor", "trunc": "ftrunc", "rint": "fround_even", "round": floats.round_away,
    "cos": "fcos", "sin": "fsin", "exp2": "fexp2", "log2": "flog2", "sqrt": "fsqrt", "rsqrt": "frsq",
    "erf": "ferf", "erfc": "ferfc", "tgamma": "ftgamma", "lgamma": "flgamma",
    "fabs": "fabs", "copysign": floats.copy_sign, "fma": fused, "mad": _mad, "ldexp": "ldexp",
    "fmax": "fmax", "fmin": "fmin", "fmax_common": "fmax", "fmin_common": "fmin", "fclamp": glsl.clamp("f"),
    "maxmag": lambda b, x, y: _by_size("fmax", b, x, y), "minmag": lambda b, x, y: _by_size("fmin", b, x, y),
    "fdim": lambda b, x, y: b.bcsel(b.fge(y, x), 0.0, b.fsub(x, y)),
    "fmod": "frem_exact", "remainder": lambda b, x, y: floats.remquo(b, x, y)[0],
    "ilogb": floats.ilogb, "logb": floats.logb, "nextafter": floats.nextafter,
    "nan": lambda b, code: b.ior(b.iand(code, (1 << floats.fraction_bits(code.bits)) - 1), math.nan),
    "degrees": glsl.FORMULAS["Degrees"], "radians": glsl.FORMULAS["Radians"],
    "mix": lambda b, x, y, t: _mad(b, b.fsub(y, x), t, x),
    "step": glsl.step, "smoothstep": glsl.smoothstep, "sign": _sign, "cross": _cross,
    "fast_length": glsl.length, "fast_distance": glsl.FORMULAS["Distance"], "fast_normalize": _fast_normalize,
    "clz": lambda b, x: b.resize(b.isub(x.bits - 1, b.ufind_msb(x)), x.bits),
    "ctz": lambda b, x: b.resize(b.umin(b.find_lsb(x), x.bits), x.bits),
    "popcount": lambda b, x: b.resize(b.bit_count(x), x.bits),
    "rotate": lambda b, x, n: b.urol(x, b.resize(n, 32)),
    "bitselect": lambda b, x, y, mask: b.bitfield_select(mask, y, x),
    "select": lambda b, x, y, c: b.bcsel(b.ilt(c, 0) if c.components > 1 else b.ine(c, 0), y, x),
    "shuffle": lambda b, x, mask: b.extract(x, b.iand(mask, x.components - 1)), "shuffle2": _shuffle2,
    **{f"{speed}_{name}": formula for speed in ("native", "half") for name, formula in NATIVE.items()},
    **{f"{letter}_{name}": formula
       for letter, sign in {"s": "i", "u": "u"}.items() for name, formula in _integer_formulas(sign).items()},
}  # fmt: skip

HANDLERS: Table[Handler] = Table(handlers(FORMULAS))


@HANDLERS(*WIDENED)
def _widened(context: Context, instruction: Instruction) -> Value:
    b, bits = context.builder, context.result_bits(instruction)
    b.float_flags |= {"exact"}  # the formulas recover what each rounding lost
    srcs = [context.ssa(id_) for id_ in instruction.operands]
    result = apply(b, WIDENED[instruction.name], [b.f2f32(src) if src.bits == 16 else src for src in srcs])
    return b.resize_float(as_ssa(result), bits)


@HANDLERS(*PAIRS)
def _pair(context: Context, instruction: Instruction) -> Value:
    srcs = [context.ssa(id_) for id_ in instruction.operands[:-1]]
    result, stored = as_list(apply(context.builder, PAIRS[instruction.name], srcs))
    memory.store(context, context.pointer(instruction.operands[-1]), stored)
    return result
