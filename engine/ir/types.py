"""Types, with their layout in memory where they have one. A stride or alignment of 0 is not stated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

_IMAGE_DIMS = {
    "2dms": "2D-MSAA", "rect": "Rect", "1d": "1D", "2d": "2D", "3d": "3D", "cube": "Cube", "buffer": "Buf",
    "subpassinputms": "Subpass-MSAA", "subpassinput": "Subpass",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Vector:
    """A vector, or a scalar if it has one component."""

    base: str  # "float", "int", "uint" or "bool"
    bits: int  # 1 for bool
    components: int = 1
    stride: int = 0  # between components; a column of a row-major matrix has one
    alignment: int = 0

    @property
    def scalar_size(self) -> int:
        return scalar_size(self.bits)


def scalar_size(bits: int) -> int:
    """A boolean takes 32 bits in memory."""
    return 4 if bits == 1 else bits // 8


@dataclass(frozen=True, slots=True)
class Matrix:
    bits: int
    columns: int
    rows: int
    stride: int = 0  # between columns, or between rows if it is row-major
    alignment: int = 0
    row_major: bool = False


@dataclass(frozen=True, slots=True)
class Array:
    element: Type
    length: int  # 0: sized at run time
    stride: int = 0


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type
    offset: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Struct:
    """Structs are nominal: two are the same type only if they are the same object."""

    name: str
    fields: tuple[Field, ...]
    alignment: int = 0
    packed: bool = False
    partial: bool = False  # the text never declared it: these are only the fields that it uses


@dataclass(frozen=True, slots=True)
class Opaque:
    """An image, texture, sampler, atomic counter or void, by Mesa's name: `uimage2DArray`."""

    name: str

    @property
    def is_array(self) -> bool:
        return "Array" in self.name

    @property
    def texel(self) -> str:
        base = "uint" if self.name[0] == "u" else "int" if self.name.startswith(("ii", "i64")) else "float"
        return base + ("64" if "64" in self.name else "32")


Type: TypeAlias = Vector | Matrix | Array | Struct | Opaque

COUNTER = Opaque("atomic_uint")

_vector = lru_cache(maxsize=1 << 10)(Vector)  # a frozen class is slow to construct


def element_of(type_: Type) -> Type | None:
    """What indexing the type gives, if it can be indexed."""
    if isinstance(type_, Array):
        return type_.element
    if isinstance(type_, Matrix):
        if type_.row_major:
            return _vector("float", type_.bits, type_.rows, stride=type_.stride)
        return _vector("float", type_.bits, type_.rows, alignment=type_.alignment)
    if isinstance(type_, Vector) and type_.components > 1:
        return _vector(type_.base, type_.bits)
    return None


def parts_of(type_: Type) -> list[Type]:
    """The types of its fields, or of its element."""
    if isinstance(type_, Struct):
        return [field.type for field in type_.fields]
    return [element] if (element := element_of(type_)) else []


def length_of(type_: Type) -> int:
    """The number of elements, columns, components or fields."""
    if isinstance(type_, Array):
        return type_.length
    if isinstance(type_, Matrix):
        return type_.columns
    if isinstance(type_, Vector):
        return type_.components
    return len(type_.fields) if isinstance(type_, Struct) else 0


def stride_of(type_: Type) -> int:
    """The bytes from one element to the next."""
    if isinstance(type_, Array):
        return type_.stride
    if isinstance(type_, Matrix):
        return type_.bits // 8 if type_.row_major else type_.stride
    return type_.stride or type_.scalar_size if isinstance(type_, Vector) else 0


def size_of(type_: Type) -> int:
    """The bytes from the type's start to the end of its last member, without padding after that."""
    if isinstance(type_, Vector):
        return stride_of(type_) * (type_.components - 1) + type_.scalar_size
    if isinstance(type_, Struct):
        return max(((field.offset or 0) + size_of(field.type) for field in type_.fields), default=0)
    element, length = element_of(type_), length_of(type_)
    return stride_of(type_) * (length - 1) + size_of(element) if element and length else 0


def slots_of(type_: Type) -> int:
    """The vec4 slots that the type takes as a stage input or output."""
    if isinstance(type_, Vector):
        return 2 if type_.bits == 64 and type_.components > 2 else 1
    if isinstance(type_, Struct):
        return sum(slots_of(field.type) for field in type_.fields)
    element = element_of(type_)
    return length_of(type_) * slots_of(element) if element else 1


def flat_count(type_: Type, unsized: int = 0) -> int:
    """The elements of an array of arrays. An array that is sized at run time has `unsized`."""
    return (type_.length or unsized) * flat_count(type_.element, unsized) if isinstance(type_, Array) else 1


def without_arrays(type_: Type) -> Type:
    while isinstance(type_, Array):
        type_ = type_.element
    return type_


def image_dim(type_: Type) -> str:
    """An image's or a sampler's dimension, as Mesa prints it."""
    name = type_.name.lower() if isinstance(type_, Opaque) else ""
    return next((dim for part, dim in _IMAGE_DIMS.items() if part in name), "none")


def same_shape(a: Type, b: Type) -> bool:
    """Whether the types differ at most in their layouts and names."""
    if isinstance(a, Vector) and isinstance(b, Vector):
        return (a.base, a.bits, a.components) == (b.base, b.bits, b.components)
    if isinstance(a, Matrix) and isinstance(b, Matrix):
        return (a.bits, a.columns, a.rows) == (b.bits, b.columns, b.rows)
    if isinstance(a, Array) and isinstance(b, Array):
        return a.length == b.length and same_shape(a.element, b.element)
    if isinstance(a, Struct) and isinstance(b, Struct) and a is not b and len(a.fields) == len(b.fields):
        return all(same_shape(x.type, y.type) for x, y in zip(a.fields, b.fields, strict=True))
    return a == b


def count_of(type_: Type) -> int:
    """The resources in a type, all arrays flattened."""
    if isinstance(type_, Array):
        return type_.length * count_of(type_.element)
    return sum(count_of(field.type) for field in type_.fields) if isinstance(type_, Struct) else 1
