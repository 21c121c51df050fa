"""A function as a plain control-flow graph, which is its form until it is given a structure."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from nirsat.engine.ir.dominators import DominatorTree, predecessors
from nirsat.engine.ir.program import Block

Node = TypeVar("Node", bound=Hashable)

# A block with two successors ends in this instruction. The first is taken if its source is true.
BRANCH = "branch"


@dataclass(eq=False)
class Graph:
    """A block without successors leaves the function."""

    entry: Block = field(default_factory=Block)
    succs: dict[Block, list[Block]] = field(default_factory=dict)
    # The loops that the module declares around a block, outermost first. They say where invocations
    # meet again, which the edges alone do not.
    declared_loops: dict[Block, tuple[int, ...]] = field(default_factory=dict)

    def add_block(self, declared_loops: tuple[int, ...] = ()) -> Block:
        block = Block()
        self.succs[block] = []
        self.declared_loops[block] = declared_loops
        return block

    def redirect(self, block: Block, old: Block, new: Block) -> None:
        self.succs[block] = [new if successor is old else successor for successor in self.succs[block]]


def reverse_postorder(entry: Node, successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The nodes that can be reached. A first successor comes before a second where edges allow."""
    seen, order = {entry}, []
    stack = [(entry, list(successors(entry)))]
    while stack:
        waiting = stack[-1][1]
        if not waiting:
            order.append(stack.pop()[0])
        elif (successor := waiting.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successors(successor))))
    return order[::-1]


class Dominators(DominatorTree):
    """The order, predecessors and dominator tree of the blocks that can be reached."""

    def __init__(self, entry: Block, succs: Mapping[Block, list[Block]]) -> None:
        self.succs = succs
        self.blocks = reverse_postorder(entry, succs.__getitem__)
        self.order = {block: position for position, block in enumerate(self.blocks)}
        self.preds = predecessors(self.blocks, succs)
        self.idom = {entry: entry}
        while self._refine():
            pass
        self.children: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks[1:]:
            self.children[self.idom[block]].append(block)
        self.preorder = reverse_postorder(entry, self.children.__getitem__)
        self._number_subtrees()

    def frontiers(self) -> dict[Block, list[Block]]:
        frontiers: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for runner in self.preds[block]:
                while runner is not self.idom[block] and frontiers[runner][-1:] != [block]:
                    frontiers[runner].append(block)
                    runner = self.idom[runner]
        return frontiers

    def _refine(self) -> bool:
        """One round of Cooper, Harvey and Kennedy's iteration. Says whether a dominator changed."""
        changed = False
        for block in self.blocks[1:]:
            parent = self._meet([pred for pred in self.preds[block] if pred in self.idom])
            changed |= self.idom.get(block) is not parent
            self.idom[block] = parent
        return changed
