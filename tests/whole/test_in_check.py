"""How `check` reports a proof, and what the solver finds that testing does not."""

import json

import pytest
from click.testing import CliRunner
from glsl_bodies import compiled
from small_programs import check, compute
from spirv_modules import needs_glslang

import nirsat
from nirsat.cli import commands
from nirsat.testing import assert_equivalent

COPY = compute("%1 = in[%id]\nout[%id] = %1", size=4)
UP = "uint p = x, s = 0; for (uint k = 0; k < p; k++) s += k; o = s;"
DOWN = "uint s = 0; for (uint k = x; k > 0; k--) s += k - 1; o = s;"


def run(*words):
    return CliRunner().invoke(commands, ["check", *map(str, words), "--inputs", "10"], catch_exceptions=False)


def test_the_first_line_says_what_a_yes_rests_on():
    proved, tested = nirsat.check(nirsat.parse(COPY, "a.nir"), inputs=10), check(COPY, effort=0)
    assert (proved.proved, str(proved).splitlines()[0]) == (True, "yes: no difference found (proved)")
    assert (tested.proved, str(tested).splitlines()[0]) == (False, "yes: no difference found (tested)")
    assert "ran out of steps" in check(COPY, effort=1e-6).unproved


@needs_glslang
def test_a_bounded_proof_is_not_proved(tmp_path):
    compiled(tmp_path, UP), compiled(tmp_path, DOWN)
    files = sorted(tmp_path.iterdir())
    assert run(*files).output.startswith(
        "yes: no difference found (proved up to 2 passes)\nnot proved for more: "
    )
    assert [json.loads(run(*files, "--json").output)[key] for key in ("proved", "passes")] == [False, 2]
    assert run(*files, "--require", "proved").exit_code == 3
    assert run(files[0], "--require", "proved").exit_code == 0


def test_assert_equivalent_proves_only_when_asked():
    shader = nirsat.parse(COPY, "a.nir")
    assert not assert_equivalent(shader).proved
    assert assert_equivalent(shader, effort=1).proved


@pytest.mark.parametrize(
    "settings", [{"effort": -1}, {"require": "sure"}, {"require": "proved", "effort": 0}]
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(nirsat.NirsatError, match=r"effort|require"):
        check(COPY, **settings)


@needs_glslang
@pytest.mark.parametrize(
    "condition",
    [
        "bitCount(x & y) == 26 && bitfieldReverse(x) == y && (x & 0x1110) == 0x10",
        "(gl_WorkGroupID.x ^ x) * 5 == 77 * y && gl_WorkGroupID.x == 77 + gl_LocalInvocationIndex && y == 0xabcdef",
    ],
)
def test_the_solvers_input_is_run_and_reported(tmp_path, condition):
    a, b = compiled(tmp_path, "o = 1;"), compiled(tmp_path, f"o = 1; if ({condition}) o = 2;")
    report = nirsat.check(a, b, inputs=2)
    assert (report.verdict, report.proved) == ("no", False)
    assert nirsat.run(a, json.loads(report.case))[0]
    assert not nirsat.run(b, json.loads(report.case))[0]
