"""Limits on what a rule builds. `let` and helpers reuse a result, so a short text can build a huge one."""

from __future__ import annotations

from nirsat.engine.language.terms import Arith, Const, Node, Query
from nirsat.engine.support.errors import NirsatError, Place

MAX_LEVELS = 150
MAX_OPERATORS = 10_000  # in one number, counting a reused part each time
MAX_BITS = 4096


class Extents:
    """Remembers what it has measured, so that each new term costs only its own operands."""

    def __init__(self) -> None:
        # Levels, operators and the value itself, which keeps its id unique.
        self._known: dict[int, tuple[int, int, object]] = {}

    def check(self, value: object, place: Place) -> None:
        levels, operators = self._measure(value)
        if levels > MAX_LEVELS:
            raise NirsatError(f"this builds a term more than {MAX_LEVELS} levels deep", place)
        if operators > MAX_OPERATORS:
            raise NirsatError(f"this number takes more than {MAX_OPERATORS:,} operators to compute", place)
        if isinstance(value, int) and value.bit_length() > MAX_BITS:
            raise NirsatError(f"this number has more than {MAX_BITS:,} bits", place)

    def _measure(self, value: object) -> tuple[int, int]:
        if isinstance(value, Const):
            return self._measure(value.value)
        if not isinstance(value, Arith | Query | Node):
            return 0, 0
        if id(value) not in self._known:
            parts = [*map(self._measure, value.operands if isinstance(value, Node) else value.args)]
            operators = 0 if isinstance(value, Node) else 1 + sum(count for _, count in parts)
            self._known[id(value)] = 1 + max((levels for levels, _ in parts), default=0), operators, value
        return self._known[id(value)][:2]
