"""Hypothesis strategies and an assertion, for testing rule files and targets. See docs/checking.md."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Unpack

from hypothesis import currently_in_test_context, reject
from hypothesis import strategies as st

from nirsat._checking import check
from nirsat._setup import Settings
from nirsat._shader import Shader, ShaderLike, parse, prepare
from nirsat.engine.cases.case_files import print_cases
from nirsat.engine.check.contents import PALETTES, Style
from nirsat.engine.check.inputs import Inputs
from nirsat.engine.check.report import Report
from nirsat.engine.generate import STAGES, draw_formats, draw_text
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.support.errors import unknown

__all__ = ["assert_equivalent", "formats", "inputs", "programs"]

_INPUTS = 24  # a property test gets its strength from many programs
_STEPS = 100_000


def formats(stage: str = "COMPUTE") -> st.SearchStrategy[dict[str, str]]:
    """An address format for every mode, in a combination that fits the stage."""
    _require_stage(stage)
    return st.randoms().map(lambda random: draw_formats(random, stage))


def programs(
    stage: str | None = None, formats: str | Mapping[str, str] | None = None
) -> st.SearchStrategy[Shader]:
    """Well-formed programs in deref form. The stage and the formats that are not given are drawn."""
    if stage is not None:
        _require_stage(stage)
    fixed = parse_formats(formats) if isinstance(formats, str) else formats or {}
    return st.randoms().map(lambda random: _Printed(draw_text(random, stage, fixed)))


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
    **settings: Unpack[Settings],
) -> Report:
    """Fails unless `nirsat.check` says yes. Under `@given`, an undecided example is discarded."""
    __tracebackhide__ = True
    report = check(a, b, inputs=inputs, seed=seed, **settings)
    if report.verdict == "undecided" and currently_in_test_context():
        reject()
    if not report:
        raise AssertionError(f"{report}\n{report.case or ''}".strip())
    return report


class _Printed(Shader):
    """Hypothesis shows a failing example by its `repr`, which should be enough to make it again."""

    def __init__(self, text: str) -> None:
        shader = parse(text, "generated")
        super().__init__(shader._program, shader._setup, shader._origin)
        self._text = text

    def __repr__(self) -> str:
        return f'nirsat.parse("""\\\n{self._text}""")'


def _require_stage(stage: str) -> None:
    if stage not in STAGES:
        raise unknown("stage", stage, STAGES)
