"""Moves local variables out of memory, into SSA values.

Accesses are compared by their bytes, not by their types, so that casts, unions and copies are no obstacle.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.derefs import displacement, is_inside, lowest_bit, type_of
from nirsat.engine.ir.flags import FUNCTION_TEMP, TEMP, VOLATILE
from nirsat.engine.ir.layout import has_layout, size_and_alignment
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import DEREF, Body, Instr, Kind, Variable, blocks
from nirsat.engine.ir.types import Vector, scalar_size, size_of
from nirsat.engine.passes.effects import summary_of
from nirsat.engine.passes.floating import everything, postorder
from nirsat.engine.passes.ssa import is_partial, registers_to_ssa


@dataclass(slots=True)
class Access:
    instr: Instr
    start: int
    bits: int
    components: int

    @property
    def end(self) -> int:
        return self.start + scalar_size(self.bits) * self.components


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


def promote_locals(body: Body, ops: OpTable, *, is_kernel: bool) -> dict[Instr, Instr] | bool:
    """Gives the loads that went, each with its value, or else whether a store went."""
    builder, instrs = Builder(ops), everything(body)
    usages = _usages(instrs, is_kernel)
    if any(v.driver_location is not None for v in usages) and any(_goes_by_address(i, ops) for i in instrs):
        return False
    cells: dict[Instr, list[Instr]] = {}  # the registers that an access covers; none if it is dead
    for variable, usage in usages.items():
        builder.line = variable.line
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
                cells |= _cells(builder, group)
    return bool(cells) and (_rewrite(builder, body, cells) | registers_to_ssa(body, ops) or True)


def _goes_by_address(instr: Instr, ops: OpTable) -> bool:
    """Whether it may reach a variable that has an offset without naming it, as in a half-lowered program."""
    if instr.op == "deref_cast":
        return bool(instr.number("modes") & TEMP) and not is_inside(instr)
    touches = summary_of(instr, ops).touches if instr.kind in (Kind.INTRINSIC, Kind.CALL) else ()
    return instr.op == "load_scratch_base_ptr" or any(
        t.deref is None and t.modes_in(instr) & TEMP for t in touches
    )


def _size(variable: Variable, is_kernel: bool) -> int:
    size, _ = size_and_alignment(variable.type, "opencl" if is_kernel else "scalar")
    return size


def _targets(instrs: list[Instr], is_kernel: bool) -> dict[Instr, Target]:
    targets: dict[Instr, Target] = {}
    done = {instr for instr in instrs if instr.kind is not DEREF}
    for deref in (deref for instr in instrs for deref in postorder(instr, done)):
        done.add(deref)
        if deref.var and deref.var.mode == FUNCTION_TEMP:
            if deref.var.initializer is None and has_layout(deref.var.type):
                targets[deref] = Target(deref.var, 0, None)
        elif deref.srcs and deref.srcs[0] in targets and _can_follow(deref):
            variable, start, end = targets[deref.srcs[0]]
            distance, stride = displacement(deref)
            # A kernel's index may leave its own array for another part of the variable.
            is_free = deref.op not in ("deref_array", "deref_struct")
            if (stride and (is_kernel or is_free)) or (is_free and end is not None):
                start, end = 0, _size(variable, is_kernel)
            elif stride and end is None:
                end = start + size_of(type_of(deref.srcs[0]))
            targets[deref] = Target(variable, start + distance if end is None else start, end)
    return targets


def _can_follow(deref: Instr) -> bool:
    is_strided = isinstance(deref.type, Vector) and deref.type.stride
    return is_inside(deref) and not is_strided and deref.op != "deref_array_wildcard"


def _usages(instrs: list[Instr], is_kernel: bool) -> dict[Variable, Usage]:
    usages: dict[Variable, Usage] = defaultdict(Usage)
    targets = _targets(instrs, is_kernel)
    for instr in instrs:
        for position, src in enumerate(instr.srcs):
            if src not in targets or (position == 0 and instr in targets):
                continue
            variable, start, end = targets[src]
            usage = usages[variable]
            if position or instr.op not in ("load_deref", "store_deref"):
                usage.escapes = True
                continue
            value = instr if instr.bits else instr.srcs[1]
            access = Access(instr, start, value.bits, value.components)
            fits = start >= 0 and access.end <= _size(variable, is_kernel)
            if end is None and fits and not instr.number("access") & VOLATILE:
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


def _cells(builder: Builder, group: list[Access]) -> dict[Instr, list[Instr]]:
    """One register if the accesses agree. Otherwise scalars, each as wide as all that cover it allow."""
    first = group[0]
    if all((a.start, a.bits, a.components) == (first.start, first.bits, first.components) for a in group):
        whole = [builder.register(first.bits, first.components)]
        return {access.instr: whole for access in group}
    if len({access.bits == 1 for access in group}) > 1:  # a boolean's bytes are not defined
        return {}
    scalars = {
        (start, access.bits): Access(access.instr, start, access.bits, 1)
        for access in group
        for start in range(access.start, access.end, scalar_size(access.bits))
    }
    at: dict[int, Instr] = {}
    for shared in _overlapping(list(scalars.values())):
        start, end = shared[0].start, max(scalar.end for scalar in shared)
        cuts = [cut - start for scalar in shared for cut in (scalar.start, scalar.end) if cut > start]
        size = min(map(lowest_bit, cuts))
        bits = 1 if first.bits == 1 else 8 * size
        at |= {offset: builder.register(bits, 1) for offset in range(start, end, size)}
    return {a.instr: [at[offset] for offset in range(a.start, a.end) if offset in at] for a in group}


def _rewrite(builder: Builder, body: Body, cells: dict[Instr, list[Instr]]) -> dict[Instr, Instr]:
    replaced: dict[Instr, Instr] = {}
    for block in blocks(body):
        builder.block, instrs, block.instrs = block, block.instrs, []
        for instr in instrs:
            if instr not in cells:
                block.instrs.append(instr)
                continue
            builder.line = instr.line
            if instr.bits:
                replaced[instr] = _load(builder, instr, cells[instr])
            elif cells[instr]:
                if is_partial(instr, value := instr.srcs[1]):
                    value = builder.masked(_load(builder, value, cells[instr]), value, instr.number("wrmask"))
                _store(builder, value, cells[instr])
    return replaced


def _by_lane(value: Instr, registers: list[Instr]) -> list[list[Instr]]:
    lanes, start = [], 0
    for _ in range(value.components):
        count = value.bits // registers[start].number("bit_size")
        lanes.append(registers[start : start + count])
        start += count
    return lanes


def _load(builder: Builder, load: Instr, registers: list[Instr]) -> Instr:
    if len(registers) == 1:
        return builder.read(registers[0])
    lanes = [builder.regroup([*map(builder.read, lane)], load.bits)[0] for lane in _by_lane(load, registers)]
    return builder.vector(lanes)


def _store(builder: Builder, value: Instr, registers: list[Instr]) -> None:
    parts = [value]
    if len(registers) > 1:
        lanes = zip(builder.lanes(value), _by_lane(value, registers), strict=True)
        parts = [part for lane, cells in lanes for part in builder.regroup([lane], value.bits // len(cells))]
    for register, part in zip(registers, parts, strict=True):
        builder.write(register, part)
