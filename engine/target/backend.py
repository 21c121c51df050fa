"""The code of a target that writes more than NIR text: its emitter, and the device that runs the result."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from nirsat.engine.ir.program import Program
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.description import shipped_targets

if TYPE_CHECKING:
    from nirsat.engine.cases.case import Case


class Dispatched(NamedTuple):
    """What came of one case on a device."""

    contents: Sequence[bytes | None]  # each argument's final bytes, or None if it has no memory
    printed: bytes = b""


Dispatch: TypeAlias = Callable[["Case"], Dispatched]
# A pointer as the program stores it, from its memory, its base, its offset and its buffer's size.
PointerBytes: TypeAlias = Callable[[int, int, int, int], bytes]


class DeviceFault(NirsatError):
    """The device is missing, crashed or hung, which is not the same as refusing one case."""


@dataclass(frozen=True)
class Backend(ABC):
    """For one lowered program. The methods raise NirsatError for what the target or device cannot do."""

    device: ClassVar[str]  # its name after --on
    program: Program
    library: Library
    pointer: PointerBytes

    @abstractmethod
    def emit(self) -> bytes: ...

    @abstractmethod
    def runner(self) -> Dispatch: ...

    def launch(self) -> dict[str, Any] | None:
        """What a host program must know beside the emitted bytes, as JSON."""
        return None

    def assembled(self) -> tuple[int, int]:
        """The registers and the instructions that the vendor's assembler makes of it."""
        raise NirsatError(f"there is no assembler for what runs on {self.device}")

    def subgroup_size(self) -> int:
        """The device's. 0: it does not say."""
        return 0


def backends() -> dict[str, type[Backend]]:
    """The `BACKEND` in each shipped target's backend.py. A user's target can name one, but runs no code."""
    return {
        name: importlib.import_module(f"nirsat.targets.{folder.name}.backend").BACKEND
        for name, folder in shipped_targets().items()
        if (folder / "backend.py").is_file()
    }
