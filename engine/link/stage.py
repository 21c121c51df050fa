"""One stage of a linked pipeline, run twice: unlowered on slots, and lowered on the common memory.

Neither run reads the target's `place` declarations, so this can show that those are wrong.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from nirsat.engine.cases.limits import SLOWDOWN
from nirsat.engine.check.compare import difference, unshared_inventions
from nirsat.engine.check.contents import PALETTES, Contents, Style
from nirsat.engine.check.handover import is_handed_over, without_handover
from nirsat.engine.check.inputs import Inputs, Trial
from nirsat.engine.interpreter import Interpreter, Outcome
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.effects import Ordered, Write
from nirsat.engine.interpreter.machine import SYSTEM
from nirsat.engine.interpreter.memory import PAGE, Object, Pages, Reader, Undefined
from nirsat.engine.interpreter.stage_io import CELL, VERTEX
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT, SHARED
from nirsat.engine.ir.program import Instr, Program
from nirsat.engine.ir.slot_use import slot_accesses
from nirsat.engine.language.library import Library
from nirsat.engine.link.interfaces import require_same_stage

_ATTEMPTS = 4  # to find resources on which an invocation is defined
_PLAIN_STEPS = 100_000
_LOWERED_STEPS = SLOWDOWN * _PLAIN_STEPS
_INVOCATIONS = 32  # at most, in one run: a whole patch
_SMALL_NUMBERS = PALETTES[:6]  # which keep indices into varyings in bounds


class Mismatch(Exception):
    """The lowered pipeline does something else than the unlowered one."""


class Unsure(Mismatch):
    """It may only seem to, since the two have invented different values."""


@dataclass(frozen=True, slots=True)
class Slots:
    """Inputs or outputs, as the unlowered and the lowered stage have them."""

    plain: Pages = field(default_factory=dict)
    lowered: Pages = field(default_factory=dict)


def gathered(vertices: list[Pages]) -> Pages:
    """The outputs of several invocations, as the arrayed inputs of the next stage."""
    step = VERTEX // PAGE
    return {k * step + number: page for k, pages in enumerate(vertices) for number, page in pages.items()}


class _Byte(NamedTuple):
    stage: str
    memory: str
    offset: int


class CommonMemory:
    """Shared memory and the rings. A stage's invocations have no order, so no two may write one byte."""

    def __init__(self) -> None:
        self.objects: dict[str, Object] = {}
        self._writers: dict[_Byte, tuple[str, int]] = {}  # who wrote it first, and what

    def object(self, name: str, mode: int, size: int) -> Object:
        found = self.objects.setdefault(name, Object(name, mode, size))
        found.initial |= found.pages  # a workgroup's own pages do not outlast it
        return found

    def end_workgroup(self) -> None:
        self.objects = {name: each for name, each in self.objects.items() if each.mode != SHARED}

    def claim(self, stage: str, who: str, outcome: Outcome) -> None:
        effects = list(filter(is_handed_over, outcome.effects))
        atomic = {(e.object, e.offset) for e in effects if isinstance(e, Ordered)}
        written = {
            (e.object, offset): byte
            for e in effects
            if isinstance(e, Write) and (e.object, e.offset) not in atomic
            for offset, byte in enumerate(e.new, e.offset)
        }
        for (name, offset), byte in written.items():
            other, earlier = self._writers.setdefault(_Byte(stage, name, offset), (who, byte))
            if earlier != byte:
                raise Mismatch(f"{other} and {who} both write byte {offset} of {name}")


class _GivenInputs(Object):
    def __init__(self, name: str, size: int, pages: Pages, absent: frozenset[int]) -> None:
        super().__init__(name, SHADER_IN, size)
        self.initial, self.absent = pages, absent

    def read(self, offset: int, size: int, reader: Reader | None = None) -> bytearray:
        if offset // VERTEX * VERTEX in self.absent:
            raise Undefined(f"out of bounds: there is no input vertex {offset // VERTEX}")
        if not self.absent.isdisjoint(range(offset, offset + size, CELL)):
            raise Undefined("this tessellation level does not exist in the domain")
        return super().read(offset, size)


class Stage:
    def __init__(self, source: Program, lowered: Program, library: Library) -> None:
        require_same_stage(source, lowered)
        self.source, self.library = source, library
        self.inputs, self.lowered = Inputs(source, library), Interpreter(lowered, library, source)
        self.inputs.interpreter.placed, self.lowered.placed = None, {}
        self.accesses = {access.instr for access in slot_accesses(source, library.ops)}
        self.accesses_run: set[Instr] = set()
        self.plain_executed = self.lowered_executed = 0
        self.runs = 0
        self.stop = ""  # why the last undefined run was so

    def run(
        self,
        who: str,
        system: Mapping[str, Lanes],
        given: Slots | None,
        absent: frozenset[int],
        memory: CommonMemory,
        random: Random,
        *,
        is_last: bool,
    ) -> Slots | None:
        """The outputs of one invocation or patch, or None if no input was found on which it is defined.

        `absent` has the offsets of the input vertices and cells that do not exist.
        """
        self.runs += 1
        for _ in range(_ATTEMPTS):
            trial, outputs = self._run_plain(system, given, absent, random)
            if not trial.outcome.stop:
                break
            self.stop = str(trial.outcome.stop)
        else:
            return None

        def make(name: str, mode: int, size: int) -> Object:
            if mode == SYSTEM or (mode == SHARED and name == "shared memory"):
                return memory.object(name, mode, size)
            made = Object(name, mode, size)
            if mode == SHADER_IN and given:
                made.initial = given.lowered
            return made

        binding = self.lowered.bind(trial.case(), make)
        left, right = trial.outcome, self.lowered.resume(binding, _LOWERED_STEPS)
        pair = (left, right) if is_last or right.stop else (without_handover(left), without_handover(right))
        if found := difference(*pair, self.source.stage):
            if unknown := unshared_inventions(left, right):
                raise Unsure(f"the interpreter cannot compute {unknown}, and with invented values: {found}")
            raise Mismatch(f"in {who}, with A unlowered and B lowered: {found}")
        memory.claim(self.source.stage, who, right)
        self._count(left, right)
        return Slots(outputs, binding.machine.slots[SHADER_OUT].pages)

    def _run_plain(
        self, system: Mapping[str, Lanes], given: Slots | None, absent: frozenset[int], random: Random
    ) -> tuple[Trial, Pages]:
        scene = self.inputs.scenes.draw(random, _INVOCATIONS)
        scene.system |= system
        contents = Contents(self.inputs.roles, random, Style(random.choice(_SMALL_NUMBERS)), {})

        def make(name: str, mode: int, size: int) -> Object:
            if mode == SHADER_IN and given:
                return _GivenInputs(name, size, given.plain, absent)
            return contents.make_object(name, mode, size)

        binding = contents.binding = self.inputs.interpreter.bind(scene, make)
        outcome = self.inputs.interpreter.resume(binding, _PLAIN_STEPS)
        return Trial(scene, contents, outcome), binding.machine.slots[SHADER_OUT].pages

    def _count(self, left: Outcome, right: Outcome) -> None:
        self.plain_executed += left.instructions
        self.lowered_executed += right.instructions
        for block, hits in zip(self.inputs.interpreter.blocks, left.hits, strict=True):
            self.accesses_run |= self.accesses.intersection(block.instrs if hits else ())
