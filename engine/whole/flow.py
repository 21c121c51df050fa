"""Walks a function's blocks once, on all paths at a time. A subclass says what to do with a loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from nirsat.engine.ir.cfg import FlowGraph, first_block
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.flags import WATCHED
from nirsat.engine.ir.ops import Effect
from nirsat.engine.ir.program import Block, Body, If, Instr, Kind, Loop, Program, blocks
from nirsat.engine.passes.effects import effect_of, summary_of
from nirsat.engine.smt.logic import negated
from nirsat.engine.whole.call import Operand, as_value
from nirsat.engine.whole.meanings import Meanings
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.state import Way
from nirsat.engine.whole.values import Lane, Value, any_value, value_of


class Flow(ABC):
    def __init__(self, run: Run) -> None:
        self.run, self.meanings = run, Meanings(run)
        self.body = run.program.entry.body or []
        self.graph = FlowGraph(self.body)
        self.homes = {instr: block for block in blocks(self.body) for instr in block.instrs}
        self._outlasting = self.graph.outlasting(self.graph.uses())
        self.results: dict[Instr, Operand] = {}
        self.arriving: defaultdict[Block, list[Way]] = defaultdict(list)

    @abstractmethod
    def loop(self, loop: Loop, following: Block) -> None:
        """By induction, or by unrolling."""

    def walk_all(self) -> None:
        """Leaves the run as it is at the end of the invocation."""
        self.arriving[first_block(self.body)].append(self.run.state())
        self.walk(self.body)
        self.run.resume(self.run.ends)

    def walk(self, body: Body) -> None:
        for position, node in enumerate(body):
            if isinstance(node, Block):
                self._block(node)
            elif isinstance(node, If):
                self.walk(node.then)
                self.walk(node.otherwise)
            elif not self.graph.repeats(node):
                self.walk(node.body + node.continuing)
            elif self.arriving[first_block(node.body)]:
                self.loop(node, first_block(body[position + 1 :]))

    def one_pass(self, loop: Loop, start: list[Way]) -> list[Way]:
        """Gives the ways that lead to another."""
        header = first_block(loop.body)
        self.arriving[header] = start
        self.walk(loop.body)
        self.walk(loop.continuing)
        return self.arriving.pop(header, [])

    @cached_property
    def needed(self) -> set[Instr]:
        """A load counts even if nothing uses it, since it may fault."""
        ops, is_source = self.run.world.library.ops, self.run.is_source

        def matters(instr: Instr) -> bool:
            if instr.kind not in (Kind.INTRINSIC, Kind.CALL):
                return False
            may_fault = summary_of(instr, ops).touches and not (
                is_source and instr.number("access") & WATCHED
            )
            return bool(may_fault) or effect_of(instr, ops) is Effect.WRITES

        conditions = [branch.condition for branch in self.graph.branch.values()]
        return closure([*conditions, *filter(matters, self.homes)], lambda instr: instr.srcs)

    def _block(self, block: Block) -> None:
        run = self.run
        for instr, value in run.resume(self.arriving.pop(block, [])).items():
            self.results[instr] = self.merged(value)
        for instr in block.instrs:
            if run.is_live and instr in self.needed and instr.kind is not Kind.PHI:
                run.instr = instr
                self.results[instr] = self.merged(self._result_of(instr))
        if not run.is_live:
            return
        successors = self.graph.succs[block]
        if branch := self.graph.branch.get(block):
            condition = run.decided(run.used(as_value(run, self.results[branch.condition]))[0])
            outer, state = run.state()
            for test, arm in zip((condition, negated(condition)), successors, strict=True):
                run.resume([(outer.then(test), state)])
                self._leave(block, arm)
        elif successors:
            self._leave(block, successors[0])
        else:
            run.end()

    def _leave(self, block: Block, target: Block) -> None:
        if not self.run.is_live:
            return
        left = (loop for loop in self.graph.loops[block] if loop not in self.graph.loops[target])
        values = {
            instr: self.results[instr]
            for loop in left
            for instr in self._outlasting[loop]
            if instr in self.results
        }
        for phi in target.instrs:
            if phi.kind is Kind.PHI and phi in self.needed:
                values[phi] = as_value(self.run, self._operand(phi.srcs[(phi.preds or []).index(block)]))
        self.arriving[target].append(self.run.state(values))

    def _operand(self, source: Instr) -> Operand:
        value, narrowed = self.results[source], self.run.path.narrowed
        if isinstance(value, Value) and self.run.path.steps:
            return Value(value.bits, tuple(Lane(*map(narrowed, lane)) for lane in value.lanes))
        return value

    def merged(self, value: Operand) -> Operand:
        if not isinstance(value, Value):
            return value
        merged, path = self.run.matcher.merged, self.run.path
        return Value(
            value.bits, tuple(Lane(merged(number, path), wrapped) for number, wrapped in value.lanes)
        )

    def _result_of(self, instr: Instr) -> Operand:
        if instr.kind is Kind.CONST:
            return value_of(instr.bits, instr.values)
        if instr.kind is Kind.UNDEF:
            return self._undefined(instr)
        return self.meanings.result_of(instr, list(map(self._operand, instr.srcs)))

    def _undefined(self, instr: Instr) -> Value:
        """Each of B's may be anything. A's may be whatever suits, which is the one of B's that stands in its place."""
        shape = instr.bits, instr.components
        position = min(self._undefs[instr], max(self._undefs_of_b[shape] - 1, 0))
        return any_value(f"undefined {position}", *shape)

    @cached_property
    def _undefs(self) -> Mapping[Instr, int]:
        return _numbered_undefs(self.run.program)[0]

    @cached_property
    def _undefs_of_b(self) -> Counter[tuple[int, int]]:
        return _numbered_undefs(self.run.world.b)[1]


def _numbered_undefs(program: Program) -> tuple[dict[Instr, int], Counter[tuple[int, int]]]:
    positions, counts = {}, Counter[tuple[int, int]]()
    for instr in program.instrs():
        if instr.kind is Kind.UNDEF:
            positions[instr] = counts[instr.bits, instr.components]
            counts[instr.bits, instr.components] += 1
    return positions, counts
