"""--passes, and the sharing of work between orders."""

from pathlib import Path

import pytest

import nirsat
from nirsat._shader import prepare
from nirsat.engine.explore import lab as lab_module
from nirsat.engine.explore.lab import Lab, digest_of
from nirsat.engine.explore.search import every_order
from nirsat.engine.lower.pass_lists import sets_in, split_passes

MESA = "legacy,modes,images,generic,derefs,access,io,arith,offsets"


def lowered(passes, **settings):
    return nirsat.lower("sum.nir", passes=passes, **settings)


def test_notation():
    assert split_passes(" a , b + c,( d, (e,f)* )*,,g*") == ("a", "b+c", "(d,(e,f)*)*", "g*")
    assert sets_in(*split_passes("mine (1)")) == ["mine (1)"]
    assert sets_in("((old) mine + a b, mine (1))*") == ["(old) mine", "a b", "mine (1)"]
    assert sets_in("(d,(e+x,f)*)*") == ["d", "e", "x", "f"]


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("(arith", "do not match"),
        ("arith)(", "do not match"),
        ("(arith)(io)", "--passes:1:8: this is not a pass"),
        ("*", "is not a pass"),
        ("arith**", "is not a pass"),
        ("io+(arith)", "--passes:1:4: this is not a pass"),
        ("io+", "is not a pass"),
        ("io+arit", "unknown pass"),
        ("(arit)*", "did you mean 'arith'"),
        ("(" * 1000, "nest at most"),
    ],
)
def test_mistakes_in_the_notation(passes, message):
    with pytest.raises(nirsat.NirsatError, match=message):
        lowered(passes)


def test_mesas_order_leaves_nothing_to_finish():
    setup, source = prepare("sum.nir", {"passes": MESA})
    assert "finish" not in [name for name, _ in setup.lowerer.lower(source).rounds]


def test_modes_only_runs_when_named_and_helps_only_before_generic():
    assert lowered("modes,generic").branches < lowered("generic,modes").branches
    assert lowered("generic").branches == lowered("arith").branches == lowered("generic,modes").branches


def scaled():
    """The kernel, with its sum multiplied by 4."""
    product = "32 %11 = load_const (0x4)\n32 %12 = imul %7, %11\n@store_deref (%10, %12)"
    return nirsat.parse(Path("sum.nir").read_text().replace("@store_deref (%10, %7)", product))


def test_finishing_does_not_optimise():
    assert "imul" not in str(nirsat.lower(scaled(), passes="modes,derefs,generic,access,arith"))
    assert "imul" in str(nirsat.lower(scaled(), passes="modes"))
    assert lowered("").branches == nirsat.lower("sum.nir", without="modes").branches


def test_derefs_gives_addresses_to_the_passes_after_it():
    assert str(lowered("modes,generic,derefs,access")) == str(lowered("modes,generic,derefs+access"))


def test_a_users_pass_takes_effect_although_it_costs_more(write):
    rules = write("dearer.rules", "rule doubled: imul(a, 4) => iadd(iadd(a, a), iadd(a, a)) for 32\n")
    saturated, forced = (nirsat.lower(scaled(), rules=rules, passes=p) for p in (None, "modes,dearer"))
    assert "ishl" in str(saturated)
    assert "ishl" not in str(forced)
    assert "imul" not in str(forced)
    assert nirsat.check(scaled(), forced, inputs=5)


def test_a_group_repeats_to_a_fixed_point(write):
    rules = [
        write("first.rules", "rule second_step: isub(a, ineg(b)) => iadd(a, b)\n"),
        write("second.rules", "rule first_step: imul(a, 4) => isub(imul(a, 3), ineg(a)) for 32\n"),
    ]
    once, twice, repeated = (
        str(nirsat.lower(scaled(), passes=passes, rules=rules))
        for passes in ("(first,second)", "first,second,first,second", "(first,second)*")
    )
    assert "isub" in once
    assert "isub" not in repeated
    assert repeated == twice


def test_a_group_that_never_settles_stops_with_a_warning(write):
    rules = [
        write("out.rules", "rule there: imul(a, 4) => imul(ineg(a), -4) for 32\n"),
        write("back.rules", "rule again: imul(a, -4) => imul(ineg(a), 4) for 32\n"),
    ]
    shader = nirsat.lower(scaled(), passes="(out,back)*", rules=rules)
    assert shader.warnings == ["(out,back)* still changes the program after 16 repeats"]
    assert str(shader).count("ineg") == 32


@pytest.mark.parametrize("kept", [512, 1])
def test_sharing_changes_no_result_and_saves_most_steps(monkeypatch, kept):
    monkeypatch.setattr(lab_module, "_KEPT", kept)
    passes = ("modes", "generic", "derefs+access", "widths")
    setup, source = prepare("sum.nir", {})
    steps, orders = [], list(every_order(passes))
    lab = Lab(setup.lowerer, source, steps.append, timed=False)
    shared = [lab.measure(order).digest for order in orders]
    assert len(set(shared)) > 2
    assert len(steps) == len(set(steps)) < len(orders) * (len(passes) + 1) / 2
    for order, digest in list(zip(orders, shared, strict=True))[:: 1 if kept > 1 else 5]:
        alone = setup.lowerer.start(source)
        for name in order:
            setup.lowerer.run_pass(alone, name)
        assert digest_of(setup.text(setup.lowerer.finish(alone, source).program)) == digest
