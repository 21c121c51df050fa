"""`lower` does not use a refuted rule."""

import json

import pytest
from click.testing import CliRunner

import nirsat
from nirsat.cli import commands

SOURCE = """shader: MESA_SHADER_COMPUTE
workgroup_size: 1, 1, 1
impl main {
    32 %z = load_const (0x0)
    32 %two = load_const (0x2)
    32 %ff = load_const (0xff)
    32 %a = @load_ssbo (%z, %z) (align_mul=4)
    32 %q = idiv %a, %two
    32 %m = iand %q, %ff
    @store_ssbo (%m, %z, %z) (wrmask=x, align_mul=4)
}"""
HALVE = "rule halve: idiv(a, 2) => ishr(a, 1) for 32"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NIRSAT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.nir").write_text(SOURCE)

    def run(rules, *words):
        (tmp_path / "mine.rules").write_text(rules)
        return CliRunner().invoke(commands, [*words, "--rules", "mine.rules"])

    return run


@pytest.mark.parametrize(
    "rules",
    [
        HALVE,
        "fact halve: highest(idiv(a, 2)) = 0xff",
        "alu rdiv(a: I, b: I) -> I commutative = idiv(b, a)\nlower halve: idiv(a, b) => rdiv(b, a)",
        "lower halve: iand(a, 0xff) => 0xff\nlower fine: idiv(a, 1) => a",
    ],
)
def test_nothing_is_written_and_the_counterexample_is_shown(run, tmp_path, rules):
    result = run(rules, "lower", "a.nir", "-o", "b.nir")
    assert (result.exit_code, (tmp_path / "b.nir").exists()) == (1, False)
    assert "halve is refuted" in result.stderr
    assert "  with " in result.stderr


def test_a_report_for_programs_says_so_too(run):
    (report,) = json.loads(run(HALVE, "lower", "a.nir", "--json").stdout)
    assert "halve is refuted" in report["error"]
    assert "text" not in report


def test_one_flag_turns_it_off(run):
    result = run(HALVE, "lower", "a.nir", "--no-prove")
    assert (result.exit_code, "ishr" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    "rules",
    [
        HALVE.replace("a, 2", "a, 4"),
        "lower halve: idiv(a, 2) => ishr(iadd(a, ushr(a, 31)), 1) for 32",
        "alu half(a: I) -> I\nlower halve: idiv(a, 2) => half(a)",
    ],
    ids=["does not fire", "is right", "has no verdict"],
)
def test_other_rules_do_not_stop_it(run, rules):
    assert run(rules, "lower", "a.nir").exit_code == 0


def test_a_rule_is_proved_once(run, monkeypatch):
    assert run(HALVE, "lower", "a.nir").exit_code == 1
    monkeypatch.setattr("nirsat.engine.prove.prover.prove_rule", None)
    assert "halve is refuted" in run(HALVE, "lower", "a.nir").stderr


def test_the_commands_that_study_a_rule_still_run_it(run):
    assert run(HALVE, "why", "halve", "a.nir").exit_code == 0
    assert run(HALVE + "\nexample halve: idiv(x, 2) => ishr(x, 1)", "test").exit_code == 0
    assert run(HALVE, "lower", "a.nir", "--emit", "egg").exit_code == 0
    assert "the rule at fault: halve" in run("lower halve: idiv(a, 2) => a", "check", "a.nir").stdout


def test_in_python(run):
    run(HALVE, "list", "passes")
    with pytest.raises(nirsat.WrongRule, match="halve is refuted"):
        nirsat.lower("a.nir", rules=["mine.rules"])
    assert "ishr" in str(nirsat.lower("a.nir", rules=["mine.rules"], prove=False))


def test_a_wrong_format_is_found_through_the_shipped_rules_that_use_it(run, tmp_path):
    (tmp_path / "b.nir").write_text("""shader: MESA_SHADER_COMPUTE
    workgroup_size: 1, 1, 1
    decl_var shared INTERP_MODE_NONE none uint[4] table
    impl main {
        32 %one = load_const (0x1)
        32 %table = deref_var &table (shared uint[4])
        32 %cell = deref_array &(*%table)[%one] (shared uint)
        @store_deref (%cell, %one) (wrmask=x, access=none)
    }""")
    rules = """format inverted: offset 32 {
        step = 32  null = 0  add(p, bytes) = isub(p, bytes)  offset(p) = inot(p)
        pointer(mode, base, offset, size) = inot(offset)
    }"""
    words = "lower", "b.nir", "--format", "shared=inverted"
    assert run(rules, *words).exit_code == 0
    assert "fixed_element_address is refuted" in run(rules.replace("isub", "iadd"), *words).stderr
