"""Derefs into memory that has addresses. Types and objects give them their meaning."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.derefs import Addressing, Load, Pointer, Store, Subscript, bad_index, mover
from nirsat.engine.interpreter.effects import Manner
from nirsat.engine.interpreter.machine import MEMORY_NAMES, Machine, Site, Width, memory_of, stored_true
from nirsat.engine.interpreter.memory import READ_ONLY, Location, Reader, SpaceKey, Undefined, lanes_format
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.resources import descriptor_number
from nirsat.engine.interpreter.stages import Located, Pure, Steady, steady_if
from nirsat.engine.ir.flags import GENERIC, GLOBAL, PUSH_CONST, SSBO, TEMP, UBO
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import footprint
from nirsat.engine.ir.program import Variable
from nirsat.engine.ir.types import (
    Array,
    Matrix,
    Struct,
    Type,
    Vector,
    length_of,
    scalar_size,
    size_of,
    stride_of,
)
from nirsat.engine.support.errors import NirsatError

# Unlike other faults, this one changes the address that a lowering computes.
_NOT_IN_BOUNDS = "an index that promised to be in bounds is negative or reaches past 4 GiB"
_GLOBAL_SPACE = GLOBAL, 0


@dataclass(slots=True)
class Origin:
    """Where a chain of derefs started."""

    space: SpaceKey | None  # None: the pointer's tag says
    start: int = 0  # the address of offset 0
    base: int = 0  # as the format's `pointer` takes it; of a tagged pointer, its value before indexing
    size: int = 0
    low: int = 0  # the offsets that a variable covers
    high: float = math.inf
    name: str = ""


class _Piece(NamedTuple):
    """Lanes of a vector that are accessed together."""

    first_lane: int
    lanes: int
    past: int  # their distance from the pointer


class Addressed(Addressing):
    """`aligned`: a variable or a cast has stated the alignment, so none is assumed of an access.

    `strict`: an index must lie inside its array. A kernel may step from one member into the next, but
    not so far in a private variable that the offset wraps.
    """

    def __init__(
        self,
        machine: Machine,
        modes: int,
        variable: Variable | None,
        codecs: Codecs,
        aligned: bool,
        strict: bool,
    ) -> None:
        super().__init__(machine, modes, variable)
        self.codecs = codecs
        self.codec = codecs.of(modes)
        self.aligned = aligned
        self.bounded = self.codec.kind == "bounded"
        self.strict = strict and not (self.bounded and modes & ~TEMP)
        self.memory = memory_of(modes)

    def root(self) -> Callable[[], Pointer]:
        variable, codec, machine = self.variable, self.codec, self.machine
        assert variable is not None
        if self.memory in (UBO, SSBO):
            if isinstance(variable.type, Array):
                raise NirsatError("an array of buffers must be reached through vulkan_resource_index")
            key, decode = (self.memory, descriptor_number(0, variable.binding)), self.decode()
            return Steady(lambda: decode(machine.descriptors.get(key, codec.null)))
        if variable.driver_location is None and self.memory != PUSH_CONST:
            raise NirsatError(f"the variable {variable.name} has no offset in its memory")
        at, size = variable.driver_location or 0, footprint(variable.type)
        if codec.kind == "opaque":
            return Pure(lambda: (Origin((self.memory, 0), 0, 0, 0, at, at + size, variable.name), at, None))
        bits, decode = codec.pointer(self.memory, codec.window(self.memory), at, at + size), self.decode()

        def root() -> Pointer:
            origin, offset, _ = decode(bits)
            covering = replace(origin, low=offset, high=offset + (size or math.inf), name=variable.name)
            return covering, offset, None

        return Steady(root) if codec.kind == "indexed" else Pure(cache(root))

    def decode(self) -> Callable[[Lanes], Pointer]:
        """The pointer that a value stands for."""
        getter, machine, memory, kind = self.codec.getter, self.machine, self.memory, self.codec.kind
        if kind == "tagged":
            return lambda bits: (Origin(None, 0, bits[0]), bits[0], None)
        offset_of = getter("address" if kind == "flat" else "offset")
        if kind in ("flat", "offset", "opaque"):
            origin = Origin(_GLOBAL_SPACE if kind == "flat" else (memory, 0))
            return lambda bits: (origin, offset_of(bits), None)
        base_of = getter("index" if kind == "indexed" else "base")

        def indexed(bits: Lanes) -> Pointer:
            space = machine.space(key := (memory, base_of(bits)))
            return Origin(key, 0, key[1]), offset_of(bits), None if space.starts else space.name

        if kind == "indexed":
            return indexed
        bound_of = getter("size")

        def based(bits: Lanes) -> Pointer:
            base = base_of(bits)
            return Origin(_GLOBAL_SPACE, base, base, bound_of(bits)), offset_of(bits), None

        return based

    def encode(self, width: Width) -> Callable[[Pointer], Lanes]:
        def encode(pointer: Pointer) -> Lanes:
            origin, offset, fault = pointer
            if fault is _NOT_IN_BOUNDS:
                raise Undefined(fault)
            if origin.space is None:
                self._tag_of(origin, offset)
                return (offset,)
            return self.codec.pointer(self.memory, origin.base, offset, origin.size)

        return Pure(encode)

    def promise(self, align_mul: int, align_offset: int) -> Callable[[Pointer], Pointer]:
        broken = f"a cast promised an address of {align_offset} modulo {align_mul}, and that is false"

        def promise(pointer: Pointer) -> Pointer:
            origin, offset, fault = pointer
            is_kept = (origin.start + offset) % align_mul == align_offset
            return pointer if is_kept else (origin, offset, fault or broken)

        return promise

    def field(self, parent: Struct, position: int) -> Callable[[Pointer], Pointer]:
        offset = parent.fields[position].offset
        if offset is None:
            raise NirsatError(f"the struct {parent.name} has no layout")
        return mover(offset, self.codec.step_mask)

    def element(self, parent: Type, subscript: Subscript) -> Callable[[Pointer, int], Pointer]:
        stride, length, wrap = stride_of(parent), length_of(parent), self.codec.step_mask
        if not stride and isinstance(parent, Array | Matrix) and size_of(parent):
            raise NirsatError("this array has no stride")
        limit = length if self.strict else 0
        narrow = subscript.in_bounds and wrap >> 32  # a lowering may then scale the index in 32 bits
        is_private, sign = self.variable is not None and self.memory == TEMP, 1 << subscript.bits - 1

        def element(pointer: Pointer, index: int) -> Pointer:
            origin, offset, fault = pointer
            index = (index ^ sign) - sign
            if narrow and index * stride >> 32:
                fault = _NOT_IN_BOUNDS
            elif (limit and not 0 <= index < limit) or (is_private and abs(index * stride) > wrap >> 1):
                fault = fault or bad_index(index, length)
            return origin, offset + index * stride & wrap, fault

        return element

    def neighbour(self, stride: int, bits: int) -> Callable[[Pointer, int], Pointer]:
        """For deref_ptr_as_array, which knows no length."""
        wrap, sign = self.codec.step_mask, 1 << bits - 1

        def neighbour(pointer: Pointer, index: int) -> Pointer:
            origin, offset, fault = pointer
            return origin, offset + ((index ^ sign) - sign) * stride & wrap, fault

        return neighbour

    def locator(self, size: int, unit: int, past: int = 0) -> Callable[[Pointer], Location | None]:
        """Where `size` bytes lie, `past` a pointer. None if a bounded format cuts them off."""
        wrap, is_bounded, alignment = self.codec.step_mask, self.bounded, 0 if self.aligned else unit

        def locate(pointer: Pointer) -> Location | None:
            origin, offset, fault = pointer
            if fault:
                raise Undefined(fault)
            offset = offset + past & wrap
            if alignment and (origin.start + offset) % alignment:
                raise Undefined(f"a {alignment}-byte scalar at {origin.start + offset:#x} is misaligned")
            if offset < origin.low or offset + size > origin.high:
                raise Undefined(
                    f"out of bounds: {size} bytes at offset {offset - origin.low} of the variable {origin.name}, "
                    f"which has {origin.high - origin.low}"
                )
            if origin.space is None:
                memory = self._tagged_memory(origin, offset)
                return (memory, 0), self.codec.getter("address" if memory == GLOBAL else "offset")((offset,))
            return (
                None if is_bounded and offset + size > origin.size else (origin.space, origin.start + offset)
            )

        return locate

    def _tag_of(self, origin: Origin, bits: int) -> int:
        """The memory that a tagged pointer names, which must be the one that it started in."""
        memory = self.codec.memory_holding(bits)
        if origin.base != bits and memory != self.codec.memory_holding(origin.base):
            raise Undefined(f"indexing carried the pointer {origin.base:#x} into another memory")
        return memory

    def _memory_at(self, pointer: Pointer) -> int:
        if not self.modes & ~self.memory:
            return self.memory
        origin, offset, _ = pointer
        return self._tag_of(origin, offset) if origin.space is None else self.codecs.memory_at(offset)

    def _tagged_memory(self, origin: Origin, bits: int) -> int:
        memory = self._tag_of(origin, bits)
        if memory & self.modes:
            return memory
        if not self.modes & GENERIC:  # buffers and constants have no tag of their own
            return GLOBAL
        expected = " or ".join(name for memory, name in MEMORY_NAMES.items() if memory & self.modes)
        raise Undefined(f"the pointer {bits:#x} does not point into {expected}")

    def _pieces(self, type_: Type, width: Width, wrmask: int) -> tuple[int, list[_Piece]]:
        """The scalar size, and the pieces: one for a contiguous vector, else one for each lane."""
        bits, components = width
        unit = scalar_size(bits)
        stride = type_.stride if isinstance(type_, Vector) and type_.stride else unit
        if stride == unit and wrmask == mask(components) and not self.bounded:
            return unit, [_Piece(0, components, 0)]
        return unit, [_Piece(lane, 1, lane * stride) for lane in range(components) if wrmask >> lane & 1]

    def load(self, type_: Type, width: Width, manner: Manner, site: Site) -> Load:
        bits, components = width
        unit, pieces = self._pieces(type_, width, mask(components))
        reads = [
            (
                self.locator(count * unit, unit, past),
                self.machine.loader(lanes_format(unit * 8, count), manner, Reader(site.instr, unit, lane)),
            )
            for lane, count, past in pieces
        ]
        # In global memory, a constant pointer may reach a buffer that is written.
        is_fixed = self.memory & READ_ONLY and self.codec.kind in ("offset", "indexed", "opaque")
        if len(reads) == 1 and bits > 1 and not self.bounded:
            ((locate, load),) = reads
            return Located(locate, steady_if(is_fixed, load))

        def load_lanes(pointer: Pointer) -> Lanes:
            lanes: Lanes = ()
            for locate, load in reads:
                lanes += load(location) if (location := locate(pointer)) else (0,)
            return lanes if bits > 1 else tuple(min(lane, 1) for lane in lanes)

        return steady_if(is_fixed, load_lanes)

    def store(self, type_: Type, width: Width, wrmask: int, manner: Manner) -> Store:
        (bits, components), (unit, pieces) = width, self._pieces(type_, width, wrmask)
        writes = [
            (
                self.locator(count * unit, unit, past),
                self.machine.storer(lanes_format(unit * 8, count), manner, unit),
                slice(lane, lane + count),
            )
            for lane, count, past in pieces
        ]
        if pieces == [(0, components, 0)] and bits > 1 and not self.bounded:
            return Located(*writes[0][:2], stored=1)

        def store_lanes(pointer: Pointer, lanes: Lanes) -> None:
            if bits == 1:
                true = stored_true(self._memory_at(pointer))
                lanes = tuple(lane * true for lane in lanes)
            for locate, store, part in writes:
                if location := locate(pointer):
                    store(location, lanes[part])

        return store_lanes

    def atomic(self, site: Site) -> Callable[..., Lanes]:
        apply, find, unit = self.machine.atomic(site), self.machine.find, site.bits // 8
        size = unit * site.components
        locate = self.locator(size, unit)

        def atomic(pointer: Pointer, *operands: Lanes) -> Lanes:
            location = locate(pointer)
            return apply(*find(location, size), operands) if location else (0,) * site.components

        return atomic

    def mode_is(self, asked: int) -> Callable[[Pointer], Lanes]:
        def mode_is(pointer: Pointer) -> Lanes:
            if not self.modes & ~asked:
                return (1,)
            if not self.modes & asked:
                return (0,)
            return (int(self._memory_at(pointer) & asked != 0),)

        return mode_is

    def array_length(self, type_: Type) -> Callable[[Pointer], Lanes]:
        if not self.codec.format.has_buffers or not stride_of(type_):
            raise NirsatError(f"an array's length cannot be found in the format {self.codec.format.name}")

        def array_length(pointer: Pointer) -> Lanes:
            origin, offset, _ = pointer
            size = self.machine.space(origin.space).end() if self.codec.kind == "indexed" else origin.size
            return (max(size - offset, 0) // stride_of(type_) & mask(32),)

        return array_length

    def memcpy(self, of: Addressed, site: Site) -> Callable[[Pointer, Pointer, Lanes], None]:
        machine, reader = self.machine, Reader(site.instr, 4)
        src_access, dst_access = site.manner("src_access").moved(1), site.manner("dst_access").moved(1)

        def memcpy(target: Pointer, source: Pointer, count: Lanes) -> None:
            size = count[0]
            machine.spend(size)
            piece = 1 if self.bounded or of.bounded else size or 1  # a bound may cut off any byte
            lanes = struct.Struct(f"{piece}s")
            load, store = machine.loader(lanes, src_access, reader), machine.storer(lanes, dst_access, 4)
            for past in range(0, size, piece):
                to, at = self.locator(piece, 1, past)(target), of.locator(piece, 1, past)(source)
                if to and at and _overlap(to, at, size):
                    raise Undefined("the two sides of a memcpy overlap")
                data = load(at) if at else lanes.unpack(b"\0")
                if to:
                    store(to, data)

        return memcpy


def _overlap(a: Location, b: Location, size: int) -> bool:
    """A copy onto itself is allowed."""
    (space, address), (other_space, other_address) = a, b
    return space == other_space and 0 < abs(address - other_address) < size
