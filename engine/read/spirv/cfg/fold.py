"""The folding that reading depends on: sizes of arrays, dead branches, and which local a pointer names."""

from __future__ import annotations

import operator
from collections.abc import Callable

from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.cfg.derefs import signed
from nirsat.engine.read.spirv.cfg.fold_derefs import fold_access, fold_deref


def _quotient(a: int, b: int) -> int:
    """Rounded towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _remainder(a: int, b: int) -> int:
    return a - b * _quotient(a, b) if b else 0


def _modulo(a: int, b: int) -> int:
    return a % b if b else 0


UNSIGNED: dict[str, Callable[..., int]] = {
    "iadd": operator.add, "isub": operator.sub, "imul": operator.mul, "ineg": operator.neg,
    "iand": operator.and_, "ior": operator.or_, "ixor": operator.xor, "inot": operator.invert,
    "ieq": operator.eq, "ine": operator.ne, "ult": operator.lt, "uge": operator.ge, "umin": min, "umax": max,
    "udiv": _quotient, "umod": _modulo, "bcsel": lambda c, a, b: a if c else b,
    "ishl": operator.lshift, "ushr": operator.rshift,
    **{f"{op}{bits}": int for op in ("u2u", "b2i") for bits in (8, 16, 32, 64)},
}  # fmt: skip
SIGNED: dict[str, Callable[..., int]] = {
    "ilt": operator.lt, "ige": operator.ge, "imin": min, "imax": max, "ishr": operator.rshift,
    "idiv": _quotient, "imod": _modulo, "irem": _remainder,
    **{f"i2i{bits}": int for bits in (8, 16, 32, 64)},
}  # fmt: skip
SHIFTS = ("ishl", "ushr", "ishr")


def fold(builder: Builder, instr: Instr) -> Instr | None:
    """A value to use in the instruction's place. The instruction may also be simplified where it is."""
    if instr.kind is Kind.DEREF:
        return fold_deref(builder, instr)
    if instr.kind is Kind.INTRINSIC:
        return fold_access(builder, instr)
    if instr.kind is not Kind.ALU:
        return None
    op, first = instr.op, instr.srcs[0]
    if op == "swizzle":
        return _swizzle(builder, first, instr.values)
    if op.startswith("vec"):
        return _vector(builder, instr.srcs)
    if op == "bcsel" and _is_one_constant(first):
        return instr.srcs[1 if first.values[0] else 2]
    if op in ("iand", "ior") and instr.bits == 1:
        for known, other in (instr.srcs, instr.srcs[::-1]):
            if _is_one_constant(known):
                return known if known.values[0] == (op == "ior") else other
    if op.startswith(("pack_64", "pack_32", "unpack_64", "unpack_32")) and "split" not in op:
        return _repack(builder, instr, first)
    if (op in UNSIGNED or op in SIGNED) and all(src.kind is Kind.CONST for src in instr.srcs):
        return builder.constant(instr.bits, *(_integer(instr, lane) for lane in range(instr.components)))
    return None


def _is_one_constant(value: Instr) -> bool:
    return value.kind is Kind.CONST and len(set(value.values)) == 1


def _integer(instr: Instr, lane: int) -> int:
    numbers = [signed(src, lane) if instr.op in SIGNED else src.values[lane] for src in instr.srcs]
    if instr.op in SHIFTS:
        numbers[1] %= instr.bits
    return int((SIGNED.get(instr.op) or UNSIGNED[instr.op])(*numbers))


def _swizzle(builder: Builder, value: Instr, lanes: tuple[int, ...]) -> Instr | None:
    if lanes == tuple(range(value.components)):
        return value
    if value.kind is Kind.CONST:
        return builder.constant(value.bits, *(value.values[lane] for lane in lanes))
    if value.kind is Kind.UNDEF:
        return builder.undefined(value.bits, len(lanes))
    if value.op == "swizzle":
        return builder.swizzle(value.srcs[0], *(value.values[lane] for lane in lanes))
    if value.op.startswith("vec"):
        return builder.vector([value.srcs[lane] for lane in lanes])
    return None


def _vector(builder: Builder, parts: list[Instr]) -> Instr | None:
    if all(part.kind is Kind.UNDEF for part in parts):
        return builder.undefined(parts[0].bits, len(parts))
    if all(part.kind is Kind.CONST for part in parts):
        return builder.constant(parts[0].bits, *(part.values[0] for part in parts))
    origins = [(part.srcs[0], part.values[0]) if part.op == "swizzle" else (part, 0) for part in parts]
    whole = origins[0][0]
    if all(origin is whole for origin, _ in origins):
        return builder.swizzle(whole, *(lane for _, lane in origins))
    return None


def _repack(builder: Builder, instr: Instr, value: Instr) -> Instr | None:
    if f"un{instr.op}" == value.op or instr.op == f"un{value.op}":
        return value.srcs[0]
    if value.kind is Kind.UNDEF:
        return builder.undefined(instr.bits, instr.components)
    if value.kind is Kind.CONST:
        whole = sum(part << lane * value.bits for lane, part in enumerate(value.values))
        return builder.constant(instr.bits, *(whole >> lane * instr.bits for lane in range(instr.components)))
    return None
