"""What one side of a rule does: the cells of memory that it touches, and its other effects.

A cell is as large as the rule's scalars if all have one size, and else as the smallest. Cells at different
addresses count as unrelated even if they overlap, which can only hide a proof. So cells are single bytes wherever
overlap could change what is read or left behind, and before a rule is refuted.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nirsat.engine.ir import flags
from nirsat.engine.prove.attributes import attribute, unit_of
from nirsat.engine.prove.case import Case, Open, Shown, Vector, name
from nirsat.engine.prove.neighbours import Neighbours
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, Unknown, lift, total, unknown, wrap
from nirsat.engine.smt.logic import equal, every, implies, negated, select, some, truth

UNPAIRED = "cells are not paired"  # a choice; see Trace._paired
_GRAIN = "the size of a cell"  # a choice
SIZE_ADDRESS = -1  # asking for a buffer's size counts as a read here

# The labels that refinement.py has a rule of its own for. Any other must simply be kept.
ACCESS = "access"  # the flags
HAS_ACCESS = "has access"  # whether the operation can state flags at all
NEVER_CHANGES = "never changes"  # on the left: the memory cannot change; on the right: it counts on that
ATOMIC_SIZE = "atomic size"  # only the cells of an atomic have it
HARMLESS = "harmless to read"  # only slots and buffers' sizes have it
PADDED = "padded"  # only the first byte must lie in an object
BUFFER = "buffer"  # the index that a lowered access was given
ORDER = "order"  # the events before the access


class Spot(NamedTuple):
    """Where a lane lies. If it is not `present`, a load gives 0 and a store does nothing."""

    memory: Formula
    buffer: Formula
    address: Formula
    present: Formula = TRUE

    def is_at(self, other: Spot) -> Formula:
        return every(*map(equal, self[:3], other[:3]))

    def is_among(self, cells: Sequence[Cell]) -> Formula:
        if any(cell.spot == self for cell in cells):
            return TRUE
        return some(*(every(cell.spot.present, cell.spot.is_at(self)) for cell in cells))

    def count_among(self, cells: Sequence[Cell]) -> Formula:
        return total(every(cell.spot.present, cell.spot.is_at(self)) for cell in cells)


def where(title: str, spot: Spot) -> list[tuple[str, Shown]]:
    """For a counterexample."""
    buffer = [] if spot.buffer is FALSE else [(f"{title} buffer", spot.buffer)]
    return [(f"{title} memory", spot.memory), *buffer, (f"{title} address", spot.address)]


class Slot(NamedTuple):
    memory: Formula
    arrayed: Formula
    slot: Formula
    component: Formula
    present: Formula = TRUE
    offset: Formula = FALSE  # the part of `slot` that is only known at run time
    offsets: Formula = TRUE  # which is less than this


@dataclass(frozen=True)
class Access:
    """`locate` takes a lane and whether it is accessed. `labels` are indices that must be kept."""

    bits: Formula
    count: Formula
    locate: Callable[[Formula, Formula], Spot]
    labels: Mapping[str, Formula]
    is_aligned: bool = False  # its scalars cannot overlap others in part
    lane_labels: Callable[[Formula], Mapping[str, Formula]] = lambda lane: {}
    slot: Slot | None = None  # where it starts, if it is stage I/O
    lies_aligned: Formula = TRUE  # each scalar is at a multiple of its size
    is_stated_aligned: Formula = TRUE  # and the access says so


class Scalar(NamedTuple):
    """What the cells of one access share."""

    turn: int  # among the side's accesses
    size: Formula
    is_aligned: Formula
    is_stated_aligned: Formula


class Cell(NamedTuple):
    spot: Spot  # `present` says whether it is touched
    labels: Mapping[str, Formula]
    scalar: Scalar
    starts_scalar: bool = True
    value: Formula | None = None  # written
    before: Formula | None = None  # what an atomic found


def _without_sizes(reads: list[Cell]) -> list[Cell]:
    """Asking for a buffer's size must not put the other reads out of step."""
    return [cell for cell in reads if cell.spot.address is not lift(SIZE_ADDRESS)]


class Event(NamedTuple):
    """An operation that is known only by its name, operands and indices."""

    op: str
    happens: Formula
    operands: Mapping[str, Formula | Vector]
    is_convergent: bool


@dataclass
class Grain:
    """The size of a cell, which both sides share."""

    case: Case
    size: Formula | None = None

    def pieces(self, unit: Formula) -> tuple[Formula, range]:
        """The cell size, and the cells of a scalar of `unit` bytes."""
        if _GRAIN in self.case.choices:
            self.size = lift(int(self.case.choices[_GRAIN]))
        if self.size is None or self.size is unit:
            self.size = unit
            return unit, range(1)
        whole, size = self.case.concrete(unit), self.case.concrete(self.size)
        if _GRAIN not in self.case.choices or whole < size:
            raise Open(_GRAIN, [min(whole, size)])
        return self.size, range(whole // size)

    @property
    def cell(self) -> Formula:
        return TRUE if self.size is None else self.size

    def need_bytes(self) -> None:
        if self.case.choices.get(_GRAIN) != 1:
            raise Open(_GRAIN, [1])


@dataclass
class Trace:
    case: Case
    grain: Grain
    is_left: bool
    has_run: bool = True  # of a left side: False if it may stand in a branch that was not taken
    is_group: bool = False  # of a rule about several statements
    neighbours: Neighbours | None = None
    path: Formula = TRUE  # the branches that lead here, and that the invocation has not ended
    ended: Formula = FALSE
    paths: list[Formula] = field(default_factory=list)  # of each access
    inherited: int = 0  # the first reads are those of loads that the pattern only nests, and which stay
    time: Formula = FALSE  # the number of events so far
    reads: list[Cell] = field(default_factory=list)
    writes: list[Cell] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    questions: list[Event] = field(default_factory=list)  # about what never changes; they may fault
    outlined: set[str] = field(default_factory=set)  # the operations that it knows only by their operands
    meaningless: set[str] = field(default_factory=set)  # those of which it does not even know what matters
    unexplained_results: set[Unknown] = field(default_factory=set)
    stores: list[tuple[Formula, Formula]] = field(default_factory=list)  # each one's path and count
    model: Trace | None = None  # the side whose cells this one is expected to touch in the same order
    owner: Trace | None = (
        None  # if stated, other invocations may write any byte that this side does not touch
    )
    gathered: Formula | None = None  # the path of the lanes whose atomics count as one; see gathering.py
    guesses: dict[Formula, Formula] = field(default_factory=dict)  # the model's address for each own one

    @property
    def own_reads(self) -> list[Cell]:
        return self.reads[self.inherited :]

    def require(self, failure: str, condition: Formula, *sides: tuple[str, Shown]) -> None:
        """Without this the side is undefined: the left side may count on it, and the right must ensure it."""
        if self.is_left:
            self.given(condition)
        else:
            self.case.oblige(failure, implies(self.path, condition), *sides)

    def given(self, condition: Formula) -> None:
        """True of every access that is defined, and so of the right side if it touches the same bytes."""
        if self.is_left and self.has_run:
            self.case.assume(implies(self.path, condition))

    def happen(
        self, op: str, operands: Mapping[str, Formula | Vector], *, is_convergent: bool = False
    ) -> Formula:
        """Records an event, and gives the number of those before it."""
        before, self.time = self.time, self.time + self.path
        self.events.append(Event(op, self.path, operands, is_convergent))
        return before

    def end(self, condition: Formula) -> None:
        """Nothing after this runs where the condition holds."""
        self.ended = some(self.ended, every(self.path, condition))
        self.path = every(self.path, negated(condition))

    def unexplained(self, op: str, label: str, bits: int, *args: Formula) -> Formula:
        """Stands for a result of the operation, of which the prover knows only that it follows from the arguments."""
        self.meaningless.add(op)
        self.unexplained_results.add(Unknown(label, 0, (1 << bits) - 1))
        return self.case.number(label, 0, (1 << bits) - 1, *args)

    def next_turn(self) -> int:
        self.paths.append(self.path)
        return len(self.paths) - 1

    def _scalar(self, access: Access) -> Scalar:
        self.given(implies(access.labels[ACCESS] & flags.ATOMIC, access.lies_aligned))
        return Scalar(self.next_turn(), unit_of(access.bits), access.lies_aligned, access.is_stated_aligned)

    def read(self, access: Access) -> Vector:
        self._after_stores(access)
        scalar = self._scalar(access)
        for lane, exists in self.case.lanes(access.count):
            for k, spot in enumerate(self._spots(access, lane, exists)):
                theirs = _without_sizes(self.model.reads) if self.model else []
                spot = self._paired(spot, theirs, len(_without_sizes(self.reads)))
                self.reads.append(Cell(spot, self._labels(access, lane), scalar, not k))
        written = [cell for cell in self.writes if every(cell.spot.present, self.path) is not FALSE]
        time = self.time

        def lane_at(lane: Formula) -> Formula:
            spot = access.locate(lane, FALSE)
            stored = select(spot.present, self._load(spot, access.bits, written, time, scalar.turn), 0)
            return select(equal(access.bits, 1), truth(stored), stored)

        if access.bits.op != "const":
            self.case.open_shapes[access.bits] = None
        return Vector(access.bits, access.count, lane_at)

    def write(self, access: Access, value: Vector, mask: Formula, before: Vector | None = None) -> None:
        """`before` makes it the second half of an atomic."""
        if self.is_left and before is None:
            self._after_stores(access)
        self.given(
            negated(access.labels[ACCESS] & flags.ACCESS["reorderable"])
        )  # it says that nothing writes there
        self.stores.append((self.path, access.count))
        scalar = self._scalar(access)
        for lane, exists in self.case.lanes(access.count):
            spots = self._spots(access, lane, every(exists, mask >> lane & 1))
            for k, spot in enumerate(spots):
                new, old = (self._piece(v[lane], k, len(spots)) if v else None for v in (value, before))
                spot = self._paired(spot, self.model.writes if self.model else [], len(self.writes))
                self.writes.append(Cell(spot, self._labels(access, lane), scalar, not k, new, old))

    def content(self, spot: Spot, written: Sequence[Cell], time: Formula) -> Formula:
        """What a cell holds after these writes. Across an event, other invocations may have changed it."""
        return self.last_written(
            spot, written, time, unknown(*self._memory(), *self._in_device(spot)[:3], time)
        )

    def share_memory(self) -> None:
        """From now on, all invocations find the same at one address. The caller knows that of all that is read."""
        self.case.uniform.add(self._memory())

    def _memory(self) -> Unknown:
        return Unknown("memory at {2}", 0, (1 << 8 * self.grain.cell.high) - 1)

    def last_written(self, spot: Spot, written: Sequence[Cell], time: Formula, value: Formula) -> Formula:
        """What the last of these writes to the spot, between two events, leaves there. Without one, `value`."""
        for cell in written:
            assert cell.value is not None
            is_there = self._in_device(cell.spot).is_at(self._in_device(spot))
            is_made = every(cell.spot.present, negated(self._is_dropped(cell.spot)))
            value = select(every(is_made, is_there, equal(cell.labels[ORDER], time)), cell.value, value)
        return value

    def _is_dropped(self, spot: Spot) -> Formula:
        """A helper invocation's store to a buffer does not happen, and derivatives can show what it loads."""
        is_buffer = some(equal(spot.memory, flags.SSBO), equal(spot.memory, flags.GLOBAL))
        if not self.is_group or is_buffer is FALSE:
            return FALSE
        is_fragment = equal(attribute(self.case, "shader.stage"), name("FRAGMENT"))
        return every(is_buffer, is_fragment, unknown("is a helper invocation", 0, 1))

    def _in_device(self, spot: Spot) -> Spot:
        """Between statements it matters that two storage buffers, or one and a pointer, may share bytes."""
        if not self.is_group or (is_buffer := equal(spot.memory, flags.SSBO)) is FALSE:
            return spot
        address = spot.address + select(
            is_buffer, unknown("address of buffer {0}", 0, 1 << 48, spot.buffer), 0
        )
        return Spot(select(is_buffer, flags.GLOBAL, spot.memory), select(is_buffer, 0, spot.buffer), address)

    def _paired(self, spot: Spot, cells: Sequence[Cell], position: int) -> Spot:
        """Guesses that the nth cell is the model's nth, which is n comparisons and not n squared.

        If anything then fails, the case is run again without guessing.
        """
        is_worth_it = len(cells) > 2 and position < len(cells)
        if not is_worth_it or any(cell.spot.address is spot.address for cell in cells):
            return spot
        address = self.guesses.setdefault(spot.address, cells[position].spot.address)
        self.case.oblige(
            "the cells come in another order", implies(spot.present, equal(spot.address, address))
        )
        return spot._replace(address=address)

    def _labels(self, access: Access, lane: Formula) -> Mapping[str, Formula]:
        return {**access.labels, **access.lane_labels(lane), ORDER: self.time}

    def _after_stores(self, access: Access) -> None:
        """An access that may overlap an earlier store needs known counts, and cells that cannot overlap."""
        earlier = [count for path, count in self.stores if every(path, self.path) is not FALSE]
        for count in [*earlier, access.count] if earlier else []:
            self.case.concrete(count)
        if earlier and not access.is_aligned:
            self.grain.need_bytes()

    def _spots(self, access: Access, lane: Formula, enabled: Formula) -> list[Spot]:
        spot = access.locate(lane, enabled)
        size, pieces = self.grain.pieces(unit_of(access.bits))
        touched = every(self.path, enabled, spot.present)
        return [Spot(spot.memory, spot.buffer, spot.address + k * size, touched) for k in pieces]

    def _load(self, spot: Spot, bits: Formula, written: Sequence[Cell], time: Formula, turn: int) -> Formula:
        size, pieces = self.grain.pieces(unit_of(bits))
        addresses = (spot.address + k * size for k in pieces)
        spots = (spot._replace(address=self.guesses.get(address, address)) for address in addresses)
        cells = (self._as_others_left_it(at, self.content(at, written, time), turn) for at in spots)
        return total(cell << 8 * k * size.high for k, cell in enumerate(cells))

    def _as_others_left_it(self, spot: Spot, value: Formula, turn: int) -> Formula:
        if self.owner is None:
            return value
        is_ours = some(equal(spot.memory, flags.TEMP), spot.is_among([*self.owner.reads, *self.owner.writes]))
        found = unknown("another invocation's byte at {2}, in access {3}", 0, value.high, *spot[:3], turn)
        return select(is_ours, value, found)

    def _piece(self, value: Formula, position: int, count: int) -> Formula:
        assert self.grain.size is not None
        bits = 8 * self.grain.size.high
        return value if count == 1 else wrap(value >> position * bits, bits)
