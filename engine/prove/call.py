"""One use of an operation, with its operands evaluated."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import Effect, Op
from nirsat.engine.prove.case import Vector
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.memory import ACCESS, HAS_ACCESS, NEVER_CHANGES
from nirsat.engine.smt.formulas import FALSE, Formula, lift
from nirsat.engine.smt.logic import some

_REORDERABLE = flags.ACCESS["reorderable"]


@dataclass(frozen=True)
class Call:
    """`caller` is the use whose meaning this is part of."""

    op: Op
    operands: Mapping[str, Vector | Deref]
    indices: Mapping[str, Formula]
    shape: tuple[Formula, Formula] | None
    caller: Call | None = None

    @property
    def written(self) -> Call:
        """The use as the rule has it."""
        return self.caller.written if self.caller else self

    @property
    def result(self) -> tuple[Formula, Formula]:
        assert self.shape is not None
        return self.shape

    def value(self, name: str) -> Vector:
        operand = self.operands[name]
        assert isinstance(operand, Vector)
        return operand

    def deref(self, position: int = 0) -> Deref:
        operand = list(self.operands.values())[position]
        assert isinstance(operand, Deref)
        return operand

    def vectors(self) -> list[Vector]:
        return [operand for operand in self.operands.values() if isinstance(operand, Vector)]

    def numbers(self) -> list[Vector]:
        """The operands as a built-in operation sees them: of a float, it cannot tell one NaN from another."""
        pairs = zip(self.op.operands, self.vectors(), strict=True)
        return [vector.as_numbers if operand.shape.is_float else vector for operand, vector in pairs]

    def chain(self) -> Iterator[Call]:
        """This use, then those whose meanings it is part of."""
        yield self
        if self.caller:
            yield from self.caller.chain()

    def labels(self) -> dict[str, Formula]:
        """What every access says of itself. Code motion goes by the operation and the flags that the rule wrote."""
        written, access = self.written, self.indices.get("access", FALSE)
        is_claimed = any(call.op.effect in (Effect.REORDERABLE, Effect.INVARIANT) for call in self.chain())
        goes_by_flag = written.op.has_meaning and written.op.effect is Effect.READS
        is_flagged = written.indices.get("access", FALSE) & _REORDERABLE if goes_by_flag else FALSE
        return {
            ACCESS: access,
            HAS_ACCESS: lift("access" in written.op.indices or bool(access.high)),
            NEVER_CHANGES: some(is_claimed, is_flagged),
        }
