"""Rule files that are valid, or nearly, and unlike any that ship."""

from pathlib import Path

import pytest

HUGE = "9" * 40
SQUARE = "def f(x, n) = if n { f(x * x, n - 1) } else { x }\n"


def chain(start, step, length):
    return f"{{ let x = {start}; {f'let x = {step}; ' * length} x }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARE + "rule r: imul(a, 6) => imul(a, f(3, 40))", "more than 4,096 bits"),
        (SQUARE + "rule r: imul(a, #c) => imul(a, f(c, 40))", "more than 10,000 operators"),
        (f"rule r: imul(a, 6) => {chain('a', 'iadd(x, 1)', 151)}", "more than 150 levels deep"),
        (f"rule r: imul(a, #c) => {chain('c', 'x + c', 151)}", "more than 150 levels deep"),
        (f"rule r: imul(a, 6) => a: 32x{'9' * 5000}", "unexpected"),
        ("alu Const(a: I) -> I", "reserved"),
        ("alu phi(a: I) -> I", "reserved"),
    ],
    ids=["bits", "operators", "deep term", "deep number", "shape", "Const", "phi"],
)
def test_refused_with_a_place(nirsat, text, message):
    Path("own.rules").write_text(text)
    said = nirsat("lower shader.nir --rules own.rules", 2).stderr
    assert said.startswith("error: own.rules:")
    assert message in said
    assert len(said) < 1000


def test_at_the_limit_of_depth(nirsat):
    Path("own.rules").write_text(
        f"lower r: imul(a, #c) => ishl({chain('a', 'inot(x)', 149)}, {chain('c', 'x ^ c', 149)})"
    )
    assert "imul" not in nirsat("lower shader.nir -O0 --rules own.rules --no-prove").stdout


def test_an_index_too_large_for_the_graph_matches_nothing(nirsat):
    Path("own.rules").write_text(
        "intrinsic q(a: 32) -> 32 [i] pure = imul(a, 6)\n"
        "lower make: imul(a, 6) => q(a)\n"
        f"lower drop: q(a, i={HUGE}) => a\n"
    )
    assert "@q " in nirsat("lower shader.nir --rules own.rules").stdout


def test_an_operation_with_odd_names_is_read_back(nirsat):
    Path("own.rules").write_text(
        "alu sechsfaché(a: I) -> I = imul(a, 6)\n"
        "intrinsic 同(a: 32) -> 32 [Größe=1] pure = a\n"
        "lower r: imul(ü, 6) => 同(sechsfaché(ü))\n",
        encoding="utf-8",
    )
    lowered = nirsat("lower shader.nir --rules own.rules").stdout
    assert "Größe=1" in lowered
    assert nirsat("print - --rules own.rules", given=lowered).stdout == lowered


def test_a_bound_that_keeps_tightening_is_left_with_a_warning(nirsat):
    Path("own.rules").write_text(
        "fact sinking: highest(x @ imul(a, b)) = highest(x) - 1\n"
        "rule asks: x @ imul(a, b) => 0 where highest(x) == 0"
    )
    result = nirsat("lower shader.nir --rules own.rules --no-prove")
    assert "kept tightening; prove the rule sinking (own.rules:1)" in result.stderr


def test_another_analysis_that_keeps_changing_is_refused(nirsat):
    Path("own.rules").write_text("\nfact rising: is_constant(x @ imul(a, b)) = is_constant(x) + 1")
    said = nirsat("lower shader.nir --rules own.rules", 2).stderr
    assert said.startswith("error: own.rules:2:")
    assert "keeps changing, through the fact rising" in said


def test_a_fact_that_squares_its_finding_comes_to_an_end(nirsat):
    Path("own.rules").write_text(
        "fact soaring: lowest(x @ imul(a, b)) = lowest(x) * lowest(x) + 2\n"
        "lower asks: x @ imul(a, b) => ixor(a, b) where lowest(x) >> 64 > 0, lowest(x) >> 128 >> 128 == 0"
    )
    assert "ixor" in nirsat("lower shader.nir -O0 --rules own.rules --no-prove").stdout
