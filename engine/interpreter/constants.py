"""Computes one instruction whose operands are known. Constant folding has no other arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from nirsat.engine.interpreter.alu import Lanes, lanewise
from nirsat.engine.interpreter.code import Code, function_of
from nirsat.engine.interpreter.machine import Width
from nirsat.engine.interpreter.open_results import is_open
from nirsat.engine.interpreter.values import Value
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.program import Index, Instr
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError


def evaluate(library: Library, instr: Instr, operands: Sequence[Lanes]) -> Lanes | None:
    """None if that takes more than arithmetic, or if the result is left open."""
    widths = tuple((value.bits, value.components) for value in (instr, *instr.srcs))
    function = folder_of(library, instr.op, widths, tuple(instr.indices.items()))
    if function is None or "sat" in instr.flags or not (result := function(*operands)):
        return None
    if library.ops[instr.op].gives_float and any(math.isnan(decoder(instr.bits)(lane)) for lane in result):
        return None
    return result


class _Folding(Code):
    def leave_open(self, instr: Instr, operands: list[Value], result: Value) -> None:
        packed = ", ".join(operand.packed for operand in operands)
        self.line(f"if {self.bind(partial(_has_open_lane, instr))}({packed}): return ()")


def _has_open_lane(instr: Instr, *operands: Lanes) -> bool:
    return any(is_open(instr, lane, 0, _on_words) for lane in zip(*operands, strict=True))


def _on_words(op: str, *numbers: int) -> int:
    return lanewise(op, 32)(*numbers)


@lru_cache(maxsize=4096)
def folder_of(
    library: Library, op: str, widths: tuple[Width, ...], indices: tuple[tuple[str, Index], ...]
) -> Callable[..., Lanes] | None:
    """`widths` are the result's, then the operands'. The function gives no lanes if one is left open."""
    try:
        return function_of(
            _Folding(library), widths[1:], lambda code, given: code.apply(op, given, widths[0], dict(indices))
        )
    except NirsatError:
        return None
