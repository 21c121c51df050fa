"""A random program's variables, buffers and parameters, and the derefs that reach into them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nirsat.engine.generate.types import Types, chance, counting
from nirsat.engine.generate.values import ValueBuilder
from nirsat.engine.generate.varyings import Varyings
from nirsat.engine.ir import flags
from nirsat.engine.ir.derefs import cast
from nirsat.engine.ir.flags import CONSTANT, GENERIC, GLOBAL, SHARED, SSBO, UBO, UNIFORM
from nirsat.engine.ir.integers import round_up
from nirsat.engine.ir.interface import WORKGROUP_STAGES
from nirsat.engine.ir.layout import size_and_alignment, with_layout
from nirsat.engine.ir.program import Instr, Variable
from nirsat.engine.ir.types import Array, Opaque, Type, Vector

IMAGES = ("uimage2D", "image2DArray", "iimageBuffer", "image3D")


class Root(NamedTuple):
    modes: int
    deref: Callable[[], Instr]  # builds it where the builder stands


class Declarations:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.random, self.program = builder, builder.random, builder.program
        self.in_kernel = builder.in_kernel
        self.types = Types(self.random, self.in_kernel)
        self.roots: list[Root] = []
        self.images: list[Variable] = []
        self._bindings = 0
        global_format = builder.library.formats[self.program.formats["global"]]
        self.has_generic = self.in_kernel and all(
            self.program.formats[mode] == global_format.name for mode in ("shared", "temp")
        )
        self.address_type = Vector("uint", global_format.bits, global_format.components)
        self.results = self._kernel_interface() if self.in_kernel else self._shader_interface()
        self._own_memory()

    def _declare(self, mode: int, type_: Type) -> Variable:
        """One that accesses may start from."""
        variable = self.builder.declare(mode, type_)
        self.roots.append(Root(mode, partial(self.builder.variable, variable)))
        return variable

    def _some(self, most: int) -> range:
        return range(self.random.randint(0, most))

    def _own_memory(self) -> None:
        stage = self.program.stage
        modes = [flags.FUNCTION_TEMP, self.random.choice((flags.FUNCTION_TEMP, flags.SHADER_TEMP))]
        if stage in WORKGROUP_STAGES:
            modes += [SHARED, SHARED]
        if stage in ("MESH", "TASK"):
            modes.append(flags.TASK_PAYLOAD)
        if self.in_kernel:
            modes += [CONSTANT, GLOBAL]
        for mode in modes:
            if chance(self.random, 15 if mode == GLOBAL else 50):
                variable = self._declare(mode, self.types.in_memory(self.types.layout()))
                variable.initializer = counting(variable.type) if mode in (CONSTANT, GLOBAL) else None

    def _pointee(self, address: Instr, modes: int) -> None:
        layout = self.types.layout()
        type_ = self.types.in_memory(layout)
        size, alignment = size_and_alignment(type_, layout)
        stated = alignment if alignment < 8 or chance(self.random, 70) else 0
        stride = round_up(size, alignment)
        self.roots.append(Root(modes, partial(cast, self.builder, address, modes, type_, stride, stated)))

    def _parameter(self, type_: Vector) -> Instr:
        return self.builder.load(self.builder.variable(self.builder.declare(UNIFORM, type_)))

    def _kernel_interface(self) -> Instr:
        builder = self.builder
        results = cast(builder, self._parameter(self.address_type), GLOBAL, Vector("uint", 8), alignment=128)
        builder.values += [
            self._parameter(Vector("uint", bits)) for bits in (32, self.random.choice((32, 64, 16)))
        ]
        builder.values.append(builder.intrinsic("load_local_invocation_id", shape=(32, 3)))
        choices = (GLOBAL, SHARED, CONSTANT, *[GENERIC] * (3 * self.has_generic))
        for modes in (GLOBAL, *(self.random.choice(choices) for _ in self._some(2))):
            self._pointee(self._parameter(Vector("uint", *builder.pointer_shape(modes))), modes)
        if chance(self.random, 20):
            self._declare(UNIFORM, self.types.in_memory("opencl"))  # passed by value
        return results

    def _descriptor(self, mode: int, type_: Type, binding: int, count: int) -> Instr:
        builder = self.builder
        index = builder.index(count, 32) if count > 1 else builder.constant(32, 0)
        return cast(builder, builder.descriptor_at(mode, binding, index), mode, type_, alignment=16)

    def _shader_interface(self) -> Instr:
        builder, random, types = self.builder, self.random, self.types
        word = Vector("uint", 32)
        members = [word, word, self.address_type, *(types.in_memory("std430", 1) for _ in self._some(1))]
        constants = self._declare(flags.PUSH_CONST, with_layout(types.struct(members), "std430"))
        *words, address = (
            builder.load(builder.step("deref_struct", builder.variable(constants), field=k)) for k in range(3)
        )
        builder.values += words
        if chance(random, 40):
            self._pointee(address, GLOBAL)
        if self.program.stage in ("COMPUTE", "MESH", "TASK"):
            builder.values.append(builder.intrinsic("load_local_invocation_index", shape=(32, 1)))
        elif self.program.stage in ("TESS_CTRL", "GEOMETRY"):
            builder.values.append(builder.intrinsic("load_invocation_id", shape=(32, 1)))
        for mode in (SSBO, *(random.choice((SSBO, UBO)) for _ in self._some(2))):
            self._bindings += 1
            block = types.block(runtime_array=mode == SSBO and chance(random, 60))
            count = random.choice((1, 1, 3))
            self.roots.append(Root(mode, partial(self._descriptor, mode, block, self._bindings, count)))
        for _ in self._some(2):
            self._image()
        Varyings(self.program.stage, types, self._declare).draw()
        return self._descriptor(SSBO, Vector("uint", 8), 0, 1)

    def _image(self) -> None:
        type_: Type = Opaque(self.random.choice(IMAGES))
        for _ in self._some(2):
            type_ = Array(type_, self.random.randint(1, 3))
        image = self.builder.declare(flags.IMAGE, type_)
        image.binding = 16 * len(self.images) + 8  # past the buffers, with room for an array of arrays
        image.access = self.random.choice((0, flags.ACCESS["coherent"]))
        self.images.append(image)
