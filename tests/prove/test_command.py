"""`nirsat prove`: its reports, exit statuses and cache."""

import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import ROOT

from nirsat.cli import commands
from nirsat.engine.language.vocabulary import STAGES
from nirsat.engine.prove import prover

RIGHT = "rule right: iadd(a, 0) => a\n"
WRONG = "rule wrong: isub(0, a) => a\n"
OPEN = "intrinsic mine() -> 32 pure\nrule open: mine() => 0\n"
NEVER = "rule never: iand(a, #c) => a where highest(a) < lowest(a)\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nirsat.engine.prove.verdicts.cached", lambda topic, key, compute: compute())

    def invoke(text, *arguments):
        (tmp_path / "a.rules").write_text(text, encoding="utf-8")
        return CliRunner().invoke(commands, ["prove", *(arguments or ["a.rules"])], catch_exceptions=False)

    return invoke


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (RIGHT, 0),
        ("", 0),
        (RIGHT + WRONG, 1),
        (WRONG + OPEN, 1),
        (NEVER, 2),
        ("rule x", 2),
        (RIGHT + OPEN, 3),
    ],
)
def test_exit_status(run, text, status):
    assert run(text).exit_code == status


def test_json(run):
    report = json.loads(run(RIGHT + WRONG + OPEN, "a.rules", "--json").stdout)
    assert [(entry["rule"], entry["status"], entry["line"]) for entry in report] == [
        ("right", "proved", 1),
        ("wrong", "refuted", 2),
        ("open", "unchecked", 4),
    ]
    assert report[1]["sides"].keys() == {"left", "right"}


def test_jobs_give_the_same_report(run):
    assert run(RIGHT + WRONG, "a.rules", "-v", "-j", "2").stdout == run(RIGHT + WRONG, "a.rules", "-v").stdout


def test_bad_arguments(run):
    assert "cannot read missing.rules" in run(RIGHT, "missing.rules").stderr
    assert "did you mean 'right'" in run(RIGHT, "a.rules", "--only", "rigt").stderr
    assert run(RIGHT, "a.rules", "--effort", "nan").exit_code == 2


def test_a_target_folder_and_a_file_in_it(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "target.toml").write_text('optimise = ["b"]\n')
    (tmp_path / "mine" / "a.rules").write_text("alu same(a: I) -> I = a\n" + RIGHT)
    (tmp_path / "mine" / "b.rules").write_text("rule idle: same(a) => a\n")
    assert run("", "-t", "mine").stdout == "2 rules: 2 proved\n"
    assert run("", "mine/b.rules").stdout == "1 rule: 1 proved\n"
    assert run("rule more: same(a) => 0", "--rules", "a.rules", "-t", "mine").stdout.endswith(
        "2 proved, 1 refuted\n"
    )


def test_a_rule_that_a_later_file_replaces_is_proved_too(run, tmp_path):
    (tmp_path / "b.rules").write_text(RIGHT.replace("right", "wrong"))
    assert run(WRONG, "a.rules", "b.rules").stdout.endswith("2 rules: 1 proved, 1 refuted\n")


def test_a_shipped_file_by_its_path(run):
    assert (
        run("", str(ROOT / "rules/optimise/tidy.rules"), "--only", "add_zero").stdout == "1 rule: 1 proved\n"
    )


@pytest.fixture
def proved(run, monkeypatch):
    """Turns on a cache that starts empty. Gives the names of the rules that reach the prover."""
    names, prove_rule, kept = [], prover.prove_rule, {}
    monkeypatch.setattr(prover, "prove_rule", lambda task: names.append(task.rule.name) or prove_rule(task))
    monkeypatch.setattr(
        "nirsat.engine.prove.verdicts.cached",
        lambda topic, key, compute: kept.get(key) or kept.setdefault(key, compute()),
    )
    return names


def test_only_what_an_edit_reaches_is_proved_again(run, proved):
    text = (
        "def zero = 0\ndef nothing = zero\nalu same(a: I) -> I = a\n"
        "rule helper: iadd(a, 0) => iadd(a, nothing)\nrule meaning: same(a) => a\n"
        + WRONG
        + "def apply(f, a) = f(a)\nrule passed: iadd(a, 0) => apply(same, a)\n"
    )

    def again(text):
        proved.clear()
        return run(text).stdout, proved

    assert again(text)[1] == ["helper", "meaning", "wrong", "passed"]
    report, redone = again("// moved\n" + text.replace(" => ", "  =>  "))
    assert (redone, report.split()[0]) == ([], "a.rules:7:")
    assert again(text.replace("zero = 0", "zero = 1"))[1] == ["helper"]
    assert again(text.replace("I = a", "I = ineg(a)"))[1] == ["meaning", "passed"]
    assert again(text.replace("isub(0, a)", "isub(a, 0)")) == ("4 rules: 4 proved\n", ["wrong"])


BY_KIND = """
def flat(a) = a
def based(a) = a
def bounded(a) = a
def indexed(a) = a
def tagged(a) = a
def opaque(a) = a
lower r: store_deref(d, v: 32x1, ...) => store_deref(d, apply(d.format.kind, v), ...) where d.modes == shared
"""
BY_STAGE = "".join(f"def {stage}(a) = a\n" for stage in STAGES if stage != "VERTEX")


@pytest.mark.usefixtures("proved")
@pytest.mark.parametrize(
    ("helper", "rule"),
    [
        ("offset", BY_KIND),
        ("VERTEX", BY_STAGE + "rule r: iadd(a, 0) => apply(shader.stage, a)"),
        ("bindless", "rule r: iadd(a, 0) => apply(shader.images, a)\ndef index(a) = a"),
        ("bindless", "for s in s { rule r: iadd(a, 0) => apply(shader.image{s}, a) }\ndef index(a) = a"),
        ("keep", 'alu mine(a: I) -> I [how="keep"] = apply(how, a)\nrule r: iadd(a, 0) => mine(a)'),
    ],
    ids=["kind", "stage", "images", "family", "index"],
)
def test_an_edit_to_a_helper_that_is_called_through_a_value_is_noticed(run, helper, rule):
    text = f"def apply(f, a) = f(a)\ndef {helper}(a) = a\n{rule}\n"
    assert run(text).output == "1 rule: 1 proved\n"
    assert run(text.replace(f"{helper}(a) = a", f"{helper}(a) = ineg(a)")).stdout.endswith("1 refuted\n")


@pytest.mark.usefixtures("proved")
def test_an_edit_to_the_guard_of_a_parameter_is_noticed(run):
    text = "param k = 0 in 0, 1\nparam n = 0 where k < 1\nrule r: iadd(a, 0) => iadd(a, k)\n"
    assert [run(each).exit_code for each in (text, text.replace("< 1", "< 2"))] == [0, 1]


INTERRUPTED = """
import os, signal, z3
from nirsat.cli import main

def check(self, check=z3.Solver.check):
    os.kill(os.getpid(), signal.SIGINT)
    return check(self)

z3.Solver.check = check
main()
"""


def test_an_interrupt_stops_a_busy_solver(tmp_path):
    """Without the interrupt, this query would run for many minutes."""
    (tmp_path / "a.rules").write_text("rule r: fmul(fadd(a, a), b) => fmul(a, fadd(b, b)) for 64")
    ended = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, "prove", tmp_path / "a.rules", "--effort", "500"],
        capture_output=True,
        timeout=60,
        check=False,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (ended.returncode, ended.stderr) == (130, b"")
