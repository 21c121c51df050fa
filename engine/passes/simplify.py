"""Runs the passes that simplify a floating function's skeleton, until none finds more."""

from __future__ import annotations

from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Body, If, nodes
from nirsat.engine.passes.dead_code import remove_dead_code
from nirsat.engine.passes.merging import merge_branches
from nirsat.engine.passes.numbering import number_values
from nirsat.engine.passes.phis import redundant_phis
from nirsat.engine.passes.pruning import prune_branches

_ROUNDS = 8


def simplify_flow(body: Body, ops: OpTable) -> None:
    _swap_negated(body)
    remove_dead_code(body, ops)
    for _ in range(_ROUNDS if len(body) > 1 else 0):
        graph = FlowGraph(body)
        replaced = redundant_phis(graph) or prune_branches(body, graph)
        conditions = {branch.condition for branch in graph.branch.values()}
        if replaced is None and (len(conditions) == len(graph.branch) or not merge_branches(body, ops)):
            return
        number_values(body, ops, replaced or {})
        remove_dead_code(body, ops)


def _swap_negated(body: Body) -> None:
    for node in nodes(body):
        while isinstance(node, If) and (node.condition.op, node.condition.bits) == ("inot", 1):
            node.condition, node.then, node.otherwise = node.condition.srcs[0], node.otherwise, node.then
