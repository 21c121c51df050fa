"""Evaluates formulas on a few fixed inputs, to guess which are equal. A guess decides nothing by itself."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from nirsat.engine.smt.evaluation import OPERATIONS
from nirsat.engine.smt.formulas import Formula, parts
from nirsat.engine.whole.values import is_token

Column: TypeAlias = tuple[int, ...]

# On small numbers nothing wraps, so what is equal wherever A is defined is mostly equal there.
_SMALL = (2, 3, 4, 4, 8, 16, 64, 200)
TAME = slice(len(_SMALL))
_COUNT = len(_SMALL) + 8


class Sampled(NamedTuple):
    column: Column
    leaves: int  # a bit for each unknown that it is computed from, their arguments aside
    loops: int  # a bit for each of A's loops from whose passes it takes something


class Samples:
    def __init__(self) -> None:
        self._known: dict[Formula, Sampled] = {}
        self.loops: dict[Formula, int] = {}  # of the unknowns that stand for something in a loop
        self.operands = 0  # of all the formulas so far

    def __getitem__(self, formula: Formula) -> Sampled:
        pending = [formula]
        while pending:
            if pending[-1] in self._known:
                pending.pop()
            elif missing := [arg for arg in pending[-1].args if arg not in self._known]:
                pending += missing
            else:
                self._known[pending[-1]] = self._sampled(pending[-1])
        return self._known[formula]

    def tame(self, formula: Formula) -> Column:
        return self[formula].column[TAME]

    def _sampled(self, formula: Formula) -> Sampled:
        args = [self._known[arg] for arg in formula.args]
        self.operands += len(args)
        leaves, loops = 0, self.loops.get(formula, 0)
        for arg in args:
            leaves |= arg.leaves
            loops |= arg.loops
        if formula.op in ("unknown", "builtin"):
            leaves = 1 << formula.number % 509
        return Sampled(tuple(_column(formula, [arg.column for arg in args])), leaves, loops)


def _column(formula: Formula, args: list[Column]) -> Iterator[int]:
    if formula.op in ("unknown", "builtin"):
        return _drawn(formula, args)
    if formula.op == "wrap":
        return (number & formula.high for number in args[0])
    if formula.op not in ("sum", "const"):
        return map(int, map(OPERATIONS[formula.op], *args))
    constant, terms = parts(formula)
    sums = [constant] * _COUNT
    for (_, factor), column in zip(terms, args, strict=True):
        sums = [before + factor * number for before, number in zip(sums, column, strict=True)]
    return iter(sums)


def _drawn(formula: Formula, args: list[Column]) -> Iterator[int]:
    """Equal arguments give equal numbers. The floats' operations count as unknown functions too."""
    name, room = zlib.crc32(repr(formula.detail).encode()), formula.high - formula.low + 1
    is_plain = formula.op == "unknown" and not is_token(formula)
    for k, row in enumerate(zip(*args, strict=True) if args else [()] * _COUNT):
        noise = hash((name, k, *row)) * 0x9E3779B97F4A7C15 >> 32
        if is_plain and k < len(_SMALL):
            noise %= _SMALL[k]
        elif is_plain and k % 2:  # near an end, or the middle
            noise = noise % 7 - 3 + (noise >> 8 & 1) * (room // 2)
        yield formula.low + noise % room
