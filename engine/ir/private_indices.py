"""Makes it true of a kernel that no index into private memory leaves its array, so that rules may count on that.

LLVM lets an index run from one row or member into the next, and lets a pointer pass the end and come back. Such a
step is pointer arithmetic, and becomes `deref_ptr_as_array` on the first element.
"""

from __future__ import annotations

from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.program import CONST, DEREF, Instr, Kind, Program, blocks, constant
from nirsat.engine.ir.types import length_of

_STEPS_INSIDE = ("deref_struct", "deref_array")


def free_stray_indices(program: Program) -> None:
    if program.stage != "KERNEL":
        return
    instrs = list(program.instrs())
    escapes: set[Instr] = set()  # the derefs that are used for more than an access inside them
    for instr in reversed(instrs):
        if instr in escapes or (instr.kind is not Kind.INTRINSIC and instr.op not in _STEPS_INSIDE):
            escapes.update(instr.srcs)
        elif instr.kind is Kind.INTRINSIC:
            escapes.update(instr.srcs[1:])
    for block in (block for body in program.bodies() for block in blocks(body)):
        block.instrs = [
            part
            for instr in block.instrs
            for part in (_as_arithmetic(instr) if _may_stray(instr, escapes) else (instr,))
        ]


def _may_stray(step: Instr, escapes: set[Instr]) -> bool:
    if step.op != "deref_array" or not step.number("modes") & TEMP:
        return False
    parent, index = step.srcs
    length = length_of(parent.type) if parent.type else 0
    if not length or (index.kind is CONST and index.values[0] < length):
        return False
    return parent.op != "deref_var" or step in escapes  # past a whole variable lies nothing


def _as_arithmetic(step: Instr) -> tuple[Instr, ...]:
    parent, index = step.srcs
    zero = constant(index.bits, 0)
    first = Instr(
        DEREF, step.op, [parent, zero], step.bits, step.components, step.indices, step.line, type=step.type
    )
    step.op, step.srcs = "deref_ptr_as_array", [first, index]
    return zero, first, step
