"""Sets a machine up for a case: its objects, their addresses, and the pointers to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from nirsat.engine.cases.case import ARBITRARY, Argument, Case, StoredPointer
from nirsat.engine.cases.limits import MAX_ARRAYED
from nirsat.engine.cases.samplers import Sampler
from nirsat.engine.interpreter.interface import Declared
from nirsat.engine.interpreter.machine import (
    LEAST_PUSH_CONSTANTS,
    MEMORY_NAMES,
    REGISTERS,
    RING,
    SLOT_NAMES,
    SYSTEM,
    Machine,
)
from nirsat.engine.interpreter.memory import MakeObject, Object, Space, lanes_format, page_of
from nirsat.engine.interpreter.placed import PlacedSlots, pipeline_defaults
from nirsat.engine.interpreter.pointers import FIRST_FREE_ADDRESS, WIDE_WINDOWS, Codec, Codecs
from nirsat.engine.interpreter.resources import descriptor_number
from nirsat.engine.interpreter.stage_io import CELL, SLOT, VERTEX
from nirsat.engine.interpreter.texels import Image
from nirsat.engine.ir import flags
from nirsat.engine.ir.flags import (
    CONSTANT,
    GLOBAL,
    PUSH_CONST,
    SHARED,
    SSBO,
    TASK_PAYLOAD,
    TEMP,
    UBO,
    UNIFORM,
)
from nirsat.engine.ir.integers import divide_up, mask, round_up
from nirsat.engine.ir.interface import image_numbers, variables_in
from nirsat.engine.support.errors import NirsatError

ALIGNMENT = 256  # of every object in global memory
_GAP = 1 << 12  # between objects, so that running off one does not reach the next
_FIRST_WIDE_ADDRESS = (7 << 32) - ALIGNMENT  # so that a lost carry shows
_SHARED_BETWEEN_STAGES = 1 << 24
_RING_SIZE = 1 << 32
_UNSTATED = bytearray([ARBITRARY])
_EVERY_BYTE = 0x0101_0101_0101_0101

# The kinds of argument that are objects of their own, and those that are a view of a whole memory.
OWN_OBJECTS = {
    "buffer": GLOBAL,
    "constant": CONSTANT,
    "local": SHARED,
    "private": TEMP,
    "storage": SSBO,
    "uniform": UBO,
}
MEMORY_VIEWS = {
    "push": PUSH_CONST,
    "shared": SHARED,
    "payload": TASK_PAYLOAD,
    "ray_payload": flags.CALL_DATA,
    "hit_attributes": flags.HIT_ATTRIB,
}
SLOT_VIEWS = {"input": flags.SHADER_IN, "output": flags.SHADER_OUT, "uniform_slot": UNIFORM}


@dataclass(slots=True)
class View:
    """Where an argument's elements lie."""

    object: Object
    start: int
    stride: int
    size: int  # of an element

    def element(self, position: int) -> int:
        return int.from_bytes(self.object.read(self.start + position * self.stride, self.size), "little")

    def preset(self, patterns: Mapping[int, int]) -> None:
        """By position, and at least one. Neighbours go in together."""
        size, stride, preset = self.size, self.stride, self.object.preset
        data = lanes_format(8 * size, len(patterns)).pack(*patterns.values())
        first = following = 0  # the positions that bound a run of neighbours
        done = 0  # bytes of `data`
        for position in patterns:
            if position != following or stride != size:
                if run := data[done : done + (following - first) * size]:
                    preset(self.start + first * stride, run)
                    done += len(run)
                first = position
            following = position + 1
        preset(self.start + first * stride, data[done:])

    def touched(self, count: int) -> Iterator[int]:
        for span in self.object.touched():
            yield from self.covering(span, count)

    def covering(self, span: range, count: int) -> range:
        """The positions, of `count`, whose elements hold some of these bytes of the object."""
        first, end = (span.start - self.start) // self.stride, divide_up(span.stop - self.start, self.stride)
        return range(max(first, 0), min(end, count))


class Binding:
    """`placed` is None unless stages meet in memory, and then has the slots that lie there."""

    def __init__(
        self,
        machine: Machine,
        declared: Declared,
        codecs: Codecs,
        case: Case,
        make: MakeObject,
        placed: Mapping[int, PlacedSlots] | None = None,
    ) -> None:
        self.machine, self.declared, self.codecs = machine, declared, codecs
        self.case, self._make, self.placed = case, make, placed
        self._pointed_at: set[int] = set()
        self.rings: dict[int, Object] = {}
        self.interface, self.parameters = declared.interface, declared.parameters
        self.addresses: dict[int, tuple[int, int]] = {}  # by argument: its memory, and where it is in that
        self.memories: dict[int, Object] = {}
        self.views: list[View | None] = []
        machine.reset(self.make)
        machine.slots.make = self._slots
        machine.system, machine.seed = case.system, case.seed
        machine.undefined = case.undefined * _EVERY_BYTE
        if machine.has_registers:
            machine.registers = self.make(REGISTERS, TEMP, 1 << 64, Object)
            machine.private.append(machine.registers)
        for memory, size in self._survey().items():
            self._add_memory(memory, size)
        if placed is not None:
            machine.slots.update(placed)
            machine.system, machine.ring = pipeline_defaults(self.interface) | case.system, self.ring
        self._add_arguments()

    def make(self, name: str, mode: int, size: int, kind: MakeObject | None = None) -> Object:
        made = (kind or self._make)(name, mode, size)
        made.transfers, self.machine.modes[name] = self.machine.transfers, mode
        if made.private:  # it starts as `undefined` is, so that a variable may become a value
            made.blank = page_of(self.case.undefined)
        return made

    def _slots(self, mode: int) -> Object:
        return self.make(SLOT_NAMES[mode], mode, MAX_ARRAYED * VERTEX)

    def _add_arguments(self) -> None:
        """All get their addresses before any is filled, since one may hold a pointer to a later one."""
        case = self.case
        if self.parameters and (last := max(self.parameters)) >= len(case.args):
            raise NirsatError(
                f"the kernel has a parameter {last}, and the case has {len(case.args)} arguments"
            )
        try:
            for position, argument in enumerate(case.args):
                only_passed = argument.kind == "pointer" or (
                    argument.kind == "scalar" and not argument.expect
                )
                self.views.append(None if only_passed else self._add_argument(position, argument))
            for position, argument in enumerate(case.args):
                self._fill_argument(position, argument)
        except NirsatError as error:
            raise NirsatError(f"args[{position}]: {error.message}") from None

    def ring(self, number: int) -> Object:
        if number not in self.rings:
            self.rings[number] = self.make(f"{RING}{number}", SYSTEM, _RING_SIZE)
        return self.rings[number]

    def pointer(self, position: int, offset: int) -> bytes:
        """A pointer into an argument, as it is stored."""
        if position not in self.addresses:
            raise NirsatError(f"args[{position}] has no address")
        memory, start = self.addresses[position]
        codec, size = self.codecs.of(memory), self.case.args[position].size
        if codec.is_global(memory):
            lanes = codec.pointer(GLOBAL, start, offset, size)
        else:
            lanes = codec.pointer(memory, codec.window(memory), start + offset, start + size)
        return lanes_format(*codec.width).pack(*lanes)

    def _survey(self) -> dict[int, int]:
        """Notes the arguments that stored pointers reach. Gives the size of each memory that is needed."""
        sizes = self.declared.occupied.copy()
        if self.placed is not None:
            sizes[SHARED] = max(sizes.get(SHARED, 0), _SHARED_BETWEEN_STAGES)
        for argument in self.case.args:
            if memory := MEMORY_VIEWS.get(argument.kind):
                sizes[memory] = max(sizes.get(memory, 0), argument.size)
            for stored in argument.pointers:
                self._pointed_at.add(stored.arg)
        return sizes

    def _add_memory(self, memory: int, size: int) -> None:
        name = MEMORY_NAMES[memory]
        if memory == PUSH_CONST:
            self.machine.spaces[memory, 0], size = Space(name), max(size, LEAST_PUSH_CONSTANTS)
        made = self.memories[memory] = self.make(name, memory, size)
        if size:
            self._place(made, memory, self.codecs.of(GLOBAL).window(GLOBAL) if memory == GLOBAL else 0)
        for offset, data in self.declared.initial[memory]:
            made.preset(offset, data)
        for at, pointee in self.declared.addresses[memory]:
            codec = self.codecs.of(pointee)
            offset = int.from_bytes(made.read(at, codec.size), "little")
            lanes = codec.pointer(pointee, codec.window(pointee), offset, self.declared.sizes[pointee])
            made.preset(at, lanes_format(*codec.width).pack(*lanes))

    def _place(self, made: Object, memory: int, start: int) -> None:
        fits = self.machine.space((memory, 0)).add(start, made)
        if window := self.codecs.windows.get(memory):
            fits = fits and self.machine.space((GLOBAL, 0)).add(window + start, made)
        if not fits:
            raise NirsatError(f"{made.name} would overlap another object in {MEMORY_NAMES[memory]}")
        if memory == TEMP:
            self.machine.private.append(made)
        elif memory == SHARED:
            self.machine.per_group.append(made)

    def _free_address(self, memory: int, wide: bool) -> int:
        ends = [end for _, end, _ in self.machine.space((memory, 0)).spans[1:]]
        first = 0 if memory != GLOBAL else _FIRST_WIDE_ADDRESS if wide else FIRST_FREE_ADDRESS
        limit = WIDE_WINDOWS if wide else 1 << 32
        free = max([first, *(end + _GAP for end in ends if end <= limit)])
        return round_up(free, ALIGNMENT)

    def _add_argument(self, position: int, argument: Argument) -> View | None:
        kind, unit = argument.kind, argument.bits // 8
        if kind in OWN_OBJECTS:
            shown = self._add_object(position, argument)
        elif kind in MEMORY_VIEWS:
            shown = self.memories[MEMORY_VIEWS[kind]]
        elif kind in SLOT_VIEWS:
            start = argument.index * VERTEX + argument.location * SLOT
            return View(self.machine.slots[SLOT_VIEWS[kind]], start, max(unit, CELL), unit)
        elif kind == "invented":
            shown = self.machine.results
        elif kind == "ring":
            shown = self.ring(argument.binding)
        elif kind == "image":
            shown = self._add_image(position, argument)
        elif kind == "scalar":
            shown = Object(f"argument {position}", UNIFORM, argument.size)
        else:
            key = position if self.interface.stage == "KERNEL" else self._resource_number(argument)
            self.machine.samplers[key] = Sampler(argument.addressing, argument.normalized, argument.filter)
            return None
        return View(shown, 0, unit, unit)

    def _add_object(self, position: int, argument: Argument) -> Object:
        mode = OWN_OBJECTS[argument.kind]
        bound = f" (set {argument.set}, binding {argument.binding})" if mode in (UBO, SSBO) else ""
        made, codec = self.make(f"argument {position}{bound}", mode, argument.size), self.codecs.of(mode)
        own_memory = mode in (SHARED, TEMP) or (mode == CONSTANT and not codec.in_global_memory)
        memory = mode if own_memory else GLOBAL
        by_index = mode in (UBO, SSBO) and not codec.in_global_memory and codec.kind != "tagged"
        start = 0
        if not by_index or position in self._pointed_at:
            wide = memory == GLOBAL and (self.codecs.of(GLOBAL) if by_index else codec).wide
            start = self._free_address(memory, wide) if argument.address is None else argument.address
            if start + made.size > 1 << (64 if wide else 32):
                raise NirsatError(f"{made.size} bytes at {start:#x} do not fit {codec.format.name}")
            self._place(made, memory, start)
            self.addresses[position] = (mode if mode == CONSTANT else memory), start
        if mode in (UBO, SSBO):
            self._add_descriptor(argument, made, codec, None if by_index else start)
        return made

    def _add_descriptor(self, argument: Argument, made: Object, codec: Codec, address: int | None) -> None:
        """Without an address, the buffer is reached by its index, in a space of its own."""
        mode, offset = made.mode, argument.offset
        number = descriptor_number(argument.set, argument.binding) + argument.index
        if (mode, number) in self.machine.descriptors:
            raise NirsatError(f"set {argument.set}, binding {argument.binding} is bound twice")
        if offset and not 0 < offset < (1 << 32) - made.size:
            raise NirsatError(f"{made.size} bytes at offset {offset} do not fit a descriptor")
        base = number if address is None else address - offset & mask(64)
        self.machine.descriptors[mode, number] = codec.pointer(mode, base, offset, offset + made.size)
        if address is None:
            space = self.machine.spaces[mode, number] = Space(made.name)
            space.add(offset, made)

    def _resource_number(self, argument: Argument) -> int:
        """Of an image or sampler. Mesa's text has no sets, so there the binding alone says it."""
        variables = [each for each in variables_in(self.interface, flags.IMAGE | UNIFORM) if each.descriptor]
        if not variables:
            return argument.binding + argument.index
        for variable in variables:
            if variable.descriptor == (argument.set, argument.binding):
                return variable.binding + argument.index
        # The program does not use it, so it gets a number that nothing reaches.
        return -1 - descriptor_number(argument.set, argument.binding) - argument.index

    def _add_image(self, position: int, argument: Argument) -> Object:
        made, encoding = self.make(f"argument {position}", flags.IMAGE, argument.size), argument.encoding
        image = Image(made, argument.extent, argument.channels, encoding, argument.bits, argument.samples)
        number, bound = self._resource_number(argument), self.machine.images
        if self.interface.stage == "KERNEL":
            if position not in self.parameters:
                return made
            number = self.parameters[position].binding
        elif not any(number in image_numbers(each) for each in variables_in(self.interface, flags.IMAGE)):
            self.machine.textures[number] = image
        if bound.setdefault(number, image) is not image:
            raise NirsatError(
                f"two images have the index {number}, which is the binding plus the array index"
            )
        return made

    def _fill_argument(self, position: int, argument: Argument) -> None:
        stored = [self._stored(each, argument) for each in argument.pointers] if argument.pointers else ()
        if view := self.views[position]:
            if argument.values:
                view.preset(argument.values)
            for at, data in stored:
                view.object.preset(view.start + at, data)
        if position in self.declared.passed:
            self._pass(position, argument, stored)
        elif parameter := self.parameters.get(position):
            wanted = "image" if parameter.mode == flags.IMAGE else "sampler"
            if argument.kind != wanted:
                raise NirsatError(f"the kernel takes the kind {wanted} here, not the kind {argument.kind}")

    def _stored(self, pointer: StoredPointer, within: Argument) -> tuple[int, bytes]:
        data = self.pointer(pointer.arg, pointer.offset)
        if pointer.at + len(data) > within.size:
            raise NirsatError(f"the pointer at byte {pointer.at} lies past its {within.size} bytes")
        return pointer.at, data

    def _pass(self, position: int, argument: Argument, pointers: Sequence[tuple[int, bytes]]) -> None:
        """Gives a kernel's parameter its value."""
        kind, (offset, size, padded) = argument.kind, self.declared.passed[position]
        if kind == "scalar" and argument.count == len(argument.values) == 1 and not pointers:
            data = argument.values[0].to_bytes(given := argument.size, "little")
        elif kind == "scalar":
            given = argument.size
            data = _by_value(argument, pointers) if given <= padded else b""
        else:
            data = self._passed_pointer(position, argument)
            given = len(data)
        if not size <= given <= padded:
            raise NirsatError(f"the kernel takes {size} bytes here, and this {kind} is passed as {given}")
        if data:
            self.memories[UNIFORM].preset(offset, data)

    def _passed_pointer(self, position: int, argument: Argument) -> bytes:
        if argument.kind == "pointer":
            return self.pointer(argument.arg, argument.offset)
        if argument.kind in ("image", "sampler"):
            raise NirsatError(f"the kernel takes a number or a pointer here, not the kind {argument.kind}")
        if argument.kind == "buffer" and position in self.declared.constant_pointers:
            codec = self.codecs.of(CONSTANT)
            if codec.kind == "offset":
                raise NirsatError(
                    f"the kernel takes a constant pointer here, and {codec.format.name} cannot reach a buffer; "
                    "give it the kind constant"
                )
        return self.pointer(position, 0)


def _by_value(scalar: Argument, pointers: Iterable[tuple[int, bytes]]) -> bytes:
    data, unit = _UNSTATED * scalar.size, scalar.bits // 8
    for position, pattern in scalar.values.items():
        data[position * unit : (position + 1) * unit] = pattern.to_bytes(unit, "little")
    for at, pointer in pointers:
        data[at : at + len(pointer)] = pointer
    return bytes(data)
