"""Which results of a run rest on invented values."""

from __future__ import annotations

from dataclasses import dataclass, field

from nirsat.engine.interpreter.dependence import Dependence, Source, Sources
from nirsat.engine.interpreter.dispatch import Interpreter
from nirsat.engine.interpreter.outcome import Outcome
from nirsat.engine.interpreter.stage_io import PLAIN_PLACES
from nirsat.engine.ir.program import Kind, Program
from nirsat.engine.language.library import Library


@dataclass(slots=True)
class Reliance:
    names: list[str] = field(default_factory=list)  # the operations, in words
    elements: set[tuple[int, int]] = field(default_factory=set)  # by argument and position
    stop: bool = False  # whether the run's being undefined or endless rests on them


def named(sources: Sources, program: Program, library: Library) -> list[str]:
    """Each operation once, at its first place."""
    first: dict[str, Source] = {}
    for source in sorted(sources, key=lambda each: (each.instr.line if each.instr else 0, each.name)):
        first.setdefault(source.name, source)
    return [
        f"{_what(name, instr.kind, library)} at {program.place(instr)}"
        for name, instr, _ in first.values()
        if instr
    ]


def _what(name: str, kind: Kind, library: Library) -> str:
    if kind is Kind.TEX:
        return f"the texture operation {name}"
    if name.startswith("load_barycentric_at_") and name not in PLAIN_PLACES:
        return f"interpolation {name.removeprefix('load_barycentric_').replace('_', ' ', 1)}"
    return (
        name
        if name in library.ops and library.ops[name].place.source.shipped
        else f"the unknown operation {name}"
    )


class Audit:
    """Runs a case again, if it invented anything, to see where that went."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.plain, self.dependence = interpreter, Dependence()
        self._tracing: Interpreter | None = None

    def of(self, outcome: Outcome, steps: int) -> Reliance:
        if not outcome.invented:
            return Reliance()
        self._tracing = self._tracing or self.plain.varied(tracer=self.dependence)
        again, found = self._tracing.run(outcome.case, steps), Reliance()
        sources = self.dependence.of_stop() if again.stop else frozenset()
        found.stop = bool(sources)
        for index, (argument, view) in enumerate(zip(again.case.args, again.views, strict=True)):
            if view is None or again.stop:
                continue
            for position in {*(again.content(index) or ()), *argument.expect}:
                if own := self.dependence.of_element(
                    view.object, view.start + position * view.stride, view.size
                ):
                    found.elements.add((index, position))
                    sources |= own
        found.names = named(sources, self.plain.program, self.plain.library)
        return found
