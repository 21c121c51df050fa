"""Hypothesis strategies and an assertion, for testing rule files and targets. See docs/fuzzing.md."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from random import Random
from typing import Any, Unpack

from hypothesis import currently_in_test_context, reject
from hypothesis import strategies as st

from nirsat._checking import check
from nirsat._fuzzing import rules_in
from nirsat._proving import Paths
from nirsat._setup import Settings, Setup, several
from nirsat._shader import Shader, ShaderLike, parse, prepare, settings_for
from nirsat.engine.cases.case_files import print_cases
from nirsat.engine.check.contents import PALETTES, Style
from nirsat.engine.check.inputs import Inputs
from nirsat.engine.check.report import Report
from nirsat.engine.generate import STAGES, draw_formats, draw_intrinsic, draw_text
from nirsat.engine.generate.goals import Unfit
from nirsat.engine.generate.matching import Matching
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.ir.program import Program
from nirsat.engine.language.declarations import TOLERANCE, Rule
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError, unknown

__all__ = ["assert_equivalent", "formats", "inputs", "must_fire", "programs"]

_INPUTS = 24  # a property test gets its strength from many programs
_REMEMBERED = 256  # reports
_STEPS = 100_000


def formats(stage: str = "COMPUTE") -> st.SearchStrategy[dict[str, str]]:
    """An address format for every mode, in a combination that fits the stage."""
    _require_stage(stage)
    return st.randoms().map(lambda random: draw_formats(random, stage))


def programs(
    stage: str | None = None,
    formats: str | Mapping[str, str] | None = None,
    *,
    matching: Paths = (),
    only: str | Iterable[str] = (),
    target: str | os.PathLike[str] | None = None,
    parameters: Mapping[str, int | str] | None = None,
) -> st.SearchStrategy[Shader]:
    """Well-formed programs. The stage and the formats that are not given are drawn.

    With rule files for `matching`, each program is small, and holds the pattern of one of their rules.
    `only` keeps the rules whose name matches one of these globs.
    """
    if stage is not None:
        _require_stage(stage)
    fixed = parse_formats(formats) if isinstance(formats, str) else formats or {}
    if several(matching):
        settings: Settings = {"parameters": parameters or {}}
        if target is not None:
            settings["target"] = target
        return _matching_programs(*rules_in(several(matching), several(only), settings), stage, fixed)
    if several(only) or target is not None or parameters:
        raise NirsatError(
            "only, target and parameters choose among the rules of matching=, which is not given"
        )

    def draw(random: Random) -> Shader:
        kind = random.choice(("usual", "usual", "usual", "wide", "wide", "intrinsic"))
        if kind == "intrinsic":
            return _Printed(draw_intrinsic(random, stage, fixed), is_unusual=True)
        return _Printed(draw_text(random, stage, fixed, kind == "wide"), is_unusual=kind == "wide")

    return st.randoms().map(draw)


def _matching_programs(
    setup: Setup, rules: list[Rule], stage: str | None, formats: Mapping[str, str]
) -> st.SearchStrategy[Shader]:
    sources, obstacles = [], ["there are no rules to match"]
    for rule in rules:
        source = Matching(rule, setup.library, setup.target, stage, formats)
        try:
            source.text(Random(0))
        except Unfit as unfit:
            obstacles.append(f"no program was found for {rule.name}: {unfit}")
        else:
            sources.append(source)
    if not sources:
        raise NirsatError(obstacles[-1])
    needed: Settings = {"rules": [*several(setup.settings["rules"])]}
    if setup.target.sources:  # they may declare operations
        needed["target"] = os.fspath(setup.settings["target"])

    def draw(random: Random) -> Shader:
        try:
            return _Printed(random.choice(sources).text(random), **needed)
        except Unfit:
            reject()

    return st.randoms().map(draw)


def inputs(shader: ShaderLike, /, **settings: Unpack[Settings]) -> st.SearchStrategy[dict[str, Any]]:
    """Case files for `nirsat.run`, as parsed JSON. Each has one case, on which the shader is defined."""
    setup, program = prepare(shader, settings)
    source = Inputs(program, setup.library)
    styles = st.builds(Style, st.sampled_from(PALETTES), st.sampled_from((0, 0.05, 0.3)))
    trials = st.builds(
        lambda random, style, invocations: source.trial(
            source.scenes.draw(random, invocations), random, style, {}, _STEPS
        ),
        st.randoms(),
        styles,
        st.integers(1, 4),
    )
    return trials.filter(lambda trial: not trial.outcome.stop).map(
        lambda trial: json.loads(print_cases([trial.case()]))
    )


def assert_equivalent(
    a: ShaderLike,
    b: ShaderLike | None = None,
    /,
    *,
    inputs: int = _INPUTS,
    seed: int = 0,
    effort: float = 0,
    **settings: Unpack[Settings],
) -> Report:
    """Fails unless `nirsat.check` says yes. Under `@given`, an undecided example is discarded."""
    __tracebackhide__ = True
    may_discard = currently_in_test_context()
    is_unusual = may_discard and b is None and isinstance(a, _Printed) and a.is_unusual
    try:
        if isinstance(a, _Printed) and b is None:
            report = _checked_once(a, inputs, seed, effort, settings)
        else:
            report = check(a, b, inputs=inputs, seed=seed, effort=effort, **settings)
    except NirsatError:
        if is_unusual:  # no target need have every operation
            reject()
        raise
    if may_discard and report.verdict == "undecided":
        reject()
    if is_unusual and not report and _are_approximations(report.rules, prepare(a, settings)[0].library):
        reject()
    if not report:
        raise AssertionError(f"{report}\n{report.case or ''}".strip())
    if (firings := _firings.get()) is not None and b is None:
        firings.note(*prepare(a, settings))
    return report


_reports: dict[tuple[object, ...], Report] = {}


def _checked_once(program: _Printed, inputs: int, seed: int, effort: float, settings: Settings) -> Report:
    """While Hypothesis shrinks, most of its draws give a program that it has had before."""
    setup = Setup(**settings_for(program, settings))  # its lowerer is another once a rule file has changed
    key = program._text, setup.lowerer, repr(setup.reading), inputs, seed, effort
    if key not in _reports:
        if len(_reports) >= _REMEMBERED:
            del _reports[next(iter(_reports))]
        _reports[key] = check(program, inputs=inputs, seed=seed, effort=effort, **settings)
    return deepcopy(_reports[key])


@contextmanager
def must_fire(*names: str) -> Iterator[None]:
    """Fails unless each of these rules fired in some lowering that `assert_equivalent` has passed within.

    Without names, that is asked of each rule of your own files. It is a decorator too, to stand above `@given`.
    """
    __tracebackhide__ = True
    token = _firings.set(firings := _Firings())
    try:
        yield
    finally:
        _firings.reset(token)
    if not (wanted := names or [*firings.own]):
        raise AssertionError("assert_equivalent checked no lowering with rules of your own")
    if idle := [name for name in wanted if name not in firings.fired]:
        raise AssertionError(f"never fired, in {firings.lowerings} lowerings: {', '.join(idle)}")


class _Firings:
    def __init__(self) -> None:
        self.lowerings = 0
        self.own: dict[str, Rule] = {}
        self.fired: set[str] = set()

    def note(self, setup: Setup, program: Program) -> None:
        rules, dropped = setup.library.rules.values(), setup.options.without
        own = (rule for rule in rules if not rule.context.source.shipped)
        self.own |= {
            rule.name: rule for rule in own if rule.name not in dropped and rule.ruleset not in dropped
        }
        self.fired |= setup.lowerer.lower(program).fired
        self.lowerings += 1


_firings: ContextVar[_Firings | None] = ContextVar("firings", default=None)


def _are_approximations(names: Collection[str], library: Library) -> bool:
    contexts = [library.rules[name].context for name in names]
    return any(library.declarations.own_helper(TOLERANCE, context) for context in contexts)


class _Printed(Shader):
    """Hypothesis shows a failing example by its `repr`, which should be enough to make it again."""

    def __init__(self, text: str, is_unusual: bool = False, **settings: Unpack[Settings]) -> None:
        shader = parse(text, "generated", **settings)
        super().__init__(shader._program, shader._setup, shader._origin)
        self._text, self.is_unusual = text, is_unusual

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._setup.settings.items() if value)
        return f'nirsat.parse("""\\\n{self._text}"""{settings})'


def _require_stage(stage: str) -> None:
    if stage not in STAGES:
        raise unknown("stage", stage, STAGES)
