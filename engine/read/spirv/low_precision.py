"""Marks the values that have RelaxedPrecision, for `check`."""

from __future__ import annotations

from nirsat.engine.ir.freedoms import LOW_PRECISION
from nirsat.engine.ir.ops import NARROW_FLOAT, NARROW_INTEGER
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.read.spirv.context import Context, Value
from nirsat.engine.read.spirv.types import SpirvType


def narrowed(context: Context, value: Value, type_: SpirvType, *decorated: int) -> Value:
    """`decorated` are the ids of the value, and of the pointer that it passes through."""
    if not (
        context.keeps_latitude
        and any(LOW_PRECISION in context.module.decorations.get(x, ()) for x in decorated)
    ):
        return value
    if isinstance(value, list):
        return [narrowed(context, part, type_.member(k), *decorated) for k, part in enumerate(value)]
    if not isinstance(value, Instr) or type_.kind != "Vector" or value.bits != 32 or value.kind is Kind.CONST:
        return value
    return context.builder.alu(NARROW_FLOAT if type_.base == "float" else NARROW_INTEGER, value)
