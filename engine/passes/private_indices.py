"""Makes it true of a kernel that no index into private memory leaves its array, so that rules may count on that.

LLVM lets an index run from one row or member into the next, and lets a pointer pass the end and come back. Such a
step is pointer arithmetic, and becomes `deref_ptr_as_array` on the first element.
"""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.program import CONST, DEREF, Body, Instr, Kind, constant
from nirsat.engine.ir.types import length_of
from nirsat.engine.passes.floating import everything

_STEPS_INSIDE = ("deref_struct", "deref_array")


def free_stray_indices(body: Body) -> bool:
    """Whether there were any."""
    instrs = everything(body)
    suspects = list(filter(_may_stray, instrs))
    # The derefs that are used for more than an access inside them.
    used = (src for i in instrs for src in i.srcs[i.op in _STEPS_INSIDE or i.kind is Kind.INTRINSIC :])
    # In `a[2][-1]`, the inner index may come back from where the outer one went.
    outer = (step.srcs[0] for step in suspects)
    escapes = closure([*used, *outer], lambda instr: instr.srcs[: instr.kind is DEREF])
    # Past a whole variable lies nothing.
    strays = [step for step in suspects if step.srcs[0].op != "deref_var" or step in escapes]
    for step in strays:
        parent, index = step.srcs
        first = replace(step, srcs=[parent, constant(index.bits, 0)])
        step.op, step.srcs = "deref_ptr_as_array", [first, index]
    return bool(strays)


def _may_stray(step: Instr) -> bool:
    if step.op != "deref_array" or not step.number("modes") & TEMP:
        return False
    parent, index = step.srcs
    length = length_of(parent.type) if parent.type else 0
    return bool(length) and not (index.kind is CONST and index.values[0] < length)
