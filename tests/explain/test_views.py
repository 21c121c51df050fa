"""--explain, --stats, --emit, and rules that never end."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from egglog.bindings import EggSmolError, EGraph
from spirv_modules import needs_glslang
from support import ROOT

import nirsat
from nirsat.cli import commands

EXAMPLE = ROOT / "examples/generic_sum.nir"
SVG = "{http://www.w3.org/2000/svg}"
GROW = "grow: iadd(a, b) => iadd(iadd(a, 1), isub(b, 1))"


def run_egglog(text):
    graph = EGraph()
    for line in text.splitlines():  # 13.2 parses a long text slowly
        graph.run_program(*graph.parse_program(line))


def test_explaining_changes_only_comments_and_reads_back():
    explained, plain = str(nirsat.trace(EXAMPLE)), str(nirsat.lower(EXAMPLE))
    assert re.sub(r"  // line .*", "", explained) == plain
    assert nirsat.parse(explained).instructions == nirsat.lower(EXAMPLE).instructions
    for line in explained.splitlines():
        assert "// line" in line or "load_const" in line or not re.search(r"%\d+ = |@\w", line)


def test_an_instruction_keeps_its_rules_through_later_rounds(given):
    settings = given(
        "lower first: imul(a, 6) => isub(ishl(a, 3), ishl(a, 1))\nrule second: fmul(a, 2.0) => fadd(a, a)",
        "[costs]\nfmul = 2",
    )
    text = str(nirsat.trace("a.nir", **settings))
    assert re.search(r"isub .*// line 13: first$", text, re.MULTILINE)
    assert re.search(r"fadd .*// line 16: second$", text, re.MULTILINE)
    assert re.search(r"ixor .*// line 14$", text, re.MULTILINE)


def test_stats_count_matches_and_new_nodes(given):
    given("rule r: imul(a, 6) => isub(ishl(a, 9), imul(a, 506))")
    result = CliRunner().invoke(commands, ["lower", "a.nir", "--rules", "mine.rules", "--stats", "--json"])
    [last] = [each for each in json.loads(result.stdout)[0]["stats"] if each["round"] == "optimise"]
    [mine] = [rule for rule in last["rules"] if rule["rule"] == "r"]
    assert (last["stopped"], mine["new_nodes"]) == ("saturated", 5)
    assert mine["matches"] >= 1
    assert mine["seconds"] > 0


def test_egglog_runs_the_program_and_needs_its_rules():
    program = nirsat.trace(EXAMPLE).egg()
    run_egglog(program)
    with pytest.raises(EggSmolError, match="Check failed"):
        run_egglog(re.sub(r"\(run stage.*", "", program))


def test_the_picture_marks_what_was_extracted(given):
    trace = nirsat.trace("a.nir", **given("rule r: imul(a, 6) => isub(ishl(a, 3), ishl(a, 1))"))
    texts = list(ElementTree.fromstring(trace.svg("%3")).iter(f"{SVG}text"))
    chosen = [text.text for text in texts if text.get("class") == "chosen"]
    assert "imul(%1, 6)" in chosen
    assert any(text.text.startswith("isub(") and text.text not in chosen for text in texts)
    assert not any("ixor" in text.text for text in texts)
    assert trace.svg(13) == trace.svg("%3") == trace.svg("%3")._repr_svg_()
    with pytest.raises(nirsat.NirsatError, match="unknown value '%33'"):
        trace.svg("%33")


def test_a_file_name_stays_text(given):
    name = "<script>&\n(panic).nir"
    trace = nirsat.trace(nirsat.parse(Path("a.nir").read_text(), name))
    assert "<script>&" in next(ElementTree.fromstring(trace._repr_svg_()).iter(f"{SVG}text")).text
    run_egglog(trace.egg())
    assert "&amp;x" in nirsat.read("a.nir")._repr_html_()


@pytest.mark.parametrize(
    ("rules", "ending"),
    [
        (f"rule {GROW}", "the rule grow (mine.rules:1) grew the graph most"),
        (f"lower {GROW}", "without the rule grow (mine.rules:1), which kept growing the graph"),
        (
            "lower grow: store_global(v, p, ...) => store_global(inot(inot(v)), p, ...)",
            "without the rule grow (mine.rules:1), which kept growing the graph",
        ),
    ],
)
def test_a_rule_that_never_ends_is_named_and_the_program_is_right(given, rules, ending):
    settings = given(rules)
    lowered = nirsat.lower("a.nir", **settings)
    assert [warning[-len(ending) :] for warning in lowered.warnings] == [ending]
    assert lowered.instructions <= nirsat.lower("a.nir").instructions
    assert nirsat.check("a.nir", lowered, inputs=20)


def test_associativity_is_stopped_before_its_worst_step(given):
    sums = "".join(f"    32 %{k + 1} = iadd %{k}, %{k - 90}\n" for k in range(199, 229))
    terms = "".join(f"    32 %{k + 1} = bitfield_reverse %{k}\n" for k in range(108, 199))
    first = "    32 %108 = mov %1\n"
    text = (
        Path("a.nir")
        .read_text()
        .replace("    32  %3 = imul %1,", f"{first}{terms}{sums}    32  %3 = imul %229,")
    )
    settings = given("lower grow: iadd(iadd(a, b), c) => iadd(a, iadd(b, c))")
    given_up, *_ = nirsat.trace(nirsat.parse(text), **settings).stats
    assert given_up.round == "lower (given up)"
    assert given_up.nodes < 80_000


def test_the_rule_that_a_runaway_feeds_is_kept(given):
    settings = given(
        "lower fed: inot(a) => isub(-1, a)\nlower grow: ixor(a, b) => inot(ixor(inot(a), b))\n"
        "lower mine: imul(a, 6) => imul(ineg(a), -6)"
    )
    trace = nirsat.trace("a.nir", **settings)
    [warning] = trace.shader.warnings
    assert "without the rule grow (" in warning
    assert "line 13: mine" in str(trace)
    assert (trace.stats[0].round, trace.stats[0].stopped) == ("lower (given up)", "iterations")


def test_a_runaway_that_the_target_needs_is_an_error(given):
    settings = given("lower r: ixor(a, b) => inot(ixor(inot(a), b))", 'illegal = ["ixor"]')
    with pytest.raises(
        nirsat.NirsatError, match=r"cannot lower ixor.*the rule r \(mine.rules:1\) would not end"
    ):
        nirsat.lower("a.nir", **settings)


@needs_glslang
def test_lines_of_printed_text_are_not_taken_for_the_sources():
    path = ROOT / "examples/histogram.comp"
    line = int(re.search(r"@barrier .*// printed line (\d+)", str(nirsat.trace(path)))[1])
    assert "@barrier" in str(nirsat.read(path)).splitlines()[line - 1]
