"""Builds a loop that has one way out."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.ir.cfg import first_block, last_block
from nirsat.engine.ir.program import JUMP, PHI, Block, Body, If, Instr, Loop


class OpenLoop:
    """Append to `body`, call `leave_if` once on the way, and `close` at the end."""

    def __init__(self, line: int = 0) -> None:
        self.line = line
        self.body: Body = [Block()]
        self._phis: list[Instr] = []

    def carry(self, start: Instr) -> Instr:
        """A value that each trip hands on to the next."""
        self._phis.append(Instr(PHI, "phi", [start], start.bits, start.components, line=self.line))
        return self._phis[-1]

    def leave_if(self, done: Instr) -> None:
        self.body += [If(done, [Block([Instr(JUMP, "break", [])])], [Block()], line=self.line), Block()]

    def close(self, following: Iterable[Instr], into: Body) -> None:
        """`following` has the next value for each that is carried."""
        for phi, value in zip(self._phis, following, strict=True):
            phi.srcs, phi.preds = [phi.srcs[0], value], [last_block(into), last_block(self.body)]
        first_block(self.body).instrs[:0] = self._phis
        into += [Loop(self.body), Block()]
