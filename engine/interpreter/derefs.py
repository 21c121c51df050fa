"""What derefs have in common, whether they point into memory, at stage I/O or at a resource."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.effects import Manner
from nirsat.engine.interpreter.machine import Machine, Site, Width
from nirsat.engine.interpreter.stages import plain
from nirsat.engine.interpreter.values import Value
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Variable
from nirsat.engine.ir.types import Struct, Type, Vector, element_of, length_of, stride_of
from nirsat.engine.support.errors import NirsatError

# A deref at run time: where it started, how far it has moved, and why it must not be accessed.
# A fault waits for an access, because programs compute pointers that they then do not use.
# It is a plain tuple because every executed deref makes one.
Pointer: TypeAlias = tuple[Any, int, str | None]
Load: TypeAlias = Callable[[Pointer], Lanes]
Store: TypeAlias = Callable[[Pointer, Lanes], None]


@dataclass(frozen=True, slots=True)
class Subscript:
    bits: int = 32
    constant: bool = True
    in_bounds: bool = False


class Addressing(ABC):
    """Makes the functions that move and access the pointers of one chain of derefs."""

    def __init__(self, machine: Machine, modes: int, variable: Variable | None) -> None:
        self.machine = machine
        self.modes = modes
        self.variable = variable

    @abstractmethod
    def root(self) -> Callable[[], Pointer]:
        """The variable's own pointer."""

    @abstractmethod
    def field(self, parent: Struct, position: int) -> Callable[[Pointer], Pointer]: ...

    @abstractmethod
    def element(self, parent: Type, subscript: Subscript) -> Callable[[Pointer, int], Pointer]: ...

    @abstractmethod
    def load(self, type_: Type, width: Width, manner: Manner, site: Site) -> Load: ...

    @abstractmethod
    def store(self, type_: Type, width: Width, wrmask: int, manner: Manner) -> Store: ...

    @abstractmethod
    def encode(self, width: Width) -> Callable[[Pointer], Lanes]:
        """The pointer as a value."""


@dataclass(slots=True)
class Deref:
    """What is known about a deref before the program runs."""

    local: str  # holds the pointer, or a list of them under a wildcard
    addressing: Addressing
    type: Type
    width: Width
    stride: int = 0  # for deref_ptr_as_array
    wild: bool = False  # under a wildcard
    cast_from: Value | None = None  # its bits, if it is only a cast of them
    parent: Deref | None = field(default=None, repr=False, compare=False)
    alignment: int = 1 << 32  # that is promised, where it may be less than a scalar's size

    def side(self, site: Site, index: str = "access") -> Side:
        return Side(self.addressing, self.type, site.manner(index).moved(self.alignment))


def indexed(type_: Type) -> Type:
    element = element_of(type_)
    if element is None:
        raise NirsatError("this type cannot be indexed")
    return element


def mover(distance: int, wrap: int = -1) -> Callable[[Pointer], Pointer]:
    """Moves a pointer by a fixed distance. `wrap` masks the sum."""

    def move(pointer: Pointer) -> Pointer:
        start, offset, fault = pointer
        return start, offset + distance & wrap, fault

    return move


def bad_index(index: int, length: int) -> str:
    return f"out of bounds: index {index} of {length}"


class Side(NamedTuple):
    """Of a copy."""

    addressing: Addressing
    type: Type
    manner: Manner

    def part(self, type_: Type, distance: int | None) -> Side:
        return Side(self.addressing, type_, self.manner.moved(distance or 0))


def copier(target: Side, source: Side, site: Site) -> Callable[..., None]:
    """Copies vector by vector, so that each side keeps its own layout and padding stays untouched."""
    (to, to_type, _), (of, of_type, _) = target, source
    if isinstance(to_type, Vector):
        width = to_type.bits, to_type.components
        load = plain(of.load(of_type, width, source.manner, site))
        store = plain(to.store(to_type, width, mask(to_type.components), target.manner))
        return lambda target, source: store(target, load(source))
    if isinstance(to_type, Struct) and isinstance(of_type, Struct):
        fields = [
            (
                copier(target.part(a.type, a.offset), source.part(b.type, b.offset), site),
                to.field(to_type, k),
                of.field(of_type, k),
            )
            for k, (a, b) in enumerate(zip(to_type.fields, of_type.fields, strict=True))
        ]

        def copy_fields(target: Pointer, source: Pointer) -> None:
            for copy, into, out_of in fields:
                copy(into(target), out_of(source))

        return copy_fields
    to_element, of_element = (
        side.part(indexed(side.type), stride_of(side.type)) for side in (target, source)
    )
    copy = copier(to_element, of_element, site)
    into, out_of = to.element(to_type, Subscript()), of.element(of_type, Subscript())
    length, machine = length_of(to_type), to.machine

    def copy_elements(target: Pointer, source: Pointer) -> None:
        machine.spend(length)
        for k in range(length):
            copy(into(target, k), out_of(source, k))

    return copy_elements
