"""Stage inputs, outputs and loose uniforms: cells of 32 bits, four to a slot."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nirsat.engine.interpreter.stage_io import (
    CELL,
    SECOND_SOURCE,
    cells_per_element,
    is_interpolated,
    plain_place,
    upper_half,
)
from nirsat.engine.ir.flags import UNIFORM
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Variable
from nirsat.engine.ir.types import Struct, Type, length_of, scalar_size, slots_of
from nirsat.engine.smt.arithmetic import minimum, signed
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, wrap
from nirsat.engine.smt.logic import every, less, select
from nirsat.engine.whole import accesses
from nirsat.engine.whole.coverage import Spot
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import Lanes, Value, any_value, value_of


@dataclass(frozen=True, eq=False)
class Slot:
    variable: Variable
    type: Type
    cell: Formula
    arrayed: Formula = FALSE
    is_sound: Formula = TRUE


def of_variable(variable: Variable) -> Slot:
    slot = variable.driver_location if variable.mode == UNIFORM else variable.location
    first = (slot or 0) + variable.dual_src * SECOND_SOURCE
    return Slot(variable, variable.type, lift(4 * first + variable.component))


def field(slot: Slot, parent: Struct, position: int) -> Slot:
    before = sum(slots_of(each.type) for each in parent.fields[:position])
    return replace(slot, type=parent.fields[position].type, cell=slot.cell + 4 * before)


def element(run: Run, slot: Slot, type_: Type, index: Formula, bits: int) -> Slot:
    inside = less(index, length_of(slot.type) or 1 << bits - 1)
    if inside is FALSE:
        raise run.unmodelled("a constant index past a stage variable's array")
    inner = replace(slot, type=type_, is_sound=every(slot.is_sound, inside))
    if run.program.is_arrayed(slot.variable) and slot.type == slot.variable.type:
        return replace(inner, arrayed=wrap(index, 32))
    return replace(inner, cell=slot.cell + signed(index, bits) * cells_per_element(slot.variable, slot.type))


def _spot(run: Run, memory: int, arrayed: Formula, cell: Formula, bits: int, lane: int) -> Spot:
    unit = scalar_size(bits)
    return Spot(memory, arrayed, cell * CELL + lane * max(unit, CELL) + upper_half(run.instr), unit)


def read(run: Run, memory: int, arrayed: Formula, cell: Formula, bits: int, count: int) -> Value:
    numbers = (accesses.load(run, _spot(run, memory, arrayed, cell, bits, k), 0, k) for k in range(count))
    return value_of(bits, [minimum(number, mask(bits)) for number in numbers])


def write(run: Run, memory: int, arrayed: Formula, cell: Formula, value: Value, wrmask: int) -> None:
    for k, number in enumerate(run.used(value, wrmask)):
        if wrmask >> k & 1:
            stored = select(number, mask(32), 0) if value.bits == 1 else number
            accesses.store(run, _spot(run, memory, arrayed, cell, value.bits, k), 0, stored)


def weights(place: str, mode: str, operands: Lanes) -> Value:
    """The barycentric coordinates of a place in the pixel."""
    mode = "INTERP_MODE_SMOOTH" if mode == "INTERP_MODE_NONE" else mode
    return any_value(f"weights {place} {mode} {len(operands)}", 32, 2, *operands)


def interpolated(value: Value, at: Lanes) -> Value:
    return value_of(value.bits, (unknown("interpolated", 0, mask(value.bits), x, *at) for x in value.numbers))


def load(run: Run, slot: Slot, bits: int, count: int, place: str = "", operands: Lanes = ()) -> Value:
    """Without a `place`, an input is interpolated where its variable says."""
    run.require(slot.is_sound, "index out of bounds")
    variable, is_vertex = slot.variable, place == "at_vertex"
    value = read(run, variable.mode, operands[0] if is_vertex else slot.arrayed, slot.cell, bits, count)
    if is_vertex or not is_interpolated(variable, run.program):
        return value
    return interpolated(
        value, weights(place or plain_place(variable), variable.interpolation, operands).numbers
    )
