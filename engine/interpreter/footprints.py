"""What an instruction may do when it runs here: its operation's summary, but for registers and unknown ones."""

from __future__ import annotations

from nirsat.engine.interpreter import registers
from nirsat.engine.interpreter.dependence import EVERYTHING, ORDER
from nirsat.engine.interpreter.machine import SYSTEM
from nirsat.engine.ir.flags import (
    ADDRESSED,
    GLOBAL,
    ORDERED,
    SHADER_OUT,
    SHARED,
    SSBO,
    TEMP,
)
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.ir.summary import Summary, Touch
from nirsat.engine.passes.effects import summary_of

_HANDED_OVER = SHARED | SYSTEM
_UNKNOWN_EFFECT = Summary((Touch(reads=True, writes=True),), acts=True)


def _summary(instr: Instr, ops: OpTable) -> Summary:
    if instr.kind is Kind.JUMP:
        return Summary()
    if instr.op in registers.LOADS:
        return Summary((Touch(TEMP, place=(0, 1), reads=True),))
    if instr.op in registers.STORES:
        return Summary((Touch(TEMP, place=(1, 2), writes=True),))
    summary = summary_of(instr, ops)
    if instr.op not in ops and summary.acts:  # one with a result is taken to be a function of its operands
        return Summary() if instr.bits else _UNKNOWN_EFFECT
    return summary


def may_end(instr: Instr, ops: OpTable) -> bool:
    """Or turn the invocation into a helper."""
    summary = _summary(instr, ops)
    return summary.may_end and not summary.convergent


def _is_known(instr: Instr, ops: OpTable) -> bool:
    """Whether the table says where it reads and writes."""
    return instr.op in ops and instr.kind is not Kind.TEX


def is_access(instr: Instr, ops: OpTable) -> bool:
    """To memory, stage I/O or an image."""
    summary = _summary(instr, ops)
    return bool(summary.touches) and _is_known(instr, ops) and not summary.acts


def only_stores(instr: Instr, ops: OpTable) -> bool:
    summary = _summary(instr, ops)
    return summary.writes and not (summary.acts or summary.may_end or summary.convergent)


def touched_modes(instr: Instr, ops: OpTable) -> int:
    return 0 if _is_known(instr, ops) and not is_access(instr, ops) else _summary(instr, ops).modes_in(instr)


def payloads(instr: Instr, ops: OpTable) -> list[int]:
    """The positions of a store's operands that have no say in where it goes."""
    if not only_stores(instr, ops):
        return []
    places = {position for touch in _summary(instr, ops).touches for position in touch.place}
    return [position for position in range(len(instr.srcs)) if position not in places]


def reads_memory(instr: Instr, ops: OpTable) -> bool:
    return any(touch.reads for touch in _summary(instr, ops).touches)


def written_modes(instr: Instr, ops: OpTable) -> int:
    """With `ORDER` if others can tell whether it ran, apart from the bytes that it leaves."""
    summary, modes = _summary(instr, ops), 0
    for touch in summary.touches:
        modes |= touch.modes_in(instr) if touch.writes else 0
    flags = summary.flags | instr.number("access") | instr.number("src_access") | instr.number("dst_access")
    if summary.acts or flags & ORDERED or any(touch.is_atomic for touch in summary.touches):
        modes |= ORDER
    if modes & SHADER_OUT:  # a target may keep outputs in memory
        modes |= _HANDED_OVER
    if may_end(instr, ops):  # a discarded fragment loses its outputs
        modes |= SHADER_OUT
    # Any memory that has addresses may lie in global memory.
    return (modes | ADDRESSED if modes & (GLOBAL | SSBO) else modes) & EVERYTHING
