"""Removes the `if`s that have nothing left in either arm."""

from __future__ import annotations

from nirsat.engine.ir.cfg import first_block, last_block
from nirsat.engine.ir.program import Block, Body, If, Instr, Kind, blocks, nodes
from nirsat.engine.read.spirv.cfg.ssa import substitute


def remove_empty_ifs(body: Body) -> bool:
    """Says whether there were any. A phi that only repeats the condition is no obstacle."""
    replaced: dict[Instr, Instr] = {}
    bodies, removed = [body], False
    for node in nodes(body):
        if not isinstance(node, Block):
            bodies += [node.then, node.otherwise] if isinstance(node, If) else [node.body]
    for inner in reversed(bodies):
        kept: Body = inner[:1]
        for node, after in zip(inner[1::2], inner[2::2], strict=True):
            assert isinstance(after, Block)
            phis = [instr for instr in after.instrs if instr.kind is Kind.PHI]
            if isinstance(node, If) and _is_empty(node) and all(map(_follows_condition, phis)):
                # The later block stays, because phis further on name it.
                *before, branch = last_block(kept).instrs
                opposite = Instr(Kind.ALU, "inot", branch.srcs[:], 1, 1, line=branch.line)
                replaced |= {phi: branch.srcs[0] if phi.srcs[0].values[0] else opposite for phi in phis}
                after.instrs[: len(phis)] = [*before, opposite]
                removed = True
                kept[-1] = after
            else:
                kept += [node, after]
        inner[:] = kept
    substitute(blocks(body), replaced)
    return removed


def _is_empty(node: If) -> bool:
    return all(len(arm) == 1 and not first_block(arm).instrs for arm in (node.then, node.otherwise))


def _follows_condition(phi: Instr) -> bool:
    return phi.bits == 1 and {src.values for src in phi.srcs if src.kind is Kind.CONST} == {(0,), (1,)}
