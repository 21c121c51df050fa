"""The bytes that stores have left at known offsets. A store makes a new version, which shares most with the old."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nirsat.engine.smt.formulas import Formula

_PAGE = 256  # bytes


class Byte(NamedTuple):
    of: Formula
    position: int


class Cells(Mapping[int, Byte]):
    """By offset. No page is empty, and none changes once it is made."""

    def __init__(self, pages: Mapping[int, dict[int, Byte]]) -> None:
        self._pages = dict(pages)

    @classmethod
    def of(cls, cells: Iterable[tuple[int, Byte]]) -> Cells:
        pages: dict[int, dict[int, Byte]] = {}
        for offset, byte in cells:
            pages.setdefault(offset // _PAGE, {})[offset] = byte
        return cls(pages)

    def __getitem__(self, offset: int) -> Byte:
        return self._pages[offset // _PAGE][offset]

    def __iter__(self) -> Iterator[int]:
        return (offset for page in self._pages.values() for offset in page)

    def __len__(self) -> int:
        return sum(map(len, self._pages.values()))

    def __bool__(self) -> bool:
        return bool(self._pages)

    def __or__(self, later: Cells) -> Cells:
        if not self:
            return later
        both = {number: self._pages.get(number, {}) | page for number, page in later._pages.items()}
        return Cells(self._pages | both)

    def without(self, others: Cells) -> Cells:
        """The same object, if it has none of their offsets."""
        if not any(offset in self for offset in others):
            return self
        rest = Cells(self._pages)
        for number, dropped in others._pages.items():
            page = rest._pages.pop(number, {})
            if kept := {offset: byte for offset, byte in page.items() if offset not in dropped}:
                rest._pages[number] = kept
        return rest

    def differing(self, other: Cells) -> list[int]:
        """The offsets, in order."""
        found: list[int] = []
        for number in self._pages.keys() | other._pages.keys():
            a, b = self._pages.get(number, {}), other._pages.get(number, {})
            if a is not b:
                found += (offset for offset in a.keys() | b.keys() if a.get(offset) != b.get(offset))
        return sorted(found)


NO_CELLS = Cells({})
