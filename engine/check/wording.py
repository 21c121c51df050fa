"""Places and events, as a report words them."""

from __future__ import annotations

from typing import NamedTuple

from nirsat.engine.interpreter.effects import Access, End, Event, Ordered
from nirsat.engine.interpreter.machine import OUTPUTS
from nirsat.engine.interpreter.stage_io import CELL, SECOND_SOURCE, SLOT, VERTEX
from nirsat.engine.ir.flags import SHADER_OUT, mode_names
from nirsat.engine.ir.slots import slot_name

_MOST_DETAILS = 7  # of an event that is shown whole


class Byte(NamedTuple):
    object: str
    offset: int

    def scalar(self, size: int) -> list[Byte]:
        """The bytes of the aligned scalar that this one is part of, lowest first."""
        start = self.offset - self.offset % size
        return [Byte(self.object, offset) for offset in range(start, start + size)]


def bytes_of(access: Access | Ordered) -> list[Byte]:
    return [Byte(access.object, offset) for offset in range(access.offset, access.offset + access.size)]


def place_in_words(byte: Byte, stage: str = "") -> str:
    """An output's slot has a name only if the stage is known."""
    name, offset = byte
    if name != OUTPUTS:
        return f"byte {offset} of {name}"
    index, within = divmod(offset, VERTEX)
    is_second, slot = divmod(within // SLOT, SECOND_SOURCE)
    name = slot_name(slot, stage, SHADER_OUT) if stage else f"slot {slot}"
    return f"output {name}{' (second source)' * is_second}, component {within % SLOT // CELL}, index {index}"


def event_in_words(event: Event | End | None) -> str:
    if event is None:
        return "nothing more"
    if isinstance(event, End):
        return f"the end of invocation {event.invocation} of workgroup {event.group}"
    details = ", ".join(map(_detail, event.details if len(event.details) <= _MOST_DETAILS else ()))
    return f"{event.name} ({details})" if details else event.name


def operand_in_words(a: Event | End | None, b: Event | End | None, position: int) -> str:
    """Where two events have too many to be shown whole. Otherwise nothing."""
    if isinstance(a, Event) and isinstance(b, Event) and len(a.details) == len(b.details) > _MOST_DETAILS:
        return f"A reaches {a.name} with {_detail(a.details[position])}, and B with {_detail(b.details[position])}"
    return ""


def _detail(detail: object) -> str:
    """An index with its name, or an operand's lanes."""
    if isinstance(detail, tuple) and detail and isinstance(detail[0], str):
        name, value = detail
        return f"{name}={mode_names(value) if name == 'mem_modes' else value}"
    return str(detail)
