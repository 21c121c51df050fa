"""One use of an operation: an instruction, or a step in an instruction's meaning."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.program import Index
from nirsat.engine.ir.types import Type
from nirsat.engine.prove.pointers import Codec
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.whole import pointers, resources
from nirsat.engine.whole.pointers import Pointer
from nirsat.engine.whole.resources import Resource
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.slots import Slot
from nirsat.engine.whole.values import Lanes, Value, value_of

Deref: TypeAlias = Pointer | Slot | Resource
Operand: TypeAlias = Value | Deref
CodecOf: TypeAlias = Callable[[int, Type | None], Codec | None]  # None for modes without addresses


class Call(NamedTuple):
    run: Run
    codec_of: CodecOf
    op: str
    operands: Sequence[Operand]
    bits: int
    components: int
    indices: Mapping[str, Index]

    def number(self, index: str) -> int:
        return int(self.indices.get(index, 0))

    def value(self, position: int) -> Value:
        return as_value(self.run, self.operands[position])

    def lanes(self, position: int) -> Lanes:
        return self.run.used(self.value(position))

    def scalar(self, position: int) -> Formula:
        return self.lanes(position)[0]

    def lanes_from(self, first: int) -> Lanes:
        return tuple(
            number for position in range(first, len(self.operands)) for number in self.lanes(position)
        )


def as_value(run: Run, operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, Slot):
        raise run.unmodelled("a stage variable's address")
    if isinstance(operand, Resource):
        return value_of(32, [resources.number_of(run, operand)])
    return pointers.as_value(run, operand)
