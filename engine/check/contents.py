"""Memory content that is made up as the program reads it, to suit what the reader does with it."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from nirsat.engine.check.lazy import Key, LazyObject
from nirsat.engine.check.roles import Lane, Roles
from nirsat.engine.check.scenes import POINTEE_KINDS
from nirsat.engine.interpreter.binding import ALIGNMENT, Binding
from nirsat.engine.interpreter.machine import MEMORY_NAMES
from nirsat.engine.interpreter.memory import Object
from nirsat.engine.ir.flags import (
    ACCESS,
    CONSTANT,
    GLOBAL,
    PUSH_CONST,
    SHADER_OUT,
    SHARED,
    TEMP,
    UBO,
    UNIFORM,
)
from nirsat.engine.ir.floats import FRACTION_BITS, encoder
from nirsat.engine.ir.hard_numbers import edgy_float, edgy_integer
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr

_NO_ALIASES = ACCESS["restrict"] | ACCESS["reorderable"] | ACCESS["readonly"]
_TAME_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 1e4)

# The chance that a value is of this kind.
_COMPARED_POINTER, _COMPARED_INTEGER = 0.25, 0.4  # one that the program compares it with
_SPECIAL_FLOAT, _SIGNED_FLOAT = 0.03, 0.25  # the second includes the first
_LONG_FLOAT = 0.5  # it has all its digits, so that arithmetic on it rounds

# The small integers that steer a program, from most to least likely to keep it defined.
PALETTES = (
    (0,),
    (1,),
    (0, 1),
    (0, 1, 2, 3),
    (1, 2, 3, 4),
    (0, 1, 1, 2, 3, 4, 5, 7, 8),
    (1, 2, 4, 8, 16, 32),
    (0, 1, 2, 4, 8, 16, 32, 33, 64, 128, 256),
)
RICH_PALETTES = ((2, 3), (2, 3, 5, 7), (3, 4, 5, 6, 7, 9, 11, 13), (4, 8, 12, 20, 24))


class Target(NamedTuple):
    """Where a pointer points."""

    arg: int
    offset: int


class Cell(NamedTuple):
    """One scalar or pointer of an input."""

    value: int | Target
    size: int
    reader: Instr
    is_float: bool = False
    lane: int = 0


@dataclass(frozen=True, slots=True)
class Style:
    palette: tuple[int, ...] = (0,)
    daring: float = 0  # how often to try a boundary, a null or a barely aligned pointer
    plain: bool = False  # zero even for values that steer nothing
    edgy: float = 0  # how often data is a boundary, a special float, or next to other data
    tame: bool = False  # only floats that every device computes with alike


class Contents:
    """`kept` are cells of an earlier input, to be used again where the program reads them.

    `first` is another program's, on the same input: this one then adds only what that did not read.
    """

    def __init__(
        self,
        roles: Roles,
        random: Random,
        style: Style,
        kept: dict[Key, Cell],
        makes_shared: bool = True,
        first: Contents | None = None,
    ) -> None:
        preset = (TEMP, CONSTANT, GLOBAL) if makes_shared else (TEMP, CONSTANT, GLOBAL, SHARED)
        self.left_alone = {MEMORY_NAMES[memory] for memory in preset}  # the program gives these their content
        self.roles, self.random, self.style, self.kept = roles, random, style, kept
        self.noise = Random(random.getrandbits(32))  # for data, which must not disturb what steers
        self.cells: dict[Key, Cell] = {}
        self.objects: dict[str, LazyObject] = {}
        self.binding: Binding | None = None
        self.first = first
        self._earlier: defaultdict[tuple[int, bool], list[int]] = defaultdict(list)  # by width and sort
        self._counts: Counter[Lane] = Counter()
        self._pointed = [cell.value.arg for cell in kept.values() if isinstance(cell.value, Target)]

    def make_object(self, name: str, mode: int, size: int) -> Object:
        if mode == SHADER_OUT or name in self.left_alone:
            return Object(name, mode, size)
        self.objects[name] = LazyObject(
            name, mode, size, self.content, self.first.objects.get(name) if self.first else None
        )
        return self.objects[name]

    @property
    def parameters(self) -> set[str]:
        """The names of the objects that hold them."""
        return {name for name, each in self.objects.items() if each.mode & (UNIFORM | PUSH_CONST | UBO)}

    def has_strayed(self) -> bool:
        """Whether it has gone beyond the part of a buffer that the first program used, where a case ends it."""
        assert self.first is not None
        for name, own in self.objects.items():
            if own.mode in POINTEE_KINDS and own.known and name.startswith("argument"):
                used = self.first.objects[name].known
                if not used or min(own.known) < min(used) or max(own.known) > max(used):
                    return True
        return False

    @cached_property
    def _kept_in_order(self) -> dict[Lane, list[Cell]]:
        found = defaultdict(list)
        for cell in self.kept.values():
            found[cell.reader, cell.lane].append(cell)
        return found

    def _moved(self, lane: Lane) -> Cell | None:
        """What this load read at this point before, so that a number follows when its address changes."""
        earlier, count = self._kept_in_order.get(lane, ()), self._counts[lane]
        return earlier[count] if count < len(earlier) and isinstance(earlier[count].value, int) else None

    def content(self, key: Key, size: int, lane: Lane, room: int) -> bytes:
        """From `size` to `room` bytes: a pointer may be wider than the load of its first half."""
        assert self.binding is not None
        cell = self.kept.get(key) or (self._moved(lane) if self.kept else None)
        if cell is None or not size <= cell.size <= room:
            cell = self._pointer(lane, size, room) or self._scalar(lane, size)
        elif (cell.reader, cell.lane) != lane:
            cell = Cell(cell.value, cell.size, lane[0], cell.is_float, lane[1])
        self.cells[key] = cell
        self._counts[lane] += 1
        if isinstance(cell.value, Target):
            return self.binding.pointer(*cell.value)
        return cell.value.to_bytes(cell.size, "little")

    def _pointer(self, lane: Lane, size: int, room: int) -> Cell | None:
        assert self.binding is not None
        random, args, modes = self.random, self.binding.case.args, self.roles.pointers.get(lane, 0)
        pools = {
            memory: pool
            for memory, kind in POINTEE_KINDS.items()
            if memory & modes and (pool := [k for k, argument in enumerate(args) if argument.kind == kind])
        }
        if not pools:
            return None
        memory = random.choice(list(pools))
        width = self.binding.codecs.of(memory).size
        if not size <= width <= room:
            return None
        if lane in self.roles.compared and (self.style.plain or random.random() > 1 - _COMPARED_POINTER):
            return Cell(
                random.choice(self.roles.compared[lane]) & mask(8 * width), width, lane[0], False, lane[1]
            )
        arg = min(pools[memory], key=self._pointed.count)
        # From the middle on, so that negative indices work, and apart from other pointers into the object.
        offset = args[arg].count // 1024 * (512 + self._pointed.count(arg) % 256)
        offset -= offset % ALIGNMENT
        if random.random() > 1 - self.style.daring:
            offset += random.choice((4, 8, 16, 48, 1, *(1, 2, 3) * self.roles.allows_odd_addresses))
            if memory == GLOBAL and (shared := self._may_share(lane, pools[memory])):
                arg = random.choice((arg, random.choice(shared)))
        self._pointed.append(arg)
        return Cell(Target(arg, offset), width, lane[0], False, lane[1])

    def in_place(self, random: Random) -> dict[Key, Cell]:
        """Its cells, with one pointer made equal to another. Empty if no two may point into one buffer."""
        assert self.binding is not None
        args = self.binding.case.args
        pointers = [
            key
            for key, cell in self.cells.items()
            if isinstance(cell.value, Target)
            and args[cell.value.arg].kind == POINTEE_KINDS[GLOBAL]
            and self.roles.pointers.get((cell.reader, cell.lane), 0) & GLOBAL
            and self._may_share((cell.reader, cell.lane), [cell.value.arg])
        ]
        if len(pointers) < 2:
            return {}
        moved, other = random.sample(pointers, 2)
        return self.cells | {moved: self.cells[moved]._replace(value=self.cells[other].value)}

    def _may_share(self, lane: Lane, pool: list[int]) -> list[int]:
        """The buffers that this pointer may point into although another one does."""
        restricted = self.roles.restricted
        if lane in restricted or any(i.number("access") & _NO_ALIASES for i in self.roles.instrs):
            return []
        cells = (*self.kept.values(), *self.cells.values())
        owned = [cell.value for cell in cells if (cell.reader, cell.lane) in restricted]
        return [arg for arg in pool if not any(isinstance(x, Target) and x.arg == arg for x in owned)]

    def _scalar(self, lane: Lane, size: int) -> Cell:
        bits, steers = 8 * size, lane[0] in self.roles.steering
        is_float = bits > 8 and self.roles.is_float(lane)
        random, earlier = self.random if steers else self.noise, self._earlier[bits, is_float]
        is_edgy = self.style.edgy and self.noise.random() < self.style.edgy
        if self.style.plain:
            value = 0
        elif is_float:
            is_wild = is_edgy and not self.style.tame
            value = edgy_float(bits, self.noise, earlier) if is_wild else self._real(bits, random)
        elif steers:
            value = self._integer(lane, bits) & mask(bits)
        else:
            value = edgy_integer(bits, random, earlier) if is_edgy else random.getrandbits(bits)
        earlier.append(value)
        return Cell(value, size, lane[0], is_float, lane[1])

    def _real(self, bits: int, random: Random) -> int:
        roll = random.random()
        if roll > 1 - _SPECIAL_FLOAT - self.style.daring / 4:
            return encoder(bits)(random.choice(_TAME_FLOATS))
        if roll > 1 - _SIGNED_FLOAT:
            real = random.randrange(-2048, 2048) / 256
        else:
            real = random.randrange(1, 1024) / 1024 * max(1, random.choice(self.style.palette))
        is_long = real and not self.style.tame and random.random() < _LONG_FLOAT
        return encoder(bits)(real) | (random.getrandbits(FRACTION_BITS[bits] * 3 // 4) if is_long else 0)

    def _integer(self, lane: Lane, bits: int) -> int:
        random = self.random
        if random.random() > 1 - self.style.daring:
            # An index or offset that lands just short of a power of two, or just past it, once scaled.
            boundary = random.choice((0, 1 << min(bits - 1, 31), 1 << min(bits, 32)))
            boundary >>= random.choice((0, 0, 1, 2, 3, 4))
            near = boundary + random.randint(-4, 2)
            anywhere = random.getrandbits(random.randint(1, min(bits, 32)))
            return random.choice((near, anywhere))
        if (
            lane in self.roles.compared
            and len(self.style.palette) > 1
            and random.random() > 1 - _COMPARED_INTEGER
        ):
            return random.choice(self.roles.compared[lane]) + random.choice((0, 0, 1, -1))
        return random.choice(self.style.palette)
