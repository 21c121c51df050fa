"""A user's `lower` rule wins over the shipped rule that matches the same instruction."""

import pytest
from small_programs import compute

import nirsat

PROGRAM = compute("%1 = in[%zero]\nout[%id] = %1")
COSTLY = "ineg(ineg(load_ssbo(d.format.index(addr(d)), d.format.offset(addr(d)))))"
MINE = f"lower mine: load_deref(d): 32x1 => {COSTLY} where d.modes == ssbo"


@pytest.fixture
def settings(tmp_path):
    def given(text):
        (tmp_path / "mine.rules").write_text(text)
        return {"rules": tmp_path / "mine.rules", "optimise": False}

    return given


def test_it_wins_whatever_it_costs_and_says_so(settings):
    trace = nirsat.trace(nirsat.parse(PROGRAM, "a.nir"), **settings(MINE))
    (mine,) = trace.why("mine")
    shipped = mine.sites[0].explanation.rpartition("it wins over the shipped ")[2]
    assert mine.extracted == 1
    assert "your lower rule mine matches this too, and wins" in str(trace.why(shipped)[0])
    assert f"mine (in place of {shipped})" in str(trace.shader)


def test_a_plain_rule_still_goes_by_cost(settings):
    assert "ineg" not in str(
        nirsat.lower(nirsat.parse(PROGRAM), prove=False, **settings(MINE.replace("lower", "rule")))
    )


def test_the_shipped_rule_takes_what_the_guard_leaves_and_what_the_rule_makes(settings):
    rule = (
        "lower once mine: store_deref(d, v, ...) => store_deref(d, ineg(ineg(v)), ...) where d.modes == ssbo"
    )
    text = str(nirsat.lower(nirsat.parse(PROGRAM), **settings(rule)))
    assert (text.count("ineg"), text.count("@store_ssbo"), text.count("@load_ssbo")) == (2, 1, 1)


def test_it_wins_over_an_early_rule(settings):
    program = nirsat.parse(compute("%1 = in[%zero]\n32 %2 = cl::uabs_diff %1, %id\nout[%id] = %2"))
    rule = "lower mine: cl::uabs_diff(a, b) => ineg(ineg(meaning(cl::uabs_diff(a, b))))"
    assert str(nirsat.lower(program, **settings(rule))).count("ineg") == 2
