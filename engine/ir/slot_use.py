"""Which slots a program's stage inputs and outputs touch, before or after their lowering."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from nirsat.engine.ir.derefs import chain_of
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.ops import Op, OpTable
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.ir.slots import PATCH0, per_vertex_type, slot_count
from nirsat.engine.ir.types import Struct, Vector, length_of, slots_of

MAX_SLOT = 128
_BANK = (1 << 32) - 1

_PER_SAMPLE = (
    "load_sample_id",
    "load_sample_pos",
    "load_barycentric_sample",
    "load_barycentric_coord_sample",
)


@dataclass(frozen=True, slots=True)
class SlotAccess:
    instr: Instr
    mode: int
    writes: bool
    slots: int  # one bit for each location that it may touch
    indirect: bool  # the slot is chosen at run time
    arrayed: Instr | None  # the vertex, primitive or view index
    per_primitive: bool

    @property
    def is_own(self) -> bool:
        """Whether its arrayed index is written as the invocation's id."""
        return self.arrayed is not None and self.arrayed.op == "load_invocation_id"


def slot_accesses(program: Program, ops: OpTable) -> Iterator[SlotAccess]:
    for instr in program.instrs():
        if instr.kind is not Kind.INTRINSIC:
            continue
        op = ops.get(instr.op)
        if op and "location" in instr.indices and op.summary.modes_in(instr) & (SHADER_IN | SHADER_OUT):
            yield _lowered(instr, op)
        for position, source in enumerate(instr.srcs):
            if source.kind is Kind.DEREF and source.number("modes") in (SHADER_IN, SHADER_OUT):
                writes = not op or any(t.writes and t.deref in (position, None) for t in op.summary.touches)
                if access := _through_deref(instr, source, writes, program):
                    yield access


def union(accesses: Iterable[SlotAccess]) -> int:
    return functools.reduce(operator.or_, (access.slots for access in accesses), 0)


def _run(first: int, count: int) -> int:
    return (1 << min(first + count, MAX_SLOT)) - (1 << first) if 0 <= first < MAX_SLOT and count > 0 else 0


def _lowered(instr: Instr, op: Op) -> SlotAccess:
    operands = {operand.name: src for operand, src in zip(op.operands, instr.srcs, strict=False)}
    value, offset = operands.get("value", instr), operands.get("offset")
    first, count = instr.number("location"), instr.number("slots") or 1
    indirect = offset is not None and offset.kind is not Kind.CONST and count > 1
    if not indirect:
        first += offset.values[0] if offset and offset.kind is Kind.CONST else 0
        count = (instr.number("component") + value.components * (2 if value.bits == 64 else 1) + 3) // 4
    mode = SHADER_OUT if op.summary.modes_in(instr) & SHADER_OUT else SHADER_IN
    arrayed = operands.get("arrayed") or operands.get("vertex")
    return SlotAccess(
        instr, mode, op.summary.writes, _run(first, count), indirect, arrayed, "per_primitive" in instr.op
    )


def _through_deref(instr: Instr, deref: Instr, writes: bool, program: Program) -> SlotAccess | None:
    root, *chain = chain_of(deref)
    variable, type_ = root.var, root.type
    if variable is None or variable.location is None or type_ is None:
        return None
    arrayed = None
    if program.is_arrayed(variable):
        type_ = per_vertex_type(program, variable)
        arrayed = chain.pop(0).srcs[-1] if chain else root
    compact = "compact" in variable.qualifiers
    first = variable.location
    whole = slot_count(program, variable)
    slots, indirect = _run(first, whole), False
    for step in chain:
        if isinstance(type_, Vector) or step.type is None:
            break
        index = step.srcs[1].values[0] if step.srcs[1:] and step.srcs[1].kind is Kind.CONST else None
        size = 1 if compact else slots_of(step.type)
        if isinstance(type_, Struct):
            before = type_.fields[: step.number("field")]
            first += sum(slots_of(field.type) for field in before)
        elif index is None:
            slots, indirect = _run(variable.location, whole), not compact and whole > 1
            break
        elif index >= length_of(type_):
            return None
        else:
            first += (variable.component + index) // 4 if compact else index * size
        slots, type_ = _run(first, size), step.type
    per_primitive = "per_primitive" in variable.qualifiers
    return SlotAccess(instr, variable.mode, writes, slots, indirect, arrayed, per_primitive)


# The sets that Mesa's header records, by its names for them.
RECORDED: dict[str, Callable[[SlotAccess], bool]] = {
    "inputs_read": lambda a: a.mode == SHADER_IN,
    "outputs_written": lambda a: a.writes,
    "outputs_read": lambda a: a.mode == SHADER_OUT and not a.writes,
    "outputs_written_indirectly": lambda a: a.writes and a.indirect,
}


def recorded(program: Program, name: str) -> int:
    """One of the header's sets, with its per-patch twin."""
    fields = vars(program.header)
    return int(fields.get(name, 0) | fields.get(f"patch_{name}", 0) << PATCH0)


def record_slots(program: Program, ops: OpTable) -> None:
    """Adds what the program touches to its header, where it outlasts the accesses themselves."""
    accesses = list(slot_accesses(program, ops))
    for name, belongs in RECORDED.items():
        slots = recorded(program, name) | union(filter(belongs, accesses))
        if plain := slots % (1 << PATCH0):
            setattr(program.header, name, plain)
        if patch := slots >> PATCH0 & _BANK:
            setattr(program.header, f"patch_{name}", patch)


def record_sampling(program: Program) -> None:
    """Adds to a fragment shader's header what still holds once the instruction behind it is optimised away."""
    if program.stage != "FRAGMENT":
        return
    for instr in program.instrs():
        qualifiers = instr.var.qualifiers if instr.var and instr.var.mode == SHADER_IN else ()
        if instr.op in _PER_SAMPLE or "sample" in qualifiers:
            program.header.uses_sample_shading = True
        elif instr.op == "load_sample_mask_in":
            program.header.reads_sample_mask = True


def locations(slots: int) -> list[int]:
    return [slot for slot in range(slots.bit_length()) if slots >> slot & 1]
