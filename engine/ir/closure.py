"""Follows dependences between instructions to their end."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from nirsat.engine.ir.program import Instr


def closure(first: Iterable[Instr], further: Callable[[Instr], Iterable[Instr]]) -> set[Instr]:
    """The instructions, and all that `further` leads to from them."""
    found, pending = set(), list(first)
    while pending:
        if (instr := pending.pop()) not in found:
            found.add(instr)
            pending += further(instr)
    return found
