"""The core's arithmetic, logic and comparisons."""

from __future__ import annotations

import math
from functools import reduce

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.floats import FRACTION_BITS
from nirsat.engine.ir.program import Instr
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.instructions.formulas import Formula, handlers
from nirsat.engine.read.spirv.instructions.matrices import dot

SPECIAL = frozenset(["inf", "nan"])
WRAP_FLAGS = {"NoSignedWrap": "nsw", "NoUnsignedWrap": "nuw"}


def _swapped(op: str) -> Formula:
    return lambda b, x, y: b.alu(op, y, x)


def _compare(op: str, *, swap: bool = False, negate: bool = False) -> Formula:
    def compare(b: Builder, x: Instr, y: Instr) -> Instr:
        holds = b.alu(op, *((y, x) if swap else (x, y)), flags=SPECIAL)
        return b.inot(holds) if negate else holds

    return compare


def _ordered(b: Builder, x: Instr, y: Instr) -> Instr:
    return b.iand(b.feq(x, x, flags=SPECIAL), b.feq(y, y, flags=SPECIAL))


def _differs(b: Builder, x: Instr, y: Instr) -> Instr:
    return b.ior(b.flt(x, y, flags=SPECIAL), b.flt(y, x, flags=SPECIAL))


def _is_finite(b: Builder, x: Instr) -> Instr:
    return b.flt(b.fabs(x), math.inf, flags=SPECIAL)


def fused(b: Builder, x: Instr, y: Instr, z: Instr) -> Instr:
    return b.ffma(x, y, z, flags=frozenset(["exact"]))


def any_of(b: Builder, x: Instr) -> Instr:
    return _across_lanes(b, x, {"fneu": "bany_fnequal", "ine": "bany_inequal"}, "ine", 0)


def all_of(b: Builder, x: Instr) -> Instr:
    return _across_lanes(b, x, {"feq": "ball_fequal", "ieq": "ball_iequal"}, "ieq", 1)


def _across_lanes(b: Builder, x: Instr, reductions: dict[str, str], test: str, truth: int) -> Instr:
    """NIR only reduces comparisons. Where `x` is none that fits, `test(x, truth)` repeats it as one."""
    if x.components == 1:
        return x
    if x.op in reductions:
        return b.alu(f"{reductions[x.op]}{x.components}", *x.srcs, flags=x.flags)
    return b.alu(f"{reductions[test]}{x.components}", x, truth)


def _wide_product(b: Builder, x: Instr, y: Instr, high: str) -> Value:
    return [b.imul(x, y), b.alu(high, x, y)]


def _field(op: str) -> Formula:
    return lambda b, x, offset, count: b.alu(op, x, b.resize(offset, 32), b.resize(count, 32))


def _derivative(op: str) -> Formula:
    return lambda b, x: b.intrinsic_on(op, x)


def _fwidth(suffix: str) -> Formula:
    return lambda b, x: b.fadd(*(b.fabs(b.intrinsic_on(op + suffix, x)) for op in ("ddx", "ddy")))


FORMULAS: dict[str, Formula] = {
    "OpFNegate": "fneg", "OpFAdd": "fadd", "OpFSub": "fsub", "OpFMul": "fmul", "OpFDiv": "fdiv",
    "OpUDiv": "udiv", "OpSDiv": "idiv", "OpUMod": "umod", "OpSRem": "irem", "OpSMod": "imod",
    "OpVectorTimesScalar": "fmul", "OpDot": dot, "OpQuantizeToF16": "fquantize2f16",
    "OpIAddCarry": lambda b, x, y: [b.iadd(x, y), b.uadd_carry(x, y)],
    "OpISubBorrow": lambda b, x, y: [b.isub(x, y), b.usub_borrow(x, y)],
    "OpUMulExtended": lambda b, x, y: _wide_product(b, x, y, "umul_high"),
    "OpSMulExtended": lambda b, x, y: _wide_product(b, x, y, "imul_high"),
    "OpShiftRightLogical": lambda b, x, n: b.ushr(x, b.resize(n, 32)),
    "OpShiftRightArithmetic": lambda b, x, n: b.ishr(x, b.resize(n, 32)),
    "OpBitwiseOr": "ior", "OpBitwiseXor": "ixor", "OpBitwiseAnd": "iand", "OpNot": "inot",
    "OpBitFieldInsert": lambda b, x, y, at, n: b.bitfield_insert(x, y, b.resize(at, 32), b.resize(n, 32)),
    "OpBitFieldSExtract": _field("ibitfield_extract"), "OpBitFieldUExtract": _field("ubitfield_extract"),
    "OpBitReverse": "bitfield_reverse",
    "OpLogicalEqual": "ieq", "OpLogicalNotEqual": "ine", "OpLogicalOr": "ior", "OpLogicalAnd": "iand",
    "OpLogicalNot": "inot", "OpAny": any_of, "OpAll": all_of,
    "OpIEqual": "ieq", "OpINotEqual": "ine",
    "OpULessThan": "ult", "OpUGreaterThanEqual": "uge", "OpSLessThan": "ilt", "OpSGreaterThanEqual": "ige",
    "OpUGreaterThan": _swapped("ult"), "OpULessThanEqual": _swapped("uge"),
    "OpSGreaterThan": _swapped("ilt"), "OpSLessThanEqual": _swapped("ige"),
    "OpFOrdEqual": _compare("feq"), "OpFUnordNotEqual": _compare("fneu"),
    "OpFOrdLessThan": _compare("flt"), "OpFUnordGreaterThanEqual": _compare("flt", negate=True),
    "OpFOrdGreaterThanEqual": _compare("fge"), "OpFUnordLessThan": _compare("fge", negate=True),
    "OpFOrdGreaterThan": _compare("flt", swap=True),
    "OpFUnordLessThanEqual": _compare("flt", swap=True, negate=True),
    "OpFOrdLessThanEqual": _compare("fge", swap=True),
    "OpFUnordGreaterThan": _compare("fge", swap=True, negate=True),
    "OpFOrdNotEqual": _differs, "OpLessOrGreater": _differs,
    "OpFUnordEqual": lambda b, x, y: b.inot(_differs(b, x, y)),
    "OpOrdered": _ordered, "OpUnordered": lambda b, x, y: b.inot(_ordered(b, x, y)),
    "OpIsNan": lambda b, x: b.fneu(x, x, flags=SPECIAL), "OpIsFinite": _is_finite,
    "OpIsInf": lambda b, x: b.feq(b.fabs(x), math.inf, flags=SPECIAL),
    "OpIsNormal": lambda b, x: b.iand(_is_finite(b, x), b.uge(b.fabs(x), 1 << FRACTION_BITS[x.bits])),
    "OpSignBitSet": lambda b, x: b.ilt(x, 0),
    **{f"OpDPd{axis}{how}": _derivative(f"dd{axis}{suffix}")
       for axis in "xy" for how, suffix in (("", ""), ("Fine", "_fine"), ("Coarse", "_coarse"))},
    "OpFwidth": _fwidth(""), "OpFwidthFine": _fwidth("_fine"), "OpFwidthCoarse": _fwidth("_coarse"),
}  # fmt: skip

HANDLERS: Table[Handler] = Table(handlers(FORMULAS))
WRAPPING = {
    "OpIAdd": "iadd",
    "OpISub": "isub",
    "OpIMul": "imul",
    "OpSNegate": "ineg",
    "OpShiftLeftLogical": "ishl",
}


@HANDLERS(*WRAPPING)
def _wrapping(context: Context, instruction: Instruction) -> Value:
    op, srcs = WRAPPING[instruction.name], [context.ssa(id_) for id_ in instruction.operands]
    if op == "ishl":
        srcs[1] = context.builder.resize(srcs[1], 32)
    decorations = context.decorations(instruction)
    promises = frozenset(flag for name, flag in WRAP_FLAGS.items() if name in decorations)
    return context.builder.alu(op, *srcs, flags=promises)


@HANDLERS("OpFmaKHR")
def _fused(context: Context, instruction: Instruction) -> Value:
    """A shader's `ffma` may otherwise round twice, exact or not."""
    context.program.header.fused_ffma = True
    return fused(context.builder, *context.first_ssas(instruction, 3))


@HANDLERS("OpFRem", "OpFMod")
def _float_remainder(context: Context, instruction: Instruction) -> Value:
    in_shader, in_kernel = ("frem", "frem_exact") if instruction.name == "OpFRem" else ("fmod", "cl::modulo")
    return context.builder.alu(
        in_kernel if context.is_kernel else in_shader, *context.first_ssas(instruction, 2)
    )


@HANDLERS("OpBitCount")
def _bit_count(context: Context, instruction: Instruction) -> Value:
    count = context.builder.bit_count(context.ssa(instruction[0]))
    return context.builder.resize(count, context.result_bits(instruction))


@HANDLERS("OpSDot", "OpUDot", "OpSUDot", "OpSDotAccSat", "OpUDotAccSat", "OpSUDotAccSat")
def _integer_dot(context: Context, instruction: Instruction) -> Value:
    b, bits = context.builder, context.result_bits(instruction)
    signs = instruction.name.removeprefix("Op").partition("Dot")[0]  # S, U or SU

    def widened(vector: Instr, sign: str) -> Instr:
        if vector.components == 1:  # four packed bytes
            vector = b.bitcast(vector, 8)
        return b.resize(vector, bits, signed=sign == "S")

    x, y = widened(context.ssa(instruction[0]), signs[0]), widened(context.ssa(instruction[1]), signs[-1])
    total: Instr = reduce(b.iadd, b.lanes(b.imul(x, y)))
    if instruction.name.endswith("Sat"):
        return b.alu("uadd_sat" if signs == "U" else "iadd_sat", total, context.ssa(instruction[2]))
    return total
