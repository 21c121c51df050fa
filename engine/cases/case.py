"""A case: one dispatch, with its arguments and what they should hold afterwards."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import TypeAlias

from nirsat.engine.ir.floats import decoder, encoder, from_integer, spacing
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.support.errors import NirsatError

Number: TypeAlias = int | float

TYPES = (*(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)), "f16", "f32", "f64")
_BITS = {name: int(name[1:]) for name in TYPES}
ARBITRARY = 0xCD  # what memory holds where nothing says otherwise


@dataclass(frozen=True, slots=True)
class StoredPointer:
    """At byte `at` goes the address of argument `arg`, plus `offset`."""

    at: int
    arg: int
    offset: int = 0


@dataclass(slots=True)
class Argument:
    """docs/running.md says which fields each kind has. Elements are keyed by position."""

    kind: str
    type: str = "u8"
    count: int = 0
    values: dict[int, int] = field(default_factory=dict)  # bit patterns
    expect: dict[int, Number] = field(default_factory=dict)
    tolerance: dict[str, float] = field(default_factory=dict)
    pointers: list[StoredPointer] = field(default_factory=list)
    address: int | None = None
    set: int = 0
    binding: int = 0
    index: int = 0
    arg: int = 0
    offset: int = 0
    location: int = 0
    extent: tuple[int, ...] = ()
    channels: int = 4
    samples: int = 1
    format: str = ""
    normalized: bool = False
    addressing: str = "none"
    filter: str = "nearest"

    @property
    def bits(self) -> int:
        return _BITS[self.type]

    @property
    def size(self) -> int:
        return self.count * _BITS[self.type] // 8

    @property
    def image_elements(self) -> int:
        """The count that an image's shape calls for."""
        return math.prod(self.extent) * self.channels * self.samples

    @property
    def encoding(self) -> str:
        """Of an image's channels: f, i, u, unorm or snorm. The format says it, or else the element type."""
        plain = re.fullmatch(r"(?:r|rg|rgb|rgba)(?:8|16|32|64)(f|i|ui|_snorm|)", self.format)
        if self.format and not plain:
            raise NirsatError(f"the image format '{self.format}' is not supported")
        if not plain or self.type[0] == "f":
            return self.type[0]
        return {"": "unorm", "_snorm": "snorm"}.get(plain[1], plain[1][:1])

    def pattern(self, number: Number) -> int:
        if self.type[0] != "f":
            return int(number) & mask(self.bits)
        if isinstance(number, int):
            return from_integer(number, self.bits)
        return encoder(self.bits)(number)

    def number(self, pattern: int) -> Number:
        if self.type[0] == "f":
            return decoder(self.bits)(pattern)
        return signed(pattern, self.bits) if self.type[0] == "i" else pattern

    def accepts(self, position: int, pattern: int) -> bool:
        """Whether a final element is the expected one. Any NaN equals any NaN, and -0 equals 0."""
        found, wanted = self.number(pattern), self.number(self.pattern(self.expect[position]))
        if found == wanted or (found != found and wanted != wanted):
            return True
        if not math.isfinite(wanted):
            return False
        step = spacing(wanted, self.bits) if self.type[0] == "f" else 1
        return abs(found - wanted) <= max(self.tolerance.get("abs", 0), self.tolerance.get("ulp", 0) * step)


@dataclass(slots=True)
class Case:
    id: int | str = 0
    entry: str | None = None
    formats: str = ""  # as for --format
    args: list[Argument] = field(default_factory=list)
    groups: tuple[int, ...] = ()
    global_size: tuple[int, ...] = ()
    local_size: tuple[int, ...] = ()
    global_offset: tuple[int, ...] = ()
    subgroup_size: int = 0  # 0: the default
    only_groups: list[tuple[int, ...]] | None = None
    only_invocations: list[int] | None = None
    system: dict[str, tuple[int, ...]] = field(default_factory=dict)
    seed: int | None = None  # asks for invented results, and selects them
    undefined: int = 0  # the byte that undefined values and uninitialised private memory are made of
