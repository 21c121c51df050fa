"""Terms as instructions of a program."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.ops import Op, OpTable
from nirsat.engine.ir.program import Index, Instr, constant, swizzle
from nirsat.engine.ir.textures import texture_instr
from nirsat.engine.language.terms import Const, Node, Term, known, known_indices, known_shape


def instr_of(term: Const | Node, ops: OpTable, value_of: Callable[[Term], Instr]) -> Instr:
    """For a term whose numbers are settled. `value_of` gives its operands."""
    bits, count = known_shape(term.shape)
    if isinstance(term, Const):
        return constant(bits, *[known(term.value)] * count)
    return applied(ops[term.op], [*map(value_of, term.operands)], (bits, count), known_indices(term))


def applied(op: Op, srcs: list[Instr], shape: tuple[int, int], indices: dict[str, Index]) -> Instr:
    """What rules call `lane` is a swizzle in a program."""
    if op.name == "lane":
        return swizzle(srcs[0], int(indices["component"]))
    if op.optional:
        return texture_instr(op, dict(zip(op.optional, srcs, strict=True)), shape, indices)
    return Instr(op.kind, op.name, srcs, *shape, indices)
