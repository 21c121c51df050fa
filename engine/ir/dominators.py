"""Dominators, for structured bodies and for plain control-flow graphs."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from nirsat.engine.ir.program import Block


class Flow:
    """Blocks and their edges. Only an edge that closes a loop may lead to an earlier block."""

    def __init__(self, blocks: list[Block], succs: Mapping[Block, list[Block]]) -> None:
        self.blocks, self.succs = blocks, succs
        self.order = {block: position for position, block in enumerate(blocks)}
        self.preds: dict[Block, list[Block]] = {block: [] for block in blocks}
        for block in blocks:
            for successor in succs[block]:
                self.preds[successor].append(block)


class Dominators(Flow):
    """By forward edges, which is exact if each loop has one way in.

    A block that cannot be reached hangs under the one before it.
    """

    def __init__(self, blocks: list[Block], succs: Mapping[Block, list[Block]]) -> None:
        super().__init__(blocks, succs)
        self.reachable = {blocks[0]}
        self.idom: dict[Block, Block] = {}
        order, reachable = self.order, self.reachable
        for previous, block in pairwise(blocks):
            if parents := [pred for pred in self.preds[block] if pred in reachable]:
                reachable.add(block)
            else:
                parents = [pred for pred in self.preds[block] if order[pred] < order[block]] or [previous]
            self.idom[block] = self._meet(parents)
        self._number_subtrees()

    def refine(self) -> bool:
        """Counts the backward edges too, and is exact once this gives False. All blocks must be reachable."""
        old, self.idom = self.idom, {block: self._meet(self.preds[block]) for block in self.idom}
        self._number_subtrees()
        return self.idom != old

    def dominates(self, above: Block, below: Block) -> bool:
        return self._enter[above] <= self._enter[below] < self._leave[above]

    def common_dominator(self, a: Block, b: Block) -> Block:
        if self.order[a] > self.order[b]:
            a, b = b, a
        while not self.dominates(a, b):
            a = self.idom[a]
        return a

    def preorder(self) -> list[Block]:
        return sorted(self.blocks, key=self._enter.__getitem__)

    def frontiers(self) -> dict[Block, list[Block]]:
        """For each block, the joins where its dominance ends."""
        frontiers: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for runner in filter(self.reachable.__contains__, self.preds[block]):
                while runner is not self.idom[block] and frontiers[runner][-1:] != [block]:
                    frontiers[runner].append(block)
                    runner = self.idom[runner]
        return frontiers

    def _meet(self, blocks: list[Block]) -> Block:
        """The nearest that dominates them all, as far as `idom` is known."""
        order, idom, found = self.order, self.idom, blocks[-1]
        passed = set[Block]()  # all under `found`, so that many ways into one block are not each followed up
        for other in blocks:
            while found is not other and other not in passed:
                if order[found] > order[other]:
                    found = idom[found]
                else:
                    passed.add(other)
                    other = idom[other]
        return found

    def _number_subtrees(self) -> None:
        """The blocks that one dominates get the numbers from its `_enter` up to its `_leave`."""
        size = dict.fromkeys(self.blocks, 1)
        for block in self.blocks[:0:-1]:
            size[self.idom[block]] += size[block]
        enter, leave = {self.blocks[0]: 0}, {self.blocks[0]: 1}
        for block in self.blocks[1:]:
            parent = self.idom[block]
            enter[block] = leave[parent]
            leave[block] = enter[block] + 1
            leave[parent] += size[block]
        self._enter, self._leave = enter, leave
