"""Dominators are right, and cost work in proportion to the graph."""

from nirsat.engine.ir.dominators import Dominators
from nirsat.engine.ir.program import Block


def look_ups_for_ladder(rungs):
    """Each block of a chain may leave for the same end, as the breaks of a loop do."""
    look_ups = 0

    class Counted(Block):
        def __hash__(self):
            nonlocal look_ups
            look_ups += 1
            return id(self)

    entry, *chain, end = blocks = [Counted() for _ in range(rungs + 2)]
    succs = {entry: chain[:1], end: []} | {
        block: [end, *chain[k + 1 : k + 2]] for k, block in enumerate(chain)
    }
    tree = Dominators(blocks, succs)
    assert not tree.refine()
    assert [tree.idom[block] for block in blocks[1:]] == [entry, *chain[:-1], chain[0]]
    return look_ups


def test_many_ways_into_one_block():
    assert look_ups_for_ladder(500) <= 11 * look_ups_for_ladder(50)
