"""Objectives, baselines and splits in whole experiments, and experiments that were stored."""

import csv
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from small_programs import kernel

import nirsat
from nirsat._planning import subjects_of
from nirsat._shader import prepare
from nirsat.engine.ir.pressure import most_live

QUICK = {"inputs": 4, "jobs": 1}
VERSION_1 = Path(__file__).parent / "version_1"  # as the first release wrote it


def registers(*lines):
    """`<a` loads %a from a constant address, and `>a` stores it."""
    forms = {
        "<": "32 %{} = @load_global (%at) (align_mul=4)",
        ">": "@store_global (%{}, %at) (wrmask=x, align_mul=4)",
    }
    body = (forms[line[0]].format(line[1:]) if line[0] in forms else line for line in lines)
    text = kernel("\n".join(("64 %at = load_const (0x100)", *body)))
    setup, source = prepare(nirsat.parse(text), {"optimise": False})
    return most_live(setup.lowerer.lower(source).program)


def test_registers_are_the_most_live_words():
    assert registers("<a", ">a", "<b", ">b") == 1
    assert registers("<a", "<b", "<c", ">a", ">b", ">c") == 3
    assert (
        registers(
            "<a", "64 %w = u2u64 %a", "64 %x = imul %w, %w", "64 %y = udiv %x, %w", "32 %z = u2u32 %y", ">z"
        )
        == 4
    )
    assert registers("32x4 %v = @load_global (%at) (align_mul=16)", "32 %s = iadd %v.x, %v.w", ">s") == 2
    # %a is needed again in the next trip, so it is live beside %b and %c.
    assert registers("<a", "loop {", ">a", "<b", "<c", "1 %p = ult %b, %c", "if %p {", "break", "}", "}") == 3


def test_searches_at_equal_budgets_with_a_split_and_baselines(cli):
    shutil.copy("sum.nir", "twin.nir")
    arguments = (
        *("explore", "sum.nir", "twin.nir", "-o", "out", "--inputs", 4, "-j", 1, "--split", 0.5),
        *("--passes", "modes,generic,merge", "--length", 3, "--search", "random,greedy,climb", "--runs", 9),
        *("--seeds", 2, "--objective", "branches,registers", "--against", "-O0", "--against", "cat {in}"),
    )
    rows = json.loads(cli(*arguments, "--json").stdout)
    train, test = ([row for row in rows if row["split"] == part] for part in ("train", "test"))
    counts = Counter((row["search"], row["seed"]) for row in train)
    assert [counts[trial] for trial in (("random", 0), ("random", 1), ("greedy", None), ("climb", 1))] == [
        9
    ] * 4
    assert {row["search"] for row in test} == {"", "random", "finalist"}
    best = min(row["branches"] for row in train if row["search"] == "climb")
    assert min(row["branches"] for row in test if row["search"] == "finalist") <= best
    assert all("merge" in row["order"] or row["order"].startswith("number,") for row in rows if row["search"])
    unoptimised = nirsat.lower("sum.nir", optimise=False).instructions
    assert {row["instructions"] for row in rows if row["order"] in ("-O0", "cat {in}")} == {unoptimised}

    before, resumed = Path("out/results.csv").read_bytes(), cli(*arguments).stdout
    assert "best on 1 training program gives 1 test program" in resumed
    assert Path("out/results.csv").read_bytes() == before
    report = Path("out/report.html").read_text()
    assert re.findall(r'<img id="(\w+)"', report)[:2] == ["split", "searches"]
    assert "trade-off between branches and registers" in report
    assert "rule's worth" not in report


def test_the_terminal_the_table_and_the_report_agree(cli):
    tools = ("--against", "sed s/iadd/isub/ {in}", "--against", "false {in}")
    told = cli(
        "explore", "sum.nir", *tools, "--leave-out", "sets", "-o", "out", "--inputs", 4, "-j", 1, status=1
    )
    with Path("out/results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["equivalent"] for row in rows if row["stopped"] == "refused"} == {""}
    report = Path("out/report.html").read_text()
    for phrase in ("1 run gave a program that differs from its source", "1 run could not be lowered"):
        assert phrase in told.stderr
        assert phrase in report
    assert "false failed with status 1" in told.stderr
    assert "gave a program whose check is undecided" not in told.stderr + report


def test_ptxas_counts_registers_and_instructions():
    (row,) = nirsat.explore("sum.nir", passes="", target="ptx", objective="sass", **QUICK)
    assert 4 <= row["ptxas_registers"] <= 32
    assert row["instructions"] / 2 < row["sass"] < 100


def test_a_result_without_a_value_is_told(cli, write):
    write("endless.nir", kernel("loop {\n}"))
    arguments = ("--passes", "", "--objective", "executed", "--inputs", 1, "-o", "out")
    phrase = "1 run gave no value for executed instructions"
    assert phrase in cli("explore", "endless.nir", *arguments, status=3).stderr
    assert phrase in Path("out/report.html").read_text()


def test_a_folder_of_the_first_release_opens_whole(cli):
    shutil.copytree(VERSION_1, "old")
    with Path("old/results.csv").open(newline="") as file:
        written = list(csv.DictReader(file))
    rows = nirsat.explore("old")
    assert len(rows) == len(written) == 22
    for row, cells in zip(rows, written, strict=True):
        cells["equivalent"] *= bool(cells["result"])
        assert {name: "" if row[name] is None else str(row[name]) for name in cells} == cells
    told = cli("explore", "old", "-o", "new", status=2)  # it has a file that could not be read
    assert re.search(r"worst order +16 instructions +\+23.1% +generic,", told.stdout)
    assert re.search(r"named order +16 instructions +\+23.1% +generic\n", told.stdout)
    assert re.search(r"without a rule or set +\+3 instructions +modes", told.stdout)
    assert Path("new/report.html").read_text() == Path("old/report.html").read_text()
    assert Path("old/results.csv").read_bytes() == (VERSION_1 / "results.csv").read_bytes()

    again = ("explore", "sum.nir", "--passes", "", "--inputs", 2, "-o", "old")
    assert "--restart" in cli(*again, status=2).stderr
    cli(*again, "--restart")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 9', "a newer nirsat"),
        ('"method"', '"m"', "cannot read the experiment"),
    ],
)
def test_a_folder_that_cannot_be_read(cli, write, old, new, message):
    shutil.copytree(VERSION_1, "old")
    write("old/experiment.json", (VERSION_1 / "experiment.json").read_text().replace(old, new))
    assert message in cli("explore", "old", status=2).stderr


def test_a_rules_tolerance_is_no_difference(write):
    body = "32 %a = u2f32 %1\n32 %b = fsqrt %a\n@store_global (%b, %0) (wrmask=x, align_mul=4)"
    write("root.nir", kernel(body, 64, 32))
    for factor, verdict in ("1.0000002", "true"), ("1.001", "false"):
        write("near.rules", f"def ulp_tolerance = 8\nlower near: fsqrt(a) => fmul(fpow(a, 0.5), {factor})")
        (row,) = nirsat.explore("root.nir", passes=[], rules="near.rules", **QUICK)
        assert row["equivalent"] == verdict


def test_one_program_with_two_case_files_counts_twice(write):
    for name in "few", "many":
        write(f"{name}.json", json.dumps({"cases": [{"id": name, "groups": [1], "args": []}]}))
    programs = [("sum.nir", {"case": name}) for name in ("few.json", "many.json", "few.json")]
    assert [each.cases[0].id for each in subjects_of(programs, {})] == ["few", "many"]
