"""`nirsat check` and `lower --check`: exit statuses, the saved case, and the rule that is named."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from small_programs import changed, compute, lowered
from support import ROOT, needs_tool

import nirsat as api
from nirsat.cli import commands

SUM = (ROOT / "examples" / "generic_sum.nir").read_text()
RIGHT = "rule doubled: iadd(a, a) => ishl(a, 1)\n"
WRONG = "lower careless: iadd(a: 32, b) => ior(a, b) where varies(a), varies(b)\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sum.nir").write_text(SUM)
    Path("my rules.rules").write_text(RIGHT + WRONG)


def nirsat(line):
    return CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False)


def replay(report):
    return nirsat(report.partition("replay it with: nirsat ")[2])


def test_yes_saves_nothing():
    result = nirsat("check sum.nir --inputs 20 --json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["case"], report["accesses_run"]) == (
        0,
        "yes",
        None,
        5,
    )
    assert not list(Path().glob("*.json"))


def test_a_wrong_rule_is_named_and_the_printed_command_replays_the_difference():
    result = nirsat("check sum.nir --rules 'my rules.rules'")
    assert result.exit_code == 1
    assert "the rule at fault: careless (my rules.rules:2:1)" in result.stdout
    assert nirsat("run sum.nir --case sum.case.json").exit_code == 0
    assert nirsat("run sum.nir --case sum.case.json -t nir").exit_code == 0
    replayed = replay(result.stdout)
    assert (replayed.exit_code, "expected values missed" in replayed.stdout) == (1, True)


def test_the_saved_case_is_shrunk():
    nirsat("check sum.nir --rules 'my rules.rules' --save small.json")
    (case,) = json.loads(Path("small.json").read_text())["cases"]
    values = [value for argument in case["args"] for value in argument.get("values", ()) if value]
    assert (values, set(case["global_size"])) == ([1, 1], {1})


def test_a_lowered_file_that_does_not_state_its_formats_replays():
    text = "\n".join(line for line in lowered(SUM).split("\n") if not line.startswith("address_formats"))
    Path("b.nir").write_text(
        changed(text, "@load_shared", "@load_scratch").replace("base=4, ", "").replace("base=0, a", "a")
    )
    Path("right.nir").write_text(text)
    result = nirsat("check sum.nir b.nir")
    assert (result.exit_code, replay(result.stdout).exit_code) == (1, 1)
    assert nirsat("run right.nir --case sum.case.json").exit_code == 0


def test_a_difference_in_shared_memory_alone_replays():
    def storing(value):
        body = f"32 %1 = deref_var &cell (shared uint)\n@store_deref (%1, {value}) (wrmask=x, access=none)"
        return compute(body, "decl_var shared INTERP_MODE_NONE none uint cell (offset=8)")

    Path("a.nir").write_text(storing("%zero"))
    Path("b.nir").write_text(storing("%one"))
    assert replay(nirsat("check a.nir b.nir").stdout).exit_code == 1
    assert nirsat("run a.nir --case a.case.json").exit_code == 0


def test_of_two_rules_that_are_both_needed_for_the_fault_the_wrong_one_is_named():
    Path("a.nir").write_text(compute("%1 = in[%zero]\n32 %2 = ineg %1\nout[%zero] = %2"))
    Path("r.rules").write_text("rule prepares: ineg(a) => isub(0, a)\nrule wrong: isub(0, a) => a\n")
    assert list(json.loads(nirsat("check a.nir --rules r.rules --json").stdout)["rules"]) == ["wrong"]


def test_two_wrong_rules_are_both_named():
    loads = "%1 = in[%zero]\n%2 = in[%one]\n32 %3 = bit_count %1\n32 %4 = inot %2\n"
    Path("a.nir").write_text(compute(f"{loads}out[%zero] = %3\nout[%one] = %4"))
    Path("r.rules").write_text(f"rule first: inot(a) => a\nrule second: bit_count(a: 32) => 77\n{RIGHT}")
    assert list(json.loads(nirsat("check a.nir --rules r.rules --json").stdout)["rules"]) == [
        "first",
        "second",
    ]


def test_lower_writes_nothing_that_fails_its_check():
    result = nirsat("lower sum.nir --check --rules 'my rules.rules' -o out.nir")
    assert (result.exit_code, Path("out.nir").exists()) == (1, False)
    assert replay(result.stderr).exit_code == 1
    assert nirsat("lower sum.nir --check").stdout == nirsat("lower sum.nir").stdout


def test_undecided_is_3_and_lower_still_writes():
    Path("a.nir").write_text(compute("32 %1 = load_const (0xffffffff)\nout[%1] = %one"))
    assert nirsat("check a.nir --inputs 5").exit_code == 3
    assert (nirsat("lower a.nir --check -o out.nir").exit_code, Path("out.nir").exists()) == (3, True)


def test_a_case_that_cannot_be_saved_does_not_hide_the_verdict():
    result = nirsat("check sum.nir --rules 'my rules.rules' --save missing/case.json")
    assert (result.exit_code, result.stdout[:3]) == (1, "no:")
    assert "cannot write" in result.stderr


def test_a_wrong_rule_that_collapses_the_graph_is_still_named():
    Path("r.rules").write_text("rule careless: iadd(a: 32, b) => a where varies(a), varies(b)")
    assert list(json.loads(nirsat("check sum.nir --rules r.rules --json").stdout)["rules"]) == ["careless"]


def test_a_rule_that_makes_constants_equal_is_said_to_be_wrong():
    Path("r.rules").write_text("rule careless: imul(a, #c) => iadd(a, c) where c == 3")
    Path("a.nir").write_text(compute("32 %1 = load_const (0x3)\n32 %2 = imul %1, %1\nout[%id] = %2"))
    result = nirsat("check a.nir --rules r.rules --passes r+tidy")
    assert "made two different constants equal, so a rule is wrong; prove the rule careless" in result.stderr


def storing(value, header=""):
    return header + compute(f"out[%zero] = {value}")


def test_an_option_that_picks_from_a_file_may_be_given_for_each():
    Path("log.txt").write_text(storing("%zero", "first pass\n") + storing("%one", "second pass\n"))
    assert nirsat("check log.txt log.txt --shader 2").exit_code == 0
    result = nirsat("check log.txt log.txt --shader 1 --shader 2")
    assert (result.exit_code, replay(result.stdout).exit_code) == (1, 1)
    assert nirsat("check log.txt --shader 1 --shader 2").exit_code == 2
    assert api.check(api.read("log.txt", shader=1), api.read("log.txt", shader=2)).verdict == "no"


@needs_tool("clang-15")
def test_two_entry_points_of_one_file_are_compared():
    Path("k.cl").write_text(
        "kernel void a(global int *o) { *o = 1; } kernel void b(global int *o) { *o = 2; }"
    )
    result = nirsat("check k.cl k.cl --entry a --entry b")
    assert (result.exit_code, replay(result.stdout).exit_code) == (1, 1)


@pytest.mark.parametrize(
    "options",
    [
        "-t nir --target flat",
        "--seed 1 --seed 2",
        "--spec 0=1 --spec 0=2",
        "--format shared=32bit_offset --format shared=62bit_generic",
    ],
)
def test_a_second_value_is_not_silently_taken_for_the_first(options):
    result = nirsat(f"check sum.nir sum.nir {options}")
    assert (result.exit_code, "is given" in result.stderr) == (2, True)


def test_a_saved_case_replaces_no_input_and_no_file_that_was_not_named():
    Path("sum.case.json").write_text("mine")
    result = nirsat("check sum.nir --rules 'my rules.rules'")
    assert ("--case sum-2.case.json" in result.stdout, Path("sum.case.json").read_text()) == (True, "mine")
    for name in ("sum.nir", "'my rules.rules'"):
        assert nirsat(f"check sum.nir --rules 'my rules.rules' --save {name}").exit_code == 2
    assert Path("sum.nir").read_text() == SUM


def test_no_replay_is_offered_for_what_a_run_does_not_show():
    Path("a.nir").write_text(compute("out[%zero] = %one\n@barrier (execution_scope=WORKGROUP)"))
    Path("b.nir").write_text(storing("%one"))
    result = nirsat("check a.nir b.nir")
    assert (result.exit_code, result.stdout.split("\n")[-2]) == (1, "the input is saved in a.case.json")


@pytest.mark.parametrize(
    ("b", "status"),
    [
        pytest.param("32 %2 = fadd %1, %zero\n32 %3 = mov %2\nout[%zero] = %3", 1, id="the sign of zero"),
        pytest.param(
            "32 %2 = @ddx (%1)\n32 %3 = fmul %2, %2\nout[%zero] = %1\nout[%one] = %one", 1, id="invented"
        ),
        pytest.param("loop {\n}", 3, id="endless"),
    ],
)
def test_the_replay_fails_on_b_and_passes_on_a(b, status):
    Path("a.nir").write_text(compute("%1 = in[%zero]\n32 %2 = fmax %1, %1\nout[%zero] = %2"))
    Path("b.nir").write_text(compute(f"%1 = in[%zero]\n{b}"))
    printed = nirsat("check a.nir b.nir").stdout
    assert (replay(printed).exit_code, replay(printed.replace("run b.nir", "run a.nir")).exit_code) == (
        status,
        0,
    )
