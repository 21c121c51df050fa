"""Running a shader on cases."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from nirsat._devices import device_runner, for_device
from nirsat._setup import Settings, Setup, reading_of
from nirsat._shader import ShaderLike, input_of, settings_for
from nirsat._warnings import issue_warnings
from nirsat.engine.cases.limits import DEFAULT_STEPS
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.ir.program import Program
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import Source

if TYPE_CHECKING:
    from nirsat.engine.interpreter import Case, Outcome
    from nirsat.engine.interpreter.reliance import Reliance


@dataclass(frozen=True, slots=True)
class Run:
    """What came of one case. It is true if the dispatch ended and gave every expected value."""

    id: int | str
    args: list[Any]  # each argument's final content in the notation of `expect`, or None
    misses: list[str]
    undefined: str | None  # the undefined behaviour that stopped it
    runaway: str | None  # where it was when its steps ran out
    instructions: int  # executed; only the interpreter counts them
    invented: list[str] = field(
        default_factory=list
    )  # the operations whose unknown results the outcome rests on
    printed: str = ""  # by printf

    def __bool__(self) -> bool:
        return not (self.misses or self.undefined or self.runaway or self.invented)


@collecting_rarely()
def run(
    shader: ShaderLike,
    cases: str | os.PathLike[str] | Mapping[str, Any],
    /,
    *,
    on: str = "interpreter",
    steps: int = DEFAULT_STEPS,
    **settings: Unpack[Settings],
) -> list[Run]:
    """Runs a shader as it is, or its lowering if `target` is given, on a case file or its parsed JSON."""
    warnings: list[str] = []
    found = list(runs(shader, cases, on, steps, settings, warnings.extend))
    issue_warnings(warnings)
    return found


def runs(
    shader: ShaderLike,
    cases: str | os.PathLike[str] | Mapping[str, Any],
    on: str,
    steps: int,
    settings: Settings,
    warn: Callable[[list[str]], None],
) -> Iterator[Run]:
    from nirsat.engine.cases.case_files import parse_cases, read_cases

    settings = for_device(on, settings)
    listed = (
        parse_cases(Source("cases", json.dumps(cases)))
        if isinstance(cases, Mapping)
        else read_cases(Path(cases))
    )
    first = _for_case(listed[0], settings) if listed else settings
    given = input_of(shader, reading_of(settings_for(shader, first)))
    ready: dict[tuple[str | None, str], Callable[[Case], Run]] = {}
    # Text has one entry point. A case that was saved for A also runs on B, whatever that calls its own.
    picks_entries = given.is_spirv or len({case.entry for case in listed} - {None}) > 1
    for case in listed if picks_entries else (replace(case, entry=None) for case in listed):
        key = settings.get("entry") or case.entry, case.formats
        if key not in ready:
            chosen = _for_case(case, settings)
            setup = Setup(**settings_for(shader, chosen))
            program = setup.read(given.suited_to(setup.reading))
            lowered = setup.lowerer.lower(program).program if "target" in settings else program
            ready[key] = _runner(on, setup, lowered, steps)
            warn(lowered.warnings)
        yield ready[key](case)


def _for_case(case: Case, settings: Settings) -> Settings:
    """A case's entry point and formats hold unless the settings name others."""
    if case.entry and not settings.get("entry"):
        settings = settings | {"entry": case.entry}
    if case.formats:
        settings = settings | {"formats": parse_formats(case.formats) | dict(reading_of(settings).formats)}
    return settings


def _runner(on: str, setup: Setup, lowered: Program, steps: int) -> Callable[[Case], Run]:
    from nirsat.engine.interpreter import Interpreter
    from nirsat.engine.interpreter.reliance import Audit, Reliance

    if on != "interpreter":
        on_device = device_runner(on, setup, lowered)
        return lambda case: _described(on_device(case), Reliance())
    interpreter = Interpreter(lowered, setup.library)
    audit = Audit(interpreter)

    def interpreted(case: Case) -> Run:
        outcome = interpreter.run(case, steps)
        return _described(outcome, audit.of(outcome, steps) if case.seed is None else Reliance())

    return interpreted


def _described(outcome: Outcome, reliance: Reliance) -> Run:
    """What rests on an invented value is left out: it is neither a result nor a miss."""
    from nirsat.engine.cases.case_files import elements_json

    case, stop, unknown = outcome.case, None if reliance.stop else outcome.stop, reliance.elements
    args = []
    for index, argument in enumerate(case.args):
        content = None if reliance.stop else outcome.content(index)
        known = {position: x for position, x in (content or {}).items() if (index, position) not in unknown}
        args.append(None if content is None else elements_json(known, argument.count))
    misses = [] if outcome.stop else outcome.misses()
    return Run(
        case.id,
        args,
        [str(miss) for miss in misses if (miss.argument, miss.position) not in unknown],
        str(stop) if stop and stop.reason == "undefined" else None,
        str(stop) if stop and stop.reason == "runaway" else None,
        outcome.instructions,
        reliance.names,
        outcome.printed.decode(errors="replace"),
    )
