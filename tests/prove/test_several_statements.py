"""Rules about several statements: what is proved, what is refuted, and what is refused by name."""

import pytest

import nirsat

STORE = "s @ store_shared(v: 32x1, p, base=0, wrmask=1, access=0)"
LOAD = "let y = load_shared(p, base=0, access=0): v"
IN_BUFFER = "load_ssbo(#b, o, access=0, offset_shift=0): 32x1"
PAIR = "let x = load_shared(p, base=0, access=0); ..; let y = load_shared(iadd(p, #d), access=0)"
AS_ONE = "let both = load_shared(p{}): 32x2; x = both.x; y = both.y"
STORED = "store_global(v: 32x1, p: 64, wrmask=1, access={0}); ..; load_global(p, access={0}): v"
NO_HELPERS = 'shader.stage != "FRAGMENT"'


def rule(pattern, result, guards=""):
    return f"rule r: {{ {pattern} }} => {{ {result} }} {guards and 'where ' + guards}"


@pytest.mark.parametrize(
    "text",
    [
        rule(STORED.format(0), "store_global(v: 32x1, p: 64, wrmask=1, access=0); ..; v", NO_HELPERS),
        rule(PAIR, AS_ONE.format(""), "d == 4, y.base == 0"),
        rule(f"{STORE}; t @ store_global(w: 32x1, q: 64, access=0); {LOAD}", "s; t; y = v"),
        rule(f"{STORE}; b @ barrier(); t @ store_shared(w: 32x1, q)", "s; b; t"),
        rule("let x = shared_atomic(p, a): 32x1; let y = shared_atomic(q, b): 32x1", "x; y"),
        rule("terminate_if(a); terminate_if(b)", "terminate_if(ior(a, b))"),
        rule("demote(); demote()", "demote()"),
        rule("let a = ddx(v); t @ demote_if(c); let b = ddx(v)", "a; t; b = a"),
        rule(
            "let x = load_scratch(p): 32x1; store_scratch(iadd(x, 0), p, wrmask=1)",
            "x; store_scratch(x, p, wrmask=1)",
        ),
        rule(
            "s @ store_deref(d, v: 32x1, wrmask=1, access=0); ..; load_deref(d, access=0): v",
            "s; v",
            'd.modes == shared, d.format.kind == "offset"',
        ),
    ],
)
def test_proved(prove, text):
    assert [proof.status for proof in prove(text)] == ["proved"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            rule(f"{STORE}; t @ store_shared(w: 32x1, q, access=0); {LOAD}", "s; t; y = v"),
            "different results",
        ),
        (rule(f"{STORE}; b @ barrier(); {LOAD}", "s; b; y = v"), "different results"),
        (
            rule(f"{STORE}; b @ barrier(); t @ store_shared(w: v, p, base=0, wrmask=1, access=0)", "b; t"),
            "order",
        ),
        (
            rule(
                f"let x = {IN_BUFFER}; t @ store_ssbo(w: 32x1, #c, q); let y = {IN_BUFFER}",
                "x; t; y = x",
                "b != c",
            ),
            "different results",
        ),
        (
            rule(
                f"let x = {IN_BUFFER}; t @ store_global(w: 32x1, q: 64); let y = {IN_BUFFER}", "x; t; y = x"
            ),
            "different results",
        ),
        (
            rule("s @ store_scratch(v: 32x1, p); t @ store_scratch(w: 32x1, q)", "t; s"),
            "store different values",
        ),
        (
            rule(
                "t @ terminate_if(c); let y = load_global(p: 64, align_mul=1, align_offset=0): 32x1", "y; t"
            ),
            "reads bytes that the left side does not touch",
        ),
        (
            rule(f"{STORE}; ..; t @ store_shared(w: v, p, base=0, wrmask=1, access=0)", "t").replace(
                "ss=0", "ss=volatile"
            ),
            "does not write volatile",
        ),
        (
            rule("s @ " + STORED.format("coherent"), "s; v", NO_HELPERS),
            "does not read volatile, coherent or atomic",
        ),
        (
            rule("s @ " + STORED.format("atomic"), "s; v", NO_HELPERS),
            "does not read volatile, coherent or atomic",
        ),
        (
            rule(
                PAIR.replace("ss=0", "ss=volatile"), AS_ONE.format(", access=volatile"), "d == 4, y.base == 0"
            ),
            "joins volatile accesses",
        ),
        (rule(PAIR, AS_ONE.format(", align_mul=8"), "d == 4, y.base == 0"), "promises an alignment"),
        (rule(PAIR, AS_ONE.format(""), "d == 8, y.base == 0"), "reads bytes"),
        (rule(PAIR, AS_ONE.format(""), "d == 4"), "reads bytes"),  # the guard on d is not the whole distance
        (
            rule(  # the offset may wrap
                "let x = load_global_constant_offset(a, p, access=0);"
                "let y = load_global_constant_offset(a, iadd(p, 4), access=0)",
                "let both = load_global_constant_offset(a, p): 32x2; x = both.x; y = both.y",
            ),
            "reads bytes",
        ),
        (
            rule(  # a bounded format drops the store, and the load gives 0
                "s @ store_deref(d, v: 32x1, wrmask=1, access=0); ..; load_deref(d, access=0): v",
                "s; v",
                'd.modes == ssbo, d.format.kind == "bounded"',
            ),
            "different results",
        ),
        (
            rule(
                'let x = shared_atomic(p, a, base=0, atomic_op="ior"): 32x1;'
                'shared_atomic(p, a, base=0, atomic_op="ior")',
                "x; ior(x, a)",
            ),
            "not one atomic access",
        ),
    ],
)
def test_refuted(prove, text, reason):
    (proof,) = prove(text)
    assert proof.status == "refuted"
    assert reason in proof.reason


@pytest.mark.parametrize(
    "text",
    [
        rule("let a = elect(); t @ demote_if(c); let b = elect()", "a; t; b = a"),
        rule("let a = vote_any(v); t @ demote_if(c)", "t; a = vote_any(v)"),
    ],
)
def test_a_demoted_invocation_may_leave_its_subgroup(prove, text):
    (proof,) = prove(text)
    assert (proof.status, "demoted" in proof.reason) == ("unchecked", True)


def test_a_helper_invocation_does_not_find_what_it_stored(prove):
    (proof,) = prove(rule(STORED.format(0), "store_global(v: 32x1, p: 64, wrmask=1, access=0); ..; v"))
    assert (proof.status, "FRAGMENT" in str(proof)) == ("refuted", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rule(f"..; {STORE}; {LOAD}", "s; y = v"), "stands between two statements"),
        (rule(f"{STORE}; ..", "s"), "stands between two statements"),
        (rule(f"{STORE}; iadd(a, b)", "s"), "must be a statement"),
        (rule(f"{STORE}; {LOAD}", "s;"), "gives no value for 'y'"),
        (rule(f"{STORE}; {LOAD}", "s; v = 1"), "not the result of a statement"),
        (rule(f"{STORE}; {LOAD}", "s; y = v; y = v"), "has its value already"),
        (rule(f"{STORE}; {LOAD}", "s; y = iadd(y, 0)"), "'y' has no value yet"),
        (rule(f"{STORE}; {LOAD}", "if ieq(v, 0) { demote() }; y = v"), "cannot make a branch"),
        (rule(f"{STORE}; {LOAD}", "s; y = v", "s.acess == 0"), "did you mean 'access'"),
        (rule(f"{STORE}; {LOAD}", "s; y = v").replace("rule r", "rule once r"), "cannot be 'once'"),
        (rule("; ".join(["demote()"] * 5), "demote()"), "4 statements at most"),
        (rule("store_ssbo(v, ...); load_shared(...)", "v"), "the same operands"),
        ("rule r: load_shared(p) => { ..; load_shared(p) }", "a rule about several statements"),
        ("rule r: iadd(a, b) => { a = b; a }", "bound with 'let'"),
        ("rule r: store_shared(v, p) => statement_result(v)", "the engine's own"),
    ],
)
def test_refused(prove, text, message):
    with pytest.raises(nirsat.NirsatError, match=message):
        prove(text)
