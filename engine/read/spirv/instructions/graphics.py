"""The instructions of particular stages: discarding, interlocks, emitting and mesh outputs."""

from __future__ import annotations

from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value

HANDLERS: Table[Handler] = Table()

PLAIN = {
    "OpKill": "terminate", "OpTerminateInvocation": "terminate", "OpDemoteToHelperInvocation": "demote",
    "OpBeginInvocationInterlockEXT": "begin_invocation_interlock",
    "OpEndInvocationInterlockEXT": "end_invocation_interlock",
}  # fmt: skip


@HANDLERS(*PLAIN)
def _plain(context: Context, instruction: Instruction) -> None:
    context.builder.intrinsic(PLAIN[instruction.name])


@HANDLERS("OpIsHelperInvocationEXT")
def _is_helper(context: Context, instruction: Instruction) -> Value:
    return context.builder.intrinsic("is_helper_invocation", shape=(1, 1))


@HANDLERS("OpEmitVertex", "OpEndPrimitive", "OpEmitStreamVertex", "OpEndStreamPrimitive")
def _emit(context: Context, instruction: Instruction) -> None:
    stream = context.number(instruction[0]) if "Stream" in instruction.name else 0
    op = "emit_vertex" if "Emit" in instruction.name else "end_primitive"
    context.builder.intrinsic(op, stream_id=stream)


@HANDLERS("OpSetMeshOutputsEXT")
def _set_counts(context: Context, instruction: Instruction) -> None:
    counts = context.ssa(instruction[0]), context.ssa(instruction[1]), context.builder.undefined(32)
    context.builder.intrinsic("set_vertex_and_primitive_count", *counts)


@HANDLERS("OpEmitMeshTasksEXT")
def _launch(context: Context, instruction: Instruction) -> None:
    b = context.builder
    groups = b.vector(context.first_ssas(instruction, 3))
    if len(instruction.operands) > 3:
        payload = context.deref(context.pointer(instruction[3]))
        b.intrinsic("launch_mesh_workgroups_with_payload_deref", groups, payload)
    else:
        b.intrinsic("launch_mesh_workgroups", groups)
