"""SSA values as they stand in generated source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nirsat.engine.ir.integers import mask


@dataclass(slots=True)  # a frozen one takes three times as long to make
class Value:
    """A local or a literal for each lane, so that swizzles and vectors cost nothing at run time."""

    bits: int
    lanes: tuple[str, ...]

    @property
    def packed(self) -> str:
        return tuple_of(self.lanes)

    @property
    def is_constant(self) -> bool:
        return all(lane.isdigit() for lane in self.lanes)


NOTHING = Value(0, ())


def literal(bits: int, numbers: Sequence[int]) -> Value:
    return Value(bits, tuple([str(int(number) & mask(bits)) for number in numbers]))


def tuple_of(items: Iterable[object]) -> str:
    """The source of a tuple of any length."""
    return f"({''.join([f'{item},' for item in items])})"


def is_literal(source: str) -> bool:
    """Whether it is a number or a tuple of numbers."""
    return not source.strip("(0123456789,)")


def parse_literal(source: str) -> int | tuple[int, ...]:
    return int(source) if source.isdigit() else tuple(map(int, source[1:].split(",")[:-1]))
