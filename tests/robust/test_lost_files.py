"""No command writes over an input, or over a file that the user did not name."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs_tool

import nirsat as api
from nirsat.engine.support.outputs import write_new

RULE = "rule swap: imul(a, 6) => imul(ishl(a, 1), 3)"
EXPLORE = "explore shader.nir --passes derefs+access --inputs 1 -j 1 -o out"


@pytest.fixture(autouse=True)
def more_inputs(folder):
    for name, text in {
        "mine.rules": RULE,
        "base/target.toml": 'description = "base"',
        "base/base.rules": RULE.replace("swap", "other"),
        "own/target.toml": 'extends = "../base"',
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("out").mkdir()


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(nirsat):
    """Gives the message of a command that must change nothing."""

    def run(words):
        before = everything()
        message = nirsat(words, 2).stderr
        assert everything() == before
        return message

    return run


@pytest.mark.parametrize("command", ["lower", "lower --emit svg", "lower --overwrite", "print"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "name", ["shader.nir", "own/../mine.rules", "own/target.toml", "base/target.toml", "base/base.rules"]
)
def test_an_input_is_refused_as_the_output(refused, command, link, name):
    if link:
        link(name, name := "alias")
    assert "is one of the inputs" in refused(f"{command} shader.nir --rules mine.rules -t own -o {name}")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_derived_name_that_leads_to_an_input(refused, link):
    link(Path("mine.rules").absolute(), "out/shader.nir")
    assert "(mine.rules)" in refused("lower kernel.nir shader.nir --rules mine.rules -o out --overwrite")


def test_an_input_that_the_batch_would_make(refused):
    assert "is one of the inputs" in refused("lower shader.nir out/shader.nir -o out")


def in_a_process(words, **streams):
    return subprocess.run([sys.executable, "-m", "nirsat", *words.split()], **streams).returncode


def test_the_file_behind_standard_input():
    before = everything()
    with Path("shader.nir").open() as given:
        assert in_a_process("lower - -o shader.nir", stdin=given) == 2
    assert everything() == before


def test_a_log_behind_standard_output_keeps_its_lines():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        assert in_a_process("print shader.nir -o /dev/stdout", stdout=log) == 0
    assert Path("log").read_text() == f"earlier\n{api.read('shader.nir')}"


@pytest.mark.parametrize("source", ["main.cl", "main.comp"])
@pytest.mark.parametrize("name", ["base/first.h", "base/second.h", "third.h"])
def test_an_included_file(refused, source, name):
    Path(source).write_text('#define HEADER "base/first.h"\n#include HEADER\n')
    Path("base/first.h").write_text('#include "second.h"\n#include "../base/first.h"\n')
    Path("base/second.h").write_text("#  include \\\n <third.h>\n")
    Path("third.h").write_text("// empty\n")
    assert "is one of the inputs" in refused(f"lower {source} -o {name}")


def test_a_named_file_is_replaced(nirsat):
    nirsat("lower shader.nir -o kernel.nir")
    assert Path("kernel.nir").read_text() == str(api.lower("shader.nir"))


@pytest.mark.parametrize(("options", "name"), [("", "shader.nir"), ("--emit egg", "shader.egg")])
def test_a_strangers_file_in_the_folder(nirsat, refused, options, name):
    Path("out", name).write_text("by hand")
    batch = f"lower kernel.nir shader.nir -o out {options}"
    assert f"would replace out/{name}" in refused(batch)
    nirsat(f"{batch} --overwrite")
    assert Path("out", name).read_text() != "by hand"


def test_a_batch_replaces_its_results_until_someone_edits_one(nirsat, refused):
    batch = "lower kernel.nir shader.nir -o out"
    nirsat(batch)
    shutil.copy("kernel.nir", "shader.nir")
    nirsat(batch)
    assert Path("out/shader.nir").read_text() == str(api.lower("kernel.nir"))
    with Path("out/shader.nir").open("a") as result:
        result.write("// a note\n")
    assert "would replace out/shader.nir" in refused(batch)


def test_the_same_batch_runs_again_without_the_cache(nirsat, monkeypatch):
    monkeypatch.setenv("NIRSAT_CACHE", "mine.rules/impossible")
    nirsat("lower kernel.nir shader.nir -o out")
    nirsat("lower kernel.nir shader.nir -o out")


def test_a_name_of_ours_is_one_that_is_free():
    Path("a.json").write_text("theirs")
    Path("a-2.json").symlink_to("nowhere")
    names = [write_new("a", "json", data).name for data in (b"first", b"second", b"first")]
    assert names == ["a-3.json", "a-4.json", "a-3.json"]
    assert [Path(name).read_text() for name in ("a.json", *names)] == ["theirs", "first", "second", "first"]


@pytest.mark.parametrize("restart", ["", "--restart"])
@pytest.mark.parametrize("name", ["results.csv", "experiment.json", "report.html", ".lock"])
def test_a_strangers_file_where_an_experiment_would_go(refused, name, restart):
    Path("out", name).write_text("{}")
    assert f"out/{name} is not what nirsat writes" in refused(f"{EXPLORE} {restart}")


def test_an_experiment_gives_up_only_its_own_files(nirsat, refused):
    nirsat(EXPLORE)
    Path("out/report.html").write_text("by hand")
    assert "--restart" in refused(EXPLORE)
    nirsat(f"{EXPLORE} --restart")
    Path("out/report.html").unlink()
    os.link("shader.nir", "out/report.html")
    assert "is one of the inputs" in refused(f"{EXPLORE} --restart")
    with pytest.raises(api.NirsatError, match="is one of the inputs"):
        api.explore("shader.nir", "out", restart=True)


def test_a_new_target_needs_an_empty_folder(refused):
    assert "is not empty" in refused("new own")


@needs_tool("glslangValidator")
@needs_tool("clang-15")
def test_a_folder_for_temporary_files_with_any_name():
    Path(scratch := os.fsdecode(b"caf\xe9")).mkdir()
    Path("a.comp").write_text("#version 450\nvoid main() {}\n", encoding="utf-8-sig")
    Path("b.cl").write_text("kernel void k(global int *p) { *p = 1; }")
    environment = os.environ | {"TMPDIR": str(Path(scratch).absolute())}
    assert in_a_process("lower a.comp b.cl kernel.nir -o out -j 2", env=environment) == 0
    assert Path("out/kernel.nir").read_text() == str(api.lower("kernel.nir"))
    assert not list(Path(scratch).iterdir())
