"""Testing that one shader refines another."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from nirsat._devices import for_device, require_device_target
from nirsat._layout_trials import under_open_layouts
from nirsat._setup import Settings, Setup, reading_of
from nirsat._shader import Shader, ShaderLike, input_of, prepare, settings_for
from nirsat._warnings import issue_warnings
from nirsat.engine.check.headers import number_alike, require_alike
from nirsat.engine.check.report import DEFAULT_INPUTS, Report, Requirement, Rigour
from nirsat.engine.ir.freedoms import EXACT
from nirsat.engine.ir.open_layouts import OpenLayouts
from nirsat.engine.ir.program import Program
from nirsat.engine.read.inputs import Reading, read_program
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import NirsatError


@collecting_rarely()
def check(
    a: ShaderLike,
    b: ShaderLike | None = None,
    /,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    effort: float = 1,
    require: Requirement = "tested",
    on: str = "interpreter",
    **settings: Unpack[Settings],
) -> Report:
    """Tests, and proves if it can, that `b`, or else the lowering of `a`, does what `a` does wherever `a` is defined.

    With a device for `on`, the lowering of `b` or `a` runs there, and `a` in the interpreter.
    """
    report, warnings = compared(a, b, for_device(on, settings), {}, Rigour(inputs, seed, effort, require), on)
    issue_warnings(warnings)
    return report


def compared(
    a: ShaderLike, b: ShaderLike | None, settings: Settings, of_b: Settings, rigour: Rigour, on: str
) -> tuple[Report, list[str]]:
    """With the warnings from reading and lowering."""
    warnings: list[str] = []

    def trial(for_a: str, for_b: str) -> Report:
        layout = settings_for(a, settings).get("layout") or ""
        own = (settings_for(b or a, settings) | of_b).get("layout") or layout
        setup, first, second = pair(
            a, b, settings | {"layout": f"{layout},{for_a}"}, of_b | {"layout": f"{own},{for_b}"}, on=on
        )
        report = checked(setup, first, second, rigour, on)
        warnings[:] = first.warnings + (second.warnings if second else [])
        return report

    try:
        return rigour.applied(trial("", "")), warnings
    except OpenLayouts as refusal:
        if b is None or on != "interpreter":
            raise
        return rigour.applied(under_open_layouts(trial, refusal)), warnings


def checked(setup: Setup, a: Program, b: Program | None, rigour: Rigour, on: str = "interpreter") -> Report:
    from nirsat.engine.check.refinement import check_lowering, check_refinement

    inputs, seed, effort = rigour.inputs, rigour.seed, rigour.effort
    if on != "interpreter":
        from nirsat.engine.check.on_device import check_device

        require_device_target(on, setup)
        require_exact_floats(setup, "a device")
        lowered = setup.lowerer.lower(b or a).program
        backend = setup.backend(lowered)
        a.warnings = lowered.warnings
        dispatch, size = backend.runner(), backend.subgroup_size()
        return check_device(a, setup.library, dispatch, subgroup_size=size, inputs=inputs, seed=seed)
    if b is None:
        lowered = setup.lowerer.lower(a).program
        report = check_lowering(a, lowered, setup.lowerer, inputs=inputs, seed=seed, effort=effort)
        a.warnings = lowered.warnings  # they may say that a rule was left out, and so not tested
        return report
    return check_refinement(
        a, b, setup.library, inputs=inputs, seed=seed, floats=setup.options.floats, effort=effort
    )


def require_exact_floats(setup: Setup, tested: str) -> None:
    if setup.options.floats != EXACT:
        raise NirsatError(f"{tested} cannot be checked with relaxed floats")


def pair(
    a: ShaderLike,
    b: ShaderLike | None,
    settings: Settings,
    of_b: Settings | None = None,
    on: str = "interpreter",
) -> tuple[Setup, Program, Program | None]:
    """Both under the same address formats: those asked for, else those that B's text states, else A's.

    B is read as A is, except where `of_b` or its own reading says otherwise.
    """
    if b is None:
        return *prepare(a, settings), None
    if isinstance(b, Shader) and b._origin is None:
        settings = settings_for(b, settings)
        of_b = {"shader": None}
    inherited = settings_for(a, {}) | {"shader": None}  # a position in A's log says nothing of B's
    reading = reading_of(inherited | settings_for(b, settings) | (of_b or {}))
    setup, given = Setup(**settings), input_of(b, reading)
    own = None
    if not given.is_spirv:
        own = read_program(
            given, setup.library, setup.target, Reading(shader=reading.shader), addressed=False
        )
        if own.formats:
            settings = settings | {"formats": own.formats | dict(setup.reading.formats)}
    setup, keeps_latitude = Setup(**settings_for(a, settings)), given.is_spirv and on == "interpreter"
    of_a = replace(setup.reading, keeps_latitude=keeps_latitude)
    first = read_program(input_of(a, of_a), setup.library, setup.target, of_a)
    if own:
        require_alike(first, own)  # before A's formats fail to fit it
    reading = replace(
        reading,
        formats=first.formats,
        spec=reading.spec if given.is_spirv else {},
        keeps_latitude=keeps_latitude,
    )
    if own and reading.entry == setup.reading.entry:  # it picks A; B's one function may have any name
        reading = replace(reading, entry=None)
    second = read_program(given, setup.library, setup.target, reading)
    if given.is_spirv and first.source.text is None:
        number_alike(first, second)
    return setup, first, second
