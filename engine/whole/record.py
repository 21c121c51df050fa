"""What A does, kept so that B can be held against it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from nirsat.engine.ir.program import Instr
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.support.errors import Place
from nirsat.engine.whole.carrying import Cargo, Carried
from nirsat.engine.whole.memory import Base, Space
from nirsat.engine.whole.paths import NOWHERE, Path
from nirsat.engine.whole.values import Lanes


@dataclass(eq=False)
class SourceLoop:
    bit: int
    outer: tuple[SourceLoop, ...]
    entry: Path
    carried: dict[Cargo, Carried] = field(default_factory=dict)
    repeats: Path = NOWHERE
    facts: int = 0  # those that were known at its end
    clock: int = 0  # and the record's, then


class Touch(NamedTuple):
    clock: int
    path: Formula
    space: Space
    flags: int
    stored: Formula | None  # the whole scalar, if this is a store


class Access(NamedTuple):
    """Where one of A's scalars starts."""

    touch: Touch
    base: Base
    offset: int
    size: int


class Question(NamedTuple):
    clock: int
    path: Formula
    mark: Formula


class Event(NamedTuple):
    name: str
    place: Place
    path: Path
    loops: tuple[SourceLoop, ...]
    operands: Lanes
    memory: Lanes  # the tokens of what others can see, if it lets them look
    mark: Formula  # its results are unknown functions of this
    scope: int  # of an atomic access, as a position in SCOPES


class Input(NamedTuple):
    """One scalar that a load gave."""

    instr: Instr
    lane: int
    size: int
    path: Formula
    place: tuple[int, Formula, Formula]
    value: Formula


class Record:
    """`clock` orders the touches, the questions and the ends of loops."""

    def __init__(self) -> None:
        self.clock = 0
        self.touches: defaultdict[tuple[int, Base], dict[int, list[Touch]]] = defaultdict(dict)
        self.bases: defaultdict[Hashable, list[Base]] = defaultdict(list)  # by how their samples vary
        self.questions: defaultdict[object, list[Question]] = defaultdict(list)
        self.accesses: defaultdict[tuple[int, bool], list[Access]] = defaultdict(
            list
        )  # by memory, and whether they store
        self.events: list[Event] = []
        self.loops: list[SourceLoop] = []
        self.inputs: list[Input] = []

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def now(self) -> tuple[int, ...]:
        return self.clock, len(self.events), len(self.loops), len(self.inputs)

    def go_back(self, then: tuple[int, ...]) -> None:
        clock, events, loops, inputs = then
        del self.events[events:], self.loops[loops:], self.inputs[inputs:]
        for (memory, _), accesses in self.accesses.items():
            while accesses and accesses[-1].touch.clock > clock:
                _, base, offset, size = accesses.pop()
                for at in base.offsets(offset, size):
                    self.touches[memory, base][at].pop()
        for asked in self.questions.values():
            while asked and asked[-1].clock > clock:
                asked.pop()
