"""What the header asks of whatever runs the program or generates its code."""

from __future__ import annotations

import re
from typing import NamedTuple

from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Instr, Program
from nirsat.engine.support.errors import NirsatError

# Lines of the header that Mesa does not have. docs/spirv.md describes them.
EXECUTION_MODES = "execution_modes"
FUSED_FFMA = "fused_ffma"
DEVICE_WIDE = "device_scope"
VOLATILE_ATOMICS = "volatile_atomics"
WORKGROUP_SIZE_IDS = "workgroup_size_ids"
ASSUMED_CONSTANTS = "assumed_constants"

FLOAT_WIDTHS = (16, 32, 64)
_NOT_IEEE = ("RoundingModeRTZ", "DenormFlushToZero")


class Mode(NamedTuple):
    """An execution mode, under SPIR-V's name."""

    name: str
    bits: int = 0  # of the floats that it is about

    def __str__(self) -> str:
        return f"{self.name} {self.bits}" if self.bits else self.name


def add_mode(program: Program, mode: Mode) -> None:
    modes = dict.fromkeys([*_stated_modes(program), mode])
    program.info[EXECUTION_MODES] = ", ".join(map(str, modes))


def execution_modes(program: Program) -> list[Mode]:
    return list(dict.fromkeys(_stated_modes(program) + _mesa_float_controls(program)))


def _stated_modes(program: Program) -> list[Mode]:
    stated = re.findall(r"(\w+) *([0-9]{0,10})", program.info.get(EXECUTION_MODES, "").partition("//")[0])
    return [Mode(name, int(bits or 0)) for name, bits in stated]


def _mesa_float_controls(program: Program) -> list[Mode]:
    """Each control has a bit for each width. The rounding modes' bits differ between Mesa's versions."""
    stated = re.match(r"0x([0-9a-fA-F]+)", program.info.get("float_controls_execution_mode", ""))
    mask = int(stated[1], 16) if stated else 0
    is_old = stated and len(stated[1]) <= 4
    # In the longer masks, bit 9 is for infinities only where it comes with bit 6, for zeros.
    towards_zero = mask >> 12 if is_old else mask >> 18 | mask >> 9 & ~(mask >> 6)
    controls = {"DenormPreserve": mask, "DenormFlushToZero": mask >> 3, "RoundingModeRTZ": towards_zero}
    return [
        Mode(name, bits) for name, set_ in controls.items() for k, bits in enumerate(FLOAT_WIDTHS) if set_ >> k & 1
    ]  # fmt: skip


def float_widths(instr: Instr, ops: OpTable) -> set[int]:
    """Of the floats that it computes with."""
    if str(instr.indices.get("atomic_op") or instr.indices.get("reduction_op")).startswith("f"):
        return {instr.bits}
    if (op := ops.get(instr.op)) is None:
        return set()
    widths = {src.bits for k, src in enumerate(instr.srcs) if k in op.float_sources}
    if op.result and op.result.is_float:
        widths.add(instr.bits)
    return widths | {16} if "_half" in instr.op else widths


def require_ieee(program: Program, ops: OpTable) -> None:
    """The operations' meanings, and so the rules and the interpreter, round to nearest and keep subnormals."""
    for mode in (mode for mode in execution_modes(program) if mode.name in _NOT_IEEE):
        for instr in program.instrs():
            if float_widths(instr, ops).intersection([mode.bits] if mode.bits else FLOAT_WIDTHS):
                raise NirsatError(
                    f"the execution mode {mode} is not supported, and this {instr.op} comes under it: "
                    "nirsat rounds to nearest and keeps subnormal numbers",
                    program.place(instr),
                )


def specialisable_axes(program: Program) -> tuple[int | None, ...]:
    """For each axis of the workgroup, the specialisation constant that sets it. Empty if none does."""
    axes = re.fullmatch(
        r"(\d{1,10}|-), *(\d{1,10}|-), *(\d{1,10}|-)", program.info.get(WORKGROUP_SIZE_IDS, "")
    )
    return tuple(None if axis == "-" else int(axis) for axis in axes.groups()) if axes else ()


def unspecialised_workgroup(program: Program) -> tuple[int, ...] | None:
    """Its size where the host sets no specialisation constant. None if each dispatch gives one."""
    if specialisable_axes(program):
        return tuple(map(int, re.findall("[0-9]+", program.info.get("workgroup_size", ""))))
    return program.workgroup_size
