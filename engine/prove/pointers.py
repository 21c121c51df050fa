"""Pointers as values. A format's accessors and its `pointer` define it. Its `add` is what gets proved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nirsat.engine.ir.flags import GENERIC, GLOBAL, SHARED, TEMP
from nirsat.engine.ir.ops import Format
from nirsat.engine.prove.case import WORD, Case, Vector, vector_of
from nirsat.engine.prove.memory import Spot
from nirsat.engine.smt.arithmetic import signed
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, Operand, lift, unknown, wrap
from nirsat.engine.smt.logic import at_most, equal, less, select, some

MEMORIES = (TEMP, SHARED, GLOBAL)
_SMALL = 0x7FFF  # every format must hold offsets and sizes up to this


def memory_of(modes: Formula) -> Formula:
    """The two private modes share one memory."""
    return select(modes & TEMP, modes | TEMP, modes)


def lies_in(case: Case, pointer: Vector) -> Formula:
    """The memory that a generic pointer with these bits points into."""
    return case.choice(
        "memory of the pointer {0}", MEMORIES, pointer[0], select(less(1, pointer.count), pointer[1], 0)
    )


def position_of(pointer: Vector) -> Formula:
    """The bytes from the start of its buffer to where a pointer with these bits points."""
    lanes = (select(less(k, pointer.count), pointer[k], 0) for k in range(4))
    return unknown("?position", 0, WORD, *lanes)


@dataclass(frozen=True)
class Codec:
    """The format of some modes. `member` evaluates one of its members for a mode."""

    case: Case
    format: Format
    modes: int
    member: Callable[[str, int, Mapping[str, Vector]], Vector]
    is_users: bool = False

    @property
    def is_global(self) -> bool:
        if self.format.kind == "tagged":
            return not self.modes & (TEMP | SHARED)
        return self.format.is_global

    def get(self, member: str, pointer: Vector, mode: int = 0) -> Formula:
        return self.case.joined(self.member(member, mode, {"p": pointer}))

    def build(self, base: Operand, offset: Operand, size: Operand = 0) -> Vector:
        step = self.format.step
        arguments = {"base": (64, base), "offset": (step, offset), "size": (32, size)}
        vectors = {
            name: vector_of(bits, wrap(lift(value), bits)) for name, (bits, value) in arguments.items()
        }
        if self.is_users and self.case.is_first("format", self.format.name, self.modes):
            self._oblige_consistent()
        return self.member("pointer", self.modes, vectors)

    def _oblige_consistent(self) -> None:
        """What `pointer` is given, the accessors must give back, as far as any format can hold it."""
        kind = self.format.kind
        is_flat = kind == "flat" or (kind == "tagged" and self.is_global)
        bases = {"indexed": 0xFF, "offset": 0, "tagged": 0}.get(kind, (1 << 29) - 1)
        base = self.case.number("pointer's base", 0, (1 << 29) - 1 if is_flat else bases)
        offset, size = (self.case.number(f"pointer's {name}", 0, _SMALL) for name in ("offset", "size"))
        pointer = self.build(base, offset, size)
        given = {"address": base + offset} if is_flat else {"offset": offset}
        given |= {"indexed": {"index": base}, "based": {"base": base}, "bounded": {"base": base}}.get(
            kind, {}
        )
        given |= {"size": size} if kind in ("based", "bounded") else {}
        found = {member: self.get(member, pointer) for member in given}
        if kind == "tagged" and self.modes & GENERIC:
            own = next(memory for memory in MEMORIES if memory & self.modes)
            given["holds"], found["holds"] = lift(1), self.get("holds", pointer, own)
        for member, value in given.items():
            failure = (
                f"in the format {self.format.name}, {member}(pointer(...)) is not what pointer was given"
            )
            self.case.oblige(failure, equal(found[member], value), ("given", value), (member, found[member]))

    def moved(self, pointer: Vector, distance: Formula) -> Vector:
        kind, bits, step = self.format.kind, self.format.bits, self.format.step
        if distance is FALSE:
            return pointer
        distance = signed(wrap(distance, step), step)
        if kind == "tagged":
            whole = wrap(self.case.joined(pointer) + distance, bits * self.format.components)
            return vector_of(bits, *(wrap(whole >> k * bits, bits) for k in range(self.format.components)))
        if kind == "flat":
            return self.build(self.get("address", pointer) + distance, 0)
        offset = self.get("offset", pointer) + distance
        if kind in ("offset", "indexed"):
            return self.build(self.get("index", pointer) if kind == "indexed" else 0, offset)
        return self.build(self.get("base", pointer), offset, self.get("size", pointer))

    def tagged_memory(self, pointer: Vector) -> tuple[Formula, Formula]:
        """The memory that its tag names, and whether that is one of these modes."""
        first, *others = [memory for memory in MEMORIES if memory & self.modes]
        found, is_known = lift(first), self.get("holds", pointer, first)
        for memory in others:
            holds = self.get("holds", pointer, memory)
            found, is_known = select(holds, memory, found), some(is_known, holds)
        return found, is_known

    def locate(self, pointer: Vector, size: Formula) -> Spot:
        kind, memory = self.format.kind, memory_of(lift(self.modes))
        if kind == "tagged" and self.modes & GENERIC and not self.is_global:
            *tested, last = [memory for memory in MEMORIES if memory & self.modes]
            found = next((m for m in tested if self.case.decide(self.get("holds", pointer, m))), last)
            return Spot(lift(found), FALSE, self.get("address" if found == GLOBAL else "offset", pointer))
        if self.format.is_numeric:
            return Spot(lift(GLOBAL), FALSE, self.get("address", pointer))
        offset = self.get("offset", pointer)
        if not self.is_global:
            return Spot(memory, self.get("index", pointer) if kind == "indexed" else FALSE, offset)
        fits = at_most(offset + size, self.get("size", pointer)) if kind == "bounded" else TRUE
        return Spot(lift(GLOBAL), FALSE, wrap(self.get("base", pointer) + offset, 64), fits)
