"""Reads JSON with every mistake named by its path, such as `cases[0].args[2].count`."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from nirsat.engine.support.errors import NirsatError, Source, unknown

_T = TypeVar("_T")
_SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_EXACT_FLOATS = 1 << 53  # a larger one may not be the integer that was written
_MAX_REAL_BITS = 1000  # so that it converts to a double


def parse_json(source: Source) -> JsonNode:
    try:
        return JsonNode(json.loads(source.text or ""), "", source)
    except json.JSONDecodeError as error:
        raise NirsatError(f"not JSON: {error.msg}", source.at(error.lineno, error.colno)) from None
    except (RecursionError, ValueError):
        raise NirsatError("the file nests too deeply, or a number is too long", source.at(0)) from None


class JsonNode:
    """A JSON value that knows its path in the file."""

    def __init__(self, value: Any, path: str, source: Source) -> None:
        self.value, self.path, self.source = value, path, source

    def error(self, message: str) -> NirsatError:
        return NirsatError(f"{self.path or 'the file'}: {message}", self.source.at(0))

    def wrong(self, expected: str) -> NirsatError:
        return self.error(f"expected {expected}, found {json.dumps(self.value)[:40]}")

    def members(
        self, known: Collection[str] | None = None, required: Sequence[str] = ()
    ) -> dict[str, JsonNode]:
        if not isinstance(self.value, dict):
            raise self.wrong("an object")
        for key in self.value:
            if known is not None and key not in known:
                raise self.error(unknown("key", key, known).message)
        for key in required:
            if key not in self.value:
                raise self.error(f"'{key}' is missing")
        return {
            key: JsonNode(x, f"{self.path}.{key}".lstrip("."), self.source) for key, x in self.value.items()
        }

    def items(self) -> list[JsonNode]:
        if not isinstance(self.value, list):
            raise self.wrong("a list")
        return [JsonNode(item, f"{self.path}[{k}]", self.source) for k, item in enumerate(self.value)]

    def integer(self, lowest: int = 0, limit: int = 1 << 64) -> int:
        is_exact = type(self.value) is float and self.value.is_integer() and abs(self.value) < _EXACT_FLOATS
        if not (is_exact or type(self.value) is int) or not lowest <= self.value < limit:
            raise self.wrong(f"an integer from {lowest} to {limit - 1}")
        return int(self.value)

    def axes(self, lowest: int, limit: int = 1 << 32) -> tuple[int, ...]:
        if not 1 <= len(self.items()) <= 3:
            raise self.wrong("one to three integers")
        return tuple(item.integer(lowest, limit) for item in self.items())

    def of_type(self, type_: type[_T], description: str) -> _T:
        if not isinstance(self.value, type_):
            raise self.wrong(description)
        return self.value

    def choice(self, what: str, known: Collection[str]) -> str:
        name = self.of_type(str, f"one of {', '.join(known)}")
        if name not in known:
            raise self.error(unknown(what, name, known).message)
        return name

    def real(self) -> int | float:
        if isinstance(self.value, str) and self.value in _SPECIAL:
            return _SPECIAL[self.value]
        if type(self.value) is float or (
            type(self.value) is int and self.value.bit_length() < _MAX_REAL_BITS
        ):
            return self.value
        raise self.wrong('a number, "nan", "inf" or "-inf"')
