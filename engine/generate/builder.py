"""Builds a structured body just as it is drawn, and remembers the values and pointers that are in scope."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from random import Random

from nirsat.engine.generate.varyings import VERTICES
from nirsat.engine.ir import derefs
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.cfg import last_block
from nirsat.engine.ir.flags import FUNCTION_TEMP, GLOBAL, UBO, UNIFORM
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.header import Workgroup
from nirsat.engine.ir.memories import place_variables
from nirsat.engine.ir.program import Block, Body, Function, If, Index, Instr, Kind, Loop, Program, Variable
from nirsat.engine.ir.types import Type, Vector
from nirsat.engine.language.library import Library

_HEADERS: dict[str, dict[str, object]] = {
    "COMPUTE": {"workgroup_size": Workgroup((2, 2, 1))},
    "KERNEL": {"workgroup_size": Workgroup((0, 0, 0), is_variable=True)},
    "MESH": {"workgroup_size": Workgroup((3, 1, 1))},
    "TASK": {"workgroup_size": Workgroup((2, 1, 1))},
    "TESS_CTRL": {"tcs_vertices_out": VERTICES},
    "GEOMETRY": {"vertices_in": VERTICES, "invocations": 2},
}


class ScopedBuilder(Builder):
    def __init__(self, random: Random, program: Program, library: Library) -> None:
        super().__init__(library.ops)
        self.random, self.program, self.library = random, program, library
        self.body: Body = [self.block]
        self.values: list[Instr] = []
        self.pointers: list[Instr] = []
        self.locals: list[Variable] = []
        self.in_kernel = program.stage == "KERNEL"
        vars(program.header).update(_HEADERS.get(program.stage, {}))
        if self.in_kernel:
            program.header.ptr_size = self.pointer_shape(GLOBAL)[0]

    def declare(self, mode: int, type_: Type) -> Variable:
        variable = Variable(f"v{len(self.program.variables) + len(self.locals)}", mode, type_)
        if mode == UNIFORM:
            variable.location = sum(each.mode == UNIFORM for each in self.program.variables)
        (self.locals if mode == FUNCTION_TEMP else self.program.variables).append(variable)
        return variable

    def finish(self) -> Program:
        self.program.functions.append(Function("main", self.body, self.locals, attributes=("entrypoint",)))
        place_variables(self.program)
        return self.program

    @contextmanager
    def inside(self, body: Body) -> Iterator[None]:
        outer = self.body, self.values, self.pointers
        self.body, self.values, self.pointers = body, self.values.copy(), self.pointers.copy()
        with self.at(last_block(body)):
            yield
        self.body, self.values, self.pointers = outer

    def add_construct(self, node: If | Loop) -> None:
        self.block = Block()
        self.body += [node, self.block]

    def loop_phi(self, start: Instr, before: Block) -> Instr:
        """The caller adds the sources that go round."""
        return self.emit(Instr(Kind.PHI, "phi", [start], start.bits, start.components, preds=[before]))

    def emit(self, instr: Instr) -> Instr:
        """Folds nothing, since that is the work of what is being tested."""
        self.block.instrs.append(instr)
        return instr

    def constant(self, bits: int, *numbers: int | float) -> Instr:
        """Each use gets its own, in its block."""
        return self.emit(replace(super().constant(bits, *numbers)))

    def load(self, deref: Instr, **indices: Index) -> Instr:
        assert isinstance(deref.type, Vector)
        return self.intrinsic("load_deref", deref, shape=(deref.type.bits, deref.type.components), **indices)

    def store(self, deref: Instr, value: Instr) -> None:
        self.intrinsic("store_deref", deref, value, wrmask=(1 << value.components) - 1)

    def pointer_shape(self, modes: int, type_: Type | None = None) -> tuple[int, int]:
        name = format_name(self.program, modes, type_)
        if name is None:
            return self.program.header.ptr_size or 32, 1
        return self.library.formats[name].bits, self.library.formats[name].components

    def variable(self, variable: Variable) -> Instr:
        return derefs.of_variable(self, variable, self.pointer_shape(variable.mode, variable.type))

    def descriptor_at(self, mode: int, binding: int, index: Instr) -> Instr:
        shape, kind = self.pointer_shape(mode), "UBO" if mode == UBO else "SSBO"
        index = self.intrinsic("vulkan_resource_index", index, shape=shape, binding=binding, desc_type=kind)
        return self.intrinsic("load_vulkan_descriptor", index, shape=shape, desc_type=kind)

    def step(self, op: str, parent: Instr, *index: Instr, **indices: Index) -> Instr:
        indices["modes"] = parent.number("modes")
        deref = Instr(Kind.DEREF, op, [parent, *index], parent.bits, parent.components, indices)
        deref.type = derefs.derived_type(deref)
        return self.emit(deref)
