"""SPIR-V's numbers and names, from the table that tools/spirv_tables.py generates."""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files

from nirsat.engine.ir.refusal import unsupported

MAGIC = 0x07230203

_TABLES = json.loads(files("nirsat.engine.read.spirv").joinpath("tables.json").read_bytes())

# For each opcode, a letter for each operand that must be present: t result type, r result, o any other.
OPERANDS: dict[str, str] = _TABLES.pop("operands")

# NUMBERS["Op"]["OpIAdd"], NUMBERS["StorageClass"]["Uniform"], NUMBERS["GLSL.std.450"]["Sin"]
NUMBERS: dict[str, dict[str, int]] = _TABLES


@cache
def names(kind: str) -> dict[int, str]:
    """Of a number's several names, the first that the grammar lists."""
    return {number: name for name, number in reversed(NUMBERS[kind].items())}


def name_of(kind: str, number: int) -> str:
    return names(kind).get(number) or f"{kind}({number})"


def known_name(kind: str, number: int) -> str:
    if number not in names(kind):
        raise unsupported(name_of(kind, number))
    return names(kind)[number]


def bits_of(kind: str, mask: int) -> list[str]:
    """The names in a bit set, in the order in which their operands follow it."""
    return [name_of(kind, 1 << bit) for bit in range(mask.bit_length()) if mask >> bit & 1]
