"""Handlers for instructions whose result is a function of their operands alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Value

# An ALU operation's name, or a function of the builder and the operands.
Formula: TypeAlias = str | Callable[..., Value]


def _handle(formula: Formula, context: Context, instruction: Instruction) -> Value:
    srcs = [context.ssa(id_) for id_ in instruction.operands]
    if isinstance(formula, str):
        return context.builder.alu(formula, *srcs)
    if len(srcs) != formula.__code__.co_argcount - 1:
        raise Refusal(f"it cannot take {len(srcs)} operands")
    return formula(context.builder, *srcs)


def handlers(formulas: Mapping[str, Formula]) -> dict[str, Handler]:
    return {name: partial(_handle, formula) for name, formula in formulas.items()}
