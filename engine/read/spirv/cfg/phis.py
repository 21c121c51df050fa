"""Takes phis out before the graph's edges are moved, and brings SSA form back afterwards."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.ir.cfg import FlowGraph, first_block
from nirsat.engine.ir.program import Body, Instr, Kind
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.cfg.graph import Dominators
from nirsat.engine.read.spirv.cfg.ssa import (
    Register,
    homes,
    remove_dead_code,
    remove_trivial_phis,
    substitute,
)


def demote_phis(builder: Builder, tree: Dominators) -> list[Register]:
    registers, replaced = [], {}
    for block in tree.blocks:
        is_header = any(tree.dominates(block, pred) for pred in tree.preds[block])
        for position, phi in enumerate(block.instrs):
            if phi.preds is None:
                break
            register = Register(phi.bits, phi.components, phi.line, carried=is_header)
            registers.append(register)
            replaced[phi] = block.instrs[position] = builder.registers.read(register)
            for src, pred in zip(phi.srcs, phi.preds, strict=True):
                ends_in_branch = len(tree.succs[pred]) == 2
                pred.instrs.insert(len(pred.instrs) - ends_in_branch, builder.registers.write(register, src))
    substitute(tree.blocks, replaced)
    return registers


def restore_ssa(builder: Builder, body: Body, irreducible: bool) -> None:
    flow = FlowGraph(body)
    tree = Dominators(first_block(body), flow.succs)
    _write_after_definitions(builder, tree, _mend_uses(builder, tree, irreducible))
    builder.registers.to_ssa(tree)
    remove_dead_code(tree.blocks, builder.has_effect)
    remove_trivial_phis(tree)
    _complete_phis(builder, tree, flow)


def _mend_uses(builder: Builder, tree: Dominators, irreducible: bool) -> dict[Instr, Register]:
    """Where a definition no longer dominates a use, builds a deref again, or reads the value from a register."""
    home = homes(tree.blocks)
    carriers: dict[Instr, Register] = {}
    for block in tree.blocks:
        pending, block.instrs = block.instrs[::-1], []
        local: dict[Instr, Instr] = {}
        while pending:
            instr = pending[-1]
            instr.srcs = [local.get(src, src) for src in instr.srcs]
            lost = next((src for src in instr.srcs if not tree.dominates(home.get(src, block), block)), None)
            if lost is None:
                block.instrs.append(pending.pop())
                continue
            if lost.kind is Kind.DEREF:
                builder.spend(1)
                local[lost] = replace(lost, srcs=list(lost.srcs), indices=dict(lost.indices))
            else:
                register = Register(lost.bits, lost.components, lost.line, carried=irreducible)
                local[lost] = builder.registers.read(carriers.setdefault(lost, register))
            home[local[lost]] = block
            pending.append(local[lost])
    return carriers


def _write_after_definitions(builder: Builder, tree: Dominators, carriers: dict[Instr, Register]) -> None:
    for block in tree.blocks:
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            block.instrs.append(instr)
            if instr in carriers:
                block.instrs.append(builder.registers.write(carriers[instr], instr))


def _complete_phis(builder: Builder, tree: Dominators, flow: FlowGraph) -> None:
    """NIR wants a source even for a predecessor that cannot be reached."""
    for block in tree.blocks:
        for phi in block.instrs:
            if phi.preds is None:
                break
            sources = dict(zip(phi.preds, phi.srcs, strict=True))
            undefined = builder.undefined(phi.bits, phi.components)
            phi.preds = list(flow.preds[block])
            phi.srcs = [sources.get(pred, undefined) for pred in phi.preds]
