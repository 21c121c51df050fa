"""What a run does that others could see, in the order in which it happens."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from nirsat.engine.ir.program import Instr


class Write(NamedTuple):
    object: str
    offset: int
    old: bytes
    new: bytes


class Ordered(NamedTuple):
    """An atomic or volatile access, of one scalar. It may be neither dropped nor moved across another."""

    action: Literal["load", "store", "update"]
    flags: int  # volatile, atomic, or both
    object: str
    offset: int
    size: int
    grain: int  # the size of the parts that it may be split into, because it promises no better alignment
    data: bytes = b""  # what it leaves


class Event(NamedTuple):
    """A barrier, an emitted vertex or an unknown operation. Such things keep their order."""

    name: str
    details: tuple[object, ...] = ()


class End(NamedTuple):
    """Of an invocation."""

    group: tuple[int, int, int]
    invocation: int


Effect: TypeAlias = Write | Ordered | Event | End


class Manner(NamedTuple):
    """What an instruction says of its accesses."""

    instr: Instr
    flags: int = 0
    alignment: int = 1 << 32
    format: str = "none"  # of an image

    def moved(self, distance: int) -> Manner:
        """For an access that lies this much, or a multiple of it, further on."""
        return self._replace(alignment=math.gcd(self.alignment, distance))


class Access(NamedTuple):
    """Not an effect, but its flags may be a promise or a demand."""

    manner: Manner
    is_store: bool
    object: str
    offset: int
    size: int
    invocation: tuple[tuple[int, int, int], int]


class Origin(Enum):
    """Why a result had to be invented."""

    TEXTURE = "texture"  # any texels could be there
    PLACE = "place"  # an input could have any value elsewhere in the pixel
    SCENE = "scene"  # a ray could be anywhere, and hit anything
    UNMODELLED = "unmodelled"  # a shipped operation whose result the surroundings give, such as a derivative
    UNKNOWN = "unknown"  # an operation whose meaning is not known


class Invention(NamedTuple):
    origin: Origin
    name: str
    form: Hashable  # of a texture instruction: see lookups.form_of
    call: bytes  # stands for the operation with its indices and operands
    instr: Instr


def is_barrier(effect: Effect) -> bool:
    return isinstance(effect, Event) and effect.name == "barrier"


def writes_among(effects: Iterable[Effect]) -> list[Write]:
    return [effect for effect in effects if isinstance(effect, Write)]
