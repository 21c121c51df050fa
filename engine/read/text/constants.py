"""Constants as text: the values of `load_const`, and variables' initializers."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import cast

from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.integers import signed
from nirsat.engine.ir.program import Constant
from nirsat.engine.ir.types import Array, Matrix, Struct, Type, Vector
from nirsat.engine.read.text.words import is_integer, read_integer
from nirsat.engine.support.errors import NirsatError

MAX_INITIALIZER_SCALARS = 1 << 22

_FLOATS = {16: "<e", 32: "<f", 64: "<d"}
_TOKENS = re.compile(r"[{}]|[^\s,{}]+")


def read_scalar(text: str, bits: int, *, is_float: bool = False) -> int:
    """A bit pattern. Hexadecimal is the pattern itself, and so is a plain integer unless `is_float`."""
    if text in ("true", "false"):
        return (1 << bits) - 1 if text == "true" else 0
    if is_integer(text) and ("x" in text or not is_float):
        number = read_integer(text)
        if not -(1 << bits - 1) <= number < 1 << bits:
            raise NirsatError(f"{text} does not fit in {bits} bits")
        return number & (1 << bits) - 1
    try:
        return int.from_bytes(struct.pack(_FLOATS[bits], float(text)), "little")
    except (KeyError, ValueError, OverflowError):
        raise NirsatError(f"'{text}' is not a {bits}-bit constant") from None


def read_values(text: str, bits: int) -> tuple[int, ...]:
    """The first group of `(0x1, 0x2) = (1, 2)` or `(0x1 = 1)`. The rest says the same again."""
    group = text[text.index("(") + 1 : text.index(")")]
    return tuple([read_scalar(item.partition("=")[0].strip(), bits) for item in group.split(",")])


@lru_cache(maxsize=1 << 12)
def definition_text(values: tuple[int, ...], bits: int, *, is_float: bool) -> str:
    if bits == 1:
        return use_text(values, bits, is_float=False)
    readings = [[f"0x{value:0{bits // 4}x}" for value in values]]
    if is_float and bits in _FLOATS:
        readings.append([_rounded(value, bits) for value in values])
    elif max(values) >= 10:
        readings.append([str(signed(value, bits)) for value in values])
    return "(" + (" = " if len(values) == 1 else ") = (").join(map(", ".join, readings)) + ")"


@lru_cache(maxsize=1 << 12)
def use_text(values: tuple[int, ...], bits: int, *, is_float: bool) -> str:
    """The reminder of a constant's value that follows each of its uses."""
    if bits == 1:
        return f"({', '.join(['true' if value else 'false' for value in values])})"
    if is_float and bits in _FLOATS:
        return f"({', '.join([_rounded(value, bits) for value in values])})"
    return f"({', '.join(map(hex, values))})"


def read_initializer(text: str, type_: Type) -> Constant:
    if _scalars(type_) > MAX_INITIALIZER_SCALARS:
        raise NirsatError(f"an initializer may hold at most {MAX_INITIALIZER_SCALARS:,} numbers")
    if text == "null":
        return _zero(type_)
    if text.startswith("&"):
        raise NirsatError("a pointer to another variable is not supported as an initializer")
    tokens = iter(_TOKENS.findall(text))
    value = _read_braced(tokens, type_)
    _expect(tokens, "")
    return value


def initializer_text(value: Constant, type_: Type) -> str:
    return "null" if value == _zero(type_) else _braced_text(value, type_)


def _rounded(value: int, bits: int) -> str:
    number = decoder(bits)(value)
    return f"{number:e}" if abs(number) >= 1e6 else f"{number:f}"


def _members(type_: Type) -> list[Type]:
    if isinstance(type_, Struct):
        return [field.type for field in type_.fields]
    if isinstance(type_, Array):
        return [type_.element] * type_.length
    raise NirsatError("an image or sampler cannot have an initializer")


def _scalars(type_: Type) -> int:
    if isinstance(type_, Array):
        return type_.length * max(_scalars(type_.element), 1)
    if isinstance(type_, Matrix):
        return type_.columns * type_.rows
    return type_.components if isinstance(type_, Vector) else sum(map(_scalars, _members(type_)))


def _zero(type_: Type) -> Constant:
    if isinstance(type_, Vector):
        return (0,) * type_.components
    if isinstance(type_, Matrix):
        return ((0,) * type_.rows,) * type_.columns
    if isinstance(type_, Array):
        return (_zero(type_.element),) * type_.length if type_.length else ()
    return tuple(map(_zero, _members(type_)))


def _expect(tokens: Iterator[str], wanted: str) -> None:
    if (found := next(tokens, "")) != wanted:
        raise NirsatError(
            "the initializer does not fit the type: "
            f"expected '{wanted or 'its end'}', found '{found or 'its end'}'"
        )


def _read_numbers(tokens: Iterator[str], count: int, bits: int, *, is_float: bool) -> tuple[int, ...]:
    texts = [next(tokens, "}") for _ in range(count)]
    if "}" in texts or "{" in texts:
        raise NirsatError(f"the initializer does not fit the type: expected {count} numbers in a row")
    return tuple(read_scalar(text, bits, is_float=is_float) for text in texts)


def _read_braced(tokens: Iterator[str], type_: Type) -> Constant:
    _expect(tokens, "{")
    value: Constant
    if isinstance(type_, Vector):
        value = _read_numbers(tokens, type_.components, type_.bits, is_float=type_.base == "float")
    elif isinstance(type_, Matrix):  # columns have no braces of their own
        value = tuple(
            _read_numbers(tokens, type_.rows, type_.bits, is_float=True) for _ in range(type_.columns)
        )
    else:
        value = tuple(_read_braced(tokens, member) for member in _members(type_))
    _expect(tokens, "}")
    return value


def _exact_float(value: int, bits: int) -> str:
    """Mesa's six decimals where they lose nothing, and otherwise more."""
    number = decoder(bits)(value)
    if math.isnan(number):
        return hex(value)
    texts = (_rounded(value, bits), f"{number:.9g}", repr(number))
    return next(text for text in texts if read_scalar(text, bits, is_float=True) == value)


def _braced_text(value: Constant, type_: Type) -> str:
    numbers, parts = cast("tuple[int, ...]", value), cast("tuple[tuple[int, ...], ...]", value)
    if isinstance(type_, Matrix):
        items = [_exact_float(number, type_.bits) for column in parts for number in column]
    elif not isinstance(type_, Vector):
        items = [_braced_text(part, member) for part, member in zip(parts, _members(type_), strict=True)]
    elif type_.base == "float":
        items = [_exact_float(number, type_.bits) for number in numbers]
    elif type_.base == "bool":
        items = ["true" if number else "false" for number in numbers]
    else:
        items = [f"0x{number:0{type_.bits // 4}x}" for number in numbers]
    return f"{{ {', '.join(items)} }}"
