"""Lets A compute its float functions as its lowering does, wherever that is as near as the rules claim.

The two can then be compared bit for bit, however the results are used. Where a formula is further off, A keeps
the exact result, and so differs.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.floats import FRACTION_BITS
from nirsat.engine.ir.freedoms import EXACT
from nirsat.engine.ir.program import Block, Function, Instr, Kind, Program, blocks
from nirsat.engine.language.declarations import TOLERANCE
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.passes.copying import copy_body, copy_program
from nirsat.engine.target.legality import Lenient

# Nothing declares these, so no rule touches them.
_OPERAND, _RESULT = "an operand", "the result"


class _Formula(NamedTuple):
    block: Block
    ulps: int


class Approximations:
    def __init__(self, lowerer: Lowerer, source: Program) -> None:
        self._lowerer = lowerer.varied(replace(lowerer.options, optimise=False, floats=EXACT, passes=None))
        self._lowerer.prices = Lenient(lowerer.target, lowerer.library.ops, [])
        self._source, self._formula = source, functools.cache(self._lowered_alone)
        self.ulps: dict[str, int] = {}  # of each operation that was found

    def note(self) -> str:
        names = ", ".join(sorted(self.ulps))
        return f"B approximates {names}; A took B's results wherever they lay within {max(self.ulps.values())} ulps"

    def taken_by(self, program: Program) -> Program:
        program, ops = copy_program(program), self._lowerer.library.ops
        for block in blocks(program.entry.body or []):
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                if instr.kind is Kind.ALU and instr.op in ops and ops[instr.op].gives_float:
                    shapes = tuple((value.bits, value.components) for value in (instr, *instr.srcs))
                    if (formula := self._formula(instr.op, shapes)).ulps:
                        self.ulps[instr.op] = formula.ulps
                        block.instrs += self._either(instr, formula)
                block.instrs.append(instr)
        return program

    def _lowered_alone(self, op: str, shapes: tuple[tuple[int, int], ...]) -> _Formula:
        operands = [
            Instr(Kind.INTRINSIC, _OPERAND, [], *shape, {"base": k}) for k, shape in enumerate(shapes[1:])
        ]
        value = Instr(Kind.ALU, op, operands, *shapes[0])
        body = Block([*operands, value, Instr(Kind.INTRINSIC, _RESULT, [value])])
        lowering = self._lowerer.lower(
            replace(self._source, functions=[Function("main", [body])], warnings=[])
        )
        library = self._lowerer.library
        stated = (library.declarations.stated(TOLERANCE, library.rules[name]) for name in lowering.matches)
        ulps = max(filter(None, stated), default=0)
        first, *others = blocks(lowering.program.entry.body or [])
        return _Formula(first, 0 if others else ulps)

    def _either(self, instr: Instr, formula: _Formula) -> list[Instr]:
        """Turns the instruction into a choice between its own result and the formula's. Gives what that needs."""
        made = blocks(copy_body([formula.block]))[0].instrs
        made.remove(result := next(part for part in made if part.op == _RESULT))
        for part in made:
            part.line = instr.line
            if part.op == _OPERAND:
                part.kind, part.op = Kind.ALU, "mov"
                part.srcs, part.indices = [instr.srcs[part.number("base")]], {}
        b, exact, (near,) = Builder(self._lowerer.library.ops), replace(instr), result.srcs
        b.line = instr.line
        is_near = b.iand(
            b.uge(formula.ulps, b.iabs(b.isub(exact, near))), b.iand(b.feq(exact, exact), b.feq(near, near))
        )
        if instr.op == "flgamma":  # as in the prover, since it cancels near its zeros
            is_near = b.ior(
                is_near, b.fge(formula.ulps / (1 << FRACTION_BITS[instr.bits]), b.fabs(b.fsub(exact, near)))
            )
        instr.op, instr.srcs, instr.flags = "bcsel", [is_near, near, exact], frozenset()
        constants = dict.fromkeys(
            src for test in b.block.instrs for src in test.srcs if src.kind is Kind.CONST
        )
        return [*made, exact, *(each for each in constants if each is not near), *b.block.instrs]
