"""Guesses how often each block runs."""

from __future__ import annotations

from nirsat.engine.ir.cfg import FlowGraph, first_block
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.program import Block, Body, Loop, nodes

_TRIPS = 8


def frequencies(body: Body, graph: FlowGraph) -> dict[Block, float]:
    """A branch goes either way half the time, and a block that a loop repeats runs several times.

    Compilers wrap code in a loop only to break out of it, so a block counts as repeated only if it can
    get back to the loop's head.
    """
    repeats = dict.fromkeys(graph.blocks, 0)
    for loop in nodes(body):
        if isinstance(loop, Loop):
            for block in _leading_back_to(first_block(loop.body), graph):
                repeats[block] += 1
    chance = {graph.blocks[0]: 1.0}
    for block in graph.blocks[1:]:
        parent = graph.idom[block]
        chance[block] = chance[parent]
        if graph.test_before(block):
            # A test that leaves a loop is passed nearly every time, and in the end it is failed.
            stays = len({repeats[successor] for successor in graph.succs[parent]}) == 1
            chance[block] *= 0.5 if stays else 1
    return {block: chance[block] * float(_TRIPS) ** min(repeats[block], 100) for block in graph.blocks}


def _leading_back_to(header: Block, graph: FlowGraph) -> set[Block]:
    latches = [pred for pred in graph.preds[header] if graph.order[pred] >= graph.order[header]]
    found = closure(
        latches, lambda block: graph.preds[block] if block is not header and block in graph.reachable else ()
    )
    return found & graph.reachable
