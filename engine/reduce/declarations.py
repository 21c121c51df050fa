"""Edits that take away what stands above the code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.header import Header
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.types import Array, Struct, Type, parts_of
from nirsat.engine.reduce.draft import Change, Draft

# nirsat reads a text without these lines, but no driver would take the shader.
_REQUIRED = frozenset([
    "workgroup_size", "ptr_size", "input_primitive", "output_primitive", "vertices_in", "vertices_out",
    "invocations", "tcs_vertices_out", "primitive_mode", "primitive_type", "max_vertices_out",
    "max_primitives_out",
])  # fmt: skip


def drop_declarations(draft: Draft) -> Iterator[Change]:
    """Unused variables and functions. A type is printed only while something has it."""
    program = draft.program
    used = {instr.var for instr in program.instrs()}
    called = {instr.indices.get("callee") for instr in program.instrs()}
    program.variables = list(program.variables)
    for function in program.functions:
        function.locals = list(function.locals)
        if function is not program.entry and function.name not in called:
            yield partial(program.functions.remove, function)
    for variables in program.variables, *(function.locals for function in program.functions):
        yield from (partial(variables.remove, variable) for variable in variables if variable not in used)


def drop_header_lines(draft: Draft) -> Iterator[Change]:
    header, formats = draft.program.header, draft.program.formats
    for key in dict.fromkeys([*header.as_written, *vars(header)]):
        if key != "as_written" and key not in _REQUIRED:
            yield partial(_drop_line, header, key)
    yield from (partial(formats.__delitem__, mode) for mode in formats)


def _drop_line(header: Header, key: str) -> None:
    vars(header).pop(key, None)
    header.as_written = {other: text for other, text in header.as_written.items() if other != key}


def drop_fields(draft: Draft) -> Iterator[Change]:
    """The other fields keep the offsets that they state."""
    program = draft.program
    variables, instrs = program.all_variables(), list(program.instrs())
    used = {(x.srcs[0].type, x.number("field")) for x in instrs if x.op == "deref_struct"}
    initialised = set(walk((x.type for x in variables if x.initializer is not None), parts_of))
    versions: dict[Type, Type] = {}  # of each type, after the changes so far

    def change(struct: Type, name: str) -> None:
        current = versions.get(struct, struct)
        assert isinstance(current, Struct)
        if len(current.fields) > 1:
            retyping = _Retyping(current, name)
            retyping.apply(program)
            versions.update({each: retyping.of(versions.get(each, each)) for each in structs})

    types = [x.type for x in variables] + [x.type for x in instrs if x.type]
    structs = [x for x in walk(types, parts_of) if isinstance(x, Struct) and x not in initialised]
    for struct in structs:
        for position, field in enumerate(struct.fields):
            if (struct, position) not in used:
                yield partial(change, struct, field.name)


class _Retyping:
    """Takes one field out of a struct. Types and variables belong to the original too, so they are made anew."""

    def __init__(self, struct: Struct, name: str) -> None:
        self.struct, self.position = struct, [field.name for field in struct.fields].index(name)
        self.of = cache(self._of)

    def _of(self, type_: Type) -> Type:
        if isinstance(type_, Array):
            return replace(type_, element=self.of(type_.element))
        if not isinstance(type_, Struct):
            return type_
        fields = [replace(field, type=self.of(field.type)) for field in type_.fields]
        if type_ is self.struct:
            del fields[self.position]
        return replace(type_, fields=tuple(fields))

    def apply(self, program: Program) -> None:
        twins = {
            variable: replace(variable, type=self.of(variable.type)) for variable in program.all_variables()
        }
        program.variables = [twins[variable] for variable in program.variables]
        for function in program.functions:
            function.locals = [twins[variable] for variable in function.locals]
        for instr in program.instrs():
            is_step = instr.op == "deref_struct" and instr.srcs[0].type is self.of(self.struct)
            if is_step and instr.number("field") > self.position:
                instr.indices = instr.indices | {"field": instr.number("field") - 1}
            instr.var, instr.type = instr.var and twins[instr.var], instr.type and self.of(instr.type)
