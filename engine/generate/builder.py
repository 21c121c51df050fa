"""Appends instructions, and remembers the values and pointers that are in scope."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from nirsat.engine.ir.cfg import last_block
from nirsat.engine.ir.derefs import derived_type
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.program import Block, Body, Index, Instr, Kind, Program, Variable, constant
from nirsat.engine.ir.types import Type, Vector
from nirsat.engine.language.library import Library


class Builder:
    def __init__(self, random: Random, program: Program, library: Library) -> None:
        self.random, self.program, self.library = random, program, library
        self.body: Body = [Block()]
        self.values: list[Instr] = []
        self.pointers: list[Instr] = []

    @property
    def block(self) -> Block:
        return last_block(self.body)

    @contextmanager
    def inside(self, body: Body) -> Iterator[None]:
        outer = self.body, self.values, self.pointers
        self.body, self.values, self.pointers = body, self.values.copy(), self.pointers.copy()
        yield
        self.body, self.values, self.pointers = outer

    def add(self, instr: Instr) -> Instr:
        self.block.instrs.append(instr)
        return instr

    def constant(self, bits: int, *values: int) -> Instr:
        return self.add(constant(bits, *values))

    def alu(self, op: str, *sources: Instr, bits: int = 0) -> Instr:
        return self.add(Instr(Kind.ALU, op, list(sources), bits or sources[0].bits, sources[0].components))

    def vector(self, lanes: list[Instr]) -> Instr:
        if len(lanes) == 1:
            return lanes[0]
        return self.add(Instr(Kind.ALU, f"vec{len(lanes)}", lanes, lanes[0].bits, len(lanes)))

    def intrinsic(self, op: str, *sources: Instr, shape: tuple[int, int] = (0, 0), **indices: Index) -> Instr:
        indices = {**self.library.ops[op].indices, **indices}
        return self.add(Instr(Kind.INTRINSIC, op, list(sources), *shape, indices))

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
        shape = self.pointer_shape(variable.mode, variable.type)
        indices: dict[str, Index] = {"modes": variable.mode}
        return self.add(Instr(Kind.DEREF, "deref_var", [], *shape, indices, type=variable.type, var=variable))

    def cast(self, source: Instr, modes: int, type_: Type, stride: int = 0, align_mul: int = 0) -> Instr:
        deref = Instr(Kind.DEREF, "deref_cast", [source], source.bits, source.components, type=type_)
        deref.indices = {"modes": modes, "ptr_stride": stride, "align_mul": align_mul, "align_offset": 0}
        return self.add(deref)

    def step(self, op: str, parent: Instr, *index: Instr, **indices: Index) -> Instr:
        indices["modes"] = parent.number("modes")
        deref = Instr(Kind.DEREF, op, [parent, *index], parent.bits, parent.components, indices)
        deref.type = derived_type(deref)
        return self.add(deref)
