"""The least that a few instructions need round them: a buffer that holds their inputs and takes their results."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from nirsat.engine.generate.builder import ScopedBuilder
from nirsat.engine.ir.derefs import cast, derived_type
from nirsat.engine.ir.flags import GLOBAL, SSBO, UNIFORM
from nirsat.engine.ir.interface import WORKGROUP_STAGES
from nirsat.engine.ir.layout import size_and_alignment, with_layout
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.ir.types import Array, Field, Struct, Type, Vector
from nirsat.engine.language.library import Library
from nirsat.engine.passes.floating import pinned


class Frame(ScopedBuilder):
    """With `is_divergent`, each invocation has inputs and results of its own."""

    def __init__(self, random: Random, program: Program, library: Library, is_divergent: bool) -> None:
        super().__init__(random, program, library)
        self.layout = "opencl" if self.in_kernel else "std430"
        self.afterwards: list[Callable[[], object]] = []  # they show what was written to private memory
        self._fields: list[Field] = []
        self._bindings = 0
        if self.in_kernel:
            address = self.load(
                self.variable(self.declare(UNIFORM, Vector("uint", *self.pointer_shape(GLOBAL))))
            )
            self._start = cast(self, address, GLOBAL, Struct("Data", ()), alignment=16)
        else:
            self._start = cast(self, self.descriptor(SSBO), SSBO, Struct("Data", ()), alignment=16)
        self._data = self._start
        if is_divergent and program.stage in WORKGROUP_STAGES:
            index = self.resize(
                self.intrinsic("load_local_invocation_index", shape=(32, 1)), self._start.bits
            )
            self._start.type = Array(Struct("Data", ()), 0)
            self._data = self.step("deref_array", self._start, index, in_bounds=0)

    def binding(self) -> int:
        self._bindings += 1
        return self._bindings - 1

    def descriptor(self, mode: int, element: Instr | None = None) -> Instr:
        return self.descriptor_at(mode, self.binding(), element or self.constant(32, 0))

    def field(self, name: str, type_: Type) -> Instr:
        """A deref of a new member of the buffer."""
        name = name.partition(".")[0].strip("_") or "any"
        if any(field.name == name for field in self._fields):
            name += f"_{len(self._fields)}"
        self._fields.append(Field(name, type_))
        data, indices = self._data, {"modes": self._data.number("modes"), "field": len(self._fields) - 1}
        return self.emit(
            Instr(Kind.DEREF, "deref_struct", [data], data.bits, data.components, {**indices}, type=type_)
        )

    def input(self, name: str, bits: int, components: int = 1, is_float: bool = False) -> Instr:
        return self.load(self.field(name, vector_type(bits, components, is_float)))

    def observe(self, value: Instr, is_float: bool = False) -> None:
        self.store(self.field("result", vector_type(value.bits, value.components, is_float)), value)

    def finish(self) -> Program:
        for show in self.afterwards:
            show()
        data: Type = Struct("Data", tuple(self._fields or [Field("unused", Vector("uint", 32))]))
        data = with_layout(data, self.layout)
        if self._data is not self._start:
            data = Array(data, 0, size_and_alignment(data, self.layout)[0])
        self._start.type = data
        for instr in pinned(self.body):
            if instr.kind is Kind.DEREF:
                instr.type = derived_type(instr)
        return super().finish()


def vector_type(bits: int, components: int, is_float: bool = False) -> Vector:
    return Vector("bool" if bits == 1 else "float" if is_float and bits > 8 else "uint", bits, components)
