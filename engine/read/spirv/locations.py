"""Lays out the inputs and outputs that the finished program uses."""

from __future__ import annotations

from typing import NamedTuple

from nirsat.engine.ir import slots
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.program import Program, Variable
from nirsat.engine.ir.types import length_of
from nirsat.engine.read.spirv.module import Decorations, literal
from nirsat.engine.support.errors import NirsatError

CLIP, CULL = slots.SLOTS["VARYING_SLOT_CLIP_DIST0"], slots.SLOTS["VARYING_SLOT_CULL_DIST0"]
MAX_SLOTS = 128  # of one variable
MAX_DISTANCES = 8  # of each kind


class _Slot(NamedTuple):
    per_primitive: bool
    location: int
    dual_src: int


def record_feedback(program: Program, captured: dict[Variable, Decorations]) -> None:
    """Says in the header where transform feedback puts each output."""
    entries = [
        f"{slots.slot_name(variable.location or 0, program.stage, SHADER_OUT)}.{'xyzw'[variable.component]} "
        f"buffer={literal(stated, 'XfbBuffer')} offset={literal(stated, 'Offset')} "
        f"stride={literal(stated, 'XfbStride')}"
        for variable in program.variables
        if (stated := captured.get(variable))
    ]
    if entries:
        program.header.xfb_outputs = ", ".join(entries)


def assign_locations(program: Program, clip_distances: int) -> None:
    """Numbers the slots that are in use without gaps."""
    for mode, total in ((SHADER_IN, "inputs"), (SHADER_OUT, "outputs")):
        variables = [variable for variable in program.variables if variable.mode == mode]
        _place_distances(program, variables, clip_distances)
        numbers: dict[_Slot, int] = {}
        for variable in sorted(variables, key=_first_slot):
            first = _first_slot(variable)
            for step in range(_slot_count(program, variable)):
                numbers.setdefault(first._replace(location=first.location + step), len(numbers))
            variable.driver_location = numbers[first]
        if numbers:
            setattr(program.header, total, len(numbers))


def _first_slot(variable: Variable) -> _Slot:
    return _Slot("per_primitive" in variable.qualifiers, variable.location or 0, variable.dual_src)


def _slot_count(program: Program, variable: Variable) -> int:
    count = slots.slot_count(program, variable)
    if not 0 < count <= MAX_SLOTS:
        raise NirsatError(f"'{variable.name}' takes {count} slots", program.place(variable))
    return count


def _place_distances(program: Program, variables: list[Variable], clip_distances: int) -> None:
    """Each stage has its own length of clip array, so only the pipeline's can say where cull distances lie."""
    for variable in variables:
        if variable.location not in (CLIP, CULL) or "compact" not in variable.qualifiers:
            continue
        is_clip, length = variable.location == CLIP, length_of(slots.per_vertex_type(program, variable))
        if variable.mode == SHADER_OUT or program.stage == "FRAGMENT":
            setattr(program.header, f"{'clip' if is_clip else 'cull'}_distance_array_size", length)
        if length > (room := clip_distances if is_clip else MAX_DISTANCES):
            message = f"'{variable.name}' has {length} elements, and there is room for {room}"
            raise NirsatError(message, program.place(variable))
        if not is_clip:
            slot, variable.component = divmod(clip_distances, 4)
            variable.location = CLIP + slot
