"""`nirsat reduce`: what is left, that it fails as the whole did, and what is refused."""

import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import needs_tool

import nirsat as api
from nirsat import _failures
from nirsat.cli import commands
from nirsat.engine.egraph.backend import Egglog
from nirsat.engine.reduce import search
from nirsat.engine.reduce.draft import Draft, is_valid

# The ixor is in a branch in a loop, and reaches memory only through two phis.
LONG = """shader: MESA_SHADER_COMPUTE
name: long
workgroup_size: 4, 1, 1
bit_sizes_int: 0x21
struct Spare {
   uint nothing (offset=0);
}
struct Data {
   uint idle (offset=0);
   uint count (offset=4);
   uint seed (offset=8);
   uint sum (offset=12);
}
decl_var ssbo INTERP_MODE_NONE none Spare spare (~0, 0, 1)
decl_function main () (entrypoint)

impl main {
    block b0:
    32    %0 = load_const (0x0)
    32    %1 = load_const (0x1)
    32    %2 = load_const (0x3)
    32x2  %3 = @vulkan_resource_index (%0) (desc_set=0, binding=0, desc_type=SSBO)
    32x2  %4 = @load_vulkan_descriptor (%3) (desc_type=SSBO)
    32x2  %5 = deref_cast (Data *)%4 (ssbo Data)  (ptr_stride=0, align_mul=4, align_offset=0)
    32x2  %6 = deref_struct &%5->count (ssbo uint)
    32    %7 = @load_deref (%6) (access=none)
    32x2  %8 = deref_struct &%5->seed (ssbo uint)
    32    %9 = @load_deref (%8) (access=none)
    32   %10 = iand %7, %2
    loop {
        block b1:
        32   %11 = phi b0: %0, b7: %18
        32   %12 = phi b0: %9, b7: %17
        1    %13 = ult %10, %11
        if %13 {
            block b2:
            break
        } else {
            block b3:
        }
        block b4:
        1    %14 = ine %12, %2
        if %14 {
            block b5:
            32   %15 = ixor %12, %7
        } else {
            block b6:
            32   %16 = imul %12, %9
        }
        block b7:
        32   %17 = phi b5: %15, b6: %16
        32   %18 = iadd %11, %1
    }
    block b8:
    32   %19 = umax %12, %2
    32x2 %20 = deref_struct &%5->sum (ssbo uint)
               @store_deref (%20, %19) (wrmask=x, access=none)
    32   %21 = isub %7, %9
               @store_deref (%8, %21) (wrmask=x, access=none)
    block b9:
}
"""
WRONG = "lower careless: ixor(a, b) => ior(a, b)\n"
GREP = "--while 'grep -q imul {in}'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("long.nir").write_text(LONG)
    Path("my rules.rules").write_text(WRONG)


def nirsat(line):
    return CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False)


def code_of(text):
    return re.sub(r"//.*", "", text)


def test_a_wrong_rule_leaves_a_bug_report():
    result = nirsat("reduce long.nir --rules 'my rules.rules' -O0 -o small.nir")
    assert (result.exit_code, result.stdout) == (0, "")
    text = Path("small.nir").read_text()
    small = api.read("small.nir")
    assert (small.instructions, small.branches) == (5, 0)
    assert text.startswith("// Reduced from long.nir: 5 of 14 instructions are left.\n")
    assert "// It fails by the rule careless (my rules.rules:1:1): at byte" in text
    assert not re.search("loop|phi|spare|idle|name:|bit_sizes|address_formats", code_of(text), re.I)
    assert "workgroup_size: 4, 1, 1" in text
    replay = re.search("// Replay it with: nirsat (.*)", text)[1]
    assert replay == "check small.nir --rules 'my rules.rules' -O0"
    assert "the rule at fault: careless" in nirsat(replay).stdout


def test_another_rule_does_not_take_over():
    """The second is wrong only where two operands are equal, as an edit may make them."""
    Path("two.rules").write_text(WRONG + "lower also: isub(a, a) => a\n")
    test = _failures.WrongLowering(_failures.Form("small.nir", {"rules": "two.rules"}), 16, 0)
    assert list(test.first(LONG).rules) == ["careless"]
    assert test.again(LONG.replace("umax", "umin"))
    other = LONG.replace("isub %7, %9", "isub %7, %7").replace("(%20, %19)", "(%20, %9)")
    other = other.replace(
        "ult %10, %11", "ult %10, %11\n1 %30 = ieq %12, %0"
    )  # so that the first still fires
    assert list(api.check(api.parse(other), rules="two.rules").rules) == ["also"]
    assert test.again(other) is None
    assert test.again(LONG.replace("ixor", "no_such %0,").replace("%7, %2", "%7")) is None  # a refusal


def test_a_candidate_that_crashes_egglog_is_passed_over(monkeypatch):
    def panic(*_):
        raise type("PanicException", (BaseException,), {})

    test = _failures.WrongLowering(_failures.Form("small.nir", {"rules": "my rules.rules"}), 16, 0)
    first = test.first(LONG)
    with monkeypatch.context() as patch:
        patch.setattr(Egglog, "run", panic)
        assert test.again(LONG) is None
    assert test.again(LONG) == first


@needs_tool("sed")
def test_against_a_tool():
    found = api.reduce("long.nir", against="sed s/isub/iadd/ {in}")
    assert found.instructions == 4
    assert found.replay == "nirsat check reduced.nir --against 'sed s/isub/iadd/ {in}'"
    assert api.check(api.parse(found.text), api.parse(found.text.replace("isub", "iadd"))).verdict == "no"


@needs_tool("grep")
@pytest.mark.parametrize(
    ("command", "status"), [("grep -q imul {in}", 0), ("sh -c '! grep -q imul $0' {in}", 1)]
)
def test_a_command_keeps_its_status(command, status):
    found = json.loads(nirsat(f"reduce long.nir --json --while {shlex.quote(command)}").stdout)
    assert found["reason"].endswith(f"ends with status {status}")
    assert "imul" in code_of(found["text"])
    assert api.parse(found["text"]).instructions == found["instructions"] <= 4


@needs_tool("grep")
def test_a_command_may_fail_on_dead_code():
    Path("dead.nir").write_text(LONG.replace("block b8:", "block b8:\n32 %30 = bitfield_reverse %12"))
    found = api.reduce("dead.nir", while_="grep -q bitfield_reverse {in}")
    assert found.instructions <= 4
    assert re.findall("loop|bitfield_reverse", code_of(found.text)) == ["bitfield_reverse"]


@needs_tool("grep")
@pytest.mark.parametrize("output", ["small.nir", "-"])
def test_an_interrupt_leaves_the_smallest_so_far(monkeypatch, output):
    again, accepted = _failures.SameStatus.again, []

    def interrupted(test, text):
        if accepted:
            raise KeyboardInterrupt
        accepted.extend([text] * bool(failure := again(test, text)))
        return failure

    monkeypatch.setattr(_failures.SameStatus, "again", interrupted)
    result = nirsat(f"reduce long.nir {GREP} -o {output}")
    text = result.stdout if output == "-" else Path(output).read_text()
    assert result.exit_code == 130
    assert text.startswith("// Reduced") and text.endswith(accepted[0].lstrip())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--inputs 8", "long.nir has no failure to reduce: check says yes"),
        ("--without access", "use --while"),
        pytest.param(
            "--while 'grep -q fsin {in}'", "status 1, as it does on an empty", marks=needs_tool("grep")
        ),
        pytest.param(
            "--while 'tail -f {in}' --timeout 0.05", "within 0.05 seconds", marks=needs_tool("tail")
        ),
        ("--while 'a {in}' --against 'b {in}'", "not both"),
        ("-o long.nir", "is one of the inputs"),
        ("-o small.spv", "write NIR text instead"),
    ],
)
def test_refusals_write_nothing(options, message):
    result = nirsat(f"reduce long.nir {options}" + " -o small.nir" * ("-o " not in options))
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not list(Path().glob("small.*")) and Path("long.nir").read_text() == LONG


def test_each_change_is_valid_and_spares_the_original():
    shader = api.parse(LONG)
    program, setup, before = shader._program, shader._setup, str(shader)
    for edit in (*search._SHORTENINGS, *search._CLEANINGS):
        for position in range(len(list(edit(Draft(program, setup.lowerer.passes))))):
            draft = Draft(program, setup.lowerer.passes)
            list(edit(draft))[position]()
            mended = draft.mended()
            assert mended and is_valid(mended, setup.library.ops), (edit, position)
    assert str(shader) == before
