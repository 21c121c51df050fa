"""Checking a stage that hands its outputs to the next through memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random

from nirsat.engine.cases.grid import control_points
from nirsat.engine.check.compare import Difference, are_nans, differences
from nirsat.engine.check.wording import Byte
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.effects import Effect, End, Event, Write, is_barrier
from nirsat.engine.interpreter.machine import MEMORY_NAMES, OUTPUTS, RING
from nirsat.engine.interpreter.placed import MAX_PATCH_VERTICES, PlacedSlots
from nirsat.engine.interpreter.stage_io import CELL, SLOT, VERTEX
from nirsat.engine.ir.flags import SHARED
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.slots import LEVEL_COUNTS, OUTER_LEVELS, PATCH0, is_per_patch

MAX_LANES = 256  # of a workgroup
_MOST_PATCHES = 20
_PATCH_SLOTS = 32


def draw_pipeline(program: Program, random: Random) -> dict[str, Lanes]:
    """Where in a workgroup, and in which pipeline, an invocation might stand."""
    vertices = control_points(program)
    patches = random.randint(1, max(1, min(_MOST_PATCHES, MAX_LANES // vertices)))
    patch = random.randrange(patches)
    sizes = (MAX_PATCH_VERTICES, MAX_PATCH_VERTICES, max(vertices, 4), random.randint(1, MAX_PATCH_VERTICES))
    return {
        "patch_index": (patch,),
        "patch_count": (patches,),
        "patch_vertices_in": (random.choice(sizes),),
        "first_lane": (patch * vertices if program.stage == "TESS_CTRL" else random.randrange(MAX_LANES),),
        "vertex_lanes": tuple(random.sample(range(MAX_LANES), 8)),
        "tess_domain": (program.header.primitive_mode or random.choice(list(LEVEL_COUNTS)),),
        "driver_choice": (random.randrange(8),),
    }


def patch_differences(a: Outcome, b: Outcome, outputs: PlacedSlots) -> Iterator[Difference]:
    """For a control shader, whose outputs nothing outside the patch sees until all of it has ended.

    Each byte that A leaves in shared memory or a ring, B must leave too. B may use other shared memory and
    other rings, and may fill the patch's own cells that A leaves undefined. It need not hand over a patch
    that the tessellator will discard. `outputs` are A's, just after its run.
    """
    if b.stop or a.effects == b.effects:
        yield from differences(a, b)
        return
    left, right = _left_behind(a), _left_behind(b)
    for place, byte in left.items():
        found, (name, offset) = right.get(place), place
        is_spared = (
            found is None and name.startswith(RING) and is_discarded(outputs.read, outputs.machine.system)
        )
        if found != byte and not (is_spared or are_nans(left, right, place)):
            other = "nothing" if found is None else f"{found:#04x}"
            text = f"at byte {offset} of {name}, A leaves {byte:#04x} and B leaves {other}"
            yield Difference(text, place, contents=(left, right))
    if stray := _first_stray({*right} - {*left}, outputs):
        name, offset = stray
        yield Difference(
            f"B writes byte {offset} of {name}, which is no output of this patch", Byte(name, offset)
        )
    if sum(map(is_barrier, b.effects)) < sum(map(is_barrier, a.effects)):
        yield Difference("B passes fewer barriers than A")
    yield from differences(without_handover(a), without_handover(b))


def is_handed_over(effect: Effect) -> bool:
    """Whether it is an access to shared memory or a ring."""
    return not isinstance(effect, Event | End) and (
        effect.object == MEMORY_NAMES[SHARED] or effect.object.startswith(RING)
    )


def _left_behind(outcome: Outcome) -> dict[Byte, int]:
    return {
        Byte(effect.object, offset): byte
        for effect in outcome.effects
        if isinstance(effect, Write) and is_handed_over(effect)
        for offset, byte in enumerate(effect.new, effect.offset)
    }


def without_handover(outcome: Outcome) -> Outcome:
    """What is left beside the outputs, wherever they lie, and the order of the invocations."""
    kept = [e for e in outcome.effects if not (isinstance(e, End) or is_barrier(e) or is_handed_over(e))]
    kept = [e for e in kept if not (isinstance(e, Write) and e.object == OUTPUTS)]
    return replace(outcome, effects=[*kept, Event("the end")])


def is_discarded(
    read: Callable[[int, int], bytearray], system: Mapping[str, Lanes], unwritten: bytes = b""
) -> bool:
    """The tessellator drops a patch if an outer level is not positive. An unwritten one may be."""
    count, _ = LEVEL_COUNTS[system["tess_domain"][0]]
    levels = (read(OUTER_LEVELS * SLOT + level * CELL, CELL) for level in range(count))
    return not all(level == unwritten or decoder(32)(int.from_bytes(level, "little")) > 0 for level in levels)


def _first_stray(extra: set[Byte], outputs: PlacedSlots) -> tuple[str, int] | None:
    """Of the bytes that only B writes, the first in an output ring that is no cell of this patch."""
    places = [locator.place for locator in outputs.locators if locator.place.memory != SHARED]
    rings = {f"{RING}{place.buffer}" for place in places}
    cells = {(name, offset - offset % CELL) for name, offset in extra if name in rings}
    for slot in range(PATCH0 + _PATCH_SLOTS):
        if not cells:
            break
        for vertex in range(1 if is_per_patch(slot) else outputs.vertices()):
            for start in range(vertex * VERTEX + slot * SLOT, vertex * VERTEX + (slot + 1) * SLOT, CELL):
                cells -= {(found.name, offset) for found, offset in outputs.homes(start)}
    return min(cells, default=None)
