"""What came of running a case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nirsat.engine.cases.case import Case, Number
from nirsat.engine.cases.case_files import MAX_LISTED
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.binding import View
from nirsat.engine.interpreter.effects import Access, Effect, End, Invention
from nirsat.engine.interpreter.memory import Object
from nirsat.engine.ir.flags import GLOBAL
from nirsat.engine.ir.program import Instr, Loop
from nirsat.engine.support.errors import NirsatError, Place

# The kinds whose final content is a result. Shared and private memory end with their workgroup.
LASTING = (
    "buffer",
    "constant",
    "storage",
    "uniform",
    "image",
    "output",
    "payload",
    "ring",
    "ray_payload",
    "hit_attributes",
)


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a dispatch did not run to its end."""

    reason: Literal["undefined", "runaway"]
    message: str
    place: Place
    instr: Instr | None = None
    invocation: End = End((0, 0, 0), 0)  # noqa: RUF009
    loops: tuple[tuple[Loop, int], ...] = ()  # those that it was in, with the iterations so far

    def __str__(self) -> str:
        return str(NirsatError(self.message, self.place))


@dataclass(frozen=True, slots=True)
class Miss:
    argument: int
    position: int
    expected: Number
    found: Number

    def __str__(self) -> str:
        return f"args[{self.argument}][{self.position}] is {self.found}, expected {self.expected}"


@dataclass(slots=True)
class Outcome:
    case: Case
    stop: Stop | None
    instructions: int  # executed, over all invocations
    steps: int  # spent of those allowed
    hits: list[int]  # how often each block of the entry function ran
    effects: list[Effect]
    views: list[View | None]
    probes: Mapping[Instr, list[tuple[Lanes, ...]]] = field(default_factory=dict)
    decided: set[tuple[Instr, int]] = field(default_factory=set)  # each watched test with its results
    invented: list[Invention] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)  # if the interpreter was asked to note them
    turns: list[tuple[End, int]] = field(default_factory=list)  # who ran, from which effect on
    opened: set[Instr] = field(default_factory=set)  # with an open result; only if `undefined` is not 0
    printed: bytes = b""  # by printf

    @property
    def spans(self) -> list[tuple[End, int, int]]:
        """Each turn's invocation, and the positions at which its effects start and end."""
        ends = [start for _, start in self.turns[1:]] + [len(self.effects)]
        return [(who, start, end) for (who, start), end in zip(self.turns, ends, strict=False)]

    @property
    def reached(self) -> set[int]:
        """The positions of the blocks that ran."""
        return {block for block, hits in enumerate(self.hits) if hits}

    @property
    def ends(self) -> list[End]:
        """The invocations that ran to their end."""
        return [effect for effect in self.effects if isinstance(effect, End)]

    def content(self, argument: int) -> dict[int, Number] | None:
        """Final elements by position, or None if the argument has no lasting memory.

        Of a very long argument, only the parts that were given or written.
        """
        given, view = self.case.args[argument], self.views[argument]
        if view is None or given.kind not in LASTING:
            return None
        positions = range(given.count) if given.count <= MAX_LISTED else view.touched(given.count)
        return {position: given.number(view.element(position)) for position in positions}

    def misses(self) -> list[Miss]:
        return [
            Miss(index, position, expected, argument.number(view.element(position)))
            for index, (argument, view) in enumerate(zip(self.case.args, self.views, strict=True))
            if view
            for position, expected in argument.expect.items()
            if not argument.accepts(position, view.element(position))
        ]


def outcome_on_device(case: Case, contents: Sequence[bytes | None], printed: bytes) -> Outcome:
    views: list[View | None] = []
    for position, (argument, data) in enumerate(zip(case.args, contents, strict=True)):
        if data is None and argument.expect:
            raise NirsatError(f"case {case.id}: args[{position}] cannot be read back from the device")
        memory, unit = Object(f"argument {position}", GLOBAL, argument.size), argument.bits // 8
        memory.preset(0, data or b"")
        views.append(None if data is None else View(memory, 0, unit, unit))
    return Outcome(
        case, stop=None, instructions=0, steps=0, hits=[], effects=[], views=views, printed=printed
    )
