"""Hands two programs to the prover once testing has found no difference, and runs the inputs that it suspects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from nirsat.engine.cases.grid import Triple
from nirsat.engine.check.contents import PALETTES, Cell, Style
from nirsat.engine.check.dials import Dial, Dials, Who
from nirsat.engine.check.expressions import Expressions
from nirsat.engine.check.headers import moves_parameters
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.lazy import Key
from nirsat.engine.check.precision import has_low_precision
from nirsat.engine.check.report import Report
from nirsat.engine.support.progress import activity
from nirsat.engine.whole.examples import Example, examples
from nirsat.engine.whole.facts import OutOfSteps
from nirsat.engine.whole.proof import Attempt, attempts

_FIRST: Who = (0, 0, 0), 0
_FILLINGS = (1, 3, 0, 5)  # the palettes for what an example leaves open
_MOST_SUSPECTS = 4
_STEPS = 200_000


@activity("proving")
def prove(a: Inputs, b: Subject, effort: float, report: Report, differs: Callable[[Trial], bool]) -> None:
    """Says in the report how far the proof went. It ends as soon as the programs are seen to differ."""
    interpreter = a.interpreter
    if interpreter.placed is not None:
        report.unproved = "the prover has no model of stages that meet in memory"
        return
    if moves_parameters(interpreter.program, b.interpreter.program):
        report.unproved = "B's parameters lie at other offsets than A's"
        return
    for attempt in attempts(interpreter.program, b.interpreter.program, interpreter.library, effort):
        if not attempt.obstacle and has_low_precision(b.interpreter.program):
            report.unproved = "the prover has no model of RelaxedPrecision"
            return
        if not attempt.obstacle:
            report.proved, report.passes = attempt.passes is None, attempt.passes
            report.unproved = "" if report.proved else report.unproved
            return
        report.unproved = report.unproved or attempt.obstacle
        if any(map(differs, _suspected(a, b, attempt))):
            return


def _suspected(a: Inputs, b: Subject, attempt: Attempt) -> Iterator[Trial]:
    if attempt.world is None:
        return
    random, scenes = Random(0), a.scenes
    most = {("offset", axis): scenes.most_offset - 1 for axis in range(3)}
    for axis, size in enumerate(attempt.world.dispatch.size):
        groups = scenes.most_groups(axis, size.high)
        most |= {("group", axis): groups - 1, ("groups", axis): groups}
    try:
        for suspect in list(dict.fromkeys(attempt.suspects))[:_MOST_SUSPECTS]:
            for example in examples(attempt.world, suspect, most):
                yield from (_trial(a, b, example, random, PALETTES[k]) for k in _FILLINGS)
    except OutOfSteps:
        pass


def _trial(a: Inputs, b: Subject, example: Example, random: Random, palette: tuple[int, ...]) -> Trial:
    """The prover knows no objects, so pointers are made up as for any other input."""
    owners: dict[str, int | Triple] = {"local": _FIRST[1], "group": _FIRST[0]}
    dials = {Dial(name, axis, owners.get(name)): value for (name, axis), value in example.system.items()}
    scene = replace(a.scenes.draw(random, 1), global_offset=())
    scene = Dials(a.scenes, scene, Expressions()).turned(dials, None if a.scenes.needs_company else {_FIRST})
    pointers = a.roles.pointers | b.roles.pointers
    cells: dict[Key, Cell] = {}
    for (instr, lane), loads in example.loads.items():
        known = [load.value for load in loads if load.value is not None]
        for size, value in loads if known and (instr, lane) not in pointers else ():
            # No object has this key, so the cell goes to whatever this load reads in its turn.
            cells[Key("", len(cells))] = Cell(known[0] if value is None else value, size, instr, False, lane)
    return a.trial(scene, random, Style(palette), cells, _STEPS)
