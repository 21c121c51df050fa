"""What an operation may do, besides giving a result. It follows from the operation's meaning."""

from __future__ import annotations

from dataclasses import dataclass

from nirsat.engine.ir.flags import ALL_MODES, IMAGE
from nirsat.engine.ir.program import Instr


@dataclass(frozen=True, slots=True)
class Touch:
    """One access to memory. Positions count the operation's own operands."""

    modes: int = ALL_MODES  # the memories that it may lie in
    deref: int | None = None  # if stated, it goes through this operand, whose modes say more
    index: str = ""  # if stated, this index names its memory
    place: tuple[int, ...] = ()  # the operands from which its buffer and address follow
    reads: bool = False
    writes: bool = False
    is_atomic: bool = False  # it reads and writes in one step
    flags: int = 0  # access flags that it has although the operation's `access` does not show them
    takes_flags: bool = False  # some of its access flags come from the operation's indices

    def modes_in(self, instr: Instr) -> int:
        if self.deref is not None:
            return instr.srcs[self.deref].number("modes") or self.modes
        return (instr.number(self.index) if self.index else 0) or self.modes


@dataclass(frozen=True, slots=True)
class Summary:
    touches: tuple[Touch, ...] = ()
    may_end: bool = False  # it may end the invocation, or turn it into a helper
    convergent: bool = False  # it depends on which other invocations run it too
    acts: bool = False  # it has an effect that is no access to memory, as a barrier has
    changes: bool = False  # its result depends on when it runs, other than through memory
    varies: bool = False  # its result depends on which invocation runs it
    is_partial: bool = False  # for some operands its result may be any value

    @property
    def writes(self) -> bool:
        return any(touch.writes for touch in self.touches)

    @property
    def flags(self) -> int:
        found = 0
        for touch in self.touches:
            found |= touch.flags
        return found

    def modes_in(self, instr: Instr) -> int:
        """The memories that this use of the operation may read or write."""
        found = 0
        for touch in self.touches:
            found |= touch.modes_in(instr)
        return found


TEXTURE = Summary((Touch(IMAGE, reads=True),), convergent=True)  # it may take derivatives
# Of an operation about which nothing is known.
ANYTHING = Summary(
    (Touch(reads=True, writes=True),),
    may_end=True,
    convergent=True,
    acts=True,
    changes=True,
    varies=True,
)
