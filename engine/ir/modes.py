"""What the header asks of whatever runs the program or generates its code."""

from __future__ import annotations

from nirsat.engine.ir.header import Mode
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Instr, Program
from nirsat.engine.support.errors import NirsatError

FLOAT_WIDTHS = (16, 32, 64)
_NOT_IEEE = ("RoundingModeRTZ", "DenormFlushToZero")


def execution_modes(program: Program) -> list[Mode]:
    return list(dict.fromkeys(program.header.execution_modes + program.header.float_controls_execution_mode))


def float_widths(instr: Instr, ops: OpTable) -> set[int]:
    """Of the floats that it computes with."""
    if str(instr.indices.get("atomic_op") or instr.indices.get("reduction_op")).startswith("f"):
        return {instr.bits}
    if (op := ops.get(instr.op)) is None:
        return set()
    widths = {src.bits for k, src in enumerate(instr.srcs) if k in op.float_sources}
    if op.gives_float:
        widths.add(instr.bits)
    return widths | {16} if "_half" in instr.op else widths


def unmodelled_modes(program: Program) -> list[Mode]:
    return [mode for mode in execution_modes(program) if mode.name in _NOT_IEEE]


def require_ieee(program: Program, ops: OpTable) -> None:
    """The operations' meanings, and so the rules and the interpreter, round to nearest and keep subnormals."""
    for mode in unmodelled_modes(program):
        for instr in program.instrs():
            if float_widths(instr, ops).intersection([mode.bits] if mode.bits else FLOAT_WIDTHS):
                raise NirsatError(
                    f"the execution mode {mode} is not supported, and this {instr.op} comes under it: "
                    "nirsat rounds to nearest and keeps subnormal numbers",
                    program.place(instr),
                )


def unspecialised_workgroup(program: Program) -> tuple[int, ...] | None:
    """Its size where the host sets no specialisation constant. None if each dispatch gives one."""
    return program.header.workgroup_size.size if program.header.workgroup_size_ids else program.workgroup_size
