"""Turns a claim that could not be proved into inputs on which it may fail. Only a run can confirm one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nirsat.engine.ir.program import Instr
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.smt.logic import at_most, equal, every
from nirsat.engine.whole.memory import Space
from nirsat.engine.whole.world import World

_SMALL = 16
_MOST_WISHES = 10  # queries that try for a tamer input


class Loaded(NamedTuple):
    size: int
    value: int | None  # None: any will do


class Example(NamedTuple):
    loads: Mapping[
        tuple[Instr, int], Sequence[Loaded]
    ]  # what each lane of a load gives, each time that it runs
    system: Mapping[tuple[str, int], int]  # by name and axis


def examples(world: World, suspect: Formula, most: Mapping[tuple[str, int], int]) -> Iterator[Example]:
    """First one with as few large numbers as it can have, since those tend to leave a buffer or prolong a loop."""
    limits = [at_most(world.dispatch.chosen[key], high) for key, high in most.items()]
    first_passes = [
        equal(carried.any.number, carried.first.number)
        for loop in world.record.loops
        for cargo, carried in loop.carried.items()
        if not isinstance(cargo, Space)
    ]
    piece = world.facts.piece_for(suspect, [*limits, *first_passes])
    whole = piece.conditions[0]
    wishes = [
        at_most(free, _SMALL)
        for part, free in piece.free.items()
        if part.op == "unknown" and part.high > _SMALL
    ]
    if (model := world.facts.model_of(whole)) is None:
        return
    first, pending = model, [[*piece.conditions[1:], *wishes]]
    for _ in range(_MOST_WISHES):
        if not pending:
            break
        wished = pending.pop()
        if tamer := world.facts.model_of(every(whole, *wished)):
            whole, model = every(whole, *wished), tamer
        elif len(wished) > 1:
            pending += wished[len(wished) // 2 :], wished[: len(wished) // 2]
    for each in dict.fromkeys([model, first]):
        yield _example(world, {part: each(free) for part, free in piece.free.items()})


def _example(world: World, given: Mapping[Formula, int]) -> Example:
    inputs, model = world.record.inputs, Model(given)
    loads, seen = defaultdict[tuple[Instr, int], list[Loaded]](list), set[object]()
    for instr, lane, size, path, (memory, *place), value in inputs:
        if value.op == "unknown" and model(path) and (where := (memory, *map(model, place))) not in seen:
            seen.add(where)
            loads[instr, lane].append(Loaded(size, given.get(value)))
    return Example(loads, {key: given[part] for key, part in world.dispatch.chosen.items() if part in given})
