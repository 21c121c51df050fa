"""The state of one dispatch, and the accesses that every kind of instruction comes down to."""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from struct import Struct
from typing import Literal, TypeAlias, TypeVar

from nirsat.engine.cases.grid import Grid, Triple
from nirsat.engine.cases.samplers import Sampler
from nirsat.engine.interpreter.alu import Lanes, atomic_update
from nirsat.engine.interpreter.effects import Access, Effect, End, Event, Invention, Manner, Ordered, Write
from nirsat.engine.interpreter.memory import (
    Location,
    MakeObject,
    Object,
    OutOfFuel,
    Pages,
    Reader,
    Space,
    SpaceKey,
    Transfer,
    Undefined,
    lanes_format,
)
from nirsat.engine.interpreter.samples import Samples
from nirsat.engine.interpreter.texels import Image
from nirsat.engine.ir.flags import (
    ADDRESSED_MODES,
    ATOMIC,
    MODES,
    ORDERED,
    PUSH_CONST,
    SHADER_IN,
    SHADER_OUT,
    SHARED,
    SSBO,
    TEMP,
    UBO,
    UNIFORM,
    VOLATILE,
    WATCHED,
)
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Index, Instr
from nirsat.engine.support.errors import NirsatError, unknown

_new = tuple.__new__  # makes a named tuple in half the time that its own constructor takes

T = TypeVar("T")
Width: TypeAlias = tuple[int, int]  # bits and components


SYSTEM = MODES["system"]  # the memory of the hardware's own buffers, which are numbered
RING = "ring "  # and its number

# A case may state invented results. Each has room for 16 lanes, at a place that its operands choose.
RESULTS, RESULT_ROOM = "the invented results", 128

REGISTERS = "the registers"
LEAST_PUSH_CONSTANTS = 256  # bytes

# Effects and messages know an object by its name.
_PLAINER = {
    "temp": "private",
    "uniform": "kernel argument",
    "push_const": "push constant",
    "shader_call_data": "ray payload",
    "ray_hit_attrib": "hit attribute",
}
MEMORY_NAMES = {modes: f"{_PLAINER.get(name, name)} memory" for name, modes in ADDRESSED_MODES.items()}
SLOT_NAMES = {SHADER_IN: "the inputs", SHADER_OUT: "the outputs", UNIFORM: "the uniform slots"}
OUTPUTS = SLOT_NAMES[SHADER_OUT]


def stored_true(memory: int) -> int:
    """A true boolean's bits: all ones where only the program sees them, and 1 where the host may."""
    return 1 if memory & ~(SHARED | TEMP) else mask(32)


def memory_of(mode: int) -> int:
    """The entry of `ADDRESSED_MODES` that a mode belongs to, or 0."""
    return next((modes for modes in ADDRESSED_MODES.values() if modes & mode), 0)


@dataclass(slots=True)
class Site:
    """One use of an operation: an instruction, or a step in an instruction's meaning."""

    op: str
    operands: tuple[Width | None, ...]  # None: a deref
    bits: int
    components: int
    indices: Mapping[str, Index]
    instr: Instr

    def number(self, index: str) -> int:
        return int(self.indices.get(index, 0))

    def manner(self, index: str = "access") -> Manner:
        promised = math.gcd(self.number("align_mul"), self.number("align_offset"))
        return Manner(
            self.instr, self.number(index), promised or 1 << 32, str(self.indices.get("format", "none"))
        )

    def width(self, operand: int) -> Width:
        width = self.operands[operand]
        assert width is not None
        return width


@dataclass(slots=True)
class Query:
    number: int
    ray: Mapping[str, Lanes]  # the operands that initialised it
    steps: int = 0
    candidates: int = 0


class Invocation:
    def __init__(self, group: Triple, index: int, local_id: Triple) -> None:
        self.index, self.local_id, self.who = index, local_id, _new(End, (group, index))
        self.helper = False
        self.pages: Sequence[tuple[Object, Pages]] = ()  # of each private object
        self.answer: Lanes = ()  # to the subgroup operation that it waited for
        self.to_print: list[tuple[int, Lanes]] = []  # printf's arguments, with their bits
        self.shader_calls = 0  # rays, queries, callable shaders and reported intersections so far
        self.queries: dict[Lanes, Query] = {}  # by address


class _Slots(dict[int, Object]):
    """By mode: inputs, outputs and loose uniforms. Each is made when it is first needed."""

    make: Callable[[int], Object]

    def __missing__(self, mode: int) -> Object:
        made = self[mode] = self.make(mode)
        return made


_NO_GRID, _NOBODY = Grid(), Invocation((0, 0, 0), 0, (0, 0, 0))  # until a case is bound


class Machine:
    """Compiled code keeps the one machine that it was made for; `reset` readies it for a dispatch."""

    # Python is slow to find an attribute among more than thirty, unless they are slots.
    __slots__ = (
        "_make", "_results", "accesses", "any_value", "decided", "descriptors", "effects", "fuel", "grid", "group",
        "has_placed_slots", "has_registers", "has_whole_words", "images", "invented",
        "invocation", "is_in_step", "kept", "modes", "notes_accesses", "open_to_callees", "opened", "per_group",
        "polled", "printed", "private", "probes", "registers", "ring", "samplers", "samples", "seed", "slots",
        "spaces", "system", "textures", "transfers", "turns", "undefined",
    )  # fmt: skip

    def __init__(self) -> None:
        self.transfers: list[Transfer] | None = None  # a tracer's, for every object
        self.any_value: Callable[[int, int], int] | None = (
            None  # a tracer's, in place of an undefined lane of so many bits
        )
        self.notes_accesses = False
        self.is_in_step = False  # whether an atomic waits for its subgroup
        self.samples = Samples()  # may be shared with another program's machine
        self.has_whole_words = False  # a 32-bit access may run past the end of its object
        self.has_registers = False
        self.registers = Object(REGISTERS, TEMP, 0)
        self.has_placed_slots = False  # inputs and outputs lie in other memories
        self.kept: list[object] = []  # for each steady call in the code: its result in this dispatch, or None
        self.slots = _Slots()
        self.reset(Object)

    def reset(self, make: MakeObject) -> None:
        self.kept[:] = [None] * len(self.kept)
        self.slots.clear()
        self._make = make
        self._results: Object | None = None
        self.spaces: dict[SpaceKey, Space] = {}
        self.descriptors: dict[SpaceKey, Lanes] = {}  # the pointer to each buffer
        self.ring: Callable[[int], Object] | None = None  # by number, where the target has them
        self.images: dict[int, Image] = {}  # by number: the binding plus the array index
        self.textures: dict[int, Image] = {}
        self.samplers: dict[int, Sampler] = {}  # by number, or by a kernel argument's position
        self.system: Mapping[str, Lanes] = {}
        self.private: list[Object] = []
        self.per_group: list[Object] = []
        self.open_to_callees: list[Object] = []  # what a shader that this one calls may write
        self.modes: dict[str, int] = {}  # of the objects, by name
        self.seed: int | None = None
        self.undefined = 0  # the bits of an undefined value
        self.opened: set[Instr] = set()  # those whose result was open; only known where `undefined` is not 0
        self.invented: list[Invention] = []
        self.accesses: list[Access] = []
        self.decided: set[tuple[Instr, int]] = set()  # of the watched tests
        self.grid = _NO_GRID
        self.group: Triple = (0, 0, 0)
        self.invocation = _NOBODY
        self.effects: list[Effect] = []
        self.printed = bytearray()
        self.turns: list[tuple[End, int]] = []  # each invocation that ran, and the effects before its turn
        self.probes: defaultdict[Instr, list[tuple[Lanes, ...]]] = defaultdict(list)
        self.fuel = 0
        self.polled = 0  # bytes read in a way that waits for others, since the invocation's turn began

    @property
    def results(self) -> Object:
        self._results = self._results or self._make(RESULTS, 0, RESULT_ROOM << 32)
        return self._results

    def undefined_lane(self, bits: int, usual: int = 0) -> int:
        lane = (usual ^ self.undefined) & mask(bits)
        return self.any_value(lane, bits) if self.any_value else lane

    def keep(self, position: int, result: T) -> T:
        if not self.notes_accesses:  # or else each load must be seen
            self.kept[position] = result
        return result

    def space(self, key: SpaceKey) -> Space:
        if known := self.spaces.get(key):
            return known
        memory, buffer = key
        if memory == SYSTEM:
            made = self.spaces[key] = Space(f"{RING}{buffer}")
            if self.ring:
                made.add(0, self.ring(buffer))
        elif buffer or memory & (UBO | SSBO):
            made = Space(f"{MEMORY_NAMES[memory]}: that buffer is not bound")
        else:
            made = self.spaces[key] = Space(MEMORY_NAMES[memory])
            if memory == PUSH_CONST:  # neither the program nor the case has declared any
                made.add(0, self._make(made.name, memory, LEAST_PUSH_CONSTANTS))
        return made

    def find(self, location: Location, size: int) -> tuple[Object, int]:
        return self.space(location[0]).find(location[1], size)

    def spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            raise OutOfFuel

    def event(self, name: str, *details: object) -> None:
        self.effects.append(_new(Event, (name, details)))

    def loader(
        self, lanes: Struct, manner: Manner, reader: Reader, is_padded: bool = False
    ) -> Callable[[Location], Lanes]:
        """A padded access may run on past its object's last byte."""
        needed, is_watched = 1 if is_padded else lanes.size, manner.flags & WATCHED

        def load(location: Location) -> Lanes:
            key, address = location
            space = self.spaces.get(key) or self.space(key)
            start, end, found = space.spans[bisect_right(space.starts, address)]  # `find`, without the call
            if address + needed > end:
                raise space.outside(address, needed)
            if is_watched or self.notes_accesses:
                self.note(manner, found, address - start, lanes.size, reader.unit)
            return found.load(address - start, lanes, reader)

        return load

    def storer(
        self, lanes: Struct, manner: Manner, unit: int, is_padded: bool = False
    ) -> Callable[[Location, Sequence[int]], None]:
        needed, is_ordered, pack = 1 if is_padded else lanes.size, manner.flags & ORDERED, lanes.pack

        def store(location: Location, value: Sequence[int]) -> None:
            key, address = location
            space = self.spaces.get(key) or self.space(key)
            start, end, found = space.spans[bisect_right(space.starts, address)]
            if address + needed > end:
                raise space.outside(address, needed)
            self.write(found, address - start, data := pack(*value))
            if is_ordered or self.notes_accesses:
                self.note(manner, found, address - start, len(data), unit, data, "store")

        return store

    def note(
        self,
        manner: Manner,
        of: Object,
        offset: int,
        size: int,
        unit: int,
        data: bytes = b"",
        action: Literal["load", "store", "update"] = "load",
    ) -> None:
        """Records what an access's flags ask for. `unit` is the size of its scalars."""
        if of.private or (data and self.invocation.helper):
            return
        if self.notes_accesses:
            who = self.group, self.invocation.index
            self.accesses.append(Access(manner, bool(data), of.name, offset, size, who))
        if not of.writable:
            return
        if action == "load" and manner.flags & WATCHED:
            self.polled += size
        if flags := manner.flags & ORDERED:
            grain = unit if flags & ATOMIC else min(unit, manner.alignment)
            self.effects += [
                Ordered(
                    action, flags, of.name, offset + at, min(unit, size - at), grain, data[at : at + unit]
                )
                for at in range(0, size, unit)
            ]

    def write(self, to: Object, offset: int, data: bytes) -> None:
        if to.private:
            to.write(offset, data)
        elif not to.writable:
            raise Undefined(f"{to.name} is read-only")
        elif not self.invocation.helper:
            self.effects.append(_new(Write, (to.name, offset, to.write(offset, data), data)))

    def lane_writer(self, mode: int, unit: int, count: int, past: int) -> Callable[[int | None, Lanes], None]:
        """For lanes that lie side by side in slots. Each is an effect of its own."""
        pack, split = lanes_format(8 * unit, count).pack, Struct(f"{unit}s" * count).unpack
        slots, lanes = self.slots, range(count)

        def write(start: int | None, value: Lanes) -> None:
            if start is None:
                return
            to, data, offset = slots[mode], pack(*value), start + past
            if count == 1 or to.private or not to.writable or self.invocation.helper:
                self.write(to, offset, data)
                return
            name, old, new, effects = to.name, split(to.write(offset, data)), split(data), self.effects
            for k in lanes:
                effects.append(_new(Write, (name, offset, old[k], new[k])))
                offset += unit

        return write

    def atomic(self, site: Site) -> Callable[[Object, int, Sequence[Lanes]], Lanes]:
        """The read, update and write of the site's `atomic_op`, at an offset of an object."""
        name = str(site.indices["atomic_op"])
        update = atomic_update(name, site.bits)
        if update is None:
            raise unknown("atomic_op", name, [])
        if name.endswith("cmpxchg") != site.op.endswith("swap"):
            raise NirsatError(f"{site.op} cannot have atomic_op={name}")
        lanes, reader = lanes_format(site.bits, site.components), Reader(site.instr, site.bits // 8)
        manner = site.manner()._replace(flags=site.number("access") & ~VOLATILE | ATOMIC)

        def apply(on: Object, offset: int, operands: Sequence[Lanes]) -> Lanes:
            old = on.load(offset, lanes, reader)
            self.write(on, offset, new := lanes.pack(*map(update, old, *operands)))
            if name == "cmpxchg" and all(map(operator.ne, old, operands[0])):  # it has only read
                self.note(manner, on, offset, lanes.size, site.bits // 8)
            elif not on.private:
                self.polled += lanes.size
                self.note(manner, on, offset, lanes.size, site.bits // 8, new, "update")
            return old

        return apply
