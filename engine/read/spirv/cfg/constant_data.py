"""Reads an initialised variable's bytes, for loads and format strings at fixed places."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.program import Constant, Instr, Kind
from nirsat.engine.ir.types import Struct, Type, Vector, element_of, length_of, stride_of
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.cfg.derefs import displacement

MAX_CHAIN = 32  # of derefs followed in search of the variable


def loaded_constant(builder: Builder, deref: Instr) -> Instr | None:
    """What a load from an initialised constant gives, if it is at a fixed place."""
    loaded, byte = deref.type, constant_bytes(deref)
    if byte is None or not isinstance(loaded, Vector) or loaded.bits == 1:
        return None
    size = loaded.scalar_size
    data = bytes(map(byte, range(size * loaded.components)))
    numbers = (int.from_bytes(data[k : k + size], "little") for k in range(0, len(data), size))
    return builder.constant(loaded.bits, *numbers)


def constant_bytes(deref: Instr) -> Callable[[int], int] | None:
    """The byte at each distance from a fixed place in an initialised variable."""
    offset = 0
    for _ in range(MAX_CHAIN):
        if deref.kind is not Kind.DEREF or deref.var:
            break
        bytes_, stride = displacement(deref)
        if stride:
            return None
        deref, offset = deref.srcs[0], offset + bytes_
    if not deref.var or (data := deref.var.initializer) is None:
        return None
    type_ = deref.var.type
    return lambda distance: _byte(type_, data, offset + distance)


def _byte(type_: Type, data: Constant | int, offset: int) -> int:
    """Padding reads as zero."""
    while not isinstance(data, int):
        if isinstance(type_, Struct):
            index = sum((field.offset or 0) <= offset for field in type_.fields) - 1
            if index < 0:
                return 0
            field = type_.fields[index]
            type_, offset = field.type, offset - (field.offset or 0)
        else:
            index, offset = divmod(offset, stride_of(type_) or 1)
            if not 0 <= index < length_of(type_):
                return 0
            type_ = element_of(type_) or type_
        data = data[index]
    return data >> 8 * offset & 0xFF if offset < 8 else 0
