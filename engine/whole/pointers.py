"""Derefs into memory that has addresses. Types and the formats' accessors give them their meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nirsat.engine.interpreter.machine import memory_of, stored_true
from nirsat.engine.ir import flags
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import footprint
from nirsat.engine.ir.program import Variable
from nirsat.engine.ir.types import Type, Vector, length_of, scalar_size, stride_of
from nirsat.engine.prove import case
from nirsat.engine.prove.pointers import MEMORIES, Codec
from nirsat.engine.smt.arithmetic import magnitude, maximum, quotient, signed
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, wrap
from nirsat.engine.smt.logic import at_most, equal, every, less, negated, select, some, truth
from nirsat.engine.whole import accesses
from nirsat.engine.whole.coverage import UNCHANGING, Spot
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import NOTHING, Lane, Lanes, Value, any_value, value_of

ANYWHERE = lift(-1)  # the buffer of an address in global memory
_WORD = mask(32)
_VARIABLE_ALIGNMENT = 256  # of a memory that lies in global memory


@dataclass(frozen=True, eq=False)
class Pointer:
    """`is_sound` must hold for an access, and `is_a_value` for any use of its bits."""

    codec: Codec
    type: Type
    origin: Lanes
    moved: Formula = FALSE  # bytes since the origin
    variable: Variable | None = None
    stride: int = 0  # for deref_ptr_as_array
    states_alignment: bool = False
    is_sound: Formula = TRUE
    is_a_value: Formula = TRUE
    has_wrapped: Formula = FALSE

    @property
    def modes(self) -> int:
        return self.codec.modes

    def bits_at(self, past: int = 0) -> case.Vector:
        return self.codec.moved(case.vector_of(self.codec.format.bits, *self.origin), self.moved + past)

    def lies_in(self, memory: int, *, at_origin: bool = False) -> Formula:
        bits = case.vector_of(self.codec.format.bits, *self.origin) if at_origin else self.bits_at()
        return self.codec.get("holds", bits, memory)


def lanes_of(vector: case.Vector) -> Lanes:
    return tuple(vector[k] for k in range(vector.count.low))


def base_pointer(codec: Codec, offset: int = 0) -> Lanes:
    """To a byte of the mode's own memory."""
    is_window = codec.format.is_global or codec.modes == flags.GLOBAL
    blocks = (
        unknown(f"start of {memory_of(codec.modes)}", 1, mask(codec.format.step - 10)) if is_window else FALSE
    )
    return lanes_of(codec.build(blocks * _VARIABLE_ALIGNMENT, offset, _WORD))


def buffer_start(run: Run, memory: int, index: Formula) -> Formula:
    """Of what a descriptor names. A program that never reads it was lowered for descriptors that have none."""
    return unknown(f"start of buffer {memory}", 0, _WORD, index) if run.world.displaces else FALSE


def buffer_size(memory: int, index: Formula) -> Formula:
    return unknown(f"size of buffer {memory}", 0, _WORD, index)


def descriptor(run: Run, codec: Codec, resource: Sequence[Formula]) -> Lanes:
    base = unknown(f"descriptor {codec.modes} {len(resource)}", 0, mask(64), *resource)
    if codec.format.kind == "indexed":
        base = codec.get("index", codec.build(base, 0))
    start = buffer_start(run, codec.modes, base) if codec.format.has_buffers else FALSE
    return lanes_of(codec.build(base, start, buffer_size(codec.modes, base)))


def of_variable(run: Run, codec: Codec, variable: Variable) -> Pointer:
    if variable.mode in (flags.UBO, flags.SSBO):
        origin = descriptor(run, codec, any_value(f"binding {variable.binding}", 32, 1).numbers)
        return Pointer(codec, variable.type, origin, states_alignment=True)
    origin = base_pointer(codec, variable.driver_location or 0)
    return Pointer(codec, variable.type, origin, variable=variable, states_alignment=True)


def as_value(run: Run, pointer: Pointer) -> Value:
    run.require(every(pointer.is_a_value, _keeps_its_tag(pointer)), "use a pointer that has left its memory")
    return Value(
        pointer.codec.format.bits, tuple(Lane(x, pointer.has_wrapped) for x in lanes_of(pointer.bits_at()))
    )


def _keeps_its_tag(pointer: Pointer) -> Formula:
    if pointer.codec.format.kind != "tagged":
        return TRUE
    return every(*(equal(pointer.lies_in(x), pointer.lies_in(x, at_origin=True)) for x in MEMORIES))


def with_alignment(pointer: Pointer, multiple: int, remainder: int) -> Pointer:
    is_kept = _is_multiple(_address(pointer, 0) - remainder, multiple)
    return replace(pointer, states_alignment=True, is_sound=every(pointer.is_sound, is_kept))


def _is_multiple(address: Formula, of: int) -> Formula:
    return negated(wrap(address, of.bit_length() - 1))


def _address(pointer: Pointer, past: int) -> Formula:
    codec, bits = pointer.codec, pointer.bits_at(past)
    if codec.format.is_numeric:
        return codec.get("address", bits)
    return codec.get("offset", bits) + (codec.get("base", bits) if codec.is_global else 0)


def field(pointer: Pointer, type_: Type, offset: int) -> Pointer:
    return replace(pointer, type=type_, moved=pointer.moved + offset, stride=0)


def neighbour(pointer: Pointer, index: Formula, bits: int) -> Pointer:
    return replace(pointer, moved=pointer.moved + signed(index, bits) * pointer.stride)


def element(run: Run, pointer: Pointer, type_: Type, index: Formula, bits: int, in_bounds: bool) -> Pointer:
    stride, length, format_ = stride_of(pointer.type), length_of(pointer.type), pointer.codec.format
    distance, is_sound, is_a_value = signed(index, bits) * stride, TRUE, TRUE
    is_checked = format_.kind == "bounded" and pointer.modes & ~flags.TEMP
    if length and run.program.stage != "KERNEL" and not is_checked:
        is_sound = less(index, min(length, 1 << bits - 1))
    elif pointer.variable and pointer.modes & flags.TEMP:
        is_sound = at_most(magnitude(distance), mask(format_.step - 1))
    if in_bounds and format_.step > 32:
        is_a_value = every(at_most(0, distance), at_most(distance, _WORD))
    return replace(
        pointer, type=type_, moved=pointer.moved + distance, stride=stride,
        is_sound=every(pointer.is_sound, is_sound, is_a_value), is_a_value=every(pointer.is_a_value, is_a_value),
    )  # fmt: skip


def in_each_memory(run: Run, pointer: Pointer, access: Callable[[int], Value]) -> Value:
    """Runs the access for each memory that a generic pointer may lie in, under a test of its tag."""
    run.require(
        every(pointer.is_sound, _keeps_its_tag(pointer)), "index out of bounds, or promise a false alignment"
    )
    memories = [memory for memory in MEMORIES if memory & pointer.modes]
    if memories[1:] and not run.world.has_private_memory:
        memories = [memory for memory in memories if memory != flags.TEMP]
    if pointer.codec.format.kind != "tagged" or not memories:
        is_global = pointer.codec.is_global
        return access(flags.GLOBAL if is_global else memory_of(pointer.modes))

    def from_rung(position: int) -> Value:
        memory, lies_there = memories[position], pointer.lies_in(memories[position], at_origin=True)
        if memory != memories[-1]:
            return run.branch(lies_there, lambda: access(memory), lambda: from_rung(position + 1))
        run.require(lies_there, "use a generic pointer in the wrong memory")
        return access(memory)

    return from_rung(0)


def at_spot(
    run: Run, pointer: Pointer, memory: int, past: int, size: int, use: Callable[[Spot], Value], cut: Value
) -> Value:
    """Uses the scalar that lies `past` the pointer. Gives `cut` if a bounded format cuts it off."""
    codec, kind = pointer.codec, pointer.codec.format.kind
    # A vector does not wrap round, but a bounded format checks each scalar's own offset.
    moved, further = (past, 0) if kind == "bounded" else (0, past)
    bits, address = pointer.bits_at(moved), _address(pointer, moved) + further
    if not pointer.states_alignment:
        run.require(_is_multiple(address, size), "access a misaligned scalar")
    if pointer.variable and (whole := footprint(pointer.variable.type)):
        inside = at_most(wrap(pointer.moved + past, codec.format.step) + size, whole)
        run.require(inside, f"leave the variable {pointer.variable.name}")
    if memory == flags.GLOBAL:
        spot = Spot(memory, ANYWHERE, address, size, run.world.address_bits)
    else:
        buffer = codec.get("index", bits) if kind == "indexed" else FALSE
        spot = located(run, memory, buffer, codec.get("offset", bits) + further, size)._replace(
            variable=pointer.variable
        )
    if kind != "bounded":
        return use(spot)
    fits = at_most(codec.get("offset", bits) + size, codec.get("size", bits))
    return run.branch(fits, lambda: use(spot), lambda: cut)


def located(run: Run, memory: int, buffer: Formula, address: Formula, size: int) -> Spot:
    """A's scalars lie inside their buffers. That B's do follows if they are among A's."""
    if memory == flags.GLOBAL:
        return Spot(memory, ANYWHERE, address, size, run.world.address_bits)
    if memory not in (flags.UBO, flags.SSBO):
        return Spot(memory, buffer, address, size)
    start, end = buffer_start(run, memory, buffer), buffer_size(memory, buffer)
    if run.is_source:
        run.facts.add(every(at_most(start, address), at_most(address + size, end)), run.path)
    return Spot(flags.GLOBAL if memory == flags.SSBO else memory, buffer, address, size, room=(start, end))


def _lane_stride(type_: Type, unit: int) -> int:
    return type_.stride if isinstance(type_, Vector) and type_.stride else unit


def load(run: Run, pointer: Pointer, bits: int, count: int, access: int) -> Value:
    unit = scalar_size(bits)
    stride = _lane_stride(pointer.type, unit)
    access |= UNCHANGING * (not pointer.modes & ~flags.READ_ONLY)

    def lane(memory: int, k: int) -> Formula:
        def use(spot: Spot) -> Value:
            return value_of(bits, [accesses.load(run, spot, access, k)])

        (number,) = at_spot(run, pointer, memory, k * stride, unit, use, value_of(bits, [0])).numbers
        return truth(number) if bits == 1 else number

    return in_each_memory(
        run, pointer, lambda memory: value_of(bits, [lane(memory, k) for k in range(count)])
    )


def store(run: Run, pointer: Pointer, bits: int, numbers: Lanes, wrmask: int, access: int) -> Value:
    unit = scalar_size(bits)
    stride = _lane_stride(pointer.type, unit)
    if (
        bits == 1
        and pointer.codec.format.kind != "tagged"
        and pointer.modes != memory_of(pointer.modes) & pointer.modes
    ):
        raise run.unmodelled("a boolean behind a generic pointer without a tag")

    def lane(memory: int, k: int) -> None:
        true = stored_true(memory if pointer.codec.format.kind == "tagged" else pointer.modes)

        def use(spot: Spot) -> Value:
            accesses.store(run, spot, access, select(numbers[k], true, 0) if bits == 1 else numbers[k])
            return NOTHING

        at_spot(run, pointer, memory, k * stride, unit, use, NOTHING)

    def all_lanes(memory: int) -> Value:
        for k in range(len(numbers)):
            if wrmask >> k & 1:
                lane(memory, k)
        return NOTHING

    return in_each_memory(run, pointer, all_lanes)


def update(run: Run, pointer: Pointer, bits: int, op: str, data: Lanes, access: int) -> Value:
    def use(spot: Spot) -> Value:
        return value_of(bits, [accesses.update(run, spot, access, op, data)])

    zero = value_of(bits, [0])
    return in_each_memory(run, pointer, lambda memory: at_spot(run, pointer, memory, 0, bits // 8, use, zero))


def mode_is(run: Run, pointer: Pointer, asked: int) -> Formula:
    if not pointer.modes & ~asked or not pointer.modes & asked:
        return lift(bool(pointer.modes & asked))
    if pointer.codec.format.kind != "tagged":
        return address_is_in(asked, as_value(run, pointer).numbers)
    run.require(_keeps_its_tag(pointer), "use a pointer that has left its memory")
    return some(*(pointer.lies_in(x, at_origin=True) for x in MEMORIES if x & asked))


def address_is_in(modes: int, address: Lanes) -> Formula:
    return unknown(f"lies in {modes} {len(address)}", 0, 1, *address)


def array_length(pointer: Pointer) -> Formula:
    codec, bits = pointer.codec, pointer.bits_at()
    is_indexed = codec.format.kind == "indexed"
    size = buffer_size(codec.modes, codec.get("index", bits)) if is_indexed else codec.get("size", bits)
    return quotient(maximum(size - codec.get("offset", bits), 0), stride_of(pointer.type))
