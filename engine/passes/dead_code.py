"""Removes loads and phis that nothing uses, and branches and loops that do nothing."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

from nirsat.engine.ir.cfg import first_block, is_empty, jump_of, last_block, splice
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.ops import WRITES, OpTable
from nirsat.engine.ir.program import PHI, Block, Body, If, Instr, Loop, blocks, nodes
from nirsat.engine.passes.effects import effect_of
from nirsat.engine.passes.floating import arms, pairs, pinned


def remove_dead_code(body: Body, ops: OpTable) -> None:
    while True:
        sweep(body, lambda instr: effect_of(instr, ops) is WRITES)
        if not _drop_idle_branches(body):
            return


def sweep(body: Body, is_kept: Callable[[Instr], bool]) -> None:
    """Removes what neither a branch nor an instruction that is kept needs."""
    conditions = [node.condition for node in nodes(body) if isinstance(node, If)]
    live = closure([*conditions, *filter(is_kept, pinned(body))], attrgetter("srcs"))
    for block in blocks(body):
        block.instrs = list(filter(live.__contains__, block.instrs))


def _drop_idle_branches(body: Body) -> bool:
    dropped = False
    kept = body[:1]
    for node, after in pairs(body):
        for inner in arms(node):
            dropped |= _drop_idle_branches(inner)
        if not (_starts_with_phi(after) or jump_of(last_block(kept))) and (rest := _without_construct(node)):
            splice(kept, rest)
            splice(kept, [after])
            dropped = True
        else:
            kept += node, after
    body[:] = kept
    return dropped


def _without_construct(node: If | Loop) -> Body | None:
    """What is left of a branch with empty arms, or of a loop whose one jump is a break at its end."""
    if isinstance(node, If):
        return node.then if is_empty(node.then) and is_empty(node.otherwise) else None
    if jump_of(last_block(node.body)) != "break" or _starts_with_phi(first_block(node.body)):
        return None
    if any(jump_of(block) in ("break", "continue") for block in blocks(node.body)[:-1]):
        return None
    last_block(node.body).instrs.pop()
    return node.body


def _starts_with_phi(block: Block) -> bool:
    return bool(block.instrs) and block.instrs[0].kind is PHI
