"""Branches in patterns, loops in results and uniformity. Each wrong rule differs little from a right one."""

import pytest

from nirsat import NirsatError

ANYWHERE = "align_mul=1, align_offset=0, range=0xffffffff"
HOIST = f"if c {{ load_ubo(i, p, {ANYWHERE}, ...) }} else {{ y }} => "
GUESS = "load_shared(p, base=b, access=atomic, align_mul=4)"
RETRY = (
    'shared_atomic(p, x: 32x1, base=b, atomic_op="umax") =>'
    f" retry old from {GUESS} {{ shared_atomic_swap(p, old, umax(old, x), base=b) }}"
)
EACH = (
    "store_ssbo(v: 32x1, i: 32x1, p, access=a, ...) =>"
    " for each j of i { store_ssbo(v, j, p, access=a & ~non_uniform, ...) }"
)
EACH_IMAGE = "image_load(i, access=a, ...) => for each j of i { image_load(j, access=a & ~non_uniform, ...) }"
COUNTED = (
    "store_shared(v: 32x1, p, wrmask=1, access=0, ...) =>"
    " for k in 0..u2u32(b2i32(ieq(v, v))) { store_shared(v, iadd(p, k), ...) }"
)
SUMMED = (
    "load_scratch(iand(a, n), align_mul=1, align_offset=0, ...): 32x1 =>"
    " load_scratch(for k in 0..n with sum = iand(a, n) { iand(sum, n) }, ...) where highest(n) <= 2"
)
GATHER = """shared_atomic(p, x: 32x1, atomic_op="iadd", ...) => {
    let total = reduce(x);
    let first = if elect() { shared_atomic(p, total, ...) } else { 0 };
    iadd(read_first_invocation(first), exclusive_scan(x))
} where is_uniform(p), shader.stage != "FRAGMENT" """

RIGHT = [
    "if ilt(a, b) { a } else { b } => imin(a, b)",
    HOIST + "if inot(c) { y } else { load_ubo(i, p, ...) }",
    "if c { load_scratch(p, access=0, align_mul=m, align_offset=o) }"
    " else { load_scratch(q, access=0, align_mul=m, align_offset=o) }: 32x1"
    " => load_scratch(bcsel(c, p, q), align_mul=m, align_offset=o)",
    RETRY,
    RETRY.replace(GUESS, "0"),
    EACH,
    EACH_IMAGE,
    COUNTED,
    SUMMED,
    GATHER,
    "vote_any(c) => c where is_uniform(c)",
    "read_first_invocation(v @ iadd(a, b): 32x1) => v where is_uniform(v), shader.max_subgroup_size <= 4",
]
WRONG = [
    ("if c { x } else { y } => bcsel(c, y, x)", "different results"),
    (HOIST + "bcsel(c, load_ubo(i, p, ...), y)", "reads bytes"),
    ("if c { ineg(load_constant(p)) } else { y } => bcsel(c, ineg(load_constant(p)), y)", "reads bytes"),
    ("if c { store_shared(v, p, wrmask=1) } => store_shared(v, p, wrmask=1)", "writes bytes"),
    ("if c { terminate() } => terminate_if(inot(c))", "equally often"),
    ("if c { vote_any(d) } else { y } => bcsel(c, vote_any(d), y)", "different results"),
    (RETRY.replace("umax(old", "imax(old"), "different values"),
    (RETRY.replace("(p, old, umax", "(p, x, umax"), "although its guess was wrong"),
    (
        RETRY.replace(
            "shared_atomic_swap(p, old, umax(old, x),", 'shared_atomic(p, umax(old, x), atomic_op="xchg",'
        ),
        "was wrong",
    ),
    (RETRY.replace("x), base=b", 'x), atomic_op="fcmpxchg", base=b'), "was wrong"),
    (RETRY.replace("swap(p,", "swap(iadd(p, iand(old, 4)),"), "may never end"),
    (RETRY.replace("load_shared(p,", "load_shared(iadd(p, 4),"), "its swap does not touch"),
    (RETRY.replace("{ shared", "{ store_shared(x, p, wrmask=1); shared"), "no other access"),
    (RETRY.replace("access=atomic", "access=0"), "an atomic load"),
    (RETRY.replace(GUESS, "shared_atomic(p, x, base=b)"), "more than read"),
    (EACH.replace("{ store", "{ if elect() { store") + " }", "leaves out"),
    (EACH.replace("of i", "of p").replace("(v, j,", "(v, i,"), "flags are not kept"),
    (EACH.replace("(v, j, p", "(read_first_invocation(v), j, p"), "different values"),
    (
        EACH_IMAGE.replace("of i", "of load_local_invocation_index()").replace("(j,", "(i,"),
        "access of image_load",
    ),
    (
        'reduce(x: 32x1, reduction_op="iadd", cluster_size=0) => for each j of x { reduce(x) }',
        "different results",
    ),
    ("read_first_invocation(x: 32x1) => read_first_invocation(for each j of x { 7 })", "different results"),
    ("read_first_invocation(x: 32x1) => for each j of x { j }", "different results"),
    ("barrier(...) => for each j of load_subgroup_invocation() { barrier(...) }", "together"),
    ("ddx(x: 32x1) => for each j of x { ddx(x) }", "quad"),
    (COUNTED.replace("0..", "1.."), "leaves out"),
    (SUMMED.replace("iand(sum, n)", "iadd(sum, n)"), "reads bytes"),
    (GATHER.replace("is_uniform(p),", ""), "not just one"),
    (GATHER.replace("elect()", "ieq(total, x)"), "not just one"),
    (GATHER.replace("exclusive", "inclusive"), "different results"),
    (GATHER.replace("p, total", "p, x"), "different values"),
    (GATHER.replace(', shader.stage != "FRAGMENT"', ""), "helper"),
    (GATHER.replace('"iadd"', '"xchg"'), "leaves out"),
    ("vote_any(c) => c where !is_uniform(c)", "different results"),
]
WRONG_FACTS = [
    "is_uniform(iadd(a, b)) = is_uniform(a)",
    "is_uniform(load_local_invocation_index()) = 1",
    "is_uniform(load_ubo(i, p)) = is_uniform(p)",
    "is_uniform(load_input(p)) = is_uniform(p)",
    "is_uniform(addr(d)) = 1",
    "is_uniform(flat_index(d)) = 1",
    "is_uniform(io_offset(d)) = 1",
    "is_uniform(io_arrayed(d)) = 1",
    "is_uniform(origin(d)) = 1",
    "is_uniform(load_vulkan_descriptor(r)) = 1",
]
MISTAKES = [
    ("rule r: iadd(if c { x } else { y }, 1) => x", "a pattern's root"),
    ("rule r: for k in 0..n with s = 0 { iadd(s, x) } => imul(n, x)", "cannot match a loop"),
    ("rule r: for each j of i { load_ubo(j, o) } => load_ubo(i, o)", "cannot match a loop"),
    ("rule r: ineg(retry old from x { iadd(old, 1) }) => x", "cannot match a loop"),
    ("rule r: [for k in 0..4: iadd(x, k)] => x", "cannot match a loop"),
    ("rule r: if c { if d { x } else { y } } else { y } => x", "a pattern's root"),
    ("rule r: if c { x } => x", "both arms"),
    ("rule r: if c { demote(); demote() } => {}", "one statement"),
    ("rule r: if c { v @ load_ubo(i, p) } else { y } => bcsel(c, v, y)", "cannot use its value"),
    ("rule r: demote() => matched_if(true, true, true)", "the engine's own"),
    ("rule r: ineg(a) => for each j of a { ineg(j) }", "a pure value"),
    ("fact r: is_uniform(phi_either(a, b)) = is_uniform(a) & is_uniform(b)", "in different ways"),
    ("rule r: ballot(c) => for k in 0..load_subgroup_id() with x = 0 { demote(); }", "next trip"),
    (
        "intrinsic mine(n: 32) -> 1 reads = for k in 0..n with x = true { vote_any(x) }",
        "cannot hold vote_any",
    ),
    ("intrinsic mine(n: 32) -> 32 reads = for each j of n { j }", "a counted one"),
    ("fact r: is_uniform(read_first_invocation(a)) = 1", "of a pure value"),
]


@pytest.mark.parametrize("rule", RIGHT)
def test_right_rules_are_proved(prove, rule):
    (proof,) = prove(f"rule r: {rule}")
    assert (proof.status, proof.reason) == ("proved", "")


@pytest.mark.parametrize(("rule", "reason"), WRONG)
def test_wrong_rules_are_refuted(prove, rule, reason):
    (proof,) = prove(f"rule r: {rule}")
    assert proof.status == "refuted"
    assert reason in proof.reason


@pytest.mark.parametrize("fact", WRONG_FACTS)
def test_wrong_facts_are_refuted(prove, fact):
    assert prove(f"fact r: {fact}")[0].status == "refuted"


FILL = """def filled(p, n, v) = for k in 0..n { store_scratch(v, iadd(p, imul(k, 4)), wrmask=1) }
intrinsic fill(p: 32, n: 32, v: 32) = filled(p, n, v)
rule r: fill(p, n, v) => """


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("for k in 0..n { store_scratch(v, iadd(ishl(k, 2), p), wrmask=1) }", "proved"),
        ("filled(p, isub(umax(n, 1), 1), v)", "refuted"),
        ("filled(p, umin(n, 100), v)", "unchecked"),
        (
            "for k in 0..n { store_scratch(bcsel(ieq(k, 100), 0, v), iadd(ishl(k, 2), p), wrmask=1) }",
            "unchecked",
        ),
        (
            "for k in 0..n with x = v { store_scratch(x, iadd(p, imul(k, 4)), wrmask=1); iadd(x, ushr(k, 3)) }",
            "unchecked",
        ),
        ("{ for k in 0..2 { if ult(k, n) { store_scratch(v, iadd(p, 4 * k), wrmask=1) } } }", "unchecked"),
    ],
)
def test_a_loop_is_proved_in_step_with_that_of_a_meaning(prove, result, status):
    assert prove(FILL + result)[0].status == status


def test_a_count_without_a_bound_is_not_proved(prove):
    (proof,) = prove("rule r: " + SUMMED.replace("where highest(n) <= 2", ""))
    assert proof.status == "unchecked"
    assert "16 trips" in proof.reason


@pytest.mark.parametrize(("text", "message"), MISTAKES)
def test_misuses_are_named(prove, text, message):
    with pytest.raises(NirsatError, match=message):
        prove(text)


def test_the_new_words_are_still_names(prove):
    text = """def retry(of) = ineg(of)
    rule each: ineg(ineg(retry)) => { let from = retry; for each in 0..1 { from }; from }
    rule of: isub(0, each) => retry(each)"""
    assert [proof.status for proof in prove(text)] == ["proved"] * 2
