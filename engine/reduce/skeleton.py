"""Edits that take away statements, branches and loops."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from nirsat.engine.ir.cfg import Edges, first_block, jump_of, last_block, splice
from nirsat.engine.ir.program import Block, Body, If, Instr, Loop, blocks, nodes
from nirsat.engine.passes.floating import arms, pinned
from nirsat.engine.reduce.draft import Change, Draft, become, filled, move


def drop_statements(draft: Draft) -> Iterator[Change]:
    for body in draft.program.bodies():
        for block in blocks(body):
            for instr in block.instrs:
                if instr in draft.unused or (draft.is_statement(instr) and instr.op != "break"):
                    yield partial(block.instrs.remove, instr)


def take_arms(draft: Draft, *, then: bool) -> Iterator[Change]:
    for body in draft.program.bodies():
        yield from (partial(_decide, draft, node, then) for node in nodes(body) if isinstance(node, If))


def drop_loops(draft: Draft) -> Iterator[Change]:
    for body in draft.program.bodies():
        yield from (partial(_inline, body, node, None) for node in nodes(body) if isinstance(node, Loop))


def unwrap_loops(draft: Draft) -> Iterator[Change]:
    for body in draft.program.bodies():
        yield from (partial(_unwrap, draft, body, node) for node in nodes(body) if isinstance(node, Loop))


def _decide(draft: Draft, branch: If, then: bool) -> None:
    branch.condition, draft.decides_branches = draft.add(filled(branch.condition, then)), True


def _unwrap(draft: Draft, function: Body, loop: Loop) -> None:
    """Leaves one whole pass through the loop, whose results the code after it sees."""
    edges, inner = Edges(function), loop.body + loop.continuing
    own = {block for block in blocks(inner) if edges.loops[block][-1] is loop}
    jumping = {block for block in own if jump_of(block) in ("break", "continue")}
    for node in nodes(inner):
        if isinstance(node, If) and (last_block(node.then) in jumping) != (
            last_block(node.otherwise) in jumping
        ):
            _decide(draft, node, last_block(node.otherwise) in jumping)
    for block in jumping:
        block.instrs.pop()
    last: dict[Instr, Instr] = {}
    for phi in first_block(loop.body).phis:
        incoming = sorted(zip(phi.preds or (), phi.srcs, strict=True), key=lambda edge: edge[0] in own)
        last[phi] = incoming[-1][1]
        become(phi, move(incoming[0][1]))
    inside = set(pinned(inner))
    for instr in pinned(function):
        if instr not in inside:
            instr.srcs = [last.get(src, src) for src in instr.srcs]
    if loop.continuing:
        _keep_one_source(first_block(loop.continuing))
        splice(loop.body, loop.continuing)
    _inline(function, loop, loop.body)


def _inline(function: Body, loop: Loop, rest: Body | None) -> None:
    """Puts `rest` in the loop's place, unless that went with an outer loop."""
    bodies = [
        function,
        *(arm for node in nodes(function) if not isinstance(node, Block) for arm in arms(node)),
    ]
    for body in bodies:
        if loop in body:
            position = body.index(loop)
            before, after = body[:position], body[position + 1 :]
            _keep_one_source(first_block(after))
            splice(before, rest or [Block()])
            splice(before, after)
            body[:] = before


def _keep_one_source(block: Block) -> None:
    for phi in block.phis:
        become(phi, move(phi.srcs[-1]) if phi.srcs else filled(phi, 0))
