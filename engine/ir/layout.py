"""Layouts in memory for types that state none. What is stated always stays."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from nirsat.engine.ir.flags import ADDRESSED_MODES, GLOBAL, PUSH_CONST, SHARED, SSBO, TASK_PAYLOAD, UBO
from nirsat.engine.ir.integers import round_up
from nirsat.engine.ir.types import Array, Field, Matrix, Opaque, Struct, Type, Vector, size_of, without_arrays
from nirsat.engine.support.errors import NirsatError, unknown

LAYOUTS = ("std140", "std430", "scalar", "opencl")


def parse_layouts(text: str | None) -> dict[str, str]:
    """`std430,ubo=std140` as a table by memory. A layout alone is for every memory that is not named."""
    rest, named = {}, {}
    for item in filter(None, map(str.strip, (text or "").split(","))):
        memory, equals, layout = map(str.strip, item.rpartition("="))
        if layout not in LAYOUTS:
            raise NirsatError(f"layout is one of {', '.join(LAYOUTS)}, not {layout!r}")
        if not equals:
            rest = dict.fromkeys(ADDRESSED_MODES, layout)
        elif memory in ADDRESSED_MODES:
            named[memory] = layout
        else:
            raise unknown("memory", memory, ADDRESSED_MODES)
    return rest | named


def default_layout(stage: str, modes: int) -> str:
    """One of LAYOUTS, or `vector`: std430, with every vector's and struct's alignment stated."""
    if stage == "KERNEL":
        return "opencl"
    if modes & UBO:
        return "std140"
    if modes & (SSBO | PUSH_CONST | GLOBAL):
        return "std430"
    return "vector" if modes & (SHARED | TASK_PAYLOAD) else "scalar"


def with_layout(type_: Type, layout: str) -> Type:
    """The type with every offset and stride that it lacks."""
    return _lay_out(type_, layout)[0]


def laid_out(type_: Type, layout: str, *, are_buffers: bool = False) -> Type:
    """With `are_buffers`, an array of structs has a buffer for each element, and so no stride."""
    if are_buffers and isinstance(type_, Array) and isinstance(without_arrays(type_), Struct):
        return replace(type_, element=laid_out(type_.element, layout, are_buffers=True))
    inner = without_arrays(type_)
    is_settled = has_layout(type_) or (isinstance(inner, Struct) and inner.partial)
    return type_ if is_settled else with_layout(type_, layout)


def size_and_alignment(type_: Type, layout: str) -> tuple[int, int]:
    """The bytes that a variable of the type takes, and the multiple that it starts at."""
    return _lay_out(type_, layout)[1:]


def has_layout(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return not type_.partial and all(f.offset is not None and has_layout(f.type) for f in type_.fields)
    if isinstance(type_, Array):
        return type_.stride > 0 and has_layout(type_.element)
    return not isinstance(type_, Matrix) or type_.stride > 0


# Structs are nominal, so laying one out again must give the same object.
@lru_cache(maxsize=1 << 16)
def _lay_out(type_: Type, layout: str) -> tuple[Type, int, int]:
    """The type with its layout, its size and its alignment."""
    states_alignment = layout not in ("std140", "std430")
    least = 16 if layout == "std140" else 1  # the alignment of arrays, matrices and structs
    if isinstance(type_, Vector):
        padded = type_.scalar_size << (type_.components - 1).bit_length()
        alignment = type_.alignment or (type_.scalar_size if layout == "scalar" else padded)
        if states_alignment and type_.components > 1:
            type_ = replace(type_, alignment=alignment)
        return type_, max(size_of(type_), padded if layout == "opencl" else 0), alignment
    if isinstance(type_, Matrix):
        count, length = (type_.rows, type_.columns) if type_.row_major else (type_.columns, type_.rows)
        _, size, alignment = _lay_out(Vector("float", type_.bits, length, 0, type_.alignment), layout)
        alignment = max(alignment, least)
        stride = type_.stride or round_up(size, alignment)
        stated = alignment if states_alignment and not type_.stride else type_.alignment
        return replace(type_, stride=stride, alignment=stated), count * stride, alignment
    if isinstance(type_, Array):
        element, size, alignment = _lay_out(type_.element, layout)
        alignment = max(alignment, least)
        stride = type_.stride or round_up(size, alignment)
        unused = stride - size if layout in ("scalar", "vector") and type_.length else 0
        return Array(element, type_.length, stride), stride * type_.length - unused, alignment
    if isinstance(type_, Opaque):
        return type_, 8, 8  # a handle
    fields, end, alignment = [], 0, least
    for field in type_.fields:
        member, size, member_alignment = _lay_out(field.type, layout)
        member_alignment = 1 if type_.packed else member_alignment
        offset = round_up(end, member_alignment) if field.offset is None else field.offset
        fields.append(Field(field.name, member, offset))
        end, alignment = max(end, offset + size), max(alignment, member_alignment)
    alignment = type_.alignment or alignment
    if not has_layout(type_):
        type_ = replace(
            type_, fields=tuple(fields), alignment=alignment if states_alignment else type_.alignment
        )
    return type_, round_up(end, alignment), alignment
