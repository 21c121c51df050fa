"""Turns NIR's registers, which may be written many times, into SSA values and phis."""

from __future__ import annotations

from collections import Counter, defaultdict

from nirsat.engine.ir.builder import FLEETING, Builder
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import PHI, Block, Body, Instr, undefined
from nirsat.engine.passes.floating import everything, pinned

_SOURCES = {"load_reg": 1, "store_reg": 2}  # the register comes last
_UNUSUAL = ("base", "num_array_elems", "legacy_fabs", "legacy_fneg", "legacy_fsat")


def registers_to_ssa(body: Body, ops: OpTable) -> dict[Instr, Instr]:
    """Gives the loads that went, each with its value. An array of registers stays."""
    accessed = _accesses(body)
    if not accessed:
        return {}
    graph, builder, registers = FlowGraph(body), Builder(ops), set(accessed.values())
    phis = _place_phis(graph, accessed)
    replaced: dict[Instr, Instr] = {}
    current: dict[Instr, list[tuple[Block, Instr]]] = defaultdict(list)
    edges: dict[Block, list[Block]] = defaultdict(list)  # in the order of the phis' operands

    def value_of(register: Instr, block: Block, like: Instr) -> Instr:
        writes = current[register]
        while writes and not graph.dominates(writes[-1][0], block):
            writes.pop()
        return writes[-1][1] if writes and block in graph.reachable else undefined(like.bits, like.components)

    for block in graph.preorder():
        for register, phi in phis[block].items():
            current[register].append((block, phi))
        kept = list(phis[block].values())
        for instr in block.instrs:
            if instr not in accessed:
                kept += () if instr in registers else (instr,)
            elif instr.op == "load_reg":
                replaced[instr] = value_of(accessed[instr], block, instr)
            else:
                value, register = instr.srcs
                if is_partial(instr, value):
                    value = builder.masked(value_of(register, block, value), value, instr.number("wrmask"))
                current[register].append((block, value))
        block.instrs = kept
        for successor in graph.succs[block]:
            edges[successor].append(block)
            for register, phi in phis[successor].items():
                is_unchanged = register.flags == FLEETING and graph.dominates(successor, block)
                phi.srcs.append(phi if is_unchanged else value_of(register, block, phi))
    for block, placed in phis.items():
        for phi in placed.values():
            phi.preds = list(edges[block])
    return replaced


def is_partial(store: Instr, value: Instr) -> bool:
    return "wrmask" in store.indices and bool(~store.number("wrmask") & (1 << value.components) - 1)


def _accesses(body: Body) -> dict[Instr, Instr]:
    """The loads and stores of each register that has no other use, with that register."""
    found = {instr: instr.srcs[-1] for instr in pinned(body) if instr.op in _SOURCES and _is_plain(instr)}
    uses = Counter(src for instr in everything(body) for src in instr.srcs) if found else Counter()
    uses.subtract(found.values())
    return {instr: register for instr, register in found.items() if not uses[register]}


def _is_plain(access: Instr) -> bool:
    if len(access.srcs) != _SOURCES[access.op] or (register := access.srcs[-1]).op != "decl_reg":
        return False
    value, indices = access.srcs[0] if access.op == "store_reg" else access, register.indices | access.indices
    fits = (indices.get("bit_size"), indices.get("num_components")) == (value.bits, value.components)
    return fits and not any(map(indices.get, _UNUSUAL))


def _place_phis(graph: FlowGraph, accessed: dict[Instr, Instr]) -> dict[Block, dict[Instr, Instr]]:
    writers: dict[Instr, dict[Block, None]] = defaultdict(dict)
    crossing: dict[Instr, Instr] = {}  # read in a block that has not written it, with such a value
    last_reader: dict[Instr, Block] = {}
    for block in graph.blocks:
        for access in filter(accessed.__contains__, block.instrs):
            register, value = accessed[access], access if access.op == "load_reg" else access.srcs[0]
            if block not in writers[register] and (value is access or is_partial(access, value)):
                crossing[register], last_reader[register] = value, block
            if value is not access:
                writers[register][block] = None
    frontiers = graph.frontiers()
    phis: dict[Block, dict[Instr, Instr]] = defaultdict(dict)
    for register, like in crossing.items():
        joins = (join for writer in writers[register] for join in frontiers[writer])
        for join in walk(joins, frontiers.__getitem__):
            if register.flags == FLEETING and graph.order[join] > graph.order[last_reader[register]]:
                continue  # or each of many flags would have an operand for each of a loop's many continues
            phis[join][register] = Instr(PHI, "phi", [], like.bits, like.components, line=register.line)
    return phis
