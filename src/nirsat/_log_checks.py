"""Testing a driver's passes: each dump in its log must refine the one before it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from nirsat._batches import WORKER_DIED, Call, Terms, work_through
from nirsat._setup import Settings, Setup
from nirsat._shader import opened
from nirsat._warnings import issue_warnings
from nirsat.engine.check.comparisons import Step
from nirsat.engine.check.omissions import other_binding, unstated_layout
from nirsat.engine.check.report import DEFAULT_INPUTS, Requirement, Rigour
from nirsat.engine.ir.layout import parse_layouts
from nirsat.engine.read.inputs import Input
from nirsat.engine.read.text.dumps import Dump, History, histories
from nirsat.engine.read.text.stand_ins import stand_ins_for
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.support.files import name_of, read_bytes
from nirsat.engine.support.workers import NoAnswer

_DECLARING = "NIR_DEBUG=print,print_struct_decls makes Mesa declare the structs of variables"
_USUAL_LAYOUTS = "ubo=std140,ssbo=std430,push_const=std430,global=std430"


@collecting_rarely()
def check_log(
    path: str | os.PathLike[str],
    /,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    effort: float = 1,
    require: Requirement = "tested",
    jobs: int | None = 1,
    **settings: Unpack[Settings],
) -> list[Step]:
    """Checks each dump in a driver's log against the one before it of the same shader, in the log's order."""
    steps = list(
        steps_of_log(Path(path), Terms(settings, {}, Rigour(inputs, seed, effort, require)), jobs)[1]
    )
    issue_warnings(warning for step in steps for warning in step.warnings)
    return steps


def steps_of_log(path: Path, terms: Terms, jobs: int | None) -> tuple[int, Generator[Step]]:
    """How many there are, and the steps as they are judged."""
    source = Input(name_of(path), read_bytes(path)).as_text()
    shaders = _chosen(histories(source), terms.settings.get("shader"), source)
    pairs = [(each, a, b) for each in shaders for a, b in itertools.pairwise(each.dumps)]
    if not pairs:
        message = (
            "no shader is dumped twice; NIR_DEBUG=print makes a debug build of Mesa dump after each pass"
        )
        raise NirsatError(message, source.at(0))
    terms = replace(terms, settings=terms.settings | {"shader": None}, of_b={})
    tasks = [
        partial(_step, source.name, *pair, terms) for pair in sorted(pairs, key=lambda pair: pair[2].number)
    ]
    return len(tasks), work_through(tasks, terms, jobs)


def _chosen(shaders: list[History], shader: int | str | None, source: Source) -> list[History]:
    """By stage, or by the number of one of its dumps."""
    if shader is None:
        return shaders
    wanted = str(shader).upper().removeprefix("MESA_SHADER_")
    if chosen := [x for x in shaders if wanted in (x.stage, *(str(dump.number) for dump in x.dumps))]:
        return chosen
    raise NirsatError(f"there is no shader '{shader}'", source.at(0))


def _step(log: str, history: History, a: Dump, b: Dump, terms: Terms, call: Call) -> Step:
    step = Step(
        b.after or "an unnamed pass", shader=history.name, dumps=(a.number, b.number), lines=(a.line, b.line)
    )
    if a.text == b.text:
        return replace(step, verdict="yes", unchanged=True)
    try:
        judged: Step = call(_judged, step, log, a, b, terms)
    except NoAnswer:
        return replace(step, reason=WORKER_DIED)
    step = judged
    if step.verdict == "no" and (doubt := history.other_origin(a, b)):
        return _doubted(step, doubt)
    if step.report is not None and step.verdict == "no" and not history.is_identified:
        step.report.notes.append(
            "the dumps have no name or hash, so all of one stage are taken for one shader"
        )
    return step


def _judged(step: Step, log: str, a: Dump, b: Dump, terms: Terms) -> Step:
    try:
        return _compared(step, [Input(log, dump.in_place().encode()) for dump in (a, b)], terms)
    except NirsatError as error:
        return replace(step, verdict="undecided", reason=str(error))


def _compared(step: Step, dumps: list[Input], terms: Terms) -> Step:
    setup, layout = Setup(**terms.settings), terms.settings.get("layout")
    a, b = (setup.read(dump, addressed=False) for dump in dumps)
    made_up, unstated = stand_ins_for(a, b), unstated_layout(a, b, parse_layouts(layout))
    if unstated and made_up.structs:
        names = ", ".join(made_up.structs)
        reason = f"it works with byte offsets in {unstated} memory, and the dumps do not declare {names}"
        return replace(step, reason=f"{reason}. {_DECLARING}")
    if not (unstated or layout or a.stage == "KERNEL"):  # one layout shows as much as all
        terms = replace(terms, settings=terms.settings | {"layout": _USUAL_LAYOUTS})
    terms.judge(step, *(opened(replace(x, stand_ins=made_up.structs), terms.settings) for x in dumps))
    if step.report is not None and made_up.structs:
        step.report.notes.append("the dumps do not declare all structs, so offsets in those are made up")
    if step.verdict != "no":
        return step
    if unstated:
        return _doubted(
            step, f"it works with byte offsets in {unstated} memory, which the dumps do not state"
        )
    if not made_up.are_alike:
        return _doubted(step, "the dumps do not declare all structs, and one name may stand for several")
    if moved := other_binding(a, b):
        return _doubted(step, f"{moved}, and the log does not show what else changes with that")
    return step


def _doubted(step: Step, doubt: str) -> Step:
    """A difference that need not be the pass's fault."""
    return replace(
        step, verdict="undecided", reason=f"{doubt}\nas the dumps stand: {step.reason}", report=None
    )
