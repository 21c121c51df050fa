"""Writes a scene, with the content that a run made up for it, down as a case."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from nirsat.engine.cases.case import StoredPointer
from nirsat.engine.check.contents import Cell, Contents, Target
from nirsat.engine.check.lazy import Key
from nirsat.engine.check.scenes import POINTEE_KINDS
from nirsat.engine.interpreter import Argument, Case
from nirsat.engine.interpreter.binding import ALIGNMENT, MEMORY_VIEWS, OWN_OBJECTS, SLOT_VIEWS, Binding
from nirsat.engine.interpreter.machine import MEMORY_NAMES, RESULTS, SLOT_NAMES
from nirsat.engine.interpreter.stage_io import CELL, SLOT, VERTEX
from nirsat.engine.ir.flags import UNIFORM
from nirsat.engine.ir.floats import decoder, encoder
from nirsat.engine.ir.integers import mask, round_up

_Cells = dict[int, Cell]  # by offset
_Moved = dict[
    int, Target
]  # by a pointee's position in the scene: its new one, and what was cut from its start
_VECTOR = 16  # bytes; a widened access may reach to the next multiple


def written_down(all_cells: dict[Key, Cell], contents: Contents, binding: Binding) -> Case:
    """`contents` are A's, which say how much of each buffer exists."""
    by_object: defaultdict[str, _Cells] = defaultdict(dict)
    for key, cell in all_cells.items():
        by_object[key.object][key.offset] = cell
    parts, moved = _scene_arguments(contents, binding, by_object)
    views = [(Argument(kind), MEMORY_NAMES[memory]) for kind, memory in MEMORY_VIEWS.items()]
    views += [(Argument("ring", binding=number), ring.name) for number, ring in binding.rings.items()]
    views.append((Argument("invented"), RESULTS))
    for argument, name in views:
        if cells := by_object[name]:
            parts.append((replace(argument, count=_end(cells)), cells))
    args = [_filled(argument, cells, moved) for argument, cells in parts]
    for kind, mode in SLOT_VIEWS.items():
        args += _slot_arguments(kind, by_object[SLOT_NAMES[mode]], moved)
    return replace(binding.case, args=args)


def _scene_arguments(
    contents: Contents, binding: Binding, by_object: defaultdict[str, _Cells]
) -> tuple[list[tuple[Argument, _Cells]], _Moved]:
    """An object that only pointers reach is cut to its used part, or left out if none points to it."""
    targets = [
        cell.value
        for cells in by_object.values()
        for cell in cells.values()
        if isinstance(cell.value, Target)
    ]
    parts: list[tuple[Argument, _Cells]] = []
    moved: _Moved = {}
    for position, (argument, view) in enumerate(zip(binding.case.args, binding.views, strict=True)):
        cells = by_object[view.object.name] if view else {}
        if argument.kind == "scalar":
            start = (binding.parameters[position].driver_location or 0) if argument.count else 0
            cells = _within(by_object[MEMORY_NAMES[UNIFORM]], start, argument.count)
        elif view and argument.kind in POINTEE_KINDS.values():
            offsets = [target.offset for target in targets if target.arg == position]
            if not offsets:
                continue
            start = 0
            # Cutting would change a pointer that holds its buffer's base or size.
            if binding.codecs.of(OWN_OBJECTS[argument.kind]).kind not in ("based", "bounded"):
                used = contents.objects[view.object.name].known or offsets
                start = min(used) - min(used) % ALIGNMENT
                end = min(argument.count, round_up(max(used) + 1, _VECTOR))
                argument = replace(argument, count=end - start, address=(argument.address or 0) + start)
            cells = _within(cells, start, argument.count)
            moved[position] = Target(len(parts), start)
        parts.append((argument, cells))
    return parts, moved


def _within(cells: _Cells, start: int, size: int) -> _Cells:
    return {at - start: cell for at, cell in cells.items() if start <= at <= start + size - cell.size}


def _end(cells: _Cells) -> int:
    return max(at + cell.size for at, cell in cells.items())


def _filled(argument: Argument, cells: _Cells, moved: _Moved) -> Argument:
    pointers = [
        StoredPointer(at, moved[cell.value.arg].arg, cell.value.offset - moved[cell.value.arg].offset)
        for at, cell in cells.items()
        if isinstance(cell.value, Target)
    ]
    if argument.kind == "scalar" and pointers and cells[pointers[0].at].size == argument.count:
        return Argument("pointer", arg=pointers[0].arg, offset=pointers[0].offset)
    filled = replace(argument, pointers=pointers)
    if argument.kind not in ("image", "sampler"):
        filled.type = _element_type(argument.size, cells)
        filled.count = argument.size // (filled.bits // 8)
    unit = filled.bits // 8
    filled.values = {
        (at + past) // unit: cell.value >> 8 * past & mask(filled.bits)
        for at, cell in cells.items()
        if isinstance(cell.value, int)
        for past in range(0, cell.size, unit)
    }
    return filled


def _element_type(size: int, cells: _Cells) -> str:
    """The widest that tiles the object and its numbers, so that a saved case reads well."""
    numbers = {at: cell for at, cell in cells.items() if isinstance(cell.value, int)}
    unit = math.gcd(8 if numbers else 4, size, *numbers, *(cell.size for cell in numbers.values()))
    is_float = numbers and all(_reads_back(cell, unit) for cell in numbers.values())
    return f"{'f' if is_float else 'u'}{8 * unit}"


def _reads_back(cell: Cell, unit: int) -> bool:
    """Whether it is a float that JSON can hold: there, all NaNs are one."""
    bits, pattern = 8 * unit, cell.value
    return cell.is_float and cell.size == unit and pattern == encoder(bits)(decoder(bits)(pattern))  # type: ignore[arg-type]


def _slot_arguments(kind: str, cells: _Cells, moved: _Moved) -> Iterator[Argument]:
    slots: defaultdict[int, _Cells] = defaultdict(dict)
    for at, cell in sorted(cells.items()):
        slots[at - at % SLOT][at % SLOT] = cell
    for start, inside in slots.items():
        if any(cell.size < CELL for cell in inside.values()):  # each still takes a whole cell
            inside = {at: x._replace(size=max(x.size, CELL), is_float=False) for at, x in inside.items()}
        yield _filled(
            replace(slot_argument(kind, start), count=max(SLOT, _end(inside)) // CELL), inside, moved
        )


def slot_argument(kind: str, offset: int) -> Argument:
    """The argument for the slot that starts at a byte offset."""
    return Argument(kind, "u32", SLOT // CELL, index=offset // VERTEX, location=offset % VERTEX // SLOT)
