"""Removes loads and phis that nothing uses, and branches that do nothing."""

from __future__ import annotations

from nirsat.engine.ir.cfg import first_block, splice
from nirsat.engine.ir.ops import WRITES, OpTable
from nirsat.engine.ir.program import PHI, Block, Body, If, Instr, Loop, nodes
from nirsat.engine.passes.effects import effect_of
from nirsat.engine.passes.floating import pairs


def remove_dead_code(body: Body, ops: OpTable) -> None:
    while True:
        pending: list[Instr] = []
        optional: dict[Block, None] = {}  # the blocks that hold something that may go
        for node in nodes(body):
            if isinstance(node, If):
                pending.append(node.condition)
            elif isinstance(node, Block):
                for instr in node.instrs:
                    if effect_of(instr, ops) is WRITES:
                        pending.append(instr)
                    else:
                        optional[node] = None
        live: set[Instr] = set()
        for instr in pending:  # it grows
            if instr not in live:
                live.add(instr)
                pending += instr.srcs
        for block in optional:
            block.instrs = list(filter(live.__contains__, block.instrs))
        if not _drop_idle_branches(body):
            return


def _drop_idle_branches(body: Body) -> bool:
    if len(body) < 2:
        return False
    dropped = False
    kept = body[:1]
    for node, after in pairs(body):
        if isinstance(node, Loop):
            dropped |= _drop_idle_branches(node.body) | _drop_idle_branches(node.continuing)
        else:
            dropped |= _drop_idle_branches(node.then) | _drop_idle_branches(node.otherwise)
            has_phis = bool(after.instrs) and after.instrs[0].kind is PHI
            if not has_phis and _is_empty(node.then) and _is_empty(node.otherwise):
                splice(kept, [after])
                dropped = True
                continue
        kept += node, after
    body[:] = kept
    return dropped


def _is_empty(body: Body) -> bool:
    return len(body) == 1 and not first_block(body).instrs
