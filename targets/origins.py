"""Whether a buffer's index stems from a descriptor. A plain number names no binding, so no emitter can encode it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from nirsat.engine.ir.closure import closure, walk
from nirsat.engine.ir.program import Instr, Kind

PLAIN_NUMBER = "a buffer that does not come from vulkan_resource_index"
_NULL = 0xFFFFFFFF


def stems_from(index: Instr, makers: Collection[str]) -> bool:
    """On every path. `makers` give an index, or load one that was kept in memory."""
    values = (value for value in closure([index], _choices) if not _choices(value) and not _is_null(value))
    return all(any(source.op in makers for source in walk([value], lambda i: i.srcs)) for value in values)


def _choices(value: Instr) -> Sequence[Instr]:
    return value.srcs if value.kind is Kind.PHI else value.srcs[1:] if value.op == "bcsel" else ()


def _is_null(value: Instr) -> bool:
    return value.kind is Kind.UNDEF or (value.kind is Kind.CONST and _NULL in value.values)
