"""The blocks whose running a branch decides."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.cfg import FlowGraph, jump_of, last_block
from nirsat.engine.ir.program import Block, Instr, Loop


class Regions:
    """A region is a range of blocks in program order. All its paths meet again at the block after it."""

    def __init__(self, graph: FlowGraph, may_end: Callable[[Instr], bool]) -> None:
        self.graph = graph
        self._ending = {block for block in graph.blocks if any(map(may_end, block.instrs))}
        self._loops: dict[Loop, range] = {}
        for position, block in enumerate(graph.blocks):
            for loop in graph.loops[block]:
                self._loops[loop] = range(self._loops.get(loop, range(position, 0)).start, position + 1)
        self._found: dict[Block, range] = {}

    def of_loop(self, loop: Loop) -> range:
        return self._loops[loop]

    def of_branch(self, block: Block) -> range:
        """For the `if` that follows the block."""
        if block not in self._found:
            order, last = self.graph.order, last_block(self.graph.branch[block].otherwise)
            self._found[block] = self._closed(order[block] + 1, order[last] + 1)
        return self._found[block]

    def from_here(self, block: Block) -> range:
        """All that may still run."""
        loops = self.graph.loops[block]
        return range(
            self._loops[loops[0]].start if loops else self.graph.order[block], len(self.graph.blocks)
        )

    def _closed(self, start: int, end: int) -> range:
        """Grows the range by what its jumps skip."""
        graph, position = self.graph, start
        depth = len(graph.loops[graph.blocks[start]])
        while position < end:
            block = graph.blocks[position]
            position += 1
            if block in self._ending or not graph.succs[block]:
                return self.from_here(graph.blocks[start])
            if jump_of(block) and len(graph.loops[block]) == depth:
                whole = self._loops[graph.loops[block][-1]]
                start, end, position, depth = whole.start, whole.stop, whole.start, depth - 1
        return range(start, end)
