"""What a memory holds: layers of stores on top of an unknown content.

Stores at constant distances from each other share a layer, in which their order and their sizes are forgotten.
So two programs that split, merge or reorder such stores, or drop dead ones, get the same `token`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.closure import leaves_first
from nirsat.engine.ir.integers import mask
from nirsat.engine.smt.formulas import FALSE, Formula, parts, reduced, total, unknown, wrap
from nirsat.engine.whole.cells import NO_CELLS, Byte, Cells
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.values import choice, token

_WORD = 4
_DEEPEST_OVERWRITE = 8  # layers


class Space(NamedTuple):
    """A memory, or one of its variables if A reaches that memory only through variables."""

    memory: int
    variable: str = ""


class Base(NamedTuple):
    """The part of an address that is not constant. Addresses count modulo 2^bits."""

    buffer: Formula
    start: Formula
    bits: int

    def at(self, offset: int) -> Formula:
        return wrap(self.start + offset, self.bits)

    def offsets(self, first: int, size: int) -> list[int]:
        return [first + k & mask(self.bits) for k in range(size)]


FIXED = Base(FALSE, FALSE, 32)  # of the constant addresses in private memory


def split_address(buffer: Formula, address: Formula, bits: int) -> tuple[Base, int]:
    polynomial = reduced(address, bits)
    offset, _ = parts(polynomial)
    return Base(buffer, polynomial - offset, bits), offset & mask(bits)


def _spread(value: Formula, offsets: Sequence[int]) -> Iterator[tuple[int, Byte]]:
    return ((offset, Byte(value, position)) for position, offset in enumerate(offsets))


def _assembled(cells: Sequence[Byte]) -> Formula:
    pieces, done = [], 0
    for (value, _), run in groupby(enumerate(cells), lambda each: (each[1].of, each[1].position - each[0])):
        size = len(list(run))
        pieces.append(wrap(value >> 8 * cells[done].position, 8 * size) << 8 * done)
        done += size
    return total(pieces)


@dataclass(eq=False)
class Unknown:
    token: Formula


@dataclass(eq=False)
class _Derived(ABC):
    """Most are only steps on the way to another, so a token is not made until it is asked for."""

    _token: Formula | None = field(default=None, init=False)

    @property
    def token(self) -> Formula:
        if self._token is None:
            for content in leaves_first(self._waiting(), _Derived._waiting):  # a stack may be very tall
                content._token = content._new_token()
            self._token = self._new_token()
        return self._token

    def _waiting(self) -> list[_Derived]:
        return [part for part in self._parts() if isinstance(part, _Derived) and part._token is None]

    @abstractmethod
    def _parts(self) -> Sequence[Content]: ...

    @abstractmethod
    def _new_token(self) -> Formula: ...


@dataclass(eq=False)
class Either(_Derived):
    condition: Formula
    then: Content
    otherwise: Content

    def _parts(self) -> Sequence[Content]:
        return self.then, self.otherwise

    def _new_token(self) -> Formula:
        return choice(self.condition, self.then.token, self.otherwise.token)


@dataclass(eq=False)
class Layer(_Derived):
    below: Content
    base: Base
    cells: Cells

    def _parts(self) -> Sequence[Content]:
        return [self.below]

    def words(self) -> Iterator[tuple[int, int]]:
        """The offset and size of each run of bytes that it has in a word."""
        runs = groupby(enumerate(sorted(self.cells)), lambda each: (each[1] // _WORD, each[1] - each[0]))
        for _, run in runs:
            offsets = [offset for _, offset in run]
            yield offsets[0], len(offsets)

    def _new_token(self) -> Formula:
        words = list(self.words())
        values = (_assembled([self.cells[first + k] for k in range(size)]) for first, size in words)
        shape = [(first - words[0][0], size) for first, size in words]
        return token(
            f"stored {shape}", self.below.token, self.base.buffer, self.base.at(words[0][0]), *values
        )


Content: TypeAlias = Unknown | Either | Layer


def narrowed(content: Content, path: Path) -> Content:
    while isinstance(content, Either) and (way := path.decides(content.condition)) is not None:
        content = content.then if way else content.otherwise
    return content


def layer_at(content: Content, base: Base) -> tuple[Content, Cells]:
    """What lies below the latest stores at this base, and those."""
    if isinstance(content, Layer) and content.base == base:
        return content.below, content.cells
    return content, NO_CELLS


def stored(content: Content, base: Base, offset: int, size: int, value: Formula) -> Content:
    cells = Cells.of(_spread(value, base.offsets(offset, size)))
    below, earlier = layer_at(_without(content, base, cells, _DEEPEST_OVERWRITE), base)
    return Layer(below, base, earlier | cells)


def _without(content: Content, base: Base, overwritten: Cells, depth: int) -> Content:
    if not (depth and isinstance(content, Layer)):
        return content
    below = _without(content.below, base, overwritten, depth - 1)
    cells = content.cells.without(overwritten) if content.base == base else content.cells
    if below is content.below and cells is content.cells:
        return content
    below, earlier = layer_at(below, content.base)
    return Layer(below, content.base, earlier | cells) if earlier or cells else below


class Loads:
    """Remembers what was read from each unknown content, so that a load of another size gets the same bytes."""

    def __init__(self) -> None:
        self._known: dict[tuple[Formula, Base], dict[int, Byte]] = {}

    def load(self, content: Content, base: Base, offset: int, size: int) -> Formula:
        below, cells = layer_at(content, base)
        offsets = base.offsets(offset, size)
        if all(at in cells for at in offsets):
            return _assembled([cells[at] for at in offsets])
        known = self._known.setdefault((below.token, base), {})
        for is_known, run in groupby(offsets, lambda at: at in known):
            if not is_known and (missing := list(run)):
                place = below.token, base.buffer, base.at(missing[0])
                value = unknown("loaded", 0, mask(8 * len(missing)), *place)
                known.update(_spread(value, missing))
        return _assembled([cells.get(at) or known[at] for at in offsets])

    def by_cell(self, condition: Formula, a: Content, b: Content, base: Base) -> Content | None:
        """The choice between two contents, made for each scalar, if they differ only at this base."""
        (below, in_a), (other, in_b) = layer_at(a, base), layer_at(b, base)
        if below is not other:
            return None
        chosen: list[tuple[int, Byte]] = []
        for offset, size in changed_scalars(in_a, in_b):
            value = choice(condition, *(self.load(side, base, offset, size) for side in (a, b)))
            chosen += _spread(value, base.offsets(offset, size))
        cells = in_a | Cells.of(chosen)
        return Layer(below, base, cells) if cells else below


def changed_scalars(a: Cells, b: Cells) -> list[tuple[int, int]]:
    """The offsets and sizes of the runs in which two layers differ."""

    def scalar(each: tuple[int, int]) -> tuple[object, ...]:
        position, offset = each
        starts = ((side[offset].of, offset - side[offset].position) for side in (a, b) if offset in side)
        return offset - position, *starts

    runs = ([offset for _, offset in run] for _, run in groupby(enumerate(a.differing(b)), scalar))
    return [(run[0], len(run)) for run in runs]
