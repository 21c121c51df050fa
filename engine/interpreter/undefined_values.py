"""Follows undefined values through a run, and tries others than the case's one byte can give.

With that byte, any two of them cancel, and none equals the number that it is compared with.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import count, islice
from random import Random
from typing import Any, TypeAlias

from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.dependence import Dependence, Source, Sources, marked, sources_of
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.memory import PAGE, Object
from nirsat.engine.interpreter.tracing import COPIES, PLAIN_LOADS, PLAIN_STORES
from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Kind
from nirsat.engine.ir.types import scalar_size

Choice: TypeAlias = Callable[[Hashable], int]  # of a value, by where it arises

_UNDEFINED = frozenset([Source("an undefined value")])
_COMPUTED = frozenset([Source("a result of one")])
_EQUALITIES = ("ieq", "ine", "feq", "fneu")
_FIRST = 0x4A3B2C1D_3F6E5D4C
_EDGES = (0, -1, 1, 0x7FFFFFFF, 0x80000000, 0x3F800000)
_MOST_WANTED, _SCATTERINGS = 12, 6
_IMAGE_PLACE = 3  # operands: the image, the coordinates and the sample


def _scattered(seed: int) -> Choice:
    return lambda place: Random(f"{seed} {place}").getrandbits(64)


def _always(value: int) -> Choice:
    return lambda place: value


def _bare(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_bare, value))
    return int(value) if sources_of(value) == _UNDEFINED else value


class UndefinedValues(Dependence):
    def __init__(self) -> None:
        super().__init__()
        self.counts = lambda invention: False
        self.choice: Choice | None = None  # without one, they are the case's
        self.machine.any_value = lambda usual, bits: self._value(next(self._serial), usual, bits)

    def reset(self) -> None:
        super().reset()
        self.steers = False  # whether one decided a branch or an address
        self._serial = count()
        self._wanted: dict[int, None] = {}  # the values that would have made a comparison's sides equal

    def choices(self) -> Iterator[None]:
        """Sets each choice in turn, for the caller to run. There is only one if it has no visible effect."""
        self.choice = _always(_FIRST)
        yield
        if self._shows():
            values = (*islice(self._wanted, _MOST_WANTED), *_EDGES)
            for self.choice in (*map(_scattered, range(_SCATTERINGS)), *map(_always, values)):
                yield

    def _shows(self) -> bool:
        in_bytes = any(note.sources for notes in self._history.values() for note in notes)
        return self.steers or in_bytes or any(modes & ~TEMP for modes, _ in self._doubts)

    def _value(self, place: Hashable, usual: int, bits: int) -> int:
        value = self.choice(place) & mask(bits) if self.choice else int(usual)
        return marked(value, _UNDEFINED | sources_of(usual))  # type: ignore[no-any-return]

    def _is_unwritten(self, of: Object, offset: int) -> bool:
        return of.private and offset not in self.shadow(of) and offset // PAGE not in of.initial

    def of_byte(self, of: Object, offset: int) -> Sources:
        sources = super().of_byte(of, offset)
        return sources | _UNDEFINED if self._is_unwritten(of, offset) else sources

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        traced = super().arithmetic(site, function)

        def computed(*lanes: int) -> int:
            result = traced(*lanes)
            if not sources_of(result) or site.op == "bcsel":
                return result
            if site.op in _EQUALITIES:
                self._want_equal(*sorted(lanes, key=lambda lane: bool(sources_of(lane))))
            return marked(result, _COMPUTED)  # type: ignore[no-any-return]

        return computed

    def _want_equal(self, goal: int, undefined: int) -> None:
        """The undefined side may be the value itself, or that with a number added or bits flipped."""
        gap = goal - undefined
        self._wanted |= dict.fromkeys([int(goal), _FIRST + gap, _FIRST - gap, _FIRST ^ goal ^ undefined])

    def enter(self, end: object, modes: int) -> None:
        self.steers = True
        super().enter(end, modes)

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        traced = super().around(site, function)
        if site.instr.kind is Kind.ALU or site.op in (*PLAIN_LOADS, *PLAIN_STORES, *COPIES):
            return traced
        # An image's unused coordinates are undefined, and must not taint all that follows.
        # An atomic's operands count, since a swap may happen for a single value.
        if "atomic" not in site.op:
            return lambda *arguments: traced(*_bare(arguments))
        place = _IMAGE_PLACE if "image" in site.op else 0
        return lambda *arguments: traced(*_bare(arguments[:place]), *arguments[place:])

    def _moved(self, site: Site, arguments: tuple[Any, ...], result: Any, given: Sources) -> Any:
        lanes, unit = super()._moved(site, arguments, result, given), scalar_size(site.bits)
        self.steers |= bool(given)
        of, start, size, _ = self.transfers[0]
        if not (self.choice and site.op in PLAIN_LOADS and size == unit * site.components):
            return lanes
        return tuple(
            self._value((of.name, at), lane, site.bits)
            if all(self._is_unwritten(of, at + k) for k in range(unit))
            else lane
            for at, lane in zip(range(start, start + size, unit), lanes, strict=True)
        )
