"""A case's arguments as the bytes that a device is given."""

from __future__ import annotations

from collections.abc import Callable, Collection

from nirsat.engine.cases.case import ARBITRARY, Argument, Case
from nirsat.engine.support.errors import NirsatError

LOCAL_ALIGNMENT = 128  # of OpenCL's largest type
MAX_DEVICE_BYTES = 1 << 28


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


class Arguments:
    """`kinds` are those that the device takes. `pointer` encodes a byte offset into the argument at a position."""

    def __init__(self, case: Case, kinds: Collection[str], pointer: Callable[[int, int], bytes]) -> None:
        self._args, self._pointer = case.args, pointer
        if case.only_groups is not None or case.only_invocations is not None or case.system:
            raise NirsatError("a device runs whole dispatches, with its own system values")
        for position, argument in enumerate(case.args):
            if argument.kind not in kinds:
                raise NirsatError(f"args[{position}]: this device cannot be given the kind {argument.kind}")
            if argument.kind == "local" and (argument.values or argument.pointers):
                raise NirsatError(f"args[{position}]: local memory on a device cannot be given values")

    def content(self, position: int) -> bytes:
        argument = self._args[position]
        data = initial_bytes(argument)
        for stored in argument.pointers:
            pointer = self._pointer(stored.arg, stored.offset)
            if stored.at + len(pointer) > len(data):
                raise NirsatError(
                    f"args[{position}]: the pointer at byte {stored.at} lies past its {len(data)} bytes"
                )
            data[stored.at : stored.at + len(pointer)] = pointer
        return bytes(data)

    def passed(self, position: int, size: int, padded_size: int) -> bytes:
        """What a kernel's parameter holds, with its padding. The case may leave that out."""
        argument = self._args[position]
        if argument.kind == "scalar":
            data = self.content(position)
        elif argument.kind == "pointer":
            data = self._pointer(argument.arg, argument.offset)
        else:
            data = self._pointer(position, 0)
        if not size <= len(data) <= padded_size:
            raise NirsatError(
                f"args[{position}]: the kernel takes {size} bytes here, "
                f"and this {argument.kind} is passed as {len(data)}"
            )
        return data.ljust(padded_size, b"\0")
