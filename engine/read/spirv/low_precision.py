"""Marks the values that have RelaxedPrecision, for `check`."""

from __future__ import annotations

from nirsat.engine.ir.ops import NARROW_FLOAT, NARROW_INTEGER
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Value
from nirsat.engine.read.spirv.types import SpirvType


def narrowed(context: Context, value: Value, type_: SpirvType) -> Value:
    if isinstance(value, list):
        return [narrowed(context, part, type_.member(k)) for k, part in enumerate(value)]
    if not isinstance(value, Instr) or type_.kind != "Vector" or value.bits != 32 or value.kind is Kind.CONST:
        return value
    return context.builder.alu(NARROW_FLOAT if type_.base == "float" else NARROW_INTEGER, value)


def with_precision_of(context: Context, instruction: Instruction, value: Value) -> Value:
    is_narrow = context.is_narrow(context.decorations(instruction))
    return narrowed(context, value, context.result(instruction)) if is_narrow else value
