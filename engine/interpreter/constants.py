"""Computes one instruction whose operands are known. Constant folding has no other arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from nirsat.engine.interpreter.alu import Lanes, lanewise
from nirsat.engine.interpreter.code import function_of
from nirsat.engine.interpreter.machine import Width
from nirsat.engine.interpreter.open_results import is_open, may_be_open, promises
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.program import Index, Instr
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError


def evaluate(library: Library, instr: Instr, operands: Sequence[Lanes]) -> Lanes | None:
    """None if that takes more than arithmetic, or if the result is left open."""
    widths = tuple((value.bits, value.components) for value in (instr, *instr.srcs))
    function = _function(library, instr.op, widths, tuple(instr.indices.items()))
    if function is None or "sat" in instr.flags:
        return None
    result = function(*operands)
    if library.ops[instr.op].gives_float and any(math.isnan(decoder(instr.bits)(lane)) for lane in result):
        return None
    is_field = may_be_open(instr) and not promises(instr)
    if is_field and any(is_open(instr, lane, 0, _on_words) for lane in zip(*operands, strict=True)):
        return None
    return result


def _on_words(op: str, *numbers: int) -> int:
    return lanewise(op, 32)(*numbers)


@lru_cache(maxsize=4096)
def _function(
    library: Library, op: str, widths: tuple[Width, ...], indices: tuple[tuple[str, Index], ...]
) -> Callable[..., Lanes] | None:
    try:
        return function_of(
            library, widths[1:], lambda code, given: code.apply(op, given, widths[0], dict(indices))
        )
    except NirsatError:
        return None
