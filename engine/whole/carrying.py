"""What a loop carries from one pass to the next: lanes of phis, scalars of private memory, and whole memories."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.program import Instr
from nirsat.engine.whole.memory import FIXED, Loads, Space, Unknown, changed_scalars, layer_at, stored
from nirsat.engine.whole.state import State
from nirsat.engine.whole.values import Lane, Value


@dataclass(frozen=True)
class PhiLane:
    phi: Instr
    lane: int

    @property
    def bits(self) -> int:
        return self.phi.bits


@dataclass(frozen=True)
class Scalar:
    """At a constant address."""

    space: Space
    offset: int
    size: int

    @property
    def bits(self) -> int:
        return 8 * self.size

    def overlaps(self, other: Cargo) -> bool:
        if not isinstance(other, Scalar) or other.space != self.space:
            return False
        return self.offset < other.offset + other.size and other.offset < self.offset + self.size


Cargo: TypeAlias = PhiLane | Scalar | Space


class Carried(NamedTuple):
    first: Lane  # before the loop
    any: Lane  # at the start of any pass
    following: Lane  # at the end of that pass


def phi_lanes(state: State) -> list[Cargo]:
    return [PhiLane(phi, lane) for phi in state.values for lane in range(phi.components)]


def lane_of(state: State, cargo: Cargo, loads: Loads) -> Lane:
    if isinstance(cargo, Space):
        return Lane(state.memory[cargo].token)
    if isinstance(cargo, Scalar):
        return Lane(loads.load(state.memory[cargo.space], FIXED, cargo.offset, cargo.size))
    value = state.values[cargo.phi]
    assert isinstance(value, Value)
    return value.lanes[cargo.lane]


def with_lanes(state: State, lanes: Mapping[Cargo, Lane]) -> State:
    memory = dict(state.memory)
    for cargo, lane in lanes.items():
        if isinstance(cargo, Space):
            memory[cargo] = Unknown(lane.number)
        elif isinstance(cargo, Scalar):
            memory[cargo.space] = stored(memory[cargo.space], FIXED, cargo.offset, cargo.size, lane.number)
    phis = {x: Value(x.bits, tuple(lanes[PhiLane(x, k)] for k in range(x.components))) for x in state.values}
    return State(memory, phis)


def left_out(before: State, after: State, known: Collection[Cargo]) -> list[Cargo]:
    """What a pass has stored to, and is not carried."""
    found: list[Cargo] = []
    for space, content in before.memory.items():
        if content is after.memory[space] or space in known:
            continue
        (below, old), (other, new) = layer_at(content, FIXED), layer_at(after.memory[space], FIXED)
        if space.memory != TEMP or below is not other:
            found.append(space)
            continue
        own = [each for each in known if isinstance(each, Scalar) and each.space == space]
        covered = {at for each in own for at in range(each.offset, each.offset + each.size)}
        scalars = changed_scalars(old, new)
        found += (
            Scalar(space, at, size) for at, size in scalars if not covered.issuperset(range(at, at + size))
        )
    return found


def widened(known: list[Cargo], more: list[Cargo]) -> list[Cargo]:
    """Scalars that overlap in part make their whole space unknown."""
    added = (x.space if isinstance(x, Scalar) and any(map(x.overlaps, known)) else x for x in more)
    cargo = dict.fromkeys([*known, *added])
    return [each for each in cargo if not (isinstance(each, Scalar) and each.space in cargo)]
