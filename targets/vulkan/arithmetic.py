"""Encodes arithmetic."""

from __future__ import annotations

from nirsat.engine.ir.ops import COUNTS, WIDTHS
from nirsat.engine.ir.program import Instr
from nirsat.targets.vulkan.module import WIDEST_VECTOR, Base, Module
from nirsat.targets.vulkan.values import Encoder, Typed, Values

ON_INTEGERS = {
    "iadd": "OpIAdd", "isub": "OpISub", "imul": "OpIMul", "ineg": "OpSNegate", "iabs": "SAbs",
    "isign": "SSign",
    "imin": "SMin", "imax": "SMax", "umin": "UMin", "umax": "UMax",
    "spv_udiv": "OpUDiv", "spv_umod": "OpUMod", "spv_sdiv": "OpSDiv",
    "iand": "OpBitwiseAnd", "ior": "OpBitwiseOr", "ixor": "OpBitwiseXor", "inot": "OpNot",
    "spv_shift_left": "OpShiftLeftLogical", "spv_shift_right": "OpShiftRightLogical",
    "spv_shift_right_arithmetic": "OpShiftRightArithmetic",
    "ieq": "OpIEqual", "ine": "OpINotEqual", "ilt": "OpSLessThan", "ige": "OpSGreaterThanEqual",
    "ult": "OpULessThan", "uge": "OpUGreaterThanEqual",
    "spv_bit_count": "OpBitCount", "spv_bitfield_reverse": "OpBitReverse", "spv_find_lsb": "FindILsb",
    "spv_ufind_msb": "FindUMsb", "spv_ifind_msb": "FindSMsb",
    **{f"u2u{bits}": "OpUConvert" for bits in WIDTHS[1:]},
    **{f"i2i{bits}": "OpSConvert" for bits in WIDTHS[1:]},
}  # fmt: skip
_ROUNDINGS = {"ftrunc": "Trunc", "fceil": "Ceil", "ffloor": "Floor", "fround_even": "RoundEven"}
_ROOTS = {"fsqrt": "Sqrt", "frsq": "InverseSqrt"}
_ON_FLOATS = {
    "fadd": "OpFAdd", "fsub": "OpFSub", "fmul": "OpFMul", "spv_fdiv": "OpFDiv", "spv_ffma": "Fma",
    "fneg": "OpFNegate", "fmin": "NMin", "fmax": "NMax",
    **{prefix + op: name for op, name in _ROUNDINGS.items() for prefix in ("", "spv_finite_")},
    **{prefix + op: name for op, name in _ROOTS.items() for prefix in ("spv_", "spv_positive_")},
    "spv_fpow": "Pow", "spv_fexp2": "Exp2", "spv_flog2": "Log2",
    "spv_fsin": "Sin", "spv_fcos": "Cos", **{f"spv_f2f{bits}": "OpFConvert" for bits in WIDTHS[2:]},
}  # fmt: skip
_FROM_FLOATS = {
    "feq": "OpFOrdEqual", "fneu": "OpFUnordNotEqual", "flt": "OpFOrdLessThan",
    "fge": "OpFOrdGreaterThanEqual",
    "spv_pack_half": "PackHalf2x16",
    **{f"spv_f2u{bits}": "OpConvertFToU" for bits in WIDTHS[1:]},
    **{f"spv_f2i{bits}": "OpConvertFToS" for bits in WIDTHS[1:]},
}  # fmt: skip
_TO_FLOATS = {
    "spv_unpack_half": "UnpackHalf2x16",
    **{f"u2f{bits}": "OpConvertUToF" for bits in WIDTHS[2:]},
    **{f"i2f{bits}": "OpConvertSToF" for bits in WIDTHS[2:]},
}  # fmt: skip
ON_BOOLEANS = {
    "iand": "OpLogicalAnd", "ior": "OpLogicalOr", "ixor": "OpLogicalNotEqual", "inot": "OpLogicalNot",
    "ieq": "OpLogicalEqual", "ine": "OpLogicalNotEqual",
}  # fmt: skip
_HIGH_PRODUCTS = {"umul_high": "OpUMulExtended", "imul_high": "OpSMulExtended"}

# Each operation's opcode, and the types of its operands and of its result.
_GROUPS: list[tuple[dict[str, str], Base, Base]] = [
    (ON_INTEGERS, "uint", "uint"),
    (_ON_FLOATS, "float", "float"),
    (_FROM_FLOATS, "float", "uint"),
    (_TO_FLOATS, "uint", "float"),
]
_PLAIN = {op: (opcode, takes, gives) for table, takes, gives in _GROUPS for op, opcode in table.items()}

# SignedZeroInfNanPreserve does not bind these, which are of GLSL.std.450.
MAY_IGNORE_SPECIALS = {
    op for op, (opcode, *bases) in _PLAIN.items() if "float" in bases and not opcode.startswith("Op")
}


def plain(module: Module, op: str, like: Instr, *operands: int) -> int:
    """An operation on operands that have the types it takes, with a result shaped like an instruction's."""
    if op == "spv_ffma" and module.splits_fma:
        return plain(module, "fadd", like, plain(module, "fmul", like, *operands[:2]), operands[2])
    opcode, _, gives = _PLAIN[op]
    result = module.compute(opcode, module.type(gives, like.bits, like.components), *operands)
    if op in _ON_FLOATS and not module.is_all_strict:
        module.decorate(result, "NoContraction")  # the rules count on each rounding
    return result


class Arithmetic:
    def __init__(self, values: Values) -> None:
        self.values, self.module = values, values.module

    def encoders(self) -> dict[str, Encoder]:
        return {
            **dict.fromkeys(_PLAIN, self._plain),
            **dict.fromkeys(_HIGH_PRODUCTS, self._high_product),
            **{f"vec{count}": self._vector for count in COUNTS[1:]},
            "pack_64_2x32_split": self._pair,
            **{f"unpack_64_2x32_split_{half}": self._half for half in "xy"},
            "mov": self._copy,
            "swizzle": self._swizzle,
            "bcsel": self._select,
        }

    def _plain(self, instr: Instr) -> Typed:
        opcode, takes, gives = _PLAIN[instr.op]
        if opcode.endswith("Convert") and instr.srcs[0].bits == instr.bits:
            return self._copy(instr)
        operands = [self.values.get(src, takes) for src in instr.srcs]
        if instr.srcs[0].bits == 1:
            return Typed(self.module.compute(ON_BOOLEANS[instr.op], self.values.type_of(instr), *operands))
        return Typed(plain(self.module, instr.op, instr, *operands), "uint" if instr.bits == 1 else gives)

    def _high_product(self, instr: Instr) -> Typed:
        half = self.values.type_of(instr)
        halves = self.module.declare("OpTypeStruct", half, half)
        product = self.module.compute(_HIGH_PRODUCTS[instr.op], halves, *map(self.values.get, instr.srcs))
        return Typed(self.module.compute("OpCompositeExtract", half, product, 1))

    def _pair(self, instr: Instr) -> Typed:
        halves = map(self.values.get, instr.srcs)
        pair = self.module.compute("OpCompositeConstruct", self.module.type("uint", 32, 2), *halves)
        return Typed(self.module.compute("OpBitcast", self.values.type_of(instr), pair))

    def _half(self, instr: Instr) -> Typed:
        pair = self.module.compute(
            "OpBitcast", self.module.type("uint", 32, 2), self.values.get(instr.srcs[0])
        )
        half = "xy".index(instr.op[-1])
        return Typed(self.module.compute("OpCompositeExtract", self.values.type_of(instr), pair, half))

    def _common_base(self, instr: Instr, sources: list[Instr]) -> Base:
        """An array cannot be cast, so a long vector is always of integers."""
        floats = any(self.values.base_of(source) == "float" for source in sources)
        return "float" if floats and instr.components <= WIDEST_VECTOR else "uint"

    def _copy(self, instr: Instr) -> Typed:
        base = self.values.base_of(instr.srcs[0])
        return Typed(self.values.get(instr.srcs[0], base), base)

    def _vector(self, instr: Instr) -> Typed:
        base = self._common_base(instr, instr.srcs)
        lanes = [self.values.get(src, base) for src in instr.srcs]
        return Typed(
            self.module.compute("OpCompositeConstruct", self.values.type_of(instr, base), *lanes), base
        )

    def _swizzle(self, instr: Instr) -> Typed:
        base = self._common_base(instr, instr.srcs)
        source, scalar = self.values.get(instr.srcs[0], base), self.module.type(base, instr.bits)
        lanes = [
            self.module.compute("OpCompositeExtract", scalar, source, lane)
            if instr.srcs[0].components > 1
            else source
            for lane in instr.values
        ]
        if len(lanes) == 1:
            return Typed(lanes[0], base)
        return Typed(
            self.module.compute("OpCompositeConstruct", self.values.type_of(instr, base), *lanes), base
        )

    def _select(self, instr: Instr) -> Typed:
        base = self._common_base(instr, instr.srcs[1:])
        operands = [self.values.get(src, base) for src in instr.srcs]
        return Typed(self.module.compute("OpSelect", self.values.type_of(instr, base), *operands), base)
