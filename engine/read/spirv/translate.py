"""Translates one instruction, through the tables of the modules that know it."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.ir.freedoms import LOW_PRECISION, STRICTEST
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal, unsupported
from nirsat.engine.read.spirv import stages
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Value
from nirsat.engine.read.spirv.grammar import OPERANDS, name_of
from nirsat.engine.read.spirv.instructions import (
    amd,
    arithmetic,
    atomics,
    composites,
    conversions,
    copies,
    glsl,
    graphics,
    groups,
    images,
    intel,
    matrices,
    memory,
    opencl,
    opencl_vectors,
    pointers,
    printing,
    rays,
    resources,
    sync,
    textures,
    variables,
    workgroups,
)
from nirsat.engine.read.spirv.instructions.latitude import left_open
from nirsat.engine.read.spirv.low_precision import with_precision_of
from nirsat.engine.read.spirv.module import check_decorations, literal
from nirsat.engine.read.spirv.types import SpirvType

CORE = (
    arithmetic, atomics, composites, conversions, copies, graphics, groups, images, intel, matrices, memory,
    pointers, rays, resources, sync, textures, variables, workgroups,
)  # fmt: skip
HANDLERS: dict[str, Handler] = {name: handler for module in CORE for name, handler in module.HANDLERS.items()}
EXTENDED: dict[str, dict[str, Handler]] = {
    "GLSL.std.450": glsl.HANDLERS,
    "OpenCL.std": opencl.HANDLERS | opencl_vectors.HANDLERS | printing.HANDLERS,
    "SPV_AMD_shader_trinary_minmax": amd.MIN_MAX,
    "SPV_AMD_shader_explicit_vertex_parameter": amd.VERTEX_PARAMETER,
    "SPV_AMD_shader_ballot": amd.BALLOT,
}


def translate(context: Context, instruction: Instruction) -> tuple[Value, SpirvType] | None:
    """The instruction's result, if it has one."""
    builder = context.builder
    builder.line, builder.float_flags = instruction.position, context.float_flags
    has_latitude = context.keeps_latitude and instruction.name != "OpSpecConstantOp"
    if instruction.name == "OpSpecConstantOp":
        instruction = _unwrapped(instruction)
    if decorations := context.decorations(instruction):
        check_decorations(decorations)
        conversions.require_applicable(context, instruction)
        if "FPFastMathMode" in decorations:  # it takes the place of the defaults
            builder.float_flags = stages.fast_math(context, literal(decorations, "FPFastMathMode"))
        if "NoContraction" in decorations:
            builder.float_flags |= STRICTEST
        if has_latitude and LOW_PRECISION in decorations:
            builder.float_flags |= {LOW_PRECISION}
    if instruction.name == "OpExtInst":
        value = _extended(context, instruction)
    elif instruction.name in HANDLERS:
        value = HANDLERS[instruction.name](context, instruction)
    else:
        raise unsupported("this instruction")
    if has_latitude and value is not None:
        value = with_precision_of(context, instruction, left_open(context, instruction, value))
    return None if value is None else typed(value, context.result(instruction))


def _unwrapped(constant: Instruction) -> Instruction:
    name, operands = name_of("Op", constant[0]), constant.operands[1:]
    letters = OPERANDS.get(name, "")
    if not letters.startswith("tr") or len(operands) < letters.count("o"):
        raise Refusal(f"it cannot stand for {name} with these operands")
    return replace(constant, name=name, operands=operands)


def _extended(context: Context, instruction: Instruction) -> Value | None:
    set_name = context.module.extended_sets.get(instruction[0], "")
    if set_name not in EXTENDED:
        raise unsupported(f"the instruction set '{set_name}'")
    name = name_of(set_name, instruction[1])
    if name not in EXTENDED[set_name]:
        raise unsupported(f"{set_name}'s {name}")
    return EXTENDED[set_name][name](
        context, replace(instruction, name=name, operands=instruction.operands[2:])
    )


def typed(value: Value, type_: SpirvType) -> tuple[Value, SpirvType]:
    if isinstance(value, Instr):
        fits = (value.bits, value.components) == (type_.bits, type_.components)
    elif isinstance(value, list):
        fits = type_.is_composite and len(value) == type_.length
    else:
        fits = type_.kind == "Pointer"
    if not fits:
        raise Refusal(f"the value does not have the type %{type_.id}")
    return value, type_
