"""What a target needs in order to run cases on a real device.

Its `run.py` has a `runner(lowered, library)`, which gives the function that runs one case.
That function returns each argument's final bytes, or None for an argument that has no memory.
Both raise NirsatError for what the device cannot do.
Its `subgroup_size()`, if it has one, is the device's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from nirsat.engine.interpreter.binding import View
from nirsat.engine.interpreter.cases import Argument, Case
from nirsat.engine.interpreter.memory import ARBITRARY, Object
from nirsat.engine.interpreter.outcome import Outcome
from nirsat.engine.ir.flags import GLOBAL
from nirsat.engine.ir.program import Program
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError

MAX_DEVICE_BYTES = 1 << 28

Dispatch: TypeAlias = Callable[[Case], Sequence[bytes | None]]
Runner: TypeAlias = Callable[[Program, Library], Dispatch]


class DeviceFault(NirsatError):
    """The device is missing, crashed or hung, which is not the same as refusing one case."""


def initial_bytes(argument: Argument) -> bytearray:
    """Without its `pointers`, which only the device knows."""
    if argument.size > MAX_DEVICE_BYTES:
        raise NirsatError(
            f"an argument on a device has at most {MAX_DEVICE_BYTES} bytes, not {argument.size}"
        )
    data, unit = bytearray([ARBITRARY]) * argument.size, argument.bits // 8
    for position, pattern in argument.values.items():
        data[position * unit : (position + 1) * unit] = pattern.to_bytes(unit, "little")
    return data


def outcome_on_device(case: Case, contents: Sequence[bytes | None]) -> Outcome:
    views: list[View | None] = []
    for position, (argument, data) in enumerate(zip(case.args, contents, strict=True)):
        if data is None and argument.expect:
            raise NirsatError(f"case {case.id}: args[{position}] cannot be read back from the device")
        memory, unit = Object(f"argument {position}", GLOBAL, argument.size), argument.bits // 8
        memory.preset(0, data or b"")
        views.append(None if data is None else View(memory, 0, unit, unit))
    return Outcome(case, stop=None, instructions=0, steps=0, hits=[], effects=[], views=views)
