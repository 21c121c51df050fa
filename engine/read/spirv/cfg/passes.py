"""From the graph as it was translated to a structured body in SSA form."""

from __future__ import annotations

from collections.abc import Hashable

from nirsat.engine.ir import flags
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.ops import Effect
from nirsat.engine.ir.program import Block, Body, Instr, Kind, blocks
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.cfg.derefs import READ_ONLY
from nirsat.engine.read.spirv.cfg.empty_ifs import remove_empty_ifs
from nirsat.engine.read.spirv.cfg.graph import BRANCH, Dominators
from nirsat.engine.read.spirv.cfg.phis import demote_phis, restore_ssa
from nirsat.engine.read.spirv.cfg.promote import promote
from nirsat.engine.read.spirv.cfg.ssa import homes, remove_dead_code, remove_trivial_phis, substitute
from nirsat.engine.read.spirv.cfg.structure import Structurer
from nirsat.engine.read.spirv.refusal import Refusal

# Each round frees the locals that the last one's pointed to. What is left after these stays in memory.
MAX_ROUNDS = 12


def finish(builder: Builder, *, is_kernel: bool) -> Body:
    graph, line = builder.graph, builder.line
    tree = Dominators(graph.entry, graph.succs)
    _check_dominance(builder, tree)
    tree = _simplify(builder, tree, is_kernel)
    builder.line = line
    phi_registers = demote_phis(builder, tree)
    _separate_returns(builder, tree)
    structurer = Structurer(builder)
    for register in phi_registers:
        register.carried |= structurer.forest.irreducible
    body = structurer.run()
    restore_ssa(builder, body, structurer.forest.irreducible)
    remove_dead_code(blocks(body), builder.has_effect)
    while remove_empty_ifs(body):
        remove_dead_code(blocks(body), builder.has_effect)
    _place_conditions_and_literals(body)
    return body


def _simplify(builder: Builder, tree: Dominators, is_kernel: bool) -> Dominators:
    """Folding and promoting locals, in turns, since each makes work for the other."""
    builder.registers.to_ssa(tree)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        remove_dead_code(tree.blocks, builder.has_effect)
        remove_trivial_phis(tree)
        pruned = _refold(builder, tree)
        if pruned:
            tree = _without_dead_edges(builder)
        remove_dead_code(tree.blocks, builder.has_effect)
        if rounds_left and promote(builder, tree.blocks, is_kernel=is_kernel):
            builder.registers.to_ssa(tree)
        elif not pruned:
            break
    return tree


def _check_dominance(builder: Builder, tree: Dominators) -> None:
    home = homes(builder.graph.succs)
    for block in tree.blocks:
        for instr in block.instrs:
            for src in instr.srcs:
                above = home.get(src, block)
                if above is not block and not (above in tree.order and tree.dominates(above, block)):
                    builder.line = instr.line
                    raise Refusal("a value is used on a path that does not define it")


def _refold(builder: Builder, tree: Dominators) -> bool:
    """Folds again with what is now known, and merges equal values. Says whether a branch was decided."""
    seen: dict[Hashable, tuple[Instr, Block]] = {}

    def earlier(instr: Instr) -> Instr | None:
        if not _is_repeatable(builder, instr):
            return None
        key = (
            instr.op, instr.bits, *instr.srcs, *instr.indices.values(), instr.values, instr.flags, instr.type,
            instr.var,
        )  # fmt: skip
        found, home = seen.get(key, (None, builder.block))
        if found and tree.dominates(home, builder.block):
            return found
        seen[key] = instr, builder.block
        return None

    builder.known = earlier
    replaced: dict[Instr, Instr] = {}
    pruned = False
    for block in tree.preorder:
        builder.block, instrs, block.instrs = block, block.instrs, []
        for instr in instrs:
            builder.line = instr.line
            instr.srcs = [replaced.get(src, src) for src in instr.srcs]
            if instr.op == BRANCH:
                builder.branch(instr.srcs[0], *builder.graph.succs[block])
                pruned |= instr.srcs[0].kind is Kind.CONST
            elif (value := builder.add(instr)) is not instr:
                replaced[instr] = value
    builder.known = lambda _: None
    substitute(tree.blocks, replaced)
    return pruned


def _is_repeatable(builder: Builder, instr: Instr) -> bool:
    if instr.number("access") & (flags.VOLATILE | flags.ACCESS["atomic"]):
        return False
    if instr.op == "load_deref":
        return not instr.srcs[0].number("modes") & ~READ_ONLY
    if instr.kind in (Kind.ALU, Kind.DEREF):
        return True
    return instr.op in builder.ops and builder.ops[instr.op].effect in (Effect.PURE, Effect.INVARIANT)


def _without_dead_edges(builder: Builder) -> Dominators:
    tree = Dominators(builder.graph.entry, builder.graph.succs)
    for block in tree.blocks:
        preds = set(tree.preds[block])
        for phi in block.instrs:
            if phi.preds is None:
                break
            phi.srcs = [src for src, pred in zip(phi.srcs, phi.preds, strict=True) if pred in preds]
            phi.preds = [pred for pred in phi.preds if pred in preds]
    return tree


def _separate_returns(builder: Builder, tree: Dominators) -> None:
    """Paths that only meet in order to end need not meet."""
    graph, ends = builder.graph, set()
    for block in reversed(tree.blocks):
        succs = graph.succs[block]
        if not block.instrs and all(successor in ends for successor in succs):
            ends.add(block)
        else:
            graph.succs[block] = [graph.add_block(graph.declared_loops[s]) if s in ends else s for s in succs]


def _place_conditions_and_literals(body: Body) -> None:
    every = blocks(body)
    used = (src for block in every for instr in block.instrs for src in instr.srcs)
    literals = dict.fromkeys(src for src in used if src.kind in (Kind.CONST, Kind.UNDEF))
    every[0].instrs[:0] = literals
    for block, node in FlowGraph(body).branch.items():
        node.condition = block.instrs.pop().srcs[0]
