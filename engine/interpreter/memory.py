"""Sparse memory: objects of any size, and the address spaces that they lie in."""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from nirsat.engine.cases.case import ARBITRARY
from nirsat.engine.ir.flags import CONSTANT, PUSH_CONST, SHADER_IN, TEMP, UBO, UNIFORM
from nirsat.engine.ir.program import Instr

PAGE = 256
READ_ONLY = UBO | PUSH_CONST | CONSTANT | UNIFORM | SHADER_IN

_BYTES = [struct.Struct(f"{size}s") for size in range(PAGE + 1)]  # these move bytes faster than slices do

Pages: TypeAlias = dict[int, bytearray]
SpaceKey: TypeAlias = tuple[int, int]  # a memory, and a buffer's index in it or 0
Location: TypeAlias = tuple[SpaceKey, int]  # with an address


class Reader(NamedTuple):
    instr: Instr
    unit: int  # the bytes of each of its scalars
    first_lane: int = 0


class Transfer(NamedTuple):
    """A read or a write, as a tracer sees it."""

    object: Object
    offset: int
    size: int
    old: bytes | None = None  # None for a read


class Undefined(Exception):
    """The program did something whose outcome is not defined."""


class OutOfFuel(Exception):
    """The dispatch has used all the steps that it was allowed."""


@cache
def lanes_format(bits: int, count: int) -> struct.Struct:
    return struct.Struct(f"<{count}{ {8: 'B', 16: 'H', 32: 'I', 64: 'Q'}[bits] }")


@cache
def page_of(byte: int) -> bytearray:
    """It is shared, so nobody may change it."""
    return bytearray([byte]) * PAGE


_ZEROS, _BLANK = page_of(0), page_of(ARBITRARY)


def flipped(data: bytes | bytearray, bits: int) -> bytearray:
    return bytearray((int.from_bytes(data, "little") ^ bits).to_bytes(len(data), "little"))


class Object:
    """A buffer, an image's texels, or all of one memory's variables.

    Writes go to `pages`, so that a workgroup or an invocation gets its own copy by having its own pages.
    """

    def __init__(self, name: str, mode: int, size: int) -> None:
        self.name = name
        self.mode = mode
        self.size = size
        self.private = mode & TEMP != 0
        self.writable = not mode & READ_ONLY
        self.blank = _ZEROS if self.private else _BLANK
        self.outside = 0  # of an image: the bits that are flipped in what is read beyond its extent
        self.initial: Pages = {}  # what the case gave it
        self.pages: Pages = {}
        self.transfers: list[Transfer] | None = None  # where a tracer wants them

    def read(self, offset: int, size: int, reader: Reader | None = None) -> bytearray:
        """`reader` lets a subclass make up the content that suits it."""
        if self.transfers is not None:
            self.transfers.append(Transfer(self, offset, size))
        return self._get(offset, size)

    def load(self, offset: int, lanes: struct.Struct, reader: Reader) -> tuple[int, ...]:
        """What `read` gives, unpacked. Where nobody watches, the bytes need not be copied first."""
        if self.transfers is None and type(self) is Object:
            number = offset // PAGE
            page = self.pages.get(number) or self.initial.get(number) or self.blank
            try:
                return lanes.unpack_from(page, offset % PAGE)
            except struct.error:  # it runs on into the next page
                pass
        return lanes.unpack(self.read(offset, lanes.size, reader))

    def write(self, offset: int, data: bytes) -> bytes:
        """Returns the bytes that were there."""
        number, start, size = offset // PAGE, offset % PAGE, len(data)
        if start + size <= PAGE:
            if not (page := self.pages.get(number)):
                page = self.pages[number] = (self.initial.get(number) or self.blank).copy()
            span = _BYTES[size]
            old: bytes = span.unpack_from(page, start)[0]
            span.pack_into(page, start, data)
        else:
            old = bytes(self._get(offset, size))
            self._put(self.pages, offset, data)
        if self.transfers is not None:
            self.transfers.append(Transfer(self, offset, size, old))
        return old

    def preset(self, offset: int, data: bytes) -> None:
        self._put(self.initial, offset, data)

    def overwrite(self, offset: int, data: bytes) -> None:
        """Presets bytes while the program runs."""
        self._put(self.initial, offset, data)
        if offset // PAGE in self.pages or (offset + len(data)) // PAGE in self.pages:
            self._put(self.pages, offset, data)

    def flip(self, bits: int) -> None:
        """Changes these bits of every page, as another shader's stores might."""
        self.blank = flipped(self.blank, bits)
        for pages in self.initial, self.pages:
            pages.update({number: flipped(page, bits) for number, page in pages.items()})

    def touched(self) -> Iterator[range]:
        """The byte ranges outside which the object is blank."""
        for number in sorted(self.initial.keys() | self.pages.keys()):
            yield range(number * PAGE, min(self.size, (number + 1) * PAGE))

    def _get(self, offset: int, size: int) -> bytearray:
        number, start = offset // PAGE, offset % PAGE
        data = (self.pages.get(number) or self.initial.get(number) or self.blank)[start : start + size]
        while start + size > PAGE:
            number, start = number + 1, start - PAGE
            data += (self.pages.get(number) or self.initial.get(number) or self.blank)[: start + size]
        return data

    def _put(self, pages: Pages, offset: int, data: bytes) -> None:
        number, start, size = offset // PAGE, offset % PAGE, len(data)
        if start + size > PAGE:
            for a, b in pairwise([0, *range(PAGE - start, size, PAGE), size]):
                self._put(pages, offset + a, data[a:b])
            return
        if not (page := pages.get(number)):
            page = pages[number] = (self.initial.get(number) or self.blank).copy()
        _BYTES[size].pack_into(page, start, data)


MakeObject: TypeAlias = Callable[[str, int, int], Object]  # from its name, mode and size

_BELOW_ALL = 0, 0, Object("nothing", 0, 0)


class Space:
    """Addresses, of which only those inside an object may be accessed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.starts: list[int] = []
        self.spans = [_BELOW_ALL]  # start, end and object, by the number of starts up to an address

    def add(self, start: int, placed: Object) -> bool:
        """False if the object would overlap another."""
        starts, end = self.starts, start + placed.size
        position = bisect_right(starts, start)
        if self.spans[position][1] > start or (position < len(starts) and end > starts[position]):
            return False
        starts.insert(position, start)
        self.spans.insert(position + 1, (start, end, placed))
        return True

    def end(self) -> int:
        """Of a buffer's space, which holds only that buffer."""
        if not self.starts:
            raise Undefined(self.name)
        return self.spans[1][1]

    def find(self, address: int, size: int) -> tuple[Object, int]:
        start, end, found = self.spans[bisect_right(self.starts, address)]
        if address + size > end:
            raise self.outside(address, size)
        return found, address - start

    def outside(self, address: int, size: int) -> Undefined:
        start, _, found = span = self.spans[bisect_right(self.starts, address)]
        if span is _BELOW_ALL:
            return Undefined(f"out of bounds: nothing lies at {address:#x} in {self.name}")
        return Undefined(
            f"out of bounds: {size} bytes at offset {address - start} of {found.name}, which has {found.size}"
        )
