"""Reads one entry point of a SPIR-V module as a program."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType

from nirsat.engine.interpreter.constants import evaluate
from nirsat.engine.ir import flags
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.header import Mode
from nirsat.engine.ir.memories import place_variables
from nirsat.engine.ir.modes import float_widths
from nirsat.engine.ir.program import Body, Function, Program
from nirsat.engine.ir.rays import RAY_STAGES, SCENE_TYPE, state_payloads
from nirsat.engine.ir.refusal import Refusal, unsupported
from nirsat.engine.ir.types import Opaque, size_of, without_arrays
from nirsat.engine.ir.validate import validate
from nirsat.engine.language.library import Library
from nirsat.engine.passes.folding import Folder
from nirsat.engine.passes.structure import structured
from nirsat.engine.passes.table import Passes
from nirsat.engine.read.spirv import addressing, locations, stages
from nirsat.engine.read.spirv.arguments import kernel_arguments
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.calls import Call
from nirsat.engine.read.spirv.context import Context
from nirsat.engine.read.spirv.growing import state_growth
from nirsat.engine.read.spirv.instructions import rays, resources
from nirsat.engine.read.spirv.instructions.latitude import separate_undefined_values
from nirsat.engine.read.spirv.linkage import linkage_of
from nirsat.engine.read.spirv.module import model_of
from nirsat.engine.read.spirv.null_pointers import place_clear_of_null
from nirsat.engine.read.spirv.program_scope import with_pointees
from nirsat.engine.read.spirv.reach import reached_part
from nirsat.engine.read.spirv.specialise import OpenConstants, spec_ids, specialised
from nirsat.engine.read.spirv.translate import translate
from nirsat.engine.support.errors import NirsatError, Source


def read_spirv(
    data: bytes,
    source: Source,
    library: Library,
    *,
    entry: str | None = None,
    formats: Mapping[str, str] = MappingProxyType({}),
    preferred: Callable[[int], Mapping[str, str]] | None = None,
    spec: Mapping[int, str] = MappingProxyType({}),
    accept: Callable[[Program], None] = lambda program: None,
    new_builder: Callable[..., Builder] = Builder,
    keeps_latitude: bool = False,
) -> Program:
    """The entry point as one valid, structured function in deref form.

    `formats` are the address formats that the user asked for, `preferred` gives a target's for a pointer
    width, and `spec` holds the values of specialisation constants by their ids. `accept` may refuse the
    program as soon as its stage is known.
    """
    module, entry_point = reached_part(data, source, entry)
    source, model = module.source, model_of(entry_point)
    if model not in stages.STAGES:
        raise module.error(entry_point, str(unsupported(f"the stage {model}")))
    stage = stages.STAGES[model]
    accept(Program(stage, source))
    bits, names = addressing.choose(module, stage, library.formats, formats, preferred)
    addressed = {"uniform": stage == "KERNEL", "constant": stage in ("KERNEL", *RAY_STAGES)}
    unaddressed = ("image", "texture", *(mode for mode, is_so in addressed.items() if not is_so))
    chosen = {mode: library.formats[name] for mode, name in names.items() if mode not in unaddressed}
    declarations, foreign = specialised(module, spec), module.foreign_variables(entry_point)
    is_specialisable = library.settings["specialisable"]
    open_ids = spec_ids(module) - spec.keys() if is_specialisable or keeps_latitude else set()
    # A folded float would have lost the room that its operation had.
    spared = {name for name, op in library.ops.items() if op.float_sources} if keeps_latitude else ()
    passes = Passes(library.ops, partial(evaluate, library), spared)
    fold = Folder(library.ops, passes.evaluate, floats=False).everything  # those wait for the execution modes

    def read(constants: OpenConstants) -> Program:
        builder = new_builder(library.ops, fold, fuses_mad=library.settings["mad"] == "fused")
        program = Program(stage, source, formats=names)
        context = Context(
            module, program, builder, chosen, bits, foreign, library.settings, constants, keeps_latitude
        )
        try:
            _read_entry_point(context, declarations, entry_point, passes)
        except Refusal as refusal:
            at = next((each for each in module.instructions if each.position == builder.line), entry_point)
            raise module.error(at, str(refusal)) from None
        return program

    if open_ids and is_specialisable:
        # What is refused may lie in a branch that the defaults rule out.
        with contextlib.suppress(NirsatError):
            return read(OpenConstants(module, open_ids, assumes_all=False))
    return read(OpenConstants(module, open_ids, assumes_all=True))


def _read_entry_point(
    context: Context, declarations: list[Instruction], entry_point: Instruction, passes: Passes
) -> None:
    program, ops = context.program, context.builder.ops
    _declare(context, declarations)
    stages.apply_execution_modes(context, entry_point)
    stages.record_interface(context, entry_point)
    if program.stage not in ("COMPUTE", "KERNEL"):
        program.linkage = linkage_of(context, entry_point)
    body = _entry_body(context, entry_point)
    program.functions = [Function(entry_point.string(2) or "main", body, attributes=("entrypoint",))]
    passes.run(program, "ssa")
    passes.repeat(program, "fold-pointers", "expand-memcpys", "dead-code", "promote", "negations", "prune")
    passes.run(program, "dead-code", "place")
    if context.keeps_latitude:
        separate_undefined_values(program.entry.body or [])
    if context.constants.assumed:
        program.header.assumed_constants = context.constants.assumptions()
    if context.is_kernel and any(64 in float_widths(instr, ops) for instr in program.instrs()):
        program.header.add_mode(Mode("DenormPreserve", 64))  # OpenCL lets a device flush only narrower floats
    _refuse_chosen_handles(program)
    rays.refuse_moving_lanes(program)
    state_payloads(program)
    _keep_used_variables(context)
    _name_variables(program)
    locations.assign_locations(program, int(context.settings["clip_distances"]))
    locations.record_feedback(program, context.captured)
    resources.number_handles(program, int(context.settings["unbounded_descriptors"]))
    if context.is_kernel:
        place_clear_of_null(context, context.module.functions[entry_point[1]].parameters)
    else:
        place_variables(program)
    for finish in context.once_placed:
        finish()
    validate(program, ops)


def _declare(context: Context, declarations: list[Instruction]) -> None:
    """A declaration that cannot be read is only an error if the entry point needs it."""
    for instruction in declarations:
        context.builder.line = instruction.position
        try:
            with context.constants.declaring(instruction.result):
                if instruction.name.startswith("OpType"):
                    context.types.declare(instruction, context.number)
                elif result := translate(context, instruction):
                    context.globals[instruction.result] = result
        except Refusal as refusal:
            context.refused[instruction.result] = context.module.error(instruction, str(refusal))
            if not instruction.result:  # nothing would tell whether it is needed
                raise context.refused[0] from None
        except NirsatError as error:
            context.refused[instruction.result] = error


def _entry_body(context: Context, entry_point: Instruction) -> Body:
    function = context.module.functions.get(entry_point[1])
    if function is None or not function.blocks:
        raise Refusal("its function is not defined")
    arguments = kernel_arguments(context, function.parameters) if context.is_kernel else []
    if context.constants.ids:
        context.builder.end_prologue()
    Call(context, function, None, [entry_point[1]]).run(arguments)
    context.builder.line = entry_point.position
    state_growth(context)
    return structured(context.builder)


def _refuse_chosen_handles(program: Program) -> None:
    """A handle's cast is folded away once its variable is known."""
    for instr in program.instrs():
        if instr.op == "deref_cast" and isinstance(instr.type, Opaque):
            refusal = unsupported("an image or sampler that is chosen at run time")
            raise NirsatError(str(refusal), program.place(instr))


def _keep_used_variables(context: Context) -> None:
    program = context.program
    used, descriptors = set(), set()
    for instr in program.instrs():
        used.update([instr.var] if instr.var else [])
        if instr.op == "vulkan_resource_index":
            descriptors.add((instr.number("desc_set"), instr.number("binding")))
    used = with_pointees(context, used)
    for variable in context.variables:
        is_argument = context.is_kernel and variable.location is not None
        is_buffer = variable.mode in (flags.UBO, flags.SSBO) or without_arrays(variable.type) == SCENE_TYPE
        is_bound = is_buffer and (variable.descriptor or (0, variable.binding)) in descriptors
        if (
            variable in used
            or is_argument
            or is_bound
            or variable.mode in flags.RAY_MODES.values()
            or variable in context.captured
            or variable in context.shifts
        ):
            kept = program.entry.locals if variable.mode == flags.FUNCTION_TEMP else program.variables
            kept.append(variable)
        if variable in used and variable.mode == flags.PUSH_CONST:
            program.header.uniforms = size_of(variable.type)


def _name_variables(program: Program) -> None:
    taken: set[str] = set()
    for number, variable in enumerate(program.all_variables()):
        while not variable.name or variable.name in taken:
            variable.name += f"#{number}"
        taken.add(variable.name)
