"""How `check` reports a proof, and what the solver finds that testing does not."""

import json
from itertools import permutations

import pytest
from click.testing import CliRunner
from glsl_bodies import compiled
from nir_text import shader
from small_programs import changed, check, compute, kernel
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


def module(folder, stage, text):
    path = folder / f"{len(list(folder.iterdir()))}.{stage}"
    path.write_text(f"#version 460\n{text}")
    return path


@needs_glslang
@pytest.mark.parametrize(
    ("stage", "text", "old", "new"),
    [
        ("frag", "layout(set=0, binding=1) uniform sampler2D t; layout(location=0) out vec4 o;\n"
            "void main() { o = texelFetch(t, ivec2(1), 0); }", "set=0", "set=1"),
        ("frag", "layout(binding=1) uniform sampler2D t[4]; layout(binding=2) uniform sampler2D u;\n"
            "layout(location=0) out vec4 o; void main() { o = texelFetch(t[1], ivec2(1), 0); }", "(t[1]", "(u"),
        ("frag", "layout(input_attachment_index=0, binding=1) uniform subpassInput s; layout(location=0) out vec4 o;\n"
            "void main() { o = subpassLoad(s); }", "index=0", "index=1"),
        ("vert", "layout(location=0, xfb_buffer=0, xfb_offset=0, xfb_stride=8) out float o; void main() { o = 1; }",
            "offset=0", "offset=4"),
    ],
)  # fmt: skip
def test_modules_are_held_to_the_same_resources_and_declarations(tmp_path, stage, text, old, new):
    a, b = (module(tmp_path, stage, each) for each in (text, changed(text, old, new)))
    assert nirsat.check(a, a, inputs=4).proved
    assert nirsat.check(a, b, inputs=4).verdict == "no"


def test_the_halves_of_an_output_differ():
    store = "@store_output (%1, %0) (wrmask=x, src_type=float16, io location=VARYING_SLOT_VAR0 slots=1{})"
    low, high = (
        shader(f"32 %0 = load_const (0x0)\n16 %1 = load_const (0x3c00)\n{store.format(x)}", "", "VERTEX")
        for x in ("", " high_16bits")
    )
    assert check(high, high, effort=1).proved
    assert check(low, high).verdict == "no"


def test_parameters_go_by_their_positions():
    a = kernel(
        """
        32 %3 = isub %1, %2
        64 %4 = deref_cast (uint *)%0 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
        @store_deref (%4, %3) (wrmask=x, access=none)
        """,
        *(64, 32, 32),
    )
    swapped = changed(changed(a, "(1, 8, 0)", "(2, 8, 0)"), "(2, 16, 0)", "(1, 16, 0)")
    assert check(a, swapped, effort=1).verdict == "no"


def test_an_input_on_which_a_writes_what_it_calls_reorderable_does_not_count():
    load = "32x2 %3 = deref_array &(*%out)[%zero] (ssbo uint)\n32 %4 = @load_deref (%3) (access=reorderable)"
    a, b = (compute(f"{x}\n{y}\nout[%one] = %4") for x, y in permutations(("out[%zero] = %one", load)))
    assert check(a, b, effort=1).verdict == "undecided"
