"""Matches a pure pattern against a floating program, without a graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nirsat.engine.egraph.contents import op_name
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import CONST, Index, Instr
from nirsat.engine.language.statics import evaluate, unknowns
from nirsat.engine.language.terms import Const, Node, Static, Sym, Term, Var


class Match(NamedTuple):
    numbers: dict[Sym, Index]
    values: dict[Term, Instr]
    positions: Sequence[int] = ()  # for each operand of the pattern's root, which of the instruction's it is

    def value_of(self, static: Static) -> Index | None:
        """None if that takes more than the pattern binds."""
        if not all(part in self.numbers for part in unknowns(static)):
            return None
        return evaluate(static, lambda part: self.numbers[Sym(part.name)])


def matches(pattern: Term, instr: Instr, ops: OpTable, so_far: Match) -> Iterator[Match]:
    if so_far.values.get(pattern, instr) is not instr or pattern.shape is None:
        return
    match = Match(dict(so_far.numbers), {**so_far.values, pattern: instr})
    wanted: list[tuple[Static, Index]] = [
        (pattern.shape.bits, instr.bits),
        (pattern.shape.components, instr.components),
    ]
    if isinstance(pattern, Var):
        if _bind(match, wanted):
            yield match
    elif isinstance(pattern, Const):
        if instr.kind is CONST and _bind(match, wanted) and _is_constant(match, pattern.value, instr):
            yield match
    elif pattern.op == op_name(instr):
        op = ops[pattern.op]
        given = {"component": instr.values[0]} if instr.op == "swizzle" else {**op.indices, **instr.indices}
        if _bind(match, wanted + [(static, given[name]) for name, static in pattern.indices]):
            yield from _of_operands(pattern, instr, ops, match)


def _of_operands(pattern: Node, instr: Instr, ops: OpTable, start: Match) -> Iterator[Match]:
    plain = list(range(len(instr.srcs)))
    for order in [plain, [1, 0, *plain[2:]]] if ops[pattern.op].commutative else [plain]:
        found = [start]
        for operand, position in zip(pattern.operands, order, strict=True):
            found = [more for match in found for more in matches(operand, instr.srcs[position], ops, match)]
        yield from (match._replace(positions=order) for match in found)


def _bind(match: Match, pairs: Sequence[tuple[Static, Index]]) -> bool:
    for static, actual in pairs:
        if isinstance(static, Sym):
            match.numbers.setdefault(static, actual)
        if match.value_of(static) != actual:
            return False
    return True


def _is_constant(match: Match, static: Static, constant: Instr) -> bool:
    if isinstance(static, Sym):
        match.numbers.setdefault(static, constant.values[0])
    number = match.value_of(static)
    return isinstance(number, int) and number % (1 << constant.bits) == constant.values[0]
