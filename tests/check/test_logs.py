"""`nirsat check --log`: which dumps are paired, which pass is named, and what is not held against a pass."""

import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from nir_text import shader
from small_programs import changed, compute, lowered

import nirsat
from nirsat.cli import commands

SUM = compute("%1 = in[%zero]\n%2 = in[%one]\n32 %3 = iadd %1, %2\nout[%zero] = %3")
SWAPPED, BROKEN = changed(SUM, "iadd %1, %2", "iadd %2, %1"), changed(SUM, "iadd", "ior")

OUTPUT = "decl_var shader_out INTERP_MODE_NONE none float out (VARYING_SLOT_VAR0.x, 0, 0)\n"
STORE = "32 %8 = deref_var &out (shader_out float)\n@store_deref (%8, %7) (wrmask=x)"
BLOCK = "decl_var ubo INTERP_MODE_NONE none Light light (0, 0, 0)\n"
STRUCT = "struct Light {\nfloat near;\nfloat far;\n}\n"


def vertex(body, declarations=""):
    return shader(f"{body}\n{STORE}", declarations + OUTPUT, "VERTEX")


def fields(*names, declarations=BLOCK):
    """Reads these of one of OpenGL's blocks, and gives the last."""
    body = "32x2 %0 = deref_var &light (ubo Light)\n" + "".join(
        f"32x2 %1{k} = deref_struct &%0->{name} (ubo float)\n32 %2{k} = @load_deref (%1{k})\n"
        for k, name in enumerate(names)
    )
    return vertex(f"{body}32 %7 = mov %2{len(names) - 1}", declarations)


def loaded(load, declarations=""):
    constants = "".join(f"32 %{k} = load_const ({k:#x})\n" for k in (0, 1, 4))
    return vertex(f"{constants}32 %7 = {load}", declarations)


def named(text, name):
    return text.replace("\n", f"\nname: {name}\n", 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(*dumps, prefix=""):
    text = "".join(f"idle_pass\npass_{k}\n{dump}" for k, dump in enumerate(dumps))
    Path("log.txt").write_text("".join(prefix + line for line in text.splitlines(keepends=True)))


def steps(*dumps, prefix="", **settings):
    write_log(*(dump if "name:" in dump else named(dump, "only") for dump in dumps), prefix=prefix)
    return nirsat.check_log("log.txt", inputs=10, **settings)


def check(*words):
    return CliRunner().invoke(commands, words, catch_exceptions=False)


@pytest.mark.parametrize("prefix", ["", "12:03:07 I mesa: "])
def test_interleaved_shaders_are_told_apart(prefix):
    one, two = [named(x, "one") for x in (SUM, SWAPPED, BROKEN)], [named(BROKEN, "two")] * 2
    found = steps(one[0], two[0], one[1] + "}\nloop done {\n", two[1], one[2], prefix=prefix)
    assert [(x.name, x.shader, x.dumps, x.verdict, x.unchanged) for x in found] == [
        ("pass_2", "compute shader one", (1, 3), "yes", False),
        ("pass_3", "compute shader two", (2, 4), "yes", True),
        ("pass_4", "compute shader one", (3, 5), "no", False),
    ]
    lines = Path("log.txt").read_text().split("\n")
    assert lines[found[2].lines[1] - 2 :][:2] == [f"{prefix}pass_4", f"{prefix}shader: MESA_SHADER_COMPUTE"]
    assert [x.name for x in nirsat.check_log("log.txt", shader=2)] == ["pass_3"]


def test_the_first_change_is_named_and_replays():
    dumps = changed(SUM, "iadd %1, %2", "iadd %1"), SUM, lowered(SUM), BROKEN, changed(SUM, "iadd", "imul")
    write_log(*(named(dump, "sum") for dump in dumps))
    result = check("check", "--log", "log.txt", "--inputs", "10", "-j1", "--shader", "compute")
    *_, first, summary = result.stdout.splitlines()
    assert (result.exit_code, summary) == (1, "4 steps: 2 no, 1 undecided, 1 yes (1 proved)")
    assert first.startswith("the first pass that changes behaviour: pass_3 (compute shader sum, lines ")
    assert first.endswith("; 1 step before it could not be judged")
    assert "\n        32 %3 = iadd %1\n" in result.stdout  # the line that its number in the log leads to
    replay = shlex.split(result.stdout.partition("replay it with: nirsat ")[2].partition("\n")[0])
    assert (replay[-2:], check(*replay).exit_code, check(*replay[:-1], "3").exit_code) == (
        ["--shader", "4"],
        1,
        0,
    )


def test_a_log_that_breaks_off_is_undecided():
    write_log(SUM, SWAPPED[:-20])
    assert check("check", "--log", "log.txt").exit_code == 3


def test_a_second_compilation_is_not_a_step_at_fault():
    first, late = named(SUM, "one"), named(lowered(SUM), "one")
    Path("log.txt").write_text(
        "".join(f"begin\n{x}lower\n{late}" for x in (first, first, named(BROKEN, "one")))
    )
    found = nirsat.check_log("log.txt", inputs=10)
    assert [(x.dumps, x.verdict) for x in found[:3]] == [
        ((1, 2), "yes"),
        ((3, 4), "yes"),
        ((4, 5), "undecided"),
    ]
    assert "may start another variant" in found[2].reason


def test_passes_over_undeclared_structs_are_judged():
    found = steps(fields("near", "far"), fields("far"), fields("near"))
    assert [x.verdict for x in found] == ["yes", "no"]


def test_registers_and_hints_are_read():
    body = """\
        32 %0 = @decl_reg () (num_components=1, num_array_elems=0, bit_size=32, divergent=1)
        32 %1 = @load_vertex_id
        32 %2 = load_const (0x1)
        @store_reg (%1, %0) (base=0, wrmask=x, legacy_fsat=0)
        1 %3 = ult %1, %2
        if %3  // don't flatten {
            @store_reg (%2, %0) (base=0, wrmask=x, legacy_fsat=0)
        } else {
        }
        32 %7 = @load_reg (%0) (base=0, legacy_fabs=0, legacy_fneg=0)"""
    values = "32 %1 = @load_vertex_id\n32 %2 = load_const (0x1)\n32 %7 = umax %1, %2"
    found = steps(vertex(values), vertex(body), vertex(changed(body, "ult %1, %2", "ult %2, %1")))
    assert [x.verdict for x in found] == ["yes", "no"]


@pytest.mark.parametrize(
    ("above", "name"),
    [
        ("nir_opt_dce\n\n", "nir_opt_dce"),
        ("NIR after sink:\n", "sink"),
        ("BB1:\n\ts_endpgm ; bf810000\n", ""),
    ],
)
def test_only_the_line_above_a_dump_names_its_pass(above, name):
    Path("log.txt").write_text(f"{SUM}{above}{SUM}")
    (step,) = nirsat.check_log("log.txt")
    assert (step.name, step.unchanged) == (name or "an unnamed pass", True)


def test_shaders_without_a_name_may_be_different_ones():
    zeros = "\nsource_sha1: {0x00000000, 0x00000000}\n"
    Path("log.txt").write_text("".join("begin\n" + x.replace("\n", zeros, 1) for x in (SUM, BROKEN)))
    (step,) = nirsat.check_log("log.txt", inputs=10)
    assert (step.verdict, "may be of different shaders" in step.reason) == ("undecided", True)


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (fields("far"), loaded("@load_ubo (%0, %4)"), "the dumps do not declare Light"),
        # The source may say layout(offset=0) for `far`.
        (
            fields("far", declarations=STRUCT + BLOCK),
            loaded("@load_ubo (%0, %0)"),
            "which the dumps do not state",
        ),
        (loaded("@load_uniform (%0) (base=0, range=4)"), loaded("@load_ubo (%0, %0)"), "from uniform to ubo"),
        (
            fields("far", declarations=STRUCT.replace("r;", "r (offset=0);") + BLOCK),
            loaded("@load_ubo (%1, %0)"),
            "gives buffers the driver's own numbers",
        ),
        (loaded("mov %1"), changed(loaded("mov %1"), "VAR0", "VAR1"), "moves out to another location"),
        (fields("far"), fields("near", "far", declarations=STRUCT + BLOCK), "one name may stand for several"),
    ],
    ids=["undeclared", "offsets", "uniforms", "numbers", "linking", "half-declared"],
)
def test_what_the_log_leaves_out_is_not_held_against_a_pass(a, b, reason):
    (step,) = steps(a, b)
    assert step.verdict == "undecided"
    assert reason in step.reason


def test_opengls_lowered_buffers_are_judged():
    found = steps(*(loaded(f"@load_ubo (%0, %{k}) {x}") for k, x in [(4, ""), (4, "(align_mul=4)"), (0, "")]))
    assert [x.verdict for x in found] == ["yes", "no"]


def test_with_a_named_layout_a_wrong_offset_is_a_no():
    source = SUM.replace("[stride=4]", "[]")
    wrong = lowered(changed(SUM, "(*%912)[%901]", "(*%912)[%900]"))
    assert [x.verdict for x in steps(source, wrong)] == ["undecided"]
    assert [x.verdict for x in steps(source, wrong, layout="std430")] == ["no"]
