"""Turns the keywords of `explore` into an experiment."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, cast

from nirsat._experiment_files import read_experiment
from nirsat._setup import Settings, Setup, guard_outputs, options_of, reading_of, several, steps_of
from nirsat._shader import Shader, ShaderLike, input_of, listed_shaders, settings_for
from nirsat.engine.cases.case import Case
from nirsat.engine.egraph.exact import require_solver
from nirsat.engine.explore.experiment import (
    Experiment,
    Method,
    Setting,
    Subject,
)
from nirsat.engine.explore.folder import files_in
from nirsat.engine.explore.mistakes import (
    require_count,
    require_feasible,
    require_measurable,
    require_sensible,
)
from nirsat.engine.explore.sweeps import Sweep, sweep_of
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.lower.pass_lists import sets_in
from nirsat.engine.read.inputs import files_of, read_program
from nirsat.engine.support.errors import NirsatError, unknown
from nirsat.engine.support.files import read_source

if TYPE_CHECKING:
    from nirsat.engine.explore.conduct import Means

DEFAULT_PASSES = ("modes", "generic", "derefs+access", "arith", "offsets")
_LONGEST_TIMEOUT = 10**6


def plan(
    shaders: ShaderLike | Iterable[ShaderLike], given: Mapping[str, Any], folder: Path | None = None
) -> tuple[Experiment, Means]:
    """Finds every mistake that it can before anything runs."""
    from nirsat.engine.explore.conduct import Means

    programs: list[tuple[ShaderLike, dict[str, Any]]] = []
    keywords: dict[str, Any] = {}
    for shader in (named := listed_shaders(shaders)):
        if isinstance(shader, Shader) or Path(shader).suffix.lower() != ".toml":
            programs.append((shader, {}))
        else:
            listed, written = read_experiment(Path(shader))
            programs += listed
            keywords |= written
    keywords |= {name: value for name, value in given.items() if value is not None}
    for name in ("runs", "width", "length", "seeds", "inputs", "jobs", "budget"):
        require_count(name, keywords.get(name))
    means = Means(**{x.name: keywords.pop(x.name) for x in fields(Means) if x.name in keywords})
    if not 0 < means.timeout <= _LONGEST_TIMEOUT:
        raise NirsatError(f"timeout is a number of seconds, above 0 and at most {_LONGEST_TIMEOUT:,}")
    swept = keywords.pop("sweep", {})
    method = _method(
        {x.name: keywords.pop(x.name) for x in fields(Method) if x.name in keywords}, bool(swept)
    )
    if case := keywords.pop("case", None):
        programs = [(shader, {"case": case} | own) for shader, own in programs]
    settings = cast(Settings, keywords | {"rules": several(keywords.get("rules", ()))})
    sweep = sweep_of(swept, options_of(settings))
    if folder:
        read = [Path(x) for x in named if not isinstance(x, Shader)]
        for shader, own in programs:
            if not isinstance(shader, Shader):
                read += files_of(Path(shader), reading_of(cast(Settings, settings | own)))
        for target in sweep.target:
            guard_outputs(files_in(folder), read, settings | {"target": target})
    return _experiment(programs, method, sweep, settings), means


def stored_experiment(shaders: Sequence[ShaderLike], given: Mapping[str, Any]) -> Path | None:
    """The folder, if that is what was given in place of programs."""
    folders = [Path(x) for x in shaders if not isinstance(x, Shader) and Path(x).is_dir()]
    if folders and (len(shaders) > 1 or any(value not in (None, False) for value in given.values())):
        raise NirsatError(
            f"{folders[0]} is a folder; to report on the experiment in it, give it alone, with no option but -o"
        )
    return next(iter(folders), None)


def _method(given: dict[str, Any], sweeps: bool) -> Method:
    orders = tuple(dict.fromkeys(steps_of(order) for order in several(given.pop("orders", ()))))
    leave_out = tuple(dict.fromkeys(steps_of(given.pop("leave_out", ()))))
    asks_for_more = (sweeps or orders or leave_out) and not {
        "search",
        "runs",
        "length",
        "split",
    } & given.keys()
    passes = steps_of(given.pop("passes", () if asks_for_more else DEFAULT_PASSES))
    given.setdefault(
        "search", "beam" if "width" in given else "random" if {"runs", "seeds"} & given.keys() else "all"
    )
    given |= {name: _names(given.pop(name, ())) for name in ("search", "objective")}
    against = tuple(dict.fromkeys(several(given.pop("against", ()))))
    method = Method(passes, orders=orders, leave_out=leave_out, against=against, **given)
    require_sensible(method)
    return method


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for each in several(given) for name in each.split(",")))


def _cases_in(path: str | os.PathLike[str] | None) -> tuple[Case, ...]:
    from nirsat.engine.cases.case_files import read_cases

    return tuple(read_cases(Path(path))) if path else ()


def _split(subjects: list[Subject], method: Method) -> list[Subject]:
    if not method.split:
        return subjects
    if not 0 < (count := round(method.split * len(subjects))) < len(subjects):
        raise NirsatError(
            f"a split of {method.split:g} leaves no program to {'train' if count else 'test'} on"
        )
    held_back = set(Random(method.seed).sample(range(len(subjects)), count))
    return [replace(each, split="test" if k in held_back else "train") for k, each in enumerate(subjects)]


def subjects_of(programs: list[tuple[ShaderLike, dict[str, Any]]], settings: Settings) -> list[Subject]:
    """A program that is named twice in the same way counts once. Namesakes get a number."""
    if not programs:
        raise NirsatError("there are no programs to explore")
    subjects: dict[object, Subject] = {}
    names = Counter[str]()
    for shader, own in programs:
        chosen = settings_for(
            shader, cast(Settings, settings | {k: v for k, v in own.items() if k != "case"})
        )
        reading = reading_of(chosen)
        given = input_of(shader, reading)
        if (key := (given, repr(reading), own.get("case"))) not in subjects:
            names[given.name] += 1
            name = given.name + (f" #{names[given.name]}" if names[given.name] > 1 else "")
            subjects[key] = Subject(name, given, reading, _cases_in(own.get("case")))
    return list(subjects.values())


def _experiment(
    programs: list[tuple[ShaderLike, dict[str, Any]]],
    method: Method,
    sweep: Sweep,
    settings: Settings,
) -> Experiment:
    targets, formats, extractors, budgets, strategies = sweep
    settings = settings | {"without": several(settings.get("without", ()))}
    steps = [*method.passes, *itertools.chain(*method.orders)]
    setups = [Setup(**(settings | {"target": target, "passes": steps})) for target in targets]
    lowerer = setups[0].lowerer
    method = replace(method, passes=lowerer.steps(method.passes))
    require_feasible(method)
    subjects = _split(subjects_of(programs, settings), method)
    for setup in setups:
        setup.lowerer.steps(method.passes)  # `all` are the first target's passes, and another may lack some
        require_measurable(method.objective, setup.target, subjects)
    for choice in formats:
        for name in parse_formats(choice).values():
            if "bit" in name and name not in setups[0].library.formats:
                raise unknown("format", name, setups[0].library.formats)
    if "exact" in extractors:
        require_solver()
    rules = tuple(read_source(path) for path in setups[0].options.rules if isinstance(path, Path))
    points = []
    for subject, setup, choice, extractor, budget, strategy in itertools.product(
        subjects, setups, formats, extractors, budgets, strategies
    ):
        options = replace(
            setup.options, passes=None, extractor=extractor, node_budget=budget, strategy=strategy
        )
        points.append(Setting(subject, setup.target, rules, options, choice))
    _require_one_readable(points, {setup.target.name: setup for setup in setups})
    names, schedule = lowerer.names, lowerer.schedule
    named = (name for step in method.passes for name in sets_in(step) if not names.is_skeleton(name))
    present = {*schedule.lower, *(rule for name in named for rule in names.rules(name))}
    lacking = (rule.ruleset for rule in schedule.optimise if rule not in present and lowerer.options.optimise)
    return Experiment(
        tuple(points),
        method,
        {x.target.name: {name: rule.ruleset for name, rule in x.library.rules.items()} for x in setups},
        tuple(dict.fromkeys(lacking)),
        tuple(step for step in method.passes if names.names_skeleton([step])),
    )


def _require_one_readable(points: list[Setting], setups: Mapping[str, Setup]) -> None:
    """One bad file among good ones is only recorded."""
    errors = []
    for point in points:
        try:
            read_program(point.subject.input, setups[point.target.name].library, point.target, point.reading)
        except NirsatError as error:
            errors.append(error)
        else:
            return
    raise errors[0]
