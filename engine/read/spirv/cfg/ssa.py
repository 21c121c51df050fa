"""Registers, which may be written many times, and their conversion to SSA values and phis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nirsat.engine.ir.program import Block, Instr, Kind
from nirsat.engine.read.spirv.cfg.graph import Dominators


@dataclass(eq=False, slots=True)
class Register:
    bits: int
    components: int
    line: int = 0
    carried: bool = True  # False: it is never read in a later iteration than the one that wrote it


@dataclass(eq=False)
class Registers:
    undefined: Callable[[int, int], Instr]
    accessed: dict[Instr, Register] = field(default_factory=dict)

    def read(self, register: Register) -> Instr:
        instr = Instr(Kind.INTRINSIC, "load_reg", [], register.bits, register.components, line=register.line)
        self.accessed[instr] = register
        return instr

    def write(self, register: Register, value: Instr) -> Instr:
        instr = Instr(Kind.INTRINSIC, "store_reg", [value], line=register.line)
        self.accessed[instr] = register
        return instr

    def to_ssa(self, tree: Dominators) -> None:
        phis = self._place_phis(tree)
        replaced: dict[Instr, Instr] = {}
        current: dict[Register, list[tuple[Block, Instr]]] = defaultdict(list)

        def value_of(register: Register, block: Block) -> Instr:
            writes = current[register]
            while writes and not tree.dominates(writes[-1][0], block):
                writes.pop()
            return writes[-1][1] if writes else self.undefined(register.bits, register.components)

        for block in tree.preorder:
            for register, phi in phis[block].items():
                current[register].append((block, phi))
            kept = list(phis[block].values())
            for instr in block.instrs:
                if instr not in self.accessed:
                    kept.append(instr)
                elif instr.srcs:
                    current[self.accessed[instr]].append((block, instr.srcs[0]))
                else:
                    replaced[instr] = value_of(self.accessed[instr], block)
            block.instrs = kept
            for successor in tree.succs[block]:
                for register, phi in phis[successor].items():
                    assert phi.preds is not None
                    unchanged = not register.carried and tree.dominates(successor, block)
                    phi.srcs.append(phi if unchanged else value_of(register, block))
                    phi.preds.append(block)
        substitute(tree.blocks, replaced)
        self.accessed.clear()

    def _place_phis(self, tree: Dominators) -> dict[Block, dict[Register, Instr]]:
        writers: dict[Register, dict[Block, None]] = defaultdict(dict)
        crossing: dict[Register, None] = {}  # read in a block that has not written it
        for block in tree.blocks:
            for instr in block.instrs:
                if (register := self.accessed.get(instr)) is None:
                    continue
                if instr.srcs:
                    writers[register][block] = None
                elif block not in writers[register]:
                    crossing[register] = None
        frontiers = tree.frontiers()
        phis: dict[Block, dict[Register, Instr]] = defaultdict(dict)
        for register in crossing:
            pending = list(writers[register])
            while pending:
                for join in frontiers[pending.pop()]:
                    if register not in phis[join]:
                        phis[join][register] = _empty_phi(register)
                        pending.append(join)
        return phis


def _empty_phi(register: Register) -> Instr:
    return Instr(Kind.PHI, "phi", [], register.bits, register.components, line=register.line, preds=[])


def resolve(value: Instr, replaced: dict[Instr, Instr]) -> Instr:
    """The end of a chain of replacements. The chain is shortened on the way."""
    final = value
    while final in replaced:
        final = replaced[final]
    while value is not final:
        replaced[value], value = final, replaced[value]
    return final


def substitute(blocks: Iterable[Block], replaced: dict[Instr, Instr]) -> None:
    """Removes the replaced instructions and points their users at the replacements."""
    if not replaced:
        return
    for block in blocks:
        block.instrs = [instr for instr in block.instrs if instr not in replaced]
        for instr in block.instrs:
            instr.srcs = [resolve(src, replaced) if src in replaced else src for src in instr.srcs]


def homes(blocks: Iterable[Block]) -> dict[Instr, Block]:
    """The block of each instruction. Constants and undefined values have none."""
    return {instr: block for block in blocks for instr in block.instrs}


def remove_trivial_phis(tree: Dominators) -> None:
    """Replaces each phi that has only one defined source, if that source is in scope there."""
    home = homes(tree.blocks)
    pending = [instr for instr in reversed(home) if instr.kind is Kind.PHI]
    users: dict[Instr, list[Instr]] = defaultdict(list)
    for phi in pending:
        for src in phi.srcs:
            users[src].append(phi)
    replaced: dict[Instr, Instr] = {}
    while pending:
        phi = pending.pop()
        if phi in replaced:
            continue
        sources = [src for src in dict.fromkeys(resolve(src, replaced) for src in phi.srcs) if src is not phi]
        only, *others = [src for src in sources if src.kind is not Kind.UNDEF] or sources[:1]
        if others:
            continue
        if only not in home or (home[only] is not home[phi] and tree.dominates(home[only], home[phi])):
            replaced[phi] = only
            pending += users[phi]
            if only.kind is Kind.PHI:
                users[only] += users[phi]
    substitute(tree.blocks, replaced)


def remove_dead_code(blocks: Iterable[Block], has_effect: Callable[[Instr], bool]) -> None:
    blocks = list(blocks)
    pending = [instr for block in blocks for instr in block.instrs if has_effect(instr)]
    live = set(pending)
    while pending:
        for src in pending.pop().srcs:
            if src not in live:
                live.add(src)
                pending.append(src)
    for block in blocks:
        block.instrs = [instr for instr in block.instrs if instr in live]
