"""Loads, stores and atomics of one scalar."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.ir import flags
from nirsat.engine.ir.integers import mask
from nirsat.engine.smt.alu import atomic_update
from nirsat.engine.smt.formulas import Formula, unknown
from nirsat.engine.smt.logic import at_most, some
from nirsat.engine.whole.coverage import NON_UNIFORM, Place, Spot, place_of
from nirsat.engine.whole.events import happen
from nirsat.engine.whole.facts import Need
from nirsat.engine.whole.memory import stored
from nirsat.engine.whole.record import Input
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import choice
from nirsat.engine.whole.world import VISIBLE


def load(run: Run, spot: Spot, access: int, lane: int) -> Formula:
    if _is_watched(spot, access):
        value = unknown("found", 0, mask(8 * spot.size), _watched(run, "load", spot, access))
    else:
        place = _place(run, spot, access, None)
        content = (run.world.initial if place.is_unchanging else run.memory)[place.space]
        value = run.path.narrowed(run.world.loads.load(content, place.base, place.offset, spot.size))
        if run.world.a.stage == "FRAGMENT" and spot.memory in VISIBLE:  # a helper's stores do not happen
            unwritten = run.world.loads.load(
                run.world.initial[place.space], place.base, place.offset, spot.size
            )
            value = choice(unknown("is a helper", 0, 1), unwritten, value)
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
    mark = _watched(run, op, spot, access & NON_UNIFORM, *data)
    return _as_input(run, spot, 0, unknown("found", 0, mask(8 * spot.size), mark))


def _place(run: Run, spot: Spot, access: int, value: Formula | None) -> Place:
    _require_declared(run, spot)
    return place_of(run, spot, access, value)


def _require_declared(run: Run, spot: Spot) -> None:
    """B may declare less of a memory than A. A kernel's arguments lie behind what A declares."""
    if not run.is_source and (gap := run.world.undeclared.get(spot.memory)):
        is_clear = some(at_most(spot.address + spot.size, gap.start), at_most(gap.stop, spot.address))
        run.require(is_clear, "reach past the memory that it declares")


def _is_watched(spot: Spot, access: int) -> bool:
    return bool(access & flags.WATCHED) and spot.memory in VISIBLE


def _watched(run: Run, action: str, spot: Spot, access: int, *data: Formula) -> Formula:
    _require_declared(run, spot)
    demands = access & (flags.WATCHED | NON_UNIFORM * bool(spot.room))
    base, offset = spot.split
    name = f"{action} {spot.size} {spot.memory} {demands}"
    return happen(run, name, [spot.buffer, base.at(offset), *data], shares_memory=True)


def _as_input(run: Run, spot: Spot, lane: int, value: Formula) -> Formula:
    if spot.memory != flags.TEMP:
        place = spot.memory, spot.buffer, spot.address
        run.record.inputs.append(Input(run.instr, lane, spot.size, run.path.formula, place, value))
    return value
