"""What the source lets a compiler do to a float instruction."""

from __future__ import annotations

from collections.abc import Set
from typing import TypeAlias

from nirsat.engine.ir.modes import execution_modes
from nirsat.engine.ir.program import ALU, Instr, Program

EXACT, RELAXED = FLOAT_SETTINGS = "exact", "relaxed"  # whether nirsat makes use of the freedoms

CONTRACT = "contract"  # leave out the rounding between two operations
REASSOCIATE = "reassociate"  # use what holds for real numbers
RECIPROCAL = "reciprocal"  # multiply by 1 / y in place of dividing by y
NO_NAN = "no_nan"  # the result is any value if it or an operand is a NaN
NO_INF = "no_inf"  # likewise for an infinity
NO_SIGNED_ZERO = "no_signed_zero"  # a zero may have either sign

Freedoms: TypeAlias = frozenset[str]
FREEDOMS = CONTRACT, REASSOCIATE, RECIPROCAL, NO_NAN, NO_INF, NO_SIGNED_ZERO
ROUNDING = frozenset([CONTRACT, REASSOCIATE, RECIPROCAL])

# An instruction's flags only take freedoms away, so the union of two sets of them suits both instructions.
_FORBIDS: dict[str, Set[str]] = {
    "exact": ROUNDING,
    "no-reassoc": {REASSOCIATE},
    "nan": {NO_NAN},
    "inf": {NO_INF},
    "sz": {NO_SIGNED_ZERO},
}
FLOAT_FLAGS = frozenset(_FORBIDS)
PRESERVED = frozenset(["sz", "inf", "nan"])
STRICTEST = PRESERVED | {"exact"}
LOW_PRECISION = "RelaxedPrecision"  # a flag only in a module that `check` compares with another


def freedoms(instr: Instr, program: Program) -> Freedoms:
    """Vulkan grants all of them unless told otherwise, and OpenCL only contraction."""
    flags, is_kernel = set(instr.flags & FLOAT_FLAGS), program.stage == "KERNEL"
    widths = {instr.bits, *(src.bits for src in instr.srcs)}
    preserving = (mode for mode in execution_modes(program) if mode.name == "SignedZeroInfNanPreserve")
    if any(mode.bits in widths for mode in preserving) or (is_kernel and instr.kind is not ALU):
        flags |= PRESERVED
    if instr.op == "ffma" and program.header.fused_ffma:
        flags.add("exact")
    free = frozenset(FREEDOMS).difference(*(_FORBIDS[flag] for flag in flags))
    # NIR does not mark a kernel's default. OpenCL's options that allow these two also give up the sign of zero.
    if is_kernel and not free >= {REASSOCIATE, NO_SIGNED_ZERO}:
        return free - {REASSOCIATE, RECIPROCAL}
    return free


def freedoms_for_rules(instr: Instr, program: Program) -> Freedoms:
    """An invariant output must come out alike in other shaders, where rules may choose otherwise."""
    is_invariant = any("invariant" in variable.qualifiers for variable in program.variables)
    return frozenset() if is_invariant else freedoms(instr, program)


def flags_allowing(free: Freedoms) -> frozenset[str]:
    """The strictest that leave a shader's instruction these freedoms."""
    return frozenset(flag for flag, forbidden in _FORBIDS.items() if free.isdisjoint(forbidden))


def as_mask(free: Freedoms) -> int:
    return sum(1 << FREEDOMS.index(name) for name in free)


def from_mask(mask: int) -> Freedoms:
    return frozenset(name for bit, name in enumerate(FREEDOMS) if mask >> bit & 1)
