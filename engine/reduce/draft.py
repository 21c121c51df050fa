"""A copy of a program that may be changed carelessly, and is then mended."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from nirsat.engine.ir.cfg import FlowGraph, first_block, renew_phis
from nirsat.engine.ir.ops import WRITES, OpTable
from nirsat.engine.ir.program import ALU, PHI, Block, Body, Instr, Program, constant
from nirsat.engine.ir.validate import validate
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.passes.dead_code import sweep
from nirsat.engine.passes.effects import effect_of
from nirsat.engine.passes.floating import operands_of_skeleton, pinned, replace_uses
from nirsat.engine.passes.phis import redundant_phis
from nirsat.engine.passes.pruning import prune_branches
from nirsat.engine.passes.table import Passes
from nirsat.engine.support.errors import NirsatError

Change: TypeAlias = Callable[[], None]
# Offers the changes of one kind, in the same order for equal programs. Any run of them may be made together.
Edit: TypeAlias = Callable[["Draft"], Iterator[Change]]


class Draft:
    """Its values keep their places: numbering them is a change of its own, which a failure may not survive."""

    def __init__(self, original: Program, passes: Passes) -> None:
        self.program, self.passes, self.ops = copy_program(original), passes, passes.ops
        self.new: set[Instr] = set()  # these go just before their one user
        self.decides_branches = False
        used = {value for body in self.program.bodies() for value in operands_of_skeleton(body)}
        # They are kept like statements, since a tool may fail on dead code.
        self.unused = {x for x in self.program.instrs() if x not in used and not self.is_statement(x)}

    def is_statement(self, instr: Instr) -> bool:
        return effect_of(instr, self.ops) is WRITES

    def add(self, instr: Instr) -> Instr:
        self.new.add(instr)
        return instr

    def mended(self) -> Program | None:
        """None if the changes cannot be made valid."""
        for body in self.program.bodies():
            renew_phis(body, lambda phi, _, old: old or filled(phi, 0))
            if self.decides_branches and isinstance(gone := prune_branches(body), dict):
                _substitute(body, gone)
            self._give_homes(body)
            _substitute(body, {x: x.srcs[0] for x in pinned(body) if _is_move(x)})
        if not is_valid(self.program, self.ops):
            return None
        for body in self.program.bodies():
            _substitute(body, redundant_phis(body))
            sweep(body, lambda instr: instr in self.unused or self.is_statement(instr))
        if self.unused.isdisjoint(self.program.instrs()):
            self.passes.run(self.program, "dead-code")  # for the branches and loops that are now idle
        return self.program

    def _give_homes(self, body: Body) -> None:
        """A use that its value no longer reaches gets a zero."""
        graph, zeros = FlowGraph(body), dict[tuple[int, int], Instr]()
        for block in graph.blocks:
            ordered = sorted(block.instrs, key=lambda instr: instr.kind is not PHI)
            block.instrs = [each for instr in ordered for each in self._with_new_operands(instr)]
            if (branch := graph.branch.get(block)) and branch.condition in self.new:
                block.instrs.append(branch.condition)
        home = {instr: block for block in graph.blocks for instr in block.instrs}

        def reaching(value: Instr, block: Block) -> Instr:
            if value in home and (block not in graph.reachable or graph.dominates(home[value], block)):
                return value
            return zeros.setdefault((value.bits, value.components), filled(value, 0))

        for instr, block in home.items():
            instr.srcs = list(map(reaching, instr.srcs, instr.preds or [block] * len(instr.srcs)))
        for block, branch in graph.branch.items():
            branch.condition = reaching(branch.condition, block)
        first_block(body).instrs[:0] = zeros.values()

    def _with_new_operands(self, instr: Instr) -> Iterator[Instr]:
        for operand in instr.srcs:
            if operand in self.new:
                self.new.remove(operand)
                yield from self._with_new_operands(operand)
        yield instr


def is_valid(program: Program, ops: OpTable) -> bool:
    try:
        validate(program, ops)
    except NirsatError:
        return False
    return True


def filled(like: Instr, pattern: int) -> Instr:
    return constant(like.bits, *[pattern] * like.components)


def become(instr: Instr, other: Instr) -> None:
    """In place, so that all its users see it."""
    for name in Instr.__slots__:
        setattr(instr, name, getattr(other, name))


def move(value: Instr) -> Instr:
    return Instr(ALU, "mov", [value], value.bits, value.components)


def _is_move(instr: Instr) -> bool:
    return instr.kind is ALU and instr.op == "mov" and not instr.flags


def _substitute(body: Body, replaced: Mapping[Instr, Instr]) -> None:
    def final(value: Instr) -> Instr:
        for _ in replaced:  # code that cannot be reached may hold a cycle
            if value not in replaced:
                break
            value = replaced[value]
        return value

    replace_uses(body, {value: final(value) for value in replaced})
