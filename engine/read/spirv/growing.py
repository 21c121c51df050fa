"""Shared and private arrays whose lengths the host may still set, through specialisation constants.

Each is declared flat and with its default length, and these lie last in their memory. An access moves up by as much
as the ones before have grown, and `grow_memory` states the growth of them all. With the defaults, nothing moves.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from nirsat.engine.ir import derefs, flags
from nirsat.engine.ir.layout import with_layout
from nirsat.engine.ir.program import Instr, Kind, Variable
from nirsat.engine.ir.types import Array, Vector, stride_of
from nirsat.engine.read.spirv.context import Context, Root
from nirsat.engine.read.spirv.types import BARE, EXPLICIT, SpirvType

UNIT = 16  # bytes. Growth in whole units keeps every alignment.
_GROWING = ("Workgroup", "Private", "Function")


def growing_root(context: Context, name: str, type_: SpirvType, storage: str) -> Root | None:
    """None unless the variable is such an array."""
    if context.is_kernel or storage not in _GROWING or (layout := context.layout_of(storage)) == EXPLICIT:
        return None
    levels, element = _open_levels(context, type_)
    if not levels:
        return None
    b, mode = context.builder, context.mode_of(storage)
    flat = with_layout(Array(context.types.nir(element, BARE), math.prod(x.length for x in levels)), layout)
    variable, stride = context.declare(Variable(name, mode, flat)), stride_of(flat)
    assert isinstance(flat, Array)

    def lengths() -> list[Instr]:
        return [b.resize(context.ssa(level.length_id), 32) for level in levels]

    def root(path: tuple[Instr, ...]) -> tuple[Instr, tuple[Instr, ...]]:
        start = context.deref_of(variable)
        if len(path) < len(levels):  # which needs the lengths to be known
            return derefs.cast(b, start, mode, context.in_memory(type_, storage)), path
        if variable not in context.shifts:
            _add(
                context,
                variable,
                lambda: b.isub(reduce(b.imul, lengths(), b.constant(32, stride)), flat.length * stride),
            )
        moved = derefs.step(b, derefs.cast(b, start, mode, Vector("uint", 8)), context.shifts[variable], UNIT)
        index = b.resize(path[0], 32, signed=True)
        for inner, length in zip(path[1:], lengths()[1:], strict=False):
            index = b.iadd(b.imul(index, length), b.resize(inner, 32, signed=True))
        return derefs.step(b, derefs.cast(b, moved, mode, flat.element), index, stride), path[len(levels) :]

    return root


def is_open_array(context: Context, type_: SpirvType) -> bool:
    return bool(context.constants.ids and _open_levels(context, type_)[0])


def _open_levels(context: Context, type_: SpirvType) -> tuple[list[SpirvType], SpirvType]:
    """The arrays down to the last whose length is open, and that one's element."""
    arrays = []
    while type_.kind == "Array" and type_.length_id:
        arrays.append(type_)
        type_ = type_.members[0]
    while arrays and context.ssa(arrays[-1].length_id).kind is Kind.CONST:
        type_ = arrays.pop()
    return arrays, type_


def _add(context: Context, variable: Variable, extra_bytes: Callable[[], Instr]) -> None:
    """Puts it after the arrays that were used before it."""
    b = context.builder
    with b.at(b.prologue):
        before = context.shifts[variable] = context.growth.get(variable.mode, b.constant(32, 0))
        context.growth[variable.mode] = b.iadd(
            before, b.ishr(b.iadd(extra_bytes(), UNIT - 1), UNIT.bit_length() - 1)
        )


def state_growth(context: Context) -> None:
    """Once all instructions are translated."""
    b = context.builder
    for variable in context.shifts:
        context.variables[variable] = context.variables.pop(variable)
    with b.at(b.prologue):
        for mode, units in context.growth.items():
            b.intrinsic(
                "grow_memory",
                b.imul(units, UNIT),
                memory=flags.SHARED if mode == flags.SHARED else flags.TEMP,
            )
