"""What in a run of A may be anything, since it comes from undefined values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from nirsat.engine.check.compare import Difference, differences
from nirsat.engine.interpreter import Case, Interpreter, Outcome
from nirsat.engine.interpreter.open_results import may_be_open
from nirsat.engine.interpreter.subgroups import EXCHANGES, PARTIAL
from nirsat.engine.interpreter.undefined_values import UndefinedValues
from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.interface import memory_size
from nirsat.engine.ir.program import Kind

Run: TypeAlias = Callable[[Interpreter, Case, int], Outcome]

FILLS = (0, 0xFF, 0x55)
_MORE_FILLS = [37 * k % 256 for k in range(1, 33)]


def has_undefined_values(interpreter: Interpreter) -> bool:
    program = interpreter.program
    return bool(memory_size(program, TEMP)) or any(
        instr.kind is Kind.UNDEF
        or instr.op == "decl_reg"
        or instr.op in (*EXCHANGES, *PARTIAL)
        or may_be_open(instr, interpreter.library.ops)
        for instr in program.instrs()
    )


class Changes:
    """The bits of each byte and operand that other undefined values were seen to change."""

    def __init__(self, usual: Outcome) -> None:
        self.usual = usual
        self.bits: dict[object, int] = {}

    def add(self, other: Outcome) -> None:
        for each in differences(self.usual, other):
            self.bits[each.value] = self.bits.get(each.value, 0) | each.bits

    def excuse(self, difference: Difference) -> None:
        self.bits[difference.value] = difference.bits

    @property
    def is_boundless(self) -> bool:
        """Whether what happens changes, and not only values."""
        return None in self.bits

    def cover(self, difference: Difference) -> bool:
        return self.is_boundless or not difference.bits & ~self.bits.get(difference.value, 0)


class Variations:
    """Runs a program with other undefined values."""

    def __init__(self, plain: Interpreter, run: Run) -> None:
        self.plain, self._run = plain, run
        self.exist, self.values = has_undefined_values(plain), UndefinedValues()

    @cached_property
    def _tracing(self) -> Interpreter:
        return self.plain.varied(tracer=self.values)

    def followed(self, case: Case, steps: int) -> Outcome:
        """With the case's own. `values` then knows where they went."""
        self.values.choice = None
        return self._run(self._tracing, case, steps)

    def chosen(self, case: Case, steps: int) -> Iterator[Outcome]:
        for _ in self.values.choices():
            yield self._run(self._tracing, case, steps)

    def refilled(self, case: Case, steps: int) -> Iterator[Outcome]:
        return (self._run(self.plain, replace(case, undefined=fill), steps) for fill in _MORE_FILLS)
