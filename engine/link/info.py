"""What a driver asks of a shader before it lays out the shader's inputs, outputs and memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT, SHARED, TEMP
from nirsat.engine.ir.interface import memory_size
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.slot_use import SlotAccess, locations, slot_accesses, union
from nirsat.engine.ir.slots import is_per_patch, slot_name
from nirsat.engine.link.crossing import crossing_accesses
from nirsat.engine.lower.pipeline import Lowerer


@dataclass(frozen=True, slots=True)
class Info:
    """The result of `info`. Slots have Mesa's names, in the order of their locations."""

    stage: str
    inputs_read: list[str]
    outputs_written: list[str]
    outputs_read: list[str]
    per_patch_inputs: list[str]
    per_patch_outputs: list[str]
    per_primitive_inputs: list[str]
    per_primitive_outputs: list[str]
    indirect_inputs: list[str]  # chosen among others at run time
    indirect_outputs: list[str]
    cross_invocation_inputs_read: list[str]
    cross_invocation_outputs_read: list[str]
    cross_invocation_outputs_written: list[str]
    shared_size: int  # bytes
    scratch_size: int
    input_slots: int  # one bit for each location, as a target's parameters take them
    output_slots: int


def describe(source: Program, lowerer: Lowerer) -> Info:
    lowering = lowerer.start(source)
    lowerer.run_pass(lowering, "legacy")
    program = lowering.program
    accesses = list(slot_accesses(program, lowerer.library.ops))
    crossing = crossing_accesses(program, accesses, lowerer)

    def names(mode: int, chosen: Iterable[SlotAccess], *, per_patch: bool = False) -> list[str]:
        slots = locations(union(access for access in chosen if access.mode == mode))
        if per_patch:
            slots = [slot for slot in slots if is_per_patch(slot) and program.stage.startswith("TESS")]
        return [slot_name(slot, program.stage, mode) for slot in slots]

    return Info(
        stage=program.stage,
        inputs_read=names(SHADER_IN, accesses),
        outputs_written=names(SHADER_OUT, (a for a in accesses if a.writes)),
        outputs_read=names(SHADER_OUT, (a for a in accesses if not a.writes)),
        per_patch_inputs=names(SHADER_IN, accesses, per_patch=True),
        per_patch_outputs=names(SHADER_OUT, accesses, per_patch=True),
        per_primitive_inputs=names(SHADER_IN, (a for a in accesses if a.per_primitive)),
        per_primitive_outputs=names(SHADER_OUT, (a for a in accesses if a.per_primitive)),
        indirect_inputs=names(SHADER_IN, (a for a in accesses if a.indirect)),
        indirect_outputs=names(SHADER_OUT, (a for a in accesses if a.indirect)),
        cross_invocation_inputs_read=names(SHADER_IN, crossing),
        cross_invocation_outputs_read=names(SHADER_OUT, (a for a in crossing if not a.writes)),
        cross_invocation_outputs_written=names(SHADER_OUT, (a for a in crossing if a.writes)),
        shared_size=memory_size(source, SHARED),
        scratch_size=memory_size(source, TEMP),
        input_slots=union(a for a in accesses if a.mode == SHADER_IN),
        output_slots=union(a for a in accesses if a.mode == SHADER_OUT),
    )
