"""Pointers as values: between a format's bits and a place in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, lru_cache

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.code import Code, function_of
from nirsat.engine.ir.flags import (
    ADDRESSED_MODES,
    CONSTANT,
    GLOBAL,
    SHARED,
    TASK_PAYLOAD,
    TEMP,
    mode_names,
)
from nirsat.engine.ir.integers import mask
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError, unknown

# Where a memory lies in global memory when its format is a global one. Global variables always do.
WINDOW_SIZE = 1 << 25
_WINDOWS = {CONSTANT: 1, SHARED: 2, TEMP: 3, TASK_PAYLOAD: 4, GLOBAL: 5}
WIDE_WINDOWS = 1 << 39  # where they start in a 64-bit format, so that a truncated address shows
FIRST_FREE_ADDRESS = WINDOW_SIZE * (len(_WINDOWS) + 1)
_WORD = mask(32)
_REMEMBERED = 1 << 12  # pointers, with the memory that each names


def joined(lanes: Lanes) -> int:
    """An address or index of one lane, or of two 32-bit halves."""
    return lanes[0] if len(lanes) == 1 else lanes[0] | lanes[1] << 32


class Codec:
    """One address format's accessors. Its `add` is never used: that is what the rules are checked for."""

    def __init__(self, name: str, library: Library) -> None:
        if name not in library.formats:
            raise unknown("address format", name, library.formats)
        self.library = library
        self.format = library.formats[name]
        self.kind: str = self.format.kind
        self.width = (self.format.bits, self.format.components)
        self.step_mask = mask(self.format.step)
        self.null: Lanes = (self.format.null & mask(self.format.bits),) * self.format.components
        self.in_global_memory = self.format.is_global
        self.wide = self.format.bits * self.format.components >= 64
        self._member, self.getter = cache(self._compiled), cache(self._getter)
        self.window = cache(self._window)
        self.memory_holding = lru_cache(_REMEMBERED)(self._memory_holding)

    def _getter(self, member: str) -> Callable[[Lanes], int]:
        function = self._member(member, 0)
        return lambda pointer: lanes[0] if len(lanes := function(pointer)) == 1 else joined(lanes)

    @property
    def size(self) -> int:
        """Of a stored pointer, in bytes."""
        return self.format.bits * self.format.components // 8

    def is_global(self, memory: int) -> bool:
        """Whether a kernel's pointer into this memory is one to a buffer in global memory."""
        return memory == GLOBAL or (memory == CONSTANT and self.in_global_memory)

    def _memory_holding(self, pointer: int) -> int:
        """Of a tagged format."""
        for memory in (GLOBAL, SHARED, TEMP):
            if self._member("holds", memory)((pointer,))[0]:
                return memory
        return 0

    def pointer(self, mode: int, base: int, offset: int, size: int = 0) -> Lanes:
        return self._member("pointer", mode)((base,), (offset & self.step_mask,), (size & _WORD,))

    def _window(self, memory: int) -> int:
        """The address of a memory's first byte."""
        if memory not in _WINDOWS or not (self.in_global_memory or memory == GLOBAL):
            return 0
        return _WINDOWS[memory] * WINDOW_SIZE + (WIDE_WINDOWS if self.wide else 0)

    def _refuse(self, *operands: Lanes) -> Lanes:
        raise NirsatError(f"a pointer in the format {self.format.name} cannot be used as a value")

    def _compiled(self, member: str, mode: int) -> Callable[..., Lanes]:
        if self.kind == "opaque":
            return self._refuse
        parameters = {"p": self.width}
        if member == "pointer":
            parameters = {"base": (64, 1), "offset": (self.format.step, 1), "size": (32, 1)}
        term = self.library.format_member(self.format.name, member, mode)
        return function_of(
            Code(self.library),
            parameters.values(),
            lambda code, given: code.term(term, dict(zip(parameters, given, strict=True)), {}),
        )


class Codecs:
    """The format of each memory."""

    def __init__(self, formats: Mapping[str, str], library: Library) -> None:
        self._by_memory = {
            modes: _codec(formats[name], library)
            for name, modes in ADDRESSED_MODES.items()
            if name in formats
        }
        self.of = cache(self._of)
        # Where the other memories lie in global memory, or 0.
        self.windows = {memory: x.window(memory) for memory, x in self._by_memory.items() if memory != GLOBAL}

    def _of(self, modes: int) -> Codec:
        found = [codec for memory, codec in self._by_memory.items() if memory & modes]
        if not found:
            raise NirsatError(f"{mode_names(modes)} memory has no address format")
        if any(codec.format != found[0].format for codec in found):
            raise NirsatError(f"the modes {mode_names(modes)} must have the same address format")
        return found[0]

    def memory_at(self, address: int) -> int:
        """Which memory a global address lies in."""
        for memory, codec in self._by_memory.items():
            if (start := codec.window(memory)) and start <= address < start + WINDOW_SIZE:
                return memory
        return GLOBAL


_codec = lru_cache(maxsize=64)(Codec)
