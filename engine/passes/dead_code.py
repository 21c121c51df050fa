"""Removes loads and phis that nothing uses, and branches and loops that do nothing."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from operator import attrgetter

from nirsat.engine.ir.cfg import first_block, is_empty, jump_of, last_block, splice
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.ops import WRITES, OpTable
from nirsat.engine.ir.program import PHI, Block, Body, If, Instr, Loop, blocks, nodes
from nirsat.engine.passes.effects import effect_of
from nirsat.engine.passes.floating import arms, pairs, pinned


def remove_dead_code(body: Body, ops: OpTable) -> None:
    while True:
        _keep_only(body, _needed(body, ops))
        if not _drop_idle_branches(body):
            return


def sweep(body: Body, is_kept: Callable[[Instr], bool]) -> None:
    """Removes what neither a branch nor an instruction that is kept needs."""
    conditions = [node.condition for node in nodes(body) if isinstance(node, If)]
    _keep_only(body, closure([*conditions, *filter(is_kept, pinned(body))], attrgetter("srcs")))


def _keep_only(body: Body, live: Container[Instr | If]) -> None:
    for block in blocks(body):
        block.instrs = list(filter(live.__contains__, block.instrs))


def _needed(body: Body, ops: OpTable) -> set[Instr | If]:
    """A condition is needed only if its branch is, so that a chain of idle branches goes at once."""
    roots: list[Instr | If] = []
    deciding: dict[Instr | If, If] = {}  # the branch that each lies in, or that a phi follows

    def visit(inner: Body, outer: If | None) -> None:
        for position, node in enumerate(inner):
            before = inner[position - 1] if position else None
            if isinstance(node, Block):
                roots.extend([instr for instr in node.instrs if effect_of(instr, ops) is WRITES])
                if outer:
                    deciding.update(dict.fromkeys(node.instrs, outer))
                if isinstance(before, If):
                    deciding.update({instr: before for instr in node.instrs if instr.kind is PHI})
                continue
            if isinstance(node, If):
                deciding.update({node: outer} if outer else {})
                roots.extend([node] if isinstance(before, Block) and jump_of(before) else [])
            elif outer:  # a loop may not end
                roots.append(outer)
            for arm in arms(node):
                visit(arm, node if isinstance(node, If) else None)

    def needs(user: Instr | If) -> Sequence[Instr | If]:
        operands = [user.condition] if isinstance(user, If) else user.srcs
        return [*operands, deciding[user]] if user in deciding else operands

    visit(body, None)
    return closure(roots, needs)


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
