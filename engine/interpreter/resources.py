"""Descriptors, and derefs of things that have no memory: images, textures, samplers and counters."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.cases.limits import MAX_BINDINGS, MAX_DESCRIPTORS, MAX_SETS
from nirsat.engine.cases.samplers import Sampler
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.derefs import (
    Addressing,
    Load,
    Pointer,
    Store,
    Subscript,
    bad_index,
    indexed,
    mover,
)
from nirsat.engine.interpreter.effects import Manner
from nirsat.engine.interpreter.machine import Machine, Site, Width
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.pointers import Codecs, joined
from nirsat.engine.interpreter.stages import Pure, Steady
from nirsat.engine.ir.flags import SSBO, UBO, descriptor_memory
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.ir.program import Variable
from nirsat.engine.ir.rays import SCENE
from nirsat.engine.ir.types import Opaque, Struct, Type, count_of, length_of
from nirsat.engine.support.errors import NirsatError

_WORD = mask(32)


def descriptor_number(descriptor_set: int, binding: int) -> int:
    """The index of a binding's first buffer. The rest of its array follows."""
    if descriptor_set >= MAX_SETS or binding >= MAX_BINDINGS:
        raise NirsatError(f"the interpreter takes sets below {MAX_SETS} and bindings below {MAX_BINDINGS}")
    return (descriptor_set * MAX_BINDINGS + binding) * MAX_DESCRIPTORS


def descriptor_operation(machine: Machine, site: Site, codecs: Codecs) -> Callable[..., Lanes] | None:
    padding = (0,) * (site.components - 1)
    if site.op == "vulkan_resource_index":
        first = descriptor_number(site.number("desc_set"), site.number("binding"))
        return Pure(lambda index: (first + index[0] & _WORD, *padding))
    if site.op == "vulkan_resource_reindex":
        return Pure(lambda index, delta: (index[0] + delta[0] & _WORD, *padding))
    if site.op == "load_vulkan_descriptor" and site.indices["desc_type"] == SCENE:
        return lambda index: (index[0], *padding)
    if site.op == "load_vulkan_descriptor":
        memory = descriptor_memory(site.indices["desc_type"])
        codec = codecs.of(memory)
        if codec.width != (site.bits, site.components):
            raise NirsatError(f"this descriptor does not have the shape of its format, {codec.format.name}")
        return Steady(lambda index: machine.descriptors.get((memory, index[0]), codec.null))
    if site.op in ("get_ssbo_size", "get_ubo_size"):
        mode = SSBO if site.op == "get_ssbo_size" else UBO
        return lambda index: (machine.space((mode, joined(index))).end() & _WORD,)
    if site.op == "addr_mode_is":
        return lambda address: (int(codecs.memory_at(joined(address)) & site.number("mem_modes") != 0),)
    return None


class Resource(Addressing):
    """The pointer holds the variable's binding and the flat index. Their sum is the resource's number."""

    def __init__(self, machine: Machine, modes: int, variable: Variable | None, in_kernel: bool) -> None:
        super().__init__(machine, modes, variable)
        self.in_kernel = in_kernel

    def root(self) -> Callable[[], Pointer]:
        variable = self.variable
        assert variable is not None
        if variable.sampler is None and self.in_kernel and variable.type == Opaque("sampler"):
            return lambda: (self.machine.samplers.get(variable.location or 0, Sampler()).number, 0, None)
        first = variable.binding if variable.sampler is None else Sampler.inline(variable.sampler).number
        return Pure(lambda: (first, 0, None))

    def field(self, parent: Struct, position: int) -> Callable[[Pointer], Pointer]:
        return mover(sum(count_of(field.type) for field in parent.fields[:position]))

    def element(self, parent: Type, subscript: Subscript) -> Callable[[Pointer, int], Pointer]:
        each, length = count_of(indexed(parent)), length_of(parent)

        def element(pointer: Pointer, index: int) -> Pointer:
            first, flat, fault = pointer
            index = signed(index, subscript.bits)
            if index < 0 or 0 < length <= index:
                fault = fault or bad_index(index, length)
            return first, flat + index * each & _WORD, fault

        return element

    def encode(self, width: Width) -> Callable[[Pointer], Lanes]:
        def encode(pointer: Pointer) -> Lanes:
            first, flat, fault = pointer
            if fault:
                raise Undefined(fault)
            return (first + flat & _WORD, *(0,) * (width[1] - 1))

        return Pure(encode)

    def load(self, type_: Type, width: Width, manner: Manner, site: Site) -> Load:
        return self.encode(width)

    def store(self, type_: Type, width: Width, wrmask: int, manner: Manner) -> Store:
        raise NirsatError("an image, texture or sampler cannot be stored to")
