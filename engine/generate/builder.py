"""Builds a structured body just as it is drawn, and remembers the values and pointers that are in scope."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from random import Random

from nirsat.engine.ir import derefs
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.cfg import last_block
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.program import Block, Body, If, Index, Instr, Kind, Loop, Program, Variable
from nirsat.engine.ir.types import Type, Vector
from nirsat.engine.language.library import Library


class ScopedBuilder(Builder):
    def __init__(self, random: Random, program: Program, library: Library) -> None:
        super().__init__(library.ops)
        self.random, self.program, self.library = random, program, library
        self.body: Body = [self.block]
        self.values: list[Instr] = []
        self.pointers: list[Instr] = []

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

    def step(self, op: str, parent: Instr, *index: Instr, **indices: Index) -> Instr:
        indices["modes"] = parent.number("modes")
        deref = Instr(Kind.DEREF, op, [parent, *index], parent.bits, parent.components, indices)
        deref.type = derefs.derived_type(deref)
        return self.emit(deref)
