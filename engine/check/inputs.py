"""Inputs for a program: a scene is run once with made-up content, and written down as a case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from nirsat.engine.check.contents import Cell, Contents, Style, Target
from nirsat.engine.check.goals import Goals
from nirsat.engine.check.lazy import Key
from nirsat.engine.check.roles import Roles
from nirsat.engine.check.scenes import Scenes
from nirsat.engine.check.transcript import written_down
from nirsat.engine.interpreter import Case, Interpreter, Outcome
from nirsat.engine.interpreter.compiler import Watched
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.program import Kind, Program
from nirsat.engine.language.library import Library


class Second(NamedTuple):
    """B's run on a trial's input. Its contents are what it read and A did not."""

    contents: Contents
    outcome: Outcome


@dataclass(eq=False, slots=True)
class Trial:
    """A scene, what the program read in it, and how that run went."""

    scene: Case
    contents: Contents
    outcome: Outcome
    second: Second | None = None

    @property
    def cells(self) -> dict[Key, Cell]:
        """Those that either program read."""
        return self.contents.cells | self.second.contents.cells if self.second else self.contents.cells

    @property
    def outcomes(self) -> list[Outcome]:
        return [self.outcome, self.second.outcome] if self.second else [self.outcome]

    def case(self) -> Case:
        assert self.contents.binding is not None
        binding = self.contents.binding
        formats = ",".join(map("=".join, binding.interface.formats.items()))
        case = written_down(self.cells, self.contents, binding)
        return replace(case, formats=formats, entry=binding.interface.entry.name)


class Subject:
    """A program under test. `interface` is the one whose parameters and formats it takes."""

    def __init__(self, program: Program, library: Library, interface: Program | None = None) -> None:
        self.roles, self.graph = Roles(program, library.ops), FlowGraph(program.entry.body or [])
        self.homes = {instr: k for k, block in enumerate(self.graph.blocks) for instr in block.instrs}
        self.tests = {
            instr
            for instr in self.homes
            if instr.kind is Kind.ALU and instr.bits == 1 and instr.srcs[-1:] and instr.srcs[-1].bits > 1
        }
        self.goals = None if interface else Goals(self.graph, self.roles)
        watched = Watched(self.goals.arithmetic if self.goals else (), self.tests)
        self.interpreter = Interpreter(program, library, interface, watched)


class Inputs(Subject):
    """With `whole`, all of a workgroup runs, so that its shared memory need not be made up."""

    goals: Goals

    def __init__(self, program: Program, library: Library, whole: bool = False) -> None:
        super().__init__(program, library)
        self.whole = whole
        self.is_taming = False  # while too few inputs keep the floats within bounds
        self.scenes = Scenes(
            program, self.roles, self.interpreter.codecs, self.interpreter.placed is not None
        )
        self.scenes.runs_whole |= whole

    def contents(
        self, of: Subject, random: Random, style: Style, kept: dict[Key, Cell], first: Contents | None = None
    ) -> Contents:
        style = replace(style, tame=True) if self.scenes.is_tame or self.is_taming else style
        return Contents(of.roles, random, style, kept, makes_shared=not self.whole, first=first)

    def trial(self, scene: Case, random: Random, style: Style, kept: dict[Key, Cell], steps: int) -> Trial:
        contents = self.contents(self, random, style, kept)
        scene = replace(scene, only_invocations=None) if self.whole else scene
        contents.binding = self.interpreter.bind(scene, contents.make_object)
        return Trial(scene, contents, self.interpreter.resume(contents.binding, steps))

    def with_zero_data(self, trial: Trial, steps: int) -> Trial:
        """Only its pointers and parameters stay."""
        parameters = trial.contents.parameters
        kept = {
            key: cell
            for key, cell in trial.cells.items()
            if key.object in parameters or isinstance(cell.value, Target)
        }
        return self.trial(trial.scene, Random(0), Style(plain=True), kept, steps)

    def repeat(self, trial: Trial, other: Subject, steps: int) -> Second:
        """Runs another program on the same input, which is quicker than writing it down."""
        first = trial.contents
        contents = self.contents(other, first.noise, first.style, first.kept, first)
        contents.binding = other.interpreter.bind(trial.scene, contents.make_object)
        trial.second = Second(contents, other.interpreter.resume(contents.binding, steps))
        return trial.second
