"""`nirsat check --against`, its JUnit XML, and errors under --json."""

import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from small_programs import compute
from spirv_modules import needs_clang, needs_glslang
from support import needs_tool

import nirsat as api
from nirsat.cli import commands

SUM = compute("%1 = in[%zero]\n%2 = in[%one]\n32 %3 = iadd %1, %2\nout[%zero] = %3")

# What it does is named in the shader's last line.
TOOL = """\
case $(tail -n 1 "$1") in
*right) sed 's/iadd %1, %2/iadd %2, %1/' "$1" > "$2";;
*wrong) sed -i s/iadd/ior/ "$1"; cp "$1" "$2";;
*same) cp "$1" "$2";;
*crash) printf 'oh <no> \\033[0m' >&2; kill -KILL $$;;
*junk) printf '\\377\\376' > "$2";;
*half) head -n 9 "$1" > "$2";;
*resize) sed 's/size: 1/size: 2/' "$1" > "$2";;
*hang) sleep 600;;
esac
"""
AGAINST = ["--against", "sh tool.sh {in} {out}", "--inputs", "10"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tool.sh").write_text(TOOL)


def shaders(*fates):
    for fate in fates:
        Path(f"{fate}.nir").write_text(f"{SUM}// {fate}\n")
    return [f"{fate}.nir" for fate in fates]


def nirsat(*words):
    return CliRunner().invoke(commands, words, catch_exceptions=False)


def test_each_file_has_its_own_fate():
    files = shaders("crash", "junk", "half", "resize", "silent", "wrong", "right", "same")
    Path("bad.nir").write_text("// same")
    runs = api.check_against([*files, "bad.nir", "absent.nir"], "sh tool.sh {in} {out}", inputs=10)
    expected = [
        "crash.nir: failed: sh crashed",
        "junk.nir: failed: the result is neither SPIR-V nor NIR text",
        "half.nir: failed: the result cannot be read: half.nir (result):9",
        "resize.nir: failed: the result cannot be compared: resize.nir (result): its workgroup size",
        "silent.nir: failed: sh wrote nothing",
        "wrong.nir: no: at byte 0",
        "right.nir: yes: no difference found",
        "same.nir: yes: unchanged",
        "bad.nir: error: bad.nir: no NIR shader",
        "absent.nir: error: cannot read",
    ]
    assert [str(run)[: len(start)] for run, start in zip(runs, expected, strict=True)] == expected
    assert b"ior" in runs[5].result
    assert Path("wrong.nir").read_text() == f"{SUM}// wrong\n"  # the tool wrote over its input


def test_a_difference_is_saved_with_the_result_and_replays():
    result = nirsat("check", *shaders("crash", "wrong", "same"), *AGAINST, "-j1")
    assert result.exit_code == 1
    assert result.stdout.endswith("3 files: 1 no, 1 failed, 1 yes (1 unchanged)\n")
    replay = shlex.split(result.stdout.partition("replay it with: nirsat ")[2].partition("\n")[0])
    assert replay == ["run", "wrong.result.nir", "--case", "wrong.case.json"]
    assert nirsat(*replay).exit_code == 1
    assert nirsat("run", "wrong.nir", *replay[2:]).exit_code == 0


def test_workers_give_the_same_report():
    files = shaders("wrong", "crash", "right")
    one, two = (
        json.loads(nirsat("check", *files, *AGAINST, jobs, "--json").stdout) for jobs in ("-j1", "-j2")
    )
    assert [each | {"seconds": 0} for each in one] == [each | {"seconds": 0} for each in two]
    assert (two[0]["result"], two[0]["report"]["case"]) == ("wrong.result.nir", "wrong.case.json")


def test_a_tool_that_hangs_is_stopped():
    result = nirsat("check", *shaders("hang"), *AGAINST, "--timeout", "0.1")
    assert (result.exit_code, result.stdout) == (
        2,
        "hang.nir: failed: sh did not end within 0.1 seconds\n1 file: 1 failed\n",
    )


def test_names_and_messages_are_text_in_junit():
    odd = '<a> & "$(touch b)" {out}\x01.nir'
    shutil.copy(*shaders("same"), odd)
    nirsat("check", odd, *shaders("crash", "wrong"), *AGAINST, "-j1", "--junit", "j.xml")
    (suite,) = ElementTree.parse("j.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "1", "1", "0"]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        (odd.replace("\x01", "\ufffd"), "system-out"),
        ("crash.nir", "error"),
        ("wrong.nir", "failure"),
    ]
    assert suite[1][0].text.endswith("oh <no> \ufffd[0m")
    assert not Path("b").exists()


@needs_glslang
@needs_tool("spirv-opt")
def test_a_source_file_reaches_the_tool_as_spirv():
    Path("a.comp").write_text(
        "#version 450\nbuffer B { uint x; };\nvoid main() { uint y = x; x = y + 1 + 2; }\n"
    )
    (run,) = api.check_against("a.comp", "spirv-opt -O {in} -o {out}", inputs=10)
    assert (run.verdict, run.unchanged, run.report.accesses_run > 0) == ("yes", False, True)


@needs_clang
@needs_glslang
@needs_tool("spirv-opt")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cl", "kernel void a(global int *p) { *p += 1; }"),
        ("a.comp.hlsl", "RWStructuredBuffer<int> p; [numthreads(1, 1, 1)] void main() { p[0] += 1; }"),
    ],
)
def test_the_tool_gets_a_valid_module(name, text):
    Path(name).write_text(text)
    (run,) = api.check_against(name, "spirv-opt --compact-ids {in} -o {out}", inputs=10)
    assert (run.verdict, run.reason) == ("yes", "")


@needs_glslang
def test_a_difference_names_the_binding():
    text = "#version 450\nlayout(set = 1, binding = 3) buffer B { uint x; };\nvoid main() { x = N; }\n"
    Path("a.comp").write_text(text)
    a, b = (api.read("a.comp", defines={"N": n}) for n in (1, 2))
    assert "(set 1, binding 3), A writes 0x00000001" in str(api.check(a, b, inputs=2))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check same.nir --against 'cat {in}' --junit same.nir", "same.nir is one of the inputs"),
        ("check same.nir --against 'cat {in}' --junit no/j.xml", "there is no folder no"),
        ("check same.nir --against 'cat {in}' --layout tidy", "layout is one of"),
        ("check same.nir --against 'cat {in}' -O0", "-O0 does not go with --against"),
        ("check same.nir --against 'no-such-tool {in}'", "there is no such program"),
        ("check same.nir --against ''", "needs {in}"),
        ("check same.nir --junit j.xml", "--junit needs --against or --log"),
        ("check --log same.nir same.nir", "--log takes one file"),
        ("check --log same.nir", "no shader is dumped twice"),
        ("check same.nir --inputs many", "Invalid value for '--inputs'"),
        ("check same.nir --seed 1 --seed 2", "--seed takes one value"),
        ("check", "Missing argument"),
        ("info absent.nir", "cannot read absent.nir"),
        ("prove absent.rules", "cannot read absent.rules"),
        ("lower same.nir -t nowhere", "nowhere"),
    ],
)
def test_an_error_is_json_under_json(line, message):
    shaders("same")
    plain, as_json = (nirsat(*shlex.split(line), *more) for more in ([], ["--json"]))
    assert (plain.exit_code, plain.stdout, as_json.exit_code, as_json.stderr) == (2, "", 2, plain.stderr)
    assert message in json.loads(as_json.stdout)["error"]


def test_a_json_error_has_its_place():
    Path("a.nir").write_text("shader: MESA_SHADER_COMPUTE\nimpl main {\n    32 %0 = iadd %7, %7\n}\n")
    error = json.loads(nirsat("check", "a.nir", "--json").stdout)
    assert (error["file"], error["line"], error["column"]) == ("a.nir", 3, 5)
    assert error["error"].startswith(f"a.nir:3:5: {error['message']}\n")
