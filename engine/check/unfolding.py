"""Spells out extended operations such as `cl::atan2`, so that the float operations inside them can be seen."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr, Kind, Program, blocks
from nirsat.engine.language.instructions import instr_of
from nirsat.engine.language.library import Library
from nirsat.engine.language.terms import Shape, Term, Var


def unfold(program: Program, library: Library) -> None:
    for block in blocks(program.entry.body or []):
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            *parts, last = unfolded(instr, library)
            instr.op, instr.srcs, instr.indices = last.op, last.srcs, last.indices  # its users keep it
            block.instrs += [*parts, instr]


def unfolded(instr: Instr, library: Library) -> list[Instr]:
    """NIR's operations that compute the same from the same operands. The last one gives the result."""
    op = library.ops.get(instr.op)
    if not (op and op.is_extended and op.has_meaning and op.kind is Kind.ALU) or op.deref_sources:
        return [instr]
    operands = {declared.name: src for declared, src in zip(op.operands, instr.srcs, strict=True)}
    made: list[Instr] = []
    done: dict[Term, Instr] = {}

    def build(term: Term) -> Instr:
        if isinstance(term, Var):
            return operands[term.name]
        if term not in done:
            part = instr_of(term, library.ops, build)
            part.line = instr.line
            made.extend(unfolded(part, library))
            done[term] = made[-1]
        return done[term]

    *shapes, own = (Shape(value.bits, value.components) for value in (*instr.srcs, instr))
    meaning = library.meaning(op.name, shapes, own, instr.indices).result
    assert meaning is not None
    result = build(meaning)
    return [*made, Instr(Kind.ALU, "mov", [result], instr.bits, instr.components, line=instr.line)]
