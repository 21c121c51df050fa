"""Loads, stores and atomics of one scalar. B may touch only what A touches, or what is always there."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from nirsat.engine.ir import flags
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import footprint
from nirsat.engine.ir.program import Variable
from nirsat.engine.smt.alu import atomic_update
from nirsat.engine.smt.formulas import FALSE, Formula, unknown
from nirsat.engine.smt.logic import at_most, every, negated, some
from nirsat.engine.whole.events import happen
from nirsat.engine.whole.facts import Need
from nirsat.engine.whole.memory import Base, Space, split_address, stored
from nirsat.engine.whole.record import Access, Input, Touch
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.world import VISIBLE

UNCHANGING, _NON_UNIFORM = flags.ACCESS["reorderable"], flags.ACCESS["non-uniform"]
WATCHED = flags.ORDERED | flags.ACCESS["coherent"]  # others may come between two such accesses
_SLOTS = (flags.SHADER_IN, flags.SHADER_OUT)
_CANDIDATES = 3


class Spot(NamedTuple):
    memory: int
    buffer: Formula
    address: Formula  # modulo 2^bits
    size: int
    bits: int = 32
    variable: Variable | None = None  # that it must lie in
    room: tuple[Formula, Formula] | None = None  # where its buffer starts and ends


class _Place(NamedTuple):
    space: Space
    base: Base
    offset: int
    flags: int = 0  # those of A's accesses there
    stored: Sequence[Formula] = ()  # by them


def load(run: Run, spot: Spot, access: int, lane: int) -> Formula:
    if _is_watched(spot, access):
        value = unknown("found", 0, mask(8 * spot.size), _watched(run, "load", spot, access))
    else:
        place = _place(run, spot, access, None)
        content = (run.world.initial if place.flags & UNCHANGING else run.memory)[place.space]
        value = run.path.narrowed(run.world.loads.load(content, place.base, place.offset, spot.size))
    return _as_input(run, spot, lane, value)


def store(run: Run, spot: Spot, access: int, value: Formula) -> None:
    if _is_watched(spot, access):
        _watched(run, "store", spot, access, value)
        return
    if spot.memory not in (*VISIBLE, flags.TEMP):
        raise run.unmodelled("a store to read-only memory")
    place = _place(run, spot, access, value)
    if not run.is_source and value not in place.stored:
        others = sorted(
            filter(run.matcher.is_at_hand, place.stored), key=lambda x: -run.matcher.likeness(value, x)
        )
        value = next((x for x in others[:1] if run.matcher.same(value, x, run.path, Need.WISH)), value)
    content = stored(run.memory[place.space], place.base, place.offset, spot.size, value)
    run.memory = {**run.memory, place.space: content}


def update(run: Run, spot: Spot, access: int, op: str, data: Sequence[Formula]) -> Formula:
    if spot.memory == flags.TEMP:
        old = load(run, spot, 0, 0)
        store(run, spot, 0, atomic_update(op, 8 * spot.size, old, *data))
        return old
    mark = _watched(run, op, spot, access & _NON_UNIFORM, *data)
    return _as_input(run, spot, 0, unknown("found", 0, mask(8 * spot.size), mark))


def _is_watched(spot: Spot, access: int) -> bool:
    return bool(access & WATCHED) and spot.memory in VISIBLE


def _watched(run: Run, action: str, spot: Spot, access: int, *data: Formula) -> Formula:
    demands = access & (WATCHED | _NON_UNIFORM * (spot.bits == 32))
    base, offset = split_address(spot.buffer, spot.address, spot.bits)
    name = f"{action} {spot.size} {spot.memory} {demands}"
    return happen(run, name, [spot.buffer, base.at(offset), *data], shares_memory=True)


def _as_input(run: Run, spot: Spot, lane: int, value: Formula) -> Formula:
    if spot.memory != flags.TEMP:
        place = spot.memory, spot.buffer, spot.address
        run.record.inputs.append(Input(run.instr, lane, spot.size, run.path.formula, place, value))
    return value


def _place(run: Run, spot: Spot, access: int, value: Formula | None) -> _Place:
    base, offset = split_address(spot.buffer, spot.address, spot.bits)
    if not run.is_source:
        return _allowed(run, spot, access, value is not None, base, offset)
    known = run.record.bases[_kind_of(run, spot.memory, base)]
    if base not in known:
        base, offset = next(_restated(run, base, offset, known[:1], Need.GUESS), (base, offset))
        known += [base] * (base not in known)
    is_separate = spot.variable in run.world.variables.get(spot.memory, ())
    space = Space(spot.memory, spot.variable.name if spot.variable and is_separate else "")
    touch, cells = (
        Touch(run.record.tick(), run.path.formula, space, access, value),
        run.record.touches[spot.memory, base],
    )
    for at in base.offsets(offset, spot.size):
        cells.setdefault(at, []).append(touch)
    run.record.accesses[spot.memory, value is not None].append(Access(touch, base, offset))
    return _Place(space, base, offset, access)


def _kind_of(run: Run, memory: int, base: Base) -> Hashable:
    """The same for two bases that lie a constant apart on small numbers."""
    samples = run.matcher.samples
    column = samples.tame(base.start)
    return memory, samples.tame(base.buffer), tuple(number - column[0] & mask(base.bits) for number in column)


def _restated(
    run: Run, base: Base, offset: int, others: Sequence[Base], need: Need
) -> Iterator[tuple[Base, int]]:
    """The same address from each of these bases that it can be proved to lie a constant past."""
    for other in others:
        at = _guessed_offset(run, base, offset, other)
        ours, theirs = (base.buffer, base.at(offset)), (other.buffer, other.at(at))
        if run.is_source and run.matcher.samples[ours[1]].column != run.matcher.samples[theirs[1]].column:
            continue
        if all(map(run.matcher.is_at_hand, theirs)) and run.matcher.all_same(ours, theirs, run.path, need):
            yield other, at


def _guessed_offset(run: Run, base: Base, offset: int, other: Base) -> int:
    tame = run.matcher.samples.tame
    return offset + tame(base.start)[0] - tame(other.start)[0] & mask(base.bits)


def _allowed(run: Run, spot: Spot, access: int, is_store: bool, base: Base, offset: int) -> _Place:
    """Where B's access lies, in the terms of A's."""
    run.matcher.suspects.clear()

    def touches(base: Base, offset: int) -> list[list[Touch]]:
        cells = run.record.touches.get((spot.memory, base), {})
        needs_store = is_store and spot.memory != flags.TEMP
        return [
            [x for x in cells.get(at, ()) if run.sees(x.clock) and not (needs_store and x.stored is None)]
            for at in base.offsets(offset, spot.size)
        ]

    def is_likely(other: Base) -> bool:
        found = touches(other, _guessed_offset(run, base, offset, other))
        return any(run.path.decides(touch.path) is not False for touch in found[0])

    if place := _covered(run, access, base, offset, touches(base, offset)):
        return place
    is_plain = base.start is FALSE or all(touches(base, offset))  # no other form of its address would help
    if is_plain and (place := _always_there(run, spot, access, is_store, base, offset)):
        return place
    others = [x for x in run.record.bases[_kind_of(run, spot.memory, base)] if x != base and is_likely(x)]
    for other, at in _restated(run, base, offset, others[:_CANDIDATES], Need.MUST):
        if place := _covered(run, access, other, at, touches(other, at)):
            return place
    for other, at in _next_in_order(run, spot, is_store, base, offset) if run.is_hopeful else ():
        if place := _covered(run, access, other, at, touches(other, at)):
            return place
    if place := _always_there(run, spot, access, is_store, base, offset):
        return place
    paths = some(*(touch.path for touch in touches(base, offset)[0]))
    failure = f"{'write' if is_store else 'read'} where A does not, or with other access flags"
    if run.is_hopeful and not run.facts.holds(FALSE, run.path):
        run.doubts.append(run.unproved(failure, every(run.path.formula, negated(paths))))
    near = (touch.space for touch in touches(base, offset)[0])
    return _Place(next(near, Space(spot.memory)), base, offset)


def _next_in_order(
    run: Run, spot: Spot, is_store: bool, base: Base, offset: int
) -> Iterator[tuple[Base, int]]:
    """The same address as one of A's next accesses has it. The samples miss what is equal on this path only."""
    waiting = [
        access
        for access in run.record.accesses[spot.memory, is_store]
        if run.sees(access.touch.clock)
        if run.matcher.is_at_hand(access.base.start) and run.path.decides(access.touch.path) is not False
    ]
    waiting.sort(
        key=lambda access: (access.touch.clock in run.matched, access.touch.path is not run.path.formula)
    )
    for _, other, at in waiting[:_CANDIDATES]:
        if run.matcher.all_same((base.buffer, base.at(offset)), (other.buffer, other.at(at)), run.path):
            yield other, at


def _covered(run: Run, access: int, base: Base, offset: int, by_byte: list[list[Touch]]) -> _Place | None:
    """If A touches each byte whenever B gets here, and in a way that allows B's flags."""
    near = [touch for touch in by_byte[0] if run.path.decides(touch.path) is not False]
    kinds = sorted(dict.fromkeys((x.space, x.flags & UNCHANGING) for x in near), key=lambda kind: kind[1])
    for space, unchanging in kinds:
        fitting = [
            [x for x in each if (x.space, x.flags & UNCHANGING) == (space, unchanging)] for each in by_byte
        ]
        makes_promise = access & UNCHANGING and space.memory in (*VISIBLE, flags.TEMP) and not unchanging
        drops_demand = base.bits == 32 and any(x.flags & ~access & _NON_UNIFORM for x in fitting[0])
        if not (makes_promise or drops_demand) and all(_is_reached(run, each) for each in fitting):
            values = [
                x.stored for x in fitting[0] if x.stored is not None and run.path.decides(x.path) is not False
            ]
            run.matched.update(x.clock for x in fitting[0] if run.path.follows(x.path))
            return _Place(space, base, offset, unchanging, values)
    return None


def _is_reached(run: Run, touches: Sequence[Touch]) -> bool:
    if any(run.path.follows(touch.path) for touch in touches):
        return True
    return bool(touches) and run.facts.holds(some(*(touch.path for touch in touches)), run.path)


def _always_there(
    run: Run, spot: Spot, access: int, is_store: bool, base: Base, offset: int
) -> _Place | None:
    """A load inside a memory or a buffer cannot fault, and nobody else sees private memory."""
    if is_store and spot.memory != flags.TEMP:
        return None
    if spot.memory in _SLOTS:
        return _Place(Space(spot.memory), base, offset)
    if access & UNCHANGING and not spot.memory & flags.READ_ONLY:
        return None
    if spot.room:
        inside = every(at_most(spot.room[0], spot.address), at_most(spot.address + spot.size, spot.room[1]))
        is_safe = not run.world.has_non_uniform and run.facts.holds(inside, run.path, Need.WISH)
        return _Place(Space(spot.memory), base, offset) if is_safe else None
    if spot.memory == flags.GLOBAL:
        return None
    variables = run.world.variables.get(spot.memory, ())
    spans = {each.name: (each.driver_location or 0, footprint(each.type)) for each in variables}
    for name, (start, size) in (spans or {"": (0, run.world.sizes.get(spot.memory, 0))}).items():
        inside = every(at_most(start, base.at(offset)), at_most(base.at(offset) + spot.size, start + size))
        if inside is not FALSE and run.facts.holds(inside, run.path, Need.WISH):
            return _Place(Space(spot.memory, name), base, offset)
    return None
