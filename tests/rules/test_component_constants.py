"""`#[c]` matches a constant whose components may differ."""

import pytest
from small_programs import compute

import nirsat

SHIFTS = "lower r: udiv(a, #[c]) => ushr(a, log2(c)) where pow2(c) for 8"


def dividing(*divisors):
    numbers = ", ".join(f"{n:#04x}" for n in divisors)
    body = (
        f"%1 = in[%zero]\n8x4 %2 = unpack_32_4x8 %1\n8x4 %3 = load_const ({numbers})\n8x4 %4 = udiv %2, %3\n"
    )
    return nirsat.parse(compute(f"{body}32 %5 = pack_32_4x8 %4\nout[%id] = %5"), "a.nir")


@pytest.mark.parametrize(
    ("divisors", "counts"), [((2, 4, 8, 16), "(0x01, 0x02, 0x03, 0x04)"), ((4, 4, 4, 4), "0x02")]
)
def test_arithmetic_goes_component_by_component(file_with, divisors, counts):
    text = str(nirsat.lower(dividing(*divisors), rules=file_with(SHIFTS), prove=False))
    assert "udiv" not in text
    assert counts in text.replace("0x000000", "0x")


def test_a_guard_must_hold_in_every_component(file_with):
    (report,) = nirsat.trace(dividing(2, 4, 6, 16), rules=file_with(SHIFTS)).why("r")
    assert not report.fired
    assert "c = (2, 4, 6, 16)" in str(report)


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("iadd(iadd(a, #[b]), #[c]): 8x2 => iadd(a, b + c)", "proved"),
        ("iadd(a, #[c]): 8x2 => iadd(a, [c.x, c.y])", "proved"),
        ("iadd(a, #[c]): 8x2 => iadd(a, [c.y, c.x])", "refuted"),
        ("iand(a, #[c]): 8x3 => a where c.x == 255", "refuted"),
    ],
)
def test_the_prover_sees_each_component(file_with, rule, status):
    assert [proof.status for proof in nirsat.prove(file_with(f"rule r: {rule}"))] == [status]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule r: iadd(#[c], c) => c * 2", "only once"),
        ("rule r: imul(a, #[c]) => if c == 1 { a } else { imul(a, c) }", "only choose between numbers"),
        ("fact r: highest(umin(a, #[c])) = c", "must be one number"),
        ("lower r: store_shared(#[c], p, ...) => store_shared(c, p, base=c, ...)", "must be one number"),
    ],
)
def test_what_needs_one_number_is_refused(file_with, text, message):
    with pytest.raises(nirsat.NirsatError, match=message):
        nirsat.prove(file_with(text))
