"""What rule authors write: examples, floats, replacements, new targets, and the files in examples/."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import ROOT

import nirsat
from nirsat.cli import commands

HALVE = "rule r: udiv(a, #c) => ushr(a, log2(c)) where pow2(c)\n"
DOUBLE = "lower r: fmul(a, 2.0) => fadd(a, a)\n"

BUFFER = """shader: MESA_SHADER_COMPUTE
workgroup_size: 1, 1, 1
decl_function main () (entrypoint)
impl main {
    block b0:
    32   %0 = load_const (0x0)
    32x2 %1 = @vulkan_resource_index (%0) (desc_set=0, binding=0, desc_type=SSBO)
    32x2 %2 = @load_vulkan_descriptor (%1) (desc_type=SSBO)
    32x2 %3 = deref_cast (uint *)%2 (ssbo uint)  (ptr_stride=4, align_mul=4, align_offset=0)
    32   %4 = @load_deref (%3) (access=none)
    32x2 %5 = deref_ptr_as_array &(*%3)[%4] (ssbo uint)
    32   %6 = @load_deref (%5) (access=none)
    32   %7 = iadd %6, %6
              @store_deref (%5, %7) (wrmask=x, access=none)
    block b1:
}
"""


@pytest.mark.parametrize(
    ("rules", "failure"),
    [
        (HALVE + "example r: udiv(x, 8) => ushr(x, 3)", ""),
        (HALVE + "example r: iadd(udiv(x: 16x2, 8), y) => iadd(y, ushr(x, 3))", ""),
        (HALVE + "example r: udiv(x, 8) => ushr(x, 4)", "expected ushr(x, 4)\nbut got  ushr(x, 3)"),
        (HALVE + "example r: udiv(x, 8) => ushr(y, 3)", None),
        (HALVE + "example r: udiv(x, 8) stays", "but got  ushr(x, 3)"),
        (HALVE + "example r: udiv(x, 6) => ushr(x, 2)", "the guard pow2(c) is false"),
        (HALVE + 'example r: "a.nir"', "did not fire"),
        (HALVE + 'example r: "a.nir" stays', ""),
        (DOUBLE + 'example r: "a.nir" => "fadd"', ""),
        (DOUBLE + 'example r: "a.nir" => "fmul"', "does not have 'fmul'"),
        (DOUBLE + 'example r: "a.nir" stays', "fired at 1 place"),
        ('lower r: imul(a, 6) => ishl(a, 3)\nexample r: "a.nir"', "the rule at fault: r"),
    ],
)
def test_examples(given, rules, failure):
    if failure is None:
        with pytest.raises(nirsat.NirsatError, match="unknown name 'y'"):
            nirsat.run_examples(**given(rules))
        return
    [result] = nirsat.run_examples(**given(rules))
    assert bool(result) == (not failure)
    assert failure in result.failure


def test_an_example_sets_parameters_for_itself(given):
    rules = """
    param most = 4
    param style = "plain" in "plain", "shifts"
    rule r: imul(a, #c) => ishl(a, log2(c)) where pow2(c), c <= most, style == "shifts"
    example r: imul(x, 8) => ishl(x, 3) with most = 8, style = "shifts"
    example r: imul(x, 8) stays with style = "shifts"
    example r: imul(x, 2) stays
    """
    assert [result.failure for result in nirsat.run_examples(**given(rules))] == [""] * 3
    for setting, message in (("mots = 8", "unknown parameter 'mots'"), ('style = "x"', "style is one of")):
        with pytest.raises(nirsat.NirsatError, match=rf"mine.rules:8:.*{message}"):
            nirsat.run_examples(**given(f"{rules}example r: x stays with {setting}"))


def test_exit_statuses_of_test(given):
    for example, status in (("udiv(x, 6) stays", 0), ("udiv(x, 8) stays", 1), ('"absent.nir"', 2), (None, 3)):
        given(HALVE + f"example r: {example}" * bool(example))
        assert CliRunner().invoke(commands, ["test", "mine.rules"]).exit_code == status


def test_floats_take_the_width_of_their_place(given):
    rules = """
    rule r: fmul(a, -0.5) => fdiv(a, -2.0)
    rule s: fadd(a, #c) => a where c == -0.0
    rule t: fneg(a) => fmin(a, [for k in 0..a.components: 1e5])
    example r: fmul(x: 16, 0xb800) => fdiv(x, 0xc000)
    example r: fmul(x: 32x2, 0xbf000000) => fdiv(x, 0xc0000000)
    example r: fmul(x: 64, 0xbfe0000000000000) => fdiv(x, 0xc000000000000000)
    example r: fmul(x: 64, 0xbf000000) stays
    example s: fadd(x: 16, 0x8000) => x
    example s: fadd(x: 32, 0x8000) stays
    example s: fadd(x, 0.0) stays
    example t: fneg(x: 16) => fmin(x, 0x7c00)
    example t: fneg(x: 64) => fmin(x, 0x40f86a0000000000)
    """
    assert [result.failure for result in nirsat.run_examples(**given(rules))] == [""] * 9


def test_a_replacement_runs_where_the_shipped_rule_did(given):
    rule = "rule mul_one: imul(a, 6) => ishl(imul(a, 3), 1)"
    quiet = nirsat.trace("a.nir", optimise=False, **given(f"override {rule}"))
    assert (quiet.why("mul_one")[0].fired, quiet.shader.warnings) == (1, [])
    [warning] = nirsat.lower("a.nir", **given(rule)).warnings
    assert warning.startswith("mine.rules:1:6: mul_one replaces the rule at rules/optimise/tidy.rules:")


def test_a_name_that_only_coincides_replaces_nothing(given):
    lowered = nirsat.lower("a.nir", **given(DOUBLE.replace("lower r", "lower global_store")))
    assert "fadd" in str(lowered)
    assert "@store_global" in str(lowered)
    assert not lowered.warnings


@pytest.mark.parametrize("name", ["arith.rules", "expand.rules", "targets/ops/mine.rules"])
def test_a_file_may_have_any_name(given, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(DOUBLE)
    assert "fadd" in str(nirsat.lower("a.nir", rules=[name], optimise=False))


@pytest.mark.parametrize("newline", [b" \r\n", b"\r"])
def test_files_as_people_save_them(given, newline):
    settings = given("// start\n" + DOUBLE + "// end", 'illegal = ["fmul"]\n[costs]\nfadd = 2')
    clean = str(nirsat.lower("a.nir", **settings))
    for path in (Path("mine.rules"), Path("gpu/target.toml")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", newline).replace(b" =", b"\t="))
    Path("gpu/._copy.rules").write_bytes(b"\0\5\x16\7\xff")
    assert str(nirsat.lower("a.nir", **settings)) == clean


@pytest.mark.parametrize("folder", ["My GPU-2", "shared"])
def test_a_new_target_works(given, folder):
    written = nirsat.new_target(folder)
    assert "@load_shared_" in str(nirsat.lower(Path(folder, "example.nir"), target=folder))
    assert [result.failure for result in nirsat.run_examples(target=folder)] == [""] * 5
    with pytest.raises(nirsat.NirsatError, match="is not empty"):
        nirsat.new_target(folder)
    assert sorted(Path(folder).iterdir()) == sorted(written)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.rules")), ids=lambda path: path.name)
def test_the_longer_examples_pass_their_own(path):
    results = nirsat.run_examples(rules=[path])
    assert results
    assert [str(result) for result in results if not result] == []


@pytest.mark.parametrize(("name", "only"), [("split64", "split64"), ("robust", "*_ssbo_[la]*")])
def test_the_longer_examples_are_proved(name, only):
    """The other clamping rules are alike, and take half a minute."""
    assert {proof.status for proof in nirsat.prove(ROOT / f"examples/{name}.rules", only=[only])} == {
        "proved"
    }


def test_clamping_defines_an_access_past_the_end():
    def run(index, **settings):
        buffer = {
            "kind": "storage",
            "set": 0,
            "binding": 0,
            "type": "u32",
            "count": 3,
            "values": [index, 5, 7],
        }
        cases = {"api": "vulkan", "cases": [{"id": 0, "groups": [1, 1, 1], "args": [buffer]}]}
        [result] = nirsat.run(nirsat.parse(BUFFER), cases, target="nir", **settings)
        return None if result.undefined else result.args[0]

    robust = [ROOT / "examples/robust.rules"]
    assert run(1, rules=robust) == run(1) == [1, 10, 7]
    assert (run(9), run(9, rules=robust)) == (None, [9, 5, 14])


def test_splitting_leaves_no_wide_access():
    source = nirsat.parse(
        BUFFER.replace("uint", "uint64_t")
        .replace("stride=4", "stride=8")
        .replace("32   %4", "64   %4")
        .replace("32   %6", "64   %6")
        .replace("32   %7", "64   %7")
        .replace("[%4]", "[1]")
    )
    wide = r"64 +%\d+ = @load"
    lowered = nirsat.lower(source, rules=[ROOT / "examples/split64.rules"])
    assert re.search(wide, str(nirsat.lower(source)))
    assert not re.search(wide, str(lowered))
    assert str(lowered).count("@store_ssbo") == 2
    assert nirsat.check(source, lowered, inputs=20)


def test_list():
    def listed(*arguments):
        return CliRunner().invoke(commands, ["list", *arguments]).stdout

    assert "rule mul_pow2: imul(a, #[c]) =>" in listed("rules", "mul_pow2")
    assert len([line for line in listed("formats").splitlines() if " tagged " in line]) == 2
    assert [
        line.split()[:2] for line in listed("passes", "offsets", "--without", "offsets").splitlines()
    ] == [["offsets", "off"]]
    assert {"nir", "flat", "vulkan", "ptx"} <= {entry.name for entry in nirsat.catalogue("targets")}
    assert nirsat.catalogue("ops", "ishl")[0].summary == "(I, 32) -> I"
    assert "\n) -> IxN [dest_type" in nirsat.catalogue("ops", "txs")[0].text


def test_a_list_of_patterns_may_have_exceptions(given):
    settings = given(DOUBLE, 'illegal = ["f*", "!fadd"]')
    assert "fadd" in str(nirsat.lower("a.nir", **settings))
    with pytest.raises(nirsat.NirsatError, match="cannot lower f"):
        nirsat.lower("a.nir", **given(DOUBLE, 'illegal = ["f*", "!fsub"]'))
