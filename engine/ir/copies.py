"""How much a function's copies come to, once they are unrolled."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.ir.ops import COPIES
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.ir.types import Struct, Type, Vector, element_of, length_of
from nirsat.engine.support.errors import NirsatError

MAX_COPIED = 1 << 14  # scalars and vectors


def count_copied(program: Program, instrs: Iterable[Instr]) -> int:
    """Refuses a function that is past the limit."""
    total = 0
    for instr in instrs:
        if instr.op in COPIES:
            total += _reached(instr.srcs[0])
            if total > MAX_COPIED:
                message = f"copies are unrolled, and may move {MAX_COPIED:,} scalars and vectors in all: copy in a loop"
                raise NirsatError(message, program.place(instr))
    return total


def _reached(deref: Instr) -> int:
    count = _leaves(deref.type)
    while deref.kind is Kind.DEREF and deref.srcs:
        parent = deref.srcs[0]
        if deref.op == "deref_array_wildcard" and parent.type:
            count *= length_of(parent.type)
        deref = parent
    return count


def _leaves(type_: Type | None) -> int:
    if isinstance(type_, Struct):
        return sum(_leaves(field.type) for field in type_.fields)
    if type_ is None or isinstance(type_, Vector) or not (element := element_of(type_)):
        return 1
    return length_of(type_) * _leaves(element)
