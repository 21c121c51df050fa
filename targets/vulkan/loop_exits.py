"""Finds the loops that lavapipe 22.3 gets wrong.

It runs several invocations together, and one that has left a loop loses what it loaded in its last
iteration as soon as another goes round again. Only the phis at a loop's top keep their values, so
flow.py makes such a loop leave from there.
"""

from __future__ import annotations

from collections.abc import Iterator

from nirsat.engine.ir.cfg import FlowGraph, first_block, jump_of
from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.program import Block, Body, If, Instr, Kind, Loop, nodes
from nirsat.engine.passes.floating import pairs, pinned

# Intrinsics that give a whole workgroup the same value for the same operands.
_UNIFORM = {
    "spv_load_kernel_input", "spv_load_push_constant", "spv_load_ubo", "spv_ssbo_words", "spv_ssbo_bytes",
    "load_workgroup_id", "load_workgroup_size", "load_num_workgroups", "load_work_dim", "load_subgroup_size",
    "load_base_global_invocation_id", "load_spec_constant",
}  # fmt: skip


def fragile_loops(body: Body, graph: FlowGraph) -> dict[Loop, list[Instr]]:
    """Each, with the values that it defines and that are used after it."""
    homes = {instr: block for block in graph.blocks for instr in block.instrs}
    escaping = graph.outlasting(_uses(graph))
    found = {}
    for loop, after in _loops(body):
        values = list(escaping.get(loop, ()))
        hands_on = values or any(instr.kind is Kind.PHI for instr in after.instrs)
        loads = any(i.bits and i.kind in (Kind.INTRINSIC, Kind.TEX) for i in pinned(loop.body))
        if (
            hands_on
            and graph.repeats(loop)
            and loads
            and not loop.continuing
            and not _is_uniform(loop, graph, homes)
        ):
            found[loop] = values
    return found


def _loops(body: Body) -> Iterator[tuple[Loop, Block]]:
    """Each with the block after it."""
    bodies = [body]
    for node in nodes(body):
        if isinstance(node, If):
            bodies += node.then, node.otherwise
        elif isinstance(node, Loop):
            bodies.append(node.body)
    return ((node, after) for each in bodies for node, after in pairs(each) if isinstance(node, Loop))


def _uses(graph: FlowGraph) -> Iterator[tuple[Instr, Block]]:
    """A deref is encoded where it is used, so its indices are used there too."""
    for use in graph.uses():
        pending = [use]
        for value, where in pending:
            if value.kind is Kind.DEREF:
                pending += [(src, where) for src in value.srcs]
            elif value.kind not in (Kind.CONST, Kind.UNDEF) and where in graph.reachable:
                yield value, where


def _deciders(body: Body) -> list[Instr] | None:
    """The conditions round the breaks and continues of a loop's body, or None if it has none."""
    found: list[Instr] | None = None
    for node in body:
        if isinstance(node, Block) and jump_of(node) in ("break", "continue"):
            found = found or []
        elif isinstance(node, If):
            for inner in map(_deciders, (node.then, node.otherwise)):
                found = found if inner is None else [*(found or ()), node.condition, *inner]
    return found


def _is_uniform(loop: Loop, graph: FlowGraph, homes: dict[Instr, Block]) -> bool:
    """Whether the invocations that enter the loop together are sure to leave it together."""
    tops = {first_block(each.body) for each in graph.loops[first_block(loop.body)]}
    return not any(
        (value.kind is Kind.PHI and not (homes[value] in tops and len(value.srcs) == 2))
        or (value.kind in (Kind.INTRINSIC, Kind.TEX) and value.op not in _UNIFORM)
        for value in walk(_deciders(loop.body) or [], lambda value: value.srcs)
    )
