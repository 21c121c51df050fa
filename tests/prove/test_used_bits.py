"""Wrong uses of `used` are refuted or refused."""

import pytest
from support import ROOT

import nirsat

PROGRAM = ROOT / "rules" / "programs" / "bits.nir"


@pytest.mark.parametrize(
    "text",
    [
        "fact mine: used(a) in v @ iadd(a, b) = used(v)",  # forgets the carry
        "fact mine: used(a) in v @ ishr(a, #n) = used(v) << n where n < v.bits",  # forgets the sign
        "fact mine: used(a) in v @ umin(a, b) = used(v)",
        "rule mine: v @ iadd(a, #c) => a where used(v) & c == 0",
        "rule mine: v @ iand(a, #c) => a where used(v) & c != 0",
        "rule mine: iadd(a, #c) => a where used_once(a)",  # it only steers
    ],
)
def test_refuted(file_with, text):
    assert [proof.status for proof in nirsat.prove(file_with(text))] == ["refuted"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule mine: ishl(v @ iand(a, #c), n) => ishl(a, n) where used(v) == 0", "pattern's root"),
        ("def idle(v) = used(v) == 0 rule mine: v @ inot(a) => a where idle(v)", "in the rule itself"),
        ("fact mine: highest(v @ inot(a)) = used(v)", "only a rule about a pure value"),
        ("fact mine: used(inot(a)) = 0", "has the form"),
        ("fact mine: used(c) in v @ bcsel(c, a, a) = 0", "different names"),
        ("fact mine: used(a) in v @ iand(a, b) = used(v) & ~zeros(b)", "can only ask"),
        ("rule mine: inot(bits::used(a, 0)) => -1", "engine's own"),
    ],
)
def test_refused(file_with, text, message):
    with pytest.raises(nirsat.NirsatError, match=message):
        nirsat.prove(file_with(text))


def test_lowering_refuses_a_wrong_fact_that_had_a_hand(file_with):
    with pytest.raises(nirsat.WrongRule, match="mine"):
        nirsat.lower(PROGRAM, rules=file_with("fact mine: used(a) in v @ ishl(a, #n) = 1"))


def test_a_helper_named_used_is_the_users(file_with):
    rules = file_with("def used(n) = n == 24 rule mine: ishl(a, #n) => imul(a, 1 << 24) where used(n) for 32\n"
                      "example mine: ishl(x, 24) => imul(x, 1 << 24)")  # fmt: skip
    assert [bool(result) for result in nirsat.run_examples(rules=rules)] == [True]
