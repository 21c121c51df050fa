"""Tries edits on large parts of a program, and then on ever smaller ones."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nirsat.engine.ir.cfg import Edges, jump_of
from nirsat.engine.ir.counting import count_instructions
from nirsat.engine.ir.integers import divide_up
from nirsat.engine.ir.program import CONST, Block, Loop, Program, nodes
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.passes.table import Passes
from nirsat.engine.read.text import print_nir
from nirsat.engine.reduce import declarations, skeleton, values
from nirsat.engine.reduce.draft import Draft, Edit, is_valid

# Those that take most at once come first.
_SHORTENINGS: tuple[Edit, ...] = (
    skeleton.drop_statements,
    skeleton.drop_loops,
    partial(skeleton.take_arms, then=True),
    partial(skeleton.take_arms, then=False),
    skeleton.unwrap_loops,
    values.store_earlier,
    partial(values.make_constant, number=0),
    *(partial(values.bypass, operand=k) for k in range(3)),
    *(partial(values.reuse, rank=k) for k in range(3)),
    partial(values.make_constant, number=1),
    values.zero_operands,
)
# These wait for the code to be small, since they make no test quicker.
_CLEANINGS = (declarations.drop_declarations, declarations.drop_fields, declarations.drop_header_lines)
_TIDYINGS = (("ssa", "promote", "fold", "phis", "prune", "merge"), ("ssa", "promote"), ("fold",), ())


class _Size(NamedTuple):
    """Every step makes it less, so the search ends."""

    work: int  # the instructions that count, the branches and the loops
    lines: int  # all instructions but constants
    uses: int  # of those
    characters: int


class Search:
    """`still_fails` gets each candidate once, with its text. The last that it accepted is the smallest."""

    def __init__(self, program: Program, passes: Passes, still_fails: Callable[[Program, str], bool]) -> None:
        self.best, self.passes, self.still_fails = program, passes, still_fails
        self.size = _size(program, print_nir(program, passes.ops))
        self._endless = _count_endless_loops(program)
        self._tried: set[bytes] = set()

    def run(self) -> None:
        """Until no single change is left to make."""
        self._exhaust(_SHORTENINGS)
        self._exhaust(_CLEANINGS)

    def _exhaust(self, edits: tuple[Edit, ...]) -> None:
        parts = 1
        while True:
            before = self.size
            self._tidy()
            is_finest = max(self._try_edit(edit, parts) for edit in edits) <= 1
            if is_finest and self.size == before:
                return
            if not is_finest and 2 * self.size.work >= before.work:
                parts *= 2

    def _tidy(self) -> None:
        for names in _TIDYINGS:
            program = self.passes.repeat(
                self.passes.run(copy_program(self.best), "number"), *names, "dead-code"
            )
            self._offer(self.passes.run(program, "place"))

    def _try_edit(self, edit: Edit, parts: int) -> int:
        """On each of that many runs of its changes. Gives the length of a run."""
        start, length = 0, 0
        while True:
            draft = Draft(self.best, self.passes)
            changes = list(edit(draft))
            length = length or divide_up(len(changes), parts)
            if start >= len(changes):
                return length
            for change in changes[start : start + length]:
                change()
            if not ((program := draft.mended()) and self._offer(program)):
                start += length

    def _offer(self, program: Program) -> bool:
        if not is_valid(program, self.passes.ops):
            return False
        text = print_nir(program, self.passes.ops)
        size, key = _size(program, text), hashlib.sha256(text.encode()).digest()
        if size >= self.size or key in self._tried or _count_endless_loops(program) > self._endless:
            return False
        self._tried.add(key)
        if not self.still_fails(program, text):
            return False
        self.best, self.size = program, size
        return True


def _size(program: Program, text: str) -> _Size:
    constructs = sum(not isinstance(node, Block) for body in program.bodies() for node in nodes(body))
    instrs = [instr for instr in program.instrs() if instr.kind is not CONST]
    uses = sum(source.kind is not CONST for instr in instrs for source in instr.srcs)
    return _Size(count_instructions(program) + constructs, len(instrs), uses, len(text))


def _count_endless_loops(program: Program) -> int:
    """Those with no way out. A test would spend long on them."""
    count = 0
    for body in program.bodies():
        endless = {node for node in nodes(body) if isinstance(node, Loop)}
        for block, loops in Edges(body).loops.items():
            if (jump := jump_of(block)) and jump != "continue":
                endless.difference_update(loops[-1:] if jump == "break" else loops)
        count += len(endless)
    return count
