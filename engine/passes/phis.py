"""Finds phis that only ever have one value, or that repeat their branch's condition."""

from __future__ import annotations

from collections.abc import Hashable

from nirsat.engine.ir.cfg import FlowGraph, last_block
from nirsat.engine.ir.program import CONST, PHI, Block, Instr


def redundant_phis(graph: FlowGraph) -> dict[Instr, Instr]:
    """Each with what can stand for it."""
    found: dict[Instr, Instr] = {}

    def current(value: Instr) -> Instr:
        while value in found:
            value = found[value]
        return value

    for block in graph.blocks:
        if not graph.reachable.issuperset([block, *graph.preds[block]]):
            continue
        seen: dict[Hashable, Instr] = {}
        for phi in block.instrs:
            if phi.kind is not PHI or not phi.preds:
                break
            incoming = dict(zip(phi.preds, map(current, phi.srcs), strict=True))
            values = set(incoming.values()) - {phi}
            twin = seen.setdefault(frozenset(incoming.items()), phi)
            if len(values) == 1:
                found[phi] = values.pop()
            elif twin is not phi:
                found[phi] = twin
            elif phi.bits == phi.components == 1 and (test := _repeated_test(graph, block, incoming)):
                found[phi] = test
    return found


def _repeated_test(graph: FlowGraph, block: Block, incoming: dict[Block, Instr]) -> Instr | None:
    branch = graph.branch.get(graph.idom[block])
    if branch is None or incoming.keys() != {last_block(branch.then), last_block(branch.otherwise)}:
        return None
    yes, no = incoming[last_block(branch.then)], incoming[last_block(branch.otherwise)]
    is_test = (
        branch.condition.bits == 1
        and yes.kind is no.kind is CONST
        and (yes.values, no.values) == ((1,), (0,))
    )
    return branch.condition if is_test else None
