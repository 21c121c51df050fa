"""`nirsat lower` on several files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from flow_programs import program, tangle
from support import ROOT

import nirsat
from nirsat.cli import commands

FIRST, SECOND = program("out[$0] = $1"), program("out[$0] = $2")
BAD = FIRST.replace("@store_deref", "@store_deref (")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sub").mkdir()
    for name, text in {"a.nir": FIRST, "b.nir": SECOND, "sub/a.nir": SECOND, "bad.nir": BAD}.items():
        Path(name).write_text(text, encoding="utf-8")


def lower(arguments):
    return CliRunner().invoke(commands, ["lower", *arguments.split()], catch_exceptions=False)


def in_a_process(arguments, **environment):
    command = [sys.executable, "-m", "nirsat", "lower", *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300, check=False
    )


def written(folder="out"):
    return {path.name: path.read_text(encoding="utf-8") for path in Path(folder).iterdir()}


def lowering(path):
    return str(nirsat.lower(path))


def test_a_bad_file_does_not_stop_the_others():
    result = lower("a.nir bad.nir missing.nir b.nir -o out")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "bad.nir:" in result.stderr and "missing.nir" in result.stderr
    assert written() == {"a.nir": lowering("a.nir"), "b.nir": lowering("b.nir")}


def test_inputs_with_one_stem_both_arrive():
    Path("a-2.nir").write_text(program("out[$0] = $3"), encoding="utf-8")
    result = lower("a.nir sub/a.nir a-2.nir -o out")
    assert result.exit_code == 0
    assert "sub/a.nir shares its stem" in result.stderr
    assert written() == {
        "a.nir": lowering("a.nir"),
        "a-3.nir": lowering("sub/a.nir"),
        "a-2.nir": lowering("a-2.nir"),
    }


def test_an_input_is_not_overwritten():
    result = lower("a.nir b.nir -o .")
    assert (result.exit_code, Path("a.nir").read_text(encoding="utf-8")) == (2, FIRST)
    assert "one of the inputs" in result.stderr


@pytest.mark.parametrize("arguments", ["a.nir b.nir", "a.nir b.nir -o bad.nir", "a.nir -o nowhere/a.nir"])
def test_nowhere_to_write(arguments):
    result = lower(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert Path("bad.nir").read_text(encoding="utf-8") == BAD


def test_json_has_an_entry_for_each_file_in_order():
    result = lower("a.nir bad.nir b.nir -o out --json")
    first, bad, second = json.loads(result.stdout)
    assert (first["output"], second["output"]) == ("out/a.nir", "out/b.nir")
    assert first["instructions"] == nirsat.lower("a.nir").instructions
    assert bad.keys() == {"file", "error"} and bad["error"].startswith("bad.nir:")


def test_json_holds_the_text_if_it_has_nowhere_to_go():
    (report,) = json.loads(lower("a.nir --json").stdout)
    assert report["text"] == lowering("a.nir")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("bad.nir", 2), ("a.nir --without access", 2), ("a.nir --rules wrong.rules --check", 1)],
)
def test_a_failure_leaves_the_earlier_output_whole(arguments, status):
    Path("wrong.rules").write_text("lower lose: store_ssbo(...) => {}", encoding="utf-8")
    Path("out").mkdir()
    Path("out/result.nir").write_text("earlier", encoding="utf-8")
    assert lower(f"{arguments} -o out/result.nir").exit_code == status
    assert written() == {"result.nir": "earlier"}


def test_an_output_that_cannot_be_replaced_leaves_nothing_behind():
    Path("out/a.nir").mkdir(parents=True)
    result = lower("a.nir b.nir -o out")
    assert result.exit_code == 2
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.nir", "b.nir"]


def test_jobs_and_hash_seeds_change_nothing():
    names = [str(ROOT / "examples" / "generic_sum.nir"), "bad.nir"]
    for seed in (3, 5):
        names.append(f"tangle{seed}.nir")
        Path(names[-1]).write_text(tangle(seed), encoding="utf-8")
    one = in_a_process([*names, "-o", "one", "--json"], PYTHONHASHSEED="1")
    two = in_a_process([*names, "-o", "two", "--json", "-j", "2"], PYTHONHASHSEED="2")
    assert (one.returncode, two.returncode) == (2, 2)
    assert (one.stdout.replace('"one/', '"two/'), one.stderr) == (two.stdout, two.stderr)
    assert len(written("one")) == 3
    assert written("one") == written("two")


def test_a_worker_that_starts_afresh_still_names_the_options_to_replay_with():
    Path("wrong.rules").write_text("lower lose: store_ssbo(...) => {}", encoding="utf-8")
    words = "lower a.nir b.nir -o out -j 2 --check --rules wrong.rules"
    done = subprocess.run([sys.executable, "-m", "nirsat", *words.split()], capture_output=True, text=True)
    assert done.returncode == 1
    assert "nirsat run a.nir --case a.case.json -t nir --rules wrong.rules" in done.stderr


def test_a_panic_of_egglog_over_an_earlier_programs_rows_is_survived():
    """The search for the rule at fault lowers this program many times in one instance, and 13.2 trips."""
    rules = (
        "lower careless: ixor(a, b) => ior(a, b) lower hidden: umax(a, a) => 7 lower also: isub(a, a) => 7"
    )
    Path("wrong.rules").write_text(rules, encoding="utf-8")
    assert "the rule at fault: also" in str(
        nirsat.check(ROOT / "tests/engine/stale_row.nir", rules="wrong.rules")
    )
