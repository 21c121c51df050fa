"""Slots that a target keeps in memory. Each cell lies where the target's `place` declarations say."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, Protocol

from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.ops import Effect, Op
from nirsat.engine.ir.slots import PATCH0, VAR0
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.library import Library
from nirsat.engine.language.places import ADDRESS_LIMIT, COMPONENT, SLOT_NUMBER, SlotPlace
from nirsat.engine.language.statics import evaluate, unknowns
from nirsat.engine.language.terms import Arith, Const, Sequence, Static, Term, subterms
from nirsat.engine.prove.case import WORD, Vector, vector_of
from nirsat.engine.prove.memory import ACCESS, HARMLESS, HAS_ACCESS, NEVER_CHANGES, Access, Slot, Spot, Trace
from nirsat.engine.prove.theory import Theory
from nirsat.engine.smt.arithmetic import builtin
from nirsat.engine.smt.formulas import FALSE, Formula, below, lift, unknown, wrap
from nirsat.engine.smt.logic import at_most, equal, every, implies, less, negated, select, some, truth
from nirsat.engine.smt.rewriting import with_new_parts

PLACED = "slots lie in their places"  # a choice

# What a place does with the slots that an access may touch. A case takes the first that it can show,
# because the solver is slow to find either of the first two out from the declaration.
_HOLDS_ALL, _HOLDS_NONE, _AS_DECLARED = range(3)

_GUESSED_SLOTS = PATCH0 + 32
_NOWHERE = Spot(FALSE, FALSE, FALSE, FALSE)
_KEPT_LABELS = (ACCESS, HAS_ACCESS, NEVER_CHANGES, HARMLESS)


class Guess(NamedTuple):
    """The choice of what a place does with an array of slots. If it is wrong, the next number is tried."""

    place: SlotPlace
    first: Formula
    length: Formula


class PlaceFrame(Protocol):
    def static(self, static: Static) -> Formula: ...

    def fix(self, static: Static, value: Formula) -> None: ...

    def value(self, term: Term) -> Vector: ...


class Places(Protocol):
    theory: Theory
    guesses: dict[Guess, Formula]  # what must follow for each to be right

    def places(self, mode: Formula) -> list[SlotPlace]: ...

    def place_frame(self, arrayed: Formula, slot: Formula, component: Formula) -> PlaceFrame: ...


def leaves_slots(instance: Instance, library: Library) -> bool:
    """Whether places matter. A rule that turns slot accesses into others holds wherever the slots lie."""
    if not library.declarations.places or not isinstance(instance.result, Sequence):
        return False
    ops = [library.ops[node.op] for node in instance.built]
    moving = [op for op in ops if op.effect is not Effect.PURE]
    return not moving or not all(op.deref_sources or _is_of_slots(op) for op in moving)


def _is_of_slots(op: Op) -> bool:
    touches = op.summary.touches
    return bool(touches) and all(not touch.modes & ~(SHADER_IN | SHADER_OUT) for touch in touches)


def read(world: Places, trace: Trace, access: Access) -> Vector:
    parts = _in_places(world, trace, access, until_found=True)
    if not parts:
        return trace.read(access)

    def first(lane: Formula, enabled: Formula) -> Spot:
        spot = _NOWHERE
        for part in reversed(parts):
            own = part.locate(lane, enabled)
            if spot.present is FALSE:
                spot = own
            else:
                memory, buffer, address = (select(own.present, own[k], spot[k]) for k in range(3))
                spot = Spot(memory, buffer, address, some(own.present, spot.present))
        return spot

    cells = trace.read(Access(parts[0].bits, parts[0].count, first, parts[0].labels, is_aligned=True))
    if cells.bits is access.bits:
        return cells
    return vector_of(64, *(cells[2 * k] + (cells[2 * k + 1] << 32) for k in range(cells.count.low // 2)))


def write(world: Places, trace: Trace, access: Access, value: Vector, mask: Formula) -> None:
    parts = _in_places(world, trace, access, until_found=False)
    if parts and parts[0].bits is not access.bits:
        lanes = range(parts[0].count.low // 2)
        value = vector_of(32, *(half for k in lanes for half in (value[k] & WORD, value[k] >> 32)))
        mask = sum(((mask >> k & 1) * (3 << 2 * k) for k in lanes), FALSE)
    for part in parts or [access]:
        trace.write(part, value, mask)


def _in_places(world: Places, trace: Trace, access: Access, *, until_found: bool) -> list[Access]:
    """The same cells in each place, or nothing if they are ordinary slots."""
    at, case = access.slot, trace.case
    places = world.places(at.memory) if at else []
    if not at or not places:
        return []
    bits, count = lift(case.concrete(access.bits)), access.count
    if bits.low == 64:
        bits, count = lift(32), lift(2 * case.concrete(count))
    labels = {name: access.labels[name] for name in _KEPT_LABELS}
    in_one_slot = case.decide(at_most(at.component + count, 4))
    locators: list[Callable[[Formula, Formula], Spot]] = []
    for place in places:
        guess = Guess(place, at.slot - at.offset, at.offsets)
        kind = int(case.choices.get(guess, _HOLDS_ALL)) if in_one_slot else _AS_DECLARED
        if kind != _AS_DECLARED:
            key = place.holds, place.address, guess.first, guess.length, kind
            if key not in world.theory.guessed:
                world.theory.guessed[key] = _is_right(world, guess, kind)
            world.guesses[guess] = world.theory.guessed[key]
        if kind != _HOLDS_NONE:
            locators.append(partial(_locate, world, trace, place, at, kind, in_one_slot))
        if kind == _HOLDS_ALL and until_found:
            break
    return [
        Access(bits, count, locate, labels, is_aligned=True) for locate in locators or [lambda *_: _NOWHERE]
    ]


def _locate(
    world: Places,
    trace: Trace,
    place: SlotPlace,
    at: Slot,
    kind: int,
    in_one_slot: bool,
    lane: Formula,
    enabled: Formula,
) -> Spot:
    cell = at.component + lane
    slot, component = (at.slot, cell) if in_one_slot else (at.slot + (cell >> 2), cell & 3)
    here, present = world.place_frame(at.arrayed, slot, component), at.present
    if kind == _HOLDS_ALL:
        first = world.place_frame(at.arrayed, slot - at.offset, component)
        for number, step in _steps(place):
            here.fix(number, first.static(number) + step * at.offset)
    else:
        present = every(present, here.static(place.holds))
    address = here.value(place.address)[0]
    is_valid = every(less(address, ADDRESS_LIMIT), negated(address & 3))
    failure = f"the place {place.name} may put this cell at an address that is too high, or no multiple of 4"
    trace.require(failure, implies(every(enabled, present), is_valid), ("address", address))
    return Spot(lift(place.memory), lift(place.buffer), address, present)


def _is_right(world: Places, guess: Guess, kind: int) -> Formula:
    """Slot by slot, because most of a place's arithmetic folds away once the slot is known.

    A place that holds all the slots must also hold them at even steps. The numbers in its address at a run-time
    offset are then those of the first slot plus a multiple, which is how rules write them.
    """
    place, first, count = guess
    component = unknown("?component", 0, 3)
    frames = [world.place_frame(FALSE, lift(slot), component) for slot in range(_GUESSED_SLOTS + 1)]
    claims = [at_most(0, first), at_most(first + count, _GUESSED_SLOTS)]
    for slot, (here, after) in enumerate(pairwise(frames)):
        holds = equal(truth(here.static(place.holds)), kind == _HOLDS_ALL)
        claims.append(implies(every(at_most(first, slot), less(slot, first + count)), holds))
        if kind == _HOLDS_ALL:
            grows = every(
                *(equal(_growth(here.static(n), after.static(n)), step) for n, step in _steps(place))
            )
            has_next = every(at_most(first, slot), less(slot + 1, first + count))
            claims.append(implies(has_next, grows))
    return every(*claims)


def _growth(before: Formula, after: Formula) -> Formula:
    """The solver does not count bits. So a new count becomes its top bit plus the count of the rest, which cancels."""
    known, split = set(below(before)), {}
    for part in below(after):
        if part.op == "builtin" and part.detail.name == "bit_count" and part not in known:
            (bits,), (name, width, result_width) = part.args, part.detail
            top = bits.high.bit_length() - 1
            split[part] = builtin(name, width, result_width, wrap(bits, top)) + (bits >> top)
    growth = after - before
    return split[growth] if growth in split else with_new_parts((growth,), split)[0]


@lru_cache(maxsize=64)
def _steps(place: SlotPlace) -> list[tuple[Static, int]]:
    """The numbers in an address that depend on the slot, and how each grows from VAR0 to VAR1 if all are in use."""

    def at(number: Static, slot: int) -> int:
        known: dict[Static, int] = {SLOT_NUMBER: slot, COMPONENT: 0}
        return int(evaluate(number, lambda leaf: known.get(leaf, WORD)))

    numbers = (term.value for term in subterms(place.address) if isinstance(term, Const))
    varying = (n for n in numbers if isinstance(n, Arith) and SLOT_NUMBER in unknowns(n))
    return [(number, at(number, VAR0 + 1) - at(number, VAR0)) for number in varying]
