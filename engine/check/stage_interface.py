"""How two programs ask the pipeline to fill their inputs and to take their outputs. A run sees only the bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nirsat.engine.interpreter.stage_io import is_interpolated
from nirsat.engine.ir.derefs import chain_of
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Instr, Kind, Program, Variable
from nirsat.engine.ir.slot_use import locations, slot_accesses
from nirsat.engine.ir.slots import first_slot, slot_name
from nirsat.engine.ir.types import Vector, without_arrays
from nirsat.engine.support.counts import counted

_AT_THE_ENDS = ("VERTEX", SHADER_IN), ("FRAGMENT", SHADER_OUT)  # between stages, linking may change a type
_FLAT, _INTERPOLATED = "flat", "interpolated"


def other_interface(a: Program, b: Program, ops: OpTable, *, are_modules: bool) -> str | None:
    """The first slot that both use, and B in a way that A does not."""
    for describe in (_manners, _types):
        in_a: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
        for mode, slot, how in describe(a, ops, are_modules):
            in_a[mode, slot].add(how)
        for mode, slot, how in describe(b, ops, are_modules):
            if in_a[mode, slot] and how not in in_a[mode, slot]:
                name = f"{'input' if mode == SHADER_IN else 'output'} {slot_name(slot, a.stage, mode)}"
                return f"the {name} is {min(in_a[mode, slot])} in A, and {how} in B"
    if are_modules and a.stage != "FRAGMENT":
        for kind, left, right in (
            ("clip", a.header.clip_distance_array_size, b.header.clip_distance_array_size),
            ("cull", a.header.cull_distance_array_size, b.header.cull_distance_array_size),
        ):
            if right > left:  # one that is not written is undefined, and still counts
                return f"B has {counted(right, f'{kind} distance')}, and A has {left}"
    return None


def _variable_of(access: Instr) -> Variable | None:
    return next((chain_of(src)[0].var for src in access.srcs if src.kind is Kind.DEREF), None)


def _generic_slots(program: Program, ops: OpTable) -> Iterator[tuple[Instr, int, int]]:
    """Each access with its mode and slot. A built-in slot has one type and one manner, whatever is declared."""
    for access in slot_accesses(program, ops):
        first = first_slot(program.stage, access.mode)
        yield from ((access.instr, access.mode, slot) for slot in locations(access.slots) if slot >= first)


def _manners(program: Program, ops: OpTable, are_modules: bool) -> Iterator[tuple[int, int, str]]:
    if program.stage != "FRAGMENT":
        return
    # Some drivers interpolate by the declarations, and read every input with `load_input`.
    declares = any(is_interpolated(variable, program) for variable in variables_in(program, SHADER_IN))
    means_flat = not declares or any(instr.op == "load_interpolated_input" for instr in program.instrs())
    for instr, mode, slot in _generic_slots(program, ops):
        variable = _variable_of(instr) if mode == SHADER_IN else None
        if instr.op == "load_interpolated_input" or (variable and is_interpolated(variable, program)):
            yield mode, slot, _INTERPOLATED
        elif (
            variable.interpolation == "INTERP_MODE_FLAT"
            if variable
            else instr.op == "load_input" and means_flat
        ):
            yield mode, slot, _FLAT


def _types(program: Program, ops: OpTable, are_modules: bool) -> Iterator[tuple[int, int, str]]:
    for instr, mode, slot in _generic_slots(program, ops):
        variable = _variable_of(instr) if are_modules or (program.stage, mode) in _AT_THE_ENDS else None
        if variable and isinstance(type_ := without_arrays(variable.type), Vector):
            yield mode, slot, f"of type {type_.base}"
