"""Where an access lies. A's are noted, and B may touch only what A touches, or what is always there."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from nirsat.engine.cases.limits import MAX_ARRAYED
from nirsat.engine.ir import flags
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import footprint
from nirsat.engine.ir.program import Variable
from nirsat.engine.smt.formulas import FALSE, Formula
from nirsat.engine.smt.logic import at_most, every, negated, some
from nirsat.engine.whole.facts import Need
from nirsat.engine.whole.memory import Base, Space, split_address
from nirsat.engine.whole.record import Access, Touch
from nirsat.engine.whole.run import Run

UNCHANGING, NON_UNIFORM = flags.ACCESS["reorderable"], flags.ACCESS["non-uniform"]
_CANDIDATES = 3
_STEPS_PER_TOUCH, _CONDITIONS_PER_STEP = 5, 16  # of one of A's that is looked at, and of its path

_Address: TypeAlias = tuple[Base, int]


class Spot(NamedTuple):
    """One scalar."""

    memory: int
    buffer: Formula
    address: Formula  # modulo 2^bits
    size: int
    bits: int = 32
    variable: Variable | None = None  # that it must lie in
    room: tuple[Formula, Formula] | None = None  # where its buffer starts and ends

    @property
    def split(self) -> _Address:
        return split_address(self.buffer, self.address, self.bits)


class Place(NamedTuple):
    space: Space
    base: Base
    offset: int
    is_unchanging: bool = False  # as A promises
    stored: Sequence[Formula] = ()  # by A, there


def place_of(run: Run, spot: Spot, access: int, stored: Formula | None) -> Place:
    if run.is_source:
        return _noted(run, spot, access, stored)
    return _Search(run, spot, access, stored is not None).place()


def _noted(run: Run, spot: Spot, access: int, stored: Formula | None) -> Place:
    """An address that lies a constant past an earlier one is told from that one's base."""
    (base, offset), record, samples = spot.split, run.record, run.matcher.samples
    if base not in (known := record.bases[_kind_of(run, spot.memory, base)]):
        guesses = (_guessed(run, (base, offset), other) for other in known[:1])
        likely = (x for x in guesses if samples[x[0].at(x[1])].column == samples[base.at(offset)].column)
        base, offset = next(_equal_ones(run, (base, offset), likely, Need.GUESS), (base, offset))
        known += [base] * (base not in known)
    is_separate = spot.variable in run.world.variables.get(spot.memory, ())
    space = Space(spot.memory, spot.variable.name if spot.variable and is_separate else "")
    touch = Touch(record.tick(), run.path.formula, space, access, stored)
    for at in base.offsets(offset, spot.size):
        record.touches[spot.memory, base].setdefault(at, []).append(touch)
    record.accesses[spot.memory, stored is not None].append(Access(touch, base, offset, spot.size))
    return Place(space, base, offset, bool(access & UNCHANGING))


def _kind_of(run: Run, memory: int, base: Base) -> Hashable:
    """The same for two bases that lie a constant apart on small numbers."""
    tame = run.matcher.samples.tame
    column = tame(base.start)
    return memory, tame(base.buffer), tuple(number - column[0] & mask(base.bits) for number in column)


def _guessed(run: Run, address: _Address, other: Base) -> _Address:
    (base, offset), tame = address, run.matcher.samples.tame
    return other, offset + tame(base.start)[0] - tame(other.start)[0] & mask(base.bits)


def _equal_ones(run: Run, address: _Address, others: Iterable[_Address], need: Need) -> Iterator[_Address]:
    ours = address[0].buffer, address[0].at(address[1])
    for base, offset in others:
        theirs = base.buffer, base.at(offset)
        if all(map(run.matcher.is_at_hand, theirs)) and run.matcher.all_same(ours, theirs, run.path, need):
            yield base, offset


class _Search:
    """For one of B's accesses among A's."""

    def __init__(self, run: Run, spot: Spot, access: int, is_store: bool) -> None:
        self.run, self.spot, self.access, self.is_store = run, spot, access, is_store
        self.address = spot.split
        self._meets: dict[int, bool] = {}  # by clock

    def place(self) -> Place:
        run, own = self.run, self.address
        run.matcher.suspects.clear()
        is_plain = own[0].start is FALSE or all(self._touches(own))  # no other form of its address would help
        if found := self._covered(own) or (is_plain and self._always_there()):
            return found
        others = _equal_ones(run, own, chain(self._by_samples(), self._by_order()), Need.MUST)
        if found := next(filter(None, map(self._covered, others)), None) or self._always_there():
            return found
        near = self._touches(own)[0]
        if run.is_hopeful and not run.facts.holds(FALSE, run.path):
            failure = f"{'write' if self.is_store else 'read'} where A does not, or with other access flags"
            suspect = every(run.path.formula, *(negated(touch.path) for touch in near))
            run.doubts.append(run.unproved(failure, suspect))
        return Place(near[0].space if near else Space(self.spot.memory), *own)

    def _may_meet(self, touch: Touch) -> bool:
        if touch.clock not in self._meets:
            run = self.run
            run.facts.spend(_STEPS_PER_TOUCH + len(touch.path.args) // _CONDITIONS_PER_STEP)
            self._meets[touch.clock] = run.sees(touch.clock) and run.path.decides(touch.path) is not False
        return self._meets[touch.clock]

    def _touches(self, address: _Address) -> list[list[Touch]]:
        """For each byte. Where others can see, only a store excuses a store."""
        (base, offset), spot = address, self.spot
        cells = self.run.record.touches.get((spot.memory, base), {})
        needs_store = self.is_store and spot.memory != flags.TEMP
        return [
            [x for x in cells.get(at, ()) if self._may_meet(x) and not (needs_store and x.stored is None)]
            for at in base.offsets(offset, spot.size)
        ]

    def _by_samples(self) -> list[_Address]:
        run, (own, _) = self.run, self.address
        bases = run.record.bases[_kind_of(run, self.spot.memory, own)]
        guesses = (_guessed(run, self.address, base) for base in bases if base != own)
        return [guess for guess in guesses if self._touches(guess)[0]][:_CANDIDATES]

    def _by_order(self) -> Iterator[_Address]:
        """A's next accesses, since the samples miss what is equal on this path only."""
        run = self.run
        waiting = [x for x in run.record.accesses[self.spot.memory, self.is_store] if self._may_meet(x.touch)]
        waiting.sort(key=lambda x: (x.touch.clock in run.matched, x.touch.path is not run.path.formula))
        yield from ((x.base, x.offset) for x in waiting[: _CANDIDATES * run.is_hopeful])

    def _covered(self, address: _Address) -> Place | None:
        """If A touches each byte whenever B gets here, and in a way that allows B's flags."""
        run, by_byte = self.run, self._touches(address)

        def kind(touch: Touch) -> tuple[bool, Space]:
            return bool(touch.flags & UNCHANGING), touch.space

        for is_unchanging, space in sorted(set(map(kind, by_byte[0]))):
            fitting = [[x for x in touches if kind(x) == (is_unchanging, space)] for touches in by_byte]
            drops_demand = self.spot.room and any(x.flags & ~self.access & NON_UNIFORM for x in fitting[0])
            if drops_demand or (self._promises_no_change() and not is_unchanging):
                continue
            if all(map(self._is_reached, fitting)):
                run.matched.update(x.clock for x in fitting[0] if run.path.follows(x.path))
                return Place(
                    space, *address, is_unchanging, [x.stored for x in fitting[0] if x.stored is not None]
                )
        return None

    def _promises_no_change(self) -> bool:
        return bool(self.access & UNCHANGING) and not self.spot.memory & flags.READ_ONLY

    def _is_reached(self, touches: Sequence[Touch]) -> bool:
        path = self.run.path
        if any(path.follows(touch.path) for touch in touches):
            return True
        return bool(touches) and self.run.facts.holds(some(*(touch.path for touch in touches)), path)

    def _always_there(self) -> Place | None:
        """A load inside a memory or a buffer cannot fault, and nobody else sees private memory."""
        if (self.is_store and self.spot.memory != flags.TEMP) or self._promises_no_change():
            return None
        for space, inside in self._rooms():
            if inside is not FALSE and self.run.facts.holds(inside, self.run.path, Need.WISH):
                return Place(space, *self.address)
        return None

    def _rooms(self) -> Iterator[tuple[Space, Formula]]:
        """Each with the condition for the access to lie in it."""
        world, spot, whole = self.run.world, self.spot, Space(self.spot.memory)

        def between(start: Formula | int, end: Formula | int) -> Formula:
            return every(at_most(start, spot.address), at_most(spot.address + spot.size, end))

        if spot.memory in (flags.SHADER_IN, flags.SHADER_OUT):
            yield whole, at_most(spot.buffer, MAX_ARRAYED - 1)
        elif spot.room:
            yield whole, every(between(*spot.room), not world.has_non_uniform)
        elif variables := world.variables.get(spot.memory):
            for each in variables:
                start = each.driver_location or 0
                yield Space(spot.memory, each.name), between(start, start + footprint(each.type))
        elif spot.memory != flags.GLOBAL:
            yield whole, between(0, world.sizes.get(spot.memory, 0))
