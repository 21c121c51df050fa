"""Moves local variables out of memory, into registers.

Accesses are compared by their bytes, not by their types, so that casts, unions and copies are no obstacle.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from nirsat.engine.ir.flags import FUNCTION_TEMP, VOLATILE
from nirsat.engine.ir.layout import size_and_alignment
from nirsat.engine.ir.program import Block, Instr, Kind, Variable
from nirsat.engine.ir.types import Vector, size_of
from nirsat.engine.read.spirv.cfg.builder import Builder
from nirsat.engine.read.spirv.cfg.derefs import displacement, lowest_bit, type_of
from nirsat.engine.read.spirv.cfg.ssa import Register, substitute


@dataclass(slots=True)
class Access:
    instr: Instr
    start: int
    bits: int
    components: int

    @property
    def scalar_size(self) -> int:
        return Vector("uint", self.bits).scalar_size

    @property
    def end(self) -> int:
        return self.start + self.scalar_size * self.components


class Target(NamedTuple):
    """Where in a local variable a deref points."""

    variable: Variable
    start: int
    end: int | None  # if an index varies, it points anywhere from `start` to here


@dataclass(slots=True)
class Usage:
    fixed: list[Access] = field(default_factory=list)
    varying: list[Instr] = field(default_factory=list)  # accesses whose place is only known at run time
    pinned: list[tuple[int, int]] = field(default_factory=list)  # the bytes that those may touch
    escapes: bool = False


def promote(builder: Builder, blocks: list[Block], *, is_kernel: bool) -> bool:
    """Whether it changed anything. The caller turns the new registers into SSA values."""
    cells: dict[Instr, list[Register]] = {}  # those that an access covers; none if it is dead
    for variable, usage in _usages(blocks, is_kernel).items():
        if usage.escapes:
            continue
        accesses = [access.instr for access in usage.fixed] + usage.varying
        is_observed = any(each.op == "load_deref" or each.number("access") & VOLATILE for each in accesses)
        if not is_observed:
            cells |= {store: [] for store in accesses}
            continue
        for group in _overlapping(usage.fixed):
            start, end = group[0].start, max(access.end for access in group)
            if not any(start < stop and first < end for first, stop in dict.fromkeys(usage.pinned)):
                cells |= _cells(variable, group)
    if cells:
        _rewrite(builder, blocks, cells)
    return bool(cells)


def _size(variable: Variable, is_kernel: bool) -> int:
    size, _ = size_and_alignment(variable.type, "opencl" if is_kernel else "scalar")
    return size


def _targets(instrs: list[Instr], is_kernel: bool) -> dict[Instr, Target]:
    targets: dict[Instr, Target] = {}
    for deref in instrs:
        if deref.var and deref.var.mode == FUNCTION_TEMP:
            targets[deref] = Target(deref.var, 0, None)
        elif deref.kind is Kind.DEREF and deref.srcs and deref.srcs[0] in targets:
            variable, start, end = targets[deref.srcs[0]]
            distance, stride = displacement(deref)
            # A kernel's index may leave its own array for another part of the variable.
            if stride and (is_kernel or deref.op != "deref_array"):
                start, end = 0, _size(variable, is_kernel)
            elif stride and end is None:
                end = start + size_of(type_of(deref.srcs[0]))
            targets[deref] = Target(variable, start + distance if end is None else start, end)
    return targets


def _usages(blocks: list[Block], is_kernel: bool) -> dict[Variable, Usage]:
    usages: dict[Variable, Usage] = defaultdict(Usage)
    instrs = [instr for block in blocks for instr in block.instrs]
    targets = _targets(instrs, is_kernel)
    for instr in instrs:
        for position, src in enumerate(instr.srcs):
            if src not in targets or (position == 0 and instr.kind is Kind.DEREF):
                continue
            variable, start, end = targets[src]
            usage = usages[variable]
            if position or instr.op not in ("load_deref", "store_deref"):
                usage.escapes = True
                continue
            value = instr if instr.bits else instr.srcs[1]
            access = Access(instr, start, value.bits, value.components)
            is_inside = start >= 0 and access.end <= _size(variable, is_kernel)
            if end is None and is_inside and not instr.number("access") & VOLATILE:
                usage.fixed.append(access)
            else:
                usage.varying.append(instr)
                usage.pinned.append((start, access.end if end is None else end))
    return usages


def _overlapping(accesses: list[Access]) -> list[list[Access]]:
    groups: list[list[Access]] = []
    end = 0
    for access in sorted(accesses, key=lambda access: access.start):
        if access.start >= end:
            groups.append([])
        groups[-1].append(access)
        end = max(end, access.end)
    return groups


def _cells(variable: Variable, group: list[Access]) -> dict[Instr, list[Register]]:
    """One register if the accesses agree. Otherwise scalars, each as wide as all that cover it allow."""
    first = group[0]
    if all((a.start, a.bits, a.components) == (first.start, first.bits, first.components) for a in group):
        whole = [Register(first.bits, first.components, variable.line)]
        return {access.instr: whole for access in group}
    if len({access.bits == 1 for access in group}) > 1:  # a boolean's bytes are not defined
        return {}
    scalars = {
        (start, access.bits): Access(access.instr, start, access.bits, 1)
        for access in group
        for start in range(access.start, access.end, access.scalar_size)
    }
    at: dict[int, Register] = {}
    for shared in _overlapping(list(scalars.values())):
        start, end = shared[0].start, max(scalar.end for scalar in shared)
        cuts = [cut - start for scalar in shared for cut in (scalar.start, scalar.end) if cut > start]
        size = min(map(lowest_bit, cuts))
        bits = 1 if first.bits == 1 else 8 * size
        at |= {offset: Register(bits, 1, variable.line) for offset in range(start, end, size)}
    return {a.instr: [at[offset] for offset in range(a.start, a.end) if offset in at] for a in group}


def _rewrite(builder: Builder, blocks: list[Block], cells: dict[Instr, list[Register]]) -> None:
    replaced: dict[Instr, Instr] = {}
    for block in blocks:
        builder.block, instrs, block.instrs = block, block.instrs, []
        for instr in instrs:
            if instr not in cells:
                block.instrs.append(instr)
                continue
            builder.line = instr.line
            if instr.bits:
                replaced[instr] = _load(builder, instr, cells[instr])
            elif cells[instr]:
                _store(builder, instr.srcs[1], cells[instr])
    substitute(blocks, replaced)


def _by_lane(value: Instr, registers: list[Register]) -> list[list[Register]]:
    lanes, start = [], 0
    for _ in range(value.components):
        count = value.bits // registers[start].bits
        lanes.append(registers[start : start + count])
        start += count
    return lanes


def _load(builder: Builder, load: Instr, registers: list[Register]) -> Instr:
    if len(registers) == 1:
        return builder.read(registers[0])
    lanes = [[builder.read(register) for register in lane] for lane in _by_lane(load, registers)]
    return builder.vector([builder.regroup(parts, load.bits)[0] for parts in lanes])


def _store(builder: Builder, value: Instr, registers: list[Register]) -> None:
    if len(registers) == 1:
        builder.write(registers[0], value)
        return
    for lane, covered in zip(builder.lanes(value), _by_lane(value, registers), strict=True):
        for register, part in zip(covered, builder.regroup([lane], covered[0].bits), strict=True):
            builder.write(register, part)
