"""A rule that assumes something of floats is proved under just that, and fires only where that is allowed."""

import re

import nir_text
import pytest
from small_programs import compute

import nirsat

FUSE = "fadd(fmul(a, b), c) => ffma(a, b, c)"
FACTOR = "fadd(fmul(a, b), fmul(a, c)) => fmul(a, fadd(b, c))"


@pytest.fixture
def rule_file(tmp_path):
    def write(text):
        (path := tmp_path / "mine.rules").write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("rewrite", "words"),
    [
        ("fmul(a, 0.0) => 0.0", ["no_nan", "no_signed_zero"]),
        ("fmin(a, 0x7c00) => fmin(a, 0x7bff)", ["no_inf"]),
        ("inot(flt(a: 16, b)) => fge(a, b)", ["no_nan"]),
        (FUSE, ["contract"]),
        ("fdiv(a, #c) => fmul(a, frcp(c))", ["reciprocal"]),
        (FACTOR, ["reassociate", "no_nan", "no_signed_zero"]),
    ],
)
def test_each_assumption_is_needed(rule_file, rewrite, words):
    widths = "" if "flt" in rewrite else "for 16"
    choices = [words, *([word for word in words if word != missing] for missing in words)]
    clauses = (f"assuming {', '.join(chosen)}" if chosen else "" for chosen in choices)
    text = "\n".join(f"rule r{k}: {rewrite} {clause} {widths}" for k, clause in enumerate(clauses))
    statuses = [proof.status for proof in nirsat.prove(rule_file(text), jobs=1)]
    assert statuses == ["proved", *["refuted"] * len(words)]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("fadd(fadd(a, b), c) => fadd(a, fadd(b, c)) assuming contract for 16", "refuted"),
        ("fadd(a, b) => f2f32(f2f16(fadd(a, b))) assuming contract for 32", "refuted"),
        ("fadd(a, b) => f2f32(f2f16(fadd(a, b))) assuming reassociate for 32", "unchecked"),
        ("fmul(fmul(a, #b), #c) => fmul(a, fadd(b, c)) where b == 0x4580 assuming reassociate for 16", "refuted"),
        ("bcsel(ult(0x7c00, a), 0.0, fneg(a)) => fneg(a) where highest(a) < 0x8000 assuming no_nan for 16", "refuted"),
        ("fadd(a: 16x2, b).x => bcsel(fneu(a.y, a.y), 1.0, fadd(a.x, b.x)) assuming no_nan", "refuted"),
        ("fsub(fadd(a, #c), c) => a where c < 0x7c00 assuming reassociate, no_signed_zero for 16", "proved"),
        ("fdot2(a, b) => ffma(a.y, b.y, fmul(a.x, b.x)) assuming reassociate for 32", "proved"),
        ("frcp(fsqrt(a)) => frsq(a) assuming reassociate for 32", "proved"),
    ],
)  # fmt: skip
def test_an_assumption_reaches_no_further_than_it_says(rule_file, text, status):
    (proof,) = nirsat.prove(rule_file(f"rule r: {text}"))
    assert proof.status == status, str(proof)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"rule r: {FUSE} assuming contraction", "did you mean 'contract'"),
        ("rule r: iadd(a, 0) => a assuming no_nan", "the pattern has none"),
        ("rule r: store_shared(fneg(a), p) => {} assuming no_nan", "only a rule about a value"),
        ("fact f: highest(fsat(a)) = 0x3f800000 assuming no_nan", "it can assume nothing"),
        ("rule r: v @ fneg(a) => a where used(v) < 2 assuming no_nan", "cannot ask which bits are used"),
        ("rule r: if flt(a, b) { a } else { b } => fmin(a, b) assuming no_nan", "only a rule about a value"),
        ("rule r: relaxed_float(a) => a", "keeps two values apart"),
    ],
)
def test_a_misuse_is_named(rule_file, text, message):
    with pytest.raises(nirsat.NirsatError, match=message):
        nirsat.prove(rule_file(text))


def test_the_word_can_still_be_a_name(rule_file):
    (proof,) = nirsat.prove(rule_file("rule assuming: iadd(assuming, 0) => assuming for 32"))
    assert proof.status == "proved"


def shader(lines):
    start = "%1 = in[%zero]\n%2 = in[%one]\n%3 = in[%id]\n32 %4 = load_const (0x40400000)\n"
    return nirsat.parse(compute(start + lines, size=4))


def product_and_sum(first="", second=""):
    return shader(f"32 %8 = fmul %1, %2 {first}\n32 %9 = fadd %8, %3 {second}\nout[%id] = %9")


def floats_in(source, **settings):
    return sorted(re.findall(r"= (f\w+)", str(nirsat.lower(source, **{"floats": "relaxed", **settings}))))


def test_it_fires_only_if_asked_and_allowed():
    assert floats_in(product_and_sum()) == floats_in(product_and_sum(), passes=["relaxed"]) == ["ffma"]
    for source, settings in (
        (product_and_sum(), {"floats": "exact"}),
        (product_and_sum(), {"floats": "exact", "passes": ["relaxed"]}),
        (product_and_sum(), {"optimise": False}),
        (product_and_sum(), {"without": "relaxed"}),
        (product_and_sum(), {"target": "vulkan"}),
        (product_and_sum("// exact"), {}),
        (product_and_sum("", "// exact"), {}),
    ):
        assert floats_in(source, **settings) == ["fadd", "fmul"]


def test_constants_are_folded_before_a_product_is_fused():
    source = shader("32 %7 = fmul %1, %4\n32 %8 = fdiv %7, %4\n32 %9 = fadd %8, %2\nout[%id] = %9")
    assert floats_in(source) == ["ffma"]
    assert nirsat.check(source, floats="relaxed", inputs=24)


def test_results_that_are_alike_do_not_make_their_sources_one():
    """Both products become 0. The exact sum must not take the other sum's freedom by way of that."""
    source = shader("""
32 %5 = fmul %1, %zero
32 %6 = fmul %2, %zero
32 %7 = fadd %5, %3
32 %8 = fadd %6, %3 // exact, preserve:sz,inf,nan
32 %9 = ixor %7, %8
out[%id] = %9""")
    assert floats_in(source) == ["fadd"]


def test_a_result_keeps_no_freedom_that_its_own_roundings_may_not_bear(rule_file):
    rules = rule_file("lower twice: fsub(a, fneg(b)) => fadd(fmul(a, 1.0), b) assuming no_nan")
    source = shader("32 %8 = fneg %2\n32 %9 = fsub %1, %8\nout[%id] = %9")
    assert floats_in(source, rules=rules, prove=False) == ["fadd", "fmul"]


def test_a_formula_that_an_earlier_pass_made_stays_as_it_is(rule_file):
    rules = rule_file("lower spelt: udiv(a: 32, b) => fadd(fmul(a, a), b)")
    source = shader("32 %9 = udiv %1, %2\nout[%id] = %9")
    for passes in None, ["mine", "relaxed"]:
        assert floats_in(source, rules=rules, passes=passes, prove=False) == ["fadd", "fmul"]


def test_why_says_what_stands_in_the_way():
    def told(source, **settings):
        (found,) = nirsat.trace(source, **settings).why("fuse_sum")
        return str(found)

    assert "--floats relaxed is not given" in told(product_and_sum())
    assert "assumes contract, which the fmul %8 does not allow" in told(
        product_and_sum("// exact"), floats="relaxed"
    )
    assert "=> ffma(%1, %2, %3)\n  extracted" in told(product_and_sum(), floats="relaxed")


def test_an_invariant_output_keeps_rules_away():
    def vertex(qualifier):
        body = """32 %0 = deref_var &a (shader_in float)
            32 %1 = @load_deref (%0) (access=none)
            32 %2 = fmul %1, %1
            32 %3 = fadd %2, %1
            32 %4 = deref_var &b (shader_out float)
            @store_deref (%4, %3) (wrmask=x, access=none)"""
        declared = f"""decl_var shader_in INTERP_MODE_NONE none float a (VERT_ATTRIB_GENERIC0.x, 0, 0)
            decl_var {qualifier} shader_out INTERP_MODE_NONE none float b (VARYING_SLOT_VAR0.x, 0, 0)
        """
        return nirsat.parse(nir_text.shader(body, declared, "VERTEX"))

    assert floats_in(vertex("")) == ["ffma"]
    assert floats_in(vertex("invariant")) == ["fadd", "fmul"]


def test_fuzz_grants_only_what_a_rule_assumes(rule_file):
    rules = rule_file(f"rule right: {FUSE} assuming contract\nrule wrong: {FUSE} assuming no_nan")
    assert [each.status for each in nirsat.fuzz(rules, programs=3)] == ["passed", "wrong"]
