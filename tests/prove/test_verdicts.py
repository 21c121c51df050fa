"""Pairs of rules, one right and one wrong, for each thing that a proof must notice."""

import pytest

# A right rule, the edit that makes it wrong, and words of the refutation.
PAIRS = [
    # Values.
    ("rule r: imul(a, #c) => ishl(a, log2(c)) where pow2(c)", "pow2(c)", "c > 0", "different results"),
    ("rule r: u2u32(u2u64(a)) => a for 32", "u2u32(u2u64(a))", "u2u32(u2u16(a: 32))", "different results"),
    ("rule r: ishl(a, 32) => a for 8, 16, 32", " for 8, 16, 32", "", "different results"),
    ("rule r: udiv(a, a) => bcsel(ieq(a, 0), 0, 1) for 8", "0, 1)", "1, 1)", "different results"),
    ("rule r: iand(a, inot(a)) => 0", "=> 0", "=> a", "different results"),
    ("rule r: [v.x, v.y] => v", "v.x, v.y", "v.y, v.x", "different results"),
    ("rule r: ult(a, #c) => true where highest(a) < c", "<", "<=", "different results"),
    ("rule r: fneg(fneg(a)) => a", "fneg(fneg", "fabs(fneg", "different results"),
    ("rule r: fadd(a, -0.0) => a for 16", "-0.0", "0.0", "different results"),
    ("rule r: inot(feq(a, b)) => fneu(a, b)", "feq(a, b)) => fneu", "flt(a, b)) => fge", "different results"),
    ("rule r: fsin(fneg(fneg(a))) => fsin(a) for 32", "=> fsin", "=> fcos", "different results"),
    ("alu twice(a: I) -> I = iadd(a, a)\nrule r: twice(a) => ishl(a, 1)", "1)", "2)", "different results"),
    ("param k = 1 in 1, 3\nrule r: iand(a, 1) => iand(iand(a, k), 1)", "1, 3", "1, 2", "different results"),
    (
        "rule r: load_global_invocation_id(): 32 =>"
        " iadd(imul(load_workgroup_id(), load_workgroup_size()), load_local_invocation_id())",
        "load_workgroup_id",
        "load_num_workgroups",
        "different results",
    ),
    # Facts.
    ("fact r: highest(umod(a, #c)) = c - 1 where c > 0", "c - 1", "c - 2", "highest is false"),
    ("fact r: lowest(ior(a, b)) = lowest(a)", "ior", "iand", "lowest is false"),
    ("fact r: zeros(ior(a, b)) = zeros(a) & zeros(b)", "&", "|", "zeros is false"),
    (
        "fact r: points_to(bcsel(c, a, b)) = points_to(a) | points_to(b)",
        "| points_to(b)",
        "",
        "points_to is false",
    ),
    ("fact r: may_reach(deref_var(var=v)) = v.modes", "v.modes", "global", "may_reach is false"),
    ("fact r: alignment(deref_var(var=v)) = 8 + v.driver_location % 8", "% 8", "% 4", "alignment is false"),
    # Derefs.
    (
        "lower r: addr(deref_array(p, i: 32)) => iadd(addr(p), imul(i2i64(i), p.type.stride))"
        ' where p.modes == global, p.format.name == "64bit_global"',
        "i2i64",
        "u2u64",
        "different results",
    ),
    (
        "lower r: deref_cast(p, align_mul=8, align_offset=4, ...) => deref_cast(p, align_mul=4, align_offset=0, ...)",
        "align_offset=4",
        "align_offset=2",
        "alignment",
    ),
    (
        "lower r: addr(d): w => addr(deref_at(u2u(addr(d): d.format, w), modes=global, type=d.type))"
        ' where d.modes == global, d.format.kind == "flat"',
        "d.format, w)",
        "d.format, 32)",
        "shape of its format",
    ),
    # Memory.
    (
        "lower r: load_shared(iadd(p, 0), ...) => load_shared(p, ...)",
        "=> load_shared",
        "=> load_task_payload",
        "reads bytes",
    ),
    (
        "lower r: load_shared(iadd(p, 4), base=b, ...) => load_shared(p, base=b + 4, ...) where no_wrap(p, 4)",
        " where no_wrap(p, 4)",
        "",
        "reads bytes",
    ),
    (
        "lower r: store_shared(v, p, wrmask=m, ...) => store_shared(v, p, wrmask=m, ...)",
        "p, wrmask=m, ...)\0",
        "p, wrmask=m & 7, ...)",
        "leaves out",
    ),
    (
        "lower r: store_scratch(v: 32, p, ...) => store_scratch(v, p, ...)",
        "(v, p",
        "(inot(v), p",
        "different values",
    ),
    (
        "lower r: load_ssbo(i, p, access=a, ...) => load_ssbo(i, p, access=a | coherent, ...)",
        "coherent",
        "restrict",
        "access flags",
    ),
    (
        "lower r: load_global(p, align_mul=8, align_offset=0, ...) => load_global(p, align_mul=4, ...)",
        "=4",
        "=16",
        "alignment",
    ),
    ("lower r: load_ubo(i, p, range=8, ...) => load_ubo(i, p, range=12, ...)", "12", "4", "range"),
    (
        "lower r: load_global_constant(p, ...) => load_global(p, ...)",
        "_constant(p, ...) => load_global",
        "(p, ...) => load_global_constant",
        "can change",
    ),
    (
        "lower r: load_shared(p, access=0, ...): 64x1 => pack_64_2x32(load_shared(p, ...): 32x2)",
        "pack_64_2x32(load_shared(p, ...): 32x2)",
        "u2u64(load_shared(p, ...): 32x1)",
        "different results",
    ),
    (
        "lower r: store_shared(v: 32x1, p, wrmask=1, access=0, ...) =>"
        " { store_shared(0: 32x1, p, ...); store_shared(v, p, ...) }",
        "store_shared(v, p, ...) }",
        "store_shared(v, p, ...); store_shared(0: 8x1, p, ...) }",
        "different values",
    ),
    (
        'lower r: shared_atomic(p, x, atomic_op="isub", ...) => shared_atomic(p, ineg(x), atomic_op="iadd", ...)',
        "ineg",
        "inot",
        "different values",
    ),
    (
        'lower r: shared_atomic(p, x, atomic_op="iadd", ...) =>'
        ' shared_atomic(p, x, atomic_op=if x.bits == 8 { "iadd" } else { "iadd" }, ...)',
        '8 { "iadd"',
        '8 { "fadd"',
        "no float has",
    ),
    (
        "lower r: ssbo_atomic(i, p, x, atomic_op=op, ...) => ssbo_atomic(i, p, x, atomic_op=op, ...)",
        "atomic_op=op, ...)\0",
        'atomic_op="iadd", ...)',
        "different values",
    ),
    (
        'lower r: global_atomic(p, x: 32x1, atomic_op="xchg") => global_atomic(p, x, atomic_op="xchg")',
        'global_atomic(p, x, atomic_op="xchg")',
        "{ let old = load_global(p): x; store_global(x, p, wrmask=1); old }",
        "not one atomic",
    ),
    (
        "def access_granule = 4\n"
        "lower r: load_scratch(p, align_mul=4, align_offset=0, ...): 8x1 => u2u8(load_scratch(p, ...): 32x1)",
        "def access_granule = 4",
        "",
        "reads bytes",
    ),
    (
        "intrinsic near(offset: 32) -> IxN [imm] reads = load_shared(offset, base=imm)\n"
        "lower r: load_shared(p, base=b) => near(p, imm=b) where b < 4096",
        "imm=b)",
        "imm=b & 2047)",
        "reads bytes",
    ),
    (
        "lower r: load_deref(d, ...) => load_deref(d, ...) where d.modes == shader_in",
        "=> load_deref(d, ...)",
        "=> 0",
        "different results",
    ),
    (
        "lower r: copy_deref(a, b, ...) =>"
        " if b.type.components > 1 { copy_deref(a, b, ...) } else { copy_deref(a, b, ...) }"
        ' where a.modes == shared, b.modes == shared, a.format.name == "32bit_offset", b.type.components > 0',
        "1 { copy_deref(a,",
        "1 { copy_deref(a[0],",
        "its type does not have",
    ),
    (
        "lower r: load_deref(d, ...): 32x1 =>"
        " if d.var.per_primitive { load_deref(d, ...) } else { load_deref(d, ...) } where d.modes == shader_in",
        "primitive { load_deref(d, ...)",
        "primitive { interp_deref_at_vertex(d, 0)",
        "at a vertex",
    ),
    # Other effects.
    ("lower r: terminate_if(c) => if c { terminate() }", "if c", "if inot(c)", "equally often"),
    (
        "lower r: barrier(mem_modes=m, ...) => barrier(mem_modes=m | shared, ...)",
        "| shared",
        "& shared",
        "mem_modes",
    ),
    (
        "lower r: image_load(range_base=0, ...) => image_load(..., range_base=0)",
        "..., range_base=0",
        '..., dest_type="int32"',
        "dest_type",
    ),
    (
        "lower r: store_output(v, p, dual_src=0, ...) => write_slot(v, 0, p, ...)",
        "0, p, ...",
        "0, p, component=0, ...",
        "bytes",
    ),
]


def edited(text, old, new):
    """A \\0 stands for the end of the text."""
    assert old in text + "\0"
    return (text + "\0").replace(old, new).rstrip("\0")


@pytest.mark.parametrize(("right", "old", "new", "reason"), PAIRS, ids=[pair[0][-60:] for pair in PAIRS])
def test_pair(prove, right, old, new, reason):
    (proof,) = prove(right)
    assert proof.status == "proved", str(proof)
    (proof,) = prove(edited(right, old, new))
    assert proof.status == "refuted", str(proof)
    assert reason in proof.reason, str(proof)


def test_a_counterexample_is_real(prove):
    (proof,) = prove("\nrule r: ushr(ishl(a, #n), n) => a for 16")
    a, n = (int(proof.counterexample[name].split()[0], 0) for name in "an")
    assert (proof.line, proof.counterexample["width"]) == (2, "16")
    sides = [int(proof.sides[side].split()[0], 0) for side in ("left", "right")]
    assert sides == [(a << n % 16 & 0xFFFF) >> n % 16, a]


def test_floats_are_also_shown_as_numbers(prove):
    (proof,) = prove("rule r: fadd(a, 0.0) => a for 32")
    assert proof.floats == {"a": "-0.0", "left": "0.0", "right": "-0.0"}
    assert "right = 0x80000000 (32-bit) = -0.0" in str(proof)
    assert prove("rule r: inot(flt(a, 1.0)) => fge(a, 1.0)")[0].floats == {"a": "nan"}


def test_only_access_flags_are_shown_as_flags(prove):
    (proof,) = prove("lower r: load_deref(d): 32x1 => u2u32(load_deref(d): 64x1) where d.modes == shared")
    assert proof.sides == {"bits": "64", "components": "1"}
    (proof,) = prove("lower r: load_ssbo(i, p, access=0, ...) => load_ssbo(i, p, access=restrict, ...)")
    assert proof.sides == {"left": "none", "right": "restrict"}


def test_a_rule_that_fails_at_one_value_of_one_width_is_refuted(prove):
    (proof,) = prove("rule r: ieq(a, b) => iand(ieq(a, b), ine(u2u64(a), 0x123456789abcdef))")
    assert proof.counterexample["a"] == "0x123456789abcdef (64-bit)"


def test_what_the_solver_gives_up_on_is_tested_or_refuted_by_testing(prove):
    rule = "rule r: umod(a, b) => bcsel(ieq(b, 0), 0, isub(a, imul(udiv(a, b), b))) for 64"
    assert prove(rule, effort=0.0001)[0].status == "tested"
    assert prove(rule.replace("isub", "iadd"), effort=0.0001)[0].status == "refuted"


def test_testing_finds_a_fault_that_shows_only_where_a_sum_cancels(prove):
    rule = """
        def ulp_tolerance = 1000000000
        def is_modest(x) = iand(flt(1.0, fabs(x)), flt(fabs(x), 16.0))
        rule r: ffma(a, b, c) => bcsel(iand(is_modest(fmul(a, b)), is_modest(c)), SUM, ffma(a, b, c)) for 64
    """
    assert prove(rule.replace("SUM", "ior(ffma(a, b, c), 1)"))[0].status == "tested"
    assert prove(rule.replace("SUM", "fadd(fmul(a, b), c)"))[0].status == "refuted"


def test_an_approximation_is_never_proved(prove):
    rule = (
        "def ulp_tolerance = 1\nrule r: fabs(a) => bcsel(flt(fabs(a), 1.0), ior(fabs(a), 1), fabs(a)) for 32"
    )
    assert prove(rule)[0].status == "tested"
    assert prove(rule.replace("a), 1),", "a), 7),"))[0].status == "refuted"


def test_a_rule_that_is_unrolled_is_proved_only_if_its_guards_bound_the_length(prove):
    rule = (
        "lower r: copy_deref(a, b, ...) => { for k in 0..b.type.length { copy_deref(a[k], b[k], ...) } }"
        " where b.type.components == 0, !b.type.is_struct, b.type.length > 0"
    )
    assert [
        prove(rule + bound)[0].status for bound in ("", ", b.type.length < 18", ", b.type.length < 17")
    ] == [
        "tested",
        "tested",
        "proved",
    ]
    assert prove(rule.replace("0..", "1.."))[0].status == "refuted"


def test_an_operation_without_a_meaning_proves_and_refutes_nothing(prove):
    (proof,) = prove("intrinsic mine(offset: 32) -> IxN reads\nlower r: load_shared(p, base=0) => mine(p)")
    assert (proof.status, proof.reason) == ("unchecked", "mine has no declared meaning")


@pytest.mark.parametrize(
    "rule",
    [
        "rule r: iand(a, #c) => a where highest(a) < lowest(a)",
        "lower r: load_shared(p, align_mul=m, align_offset=o) => 0 where o > m",
        "lower r: load_deref(d): 16 => 0 where d.modes == shared, d.type.bits == 64",
    ],
)
def test_a_guard_that_cannot_hold_is_an_error(prove, rule):
    (proof,) = prove(rule)
    assert proof.never_applies
    assert proof.status == "unchecked"


def test_the_right_side_may_not_use_an_address_that_does_not_exist(prove):
    (proof,) = prove("lower r: load_deref(d): 32x1 => deref_atomic(d, 0) where d.modes == shader_in")
    assert proof.status == "refuted"


FORMAT = """
format swapped: indexed 32x2 {
    step = 32
    null = -1
    add(p, bytes) = [iadd(p.x, bytes), p.y]
    index(p) = p.y
    offset(p) = p.x
    pointer(mode, base, offset, size) = [offset, u2u32(base)]
}
"""


def test_the_shipped_rules_are_proved_under_a_new_format(prove):
    only = ["field_address", "ssbo_load"]
    assert [proof.status for proof in prove(FORMAT, only=only)] == ["proved", "proved"]
    (proof,) = prove(
        FORMAT.replace("[iadd(p.x, bytes), p.y]", "[p.x, iadd(p.y, bytes)]"), only="field_address"
    )
    assert proof.status == "refuted"
    assert "swapped" in proof.counterexample.values()


@pytest.mark.parametrize("test", ['== "MESH"', '!= "MESH"'])
def test_a_rule_is_proved_in_the_stages_that_its_helpers_name_and_in_the_others(prove, test):
    (proof,) = prove(f"def k = shader.stage {test}\nrule r: iadd(a, 0) => iadd(a, k)")
    assert proof.status == "refuted"


def test_a_numeric_parameter_is_proved_at_its_value_and_says_so(prove):
    rule = "param k = 0\nrule r: iadd(a, 0) => iadd(a, k)"
    (proof,) = prove(rule)
    assert (proof.status, proof.parameters) == ("proved", {"k": 0})
    assert prove(rule, parameters={"k": 1})[0].status == "refuted"


BUMP = "param k = 0 in 0, 1\nalu bump(a: I) -> I = iadd(a, k)\ndef apply(f, a) = f(a)\n"


@pytest.mark.parametrize(
    "rule",
    [
        "rule r: iadd(a, 0) => bump(a)",
        "rule r: iadd(a, 0) => apply(bump, a)",
        'rule r: iadd(a, 0) => apply("bump", a)',
        "rule r: iadd(a, 0) => { let f = bump; apply(f, a) }",
        "for f in bump { rule r: iadd(a, 0) => apply(f, a) }",
        'param f = "bump" in "bump"\nrule r: iadd(a, 0) => apply(f, a)',
        "lower r: store_deref(d, v: 32x1, ...) => store_deref(d, bump(v), ...) where d.modes == shared",
    ],
)
def test_a_rule_is_proved_at_each_value_of_a_parameter_however_it_reaches_that(prove, rule):
    (proof,) = prove(BUMP + rule)
    assert (proof.status, proof.counterexample.get("k")) == ("refuted", "1")


@pytest.mark.parametrize(
    ("declared", "status"),
    [
        ("param k = 0 in 0, 1 where k == 0", "proved"),
        ("param k = 0 in 0, 1\nparam j = 0 in 0, 1 where j > k - 1, j == 0", "proved"),
        ("param j = 0 in 0, 1\nparam k = 0 in 0, 1 where k <= j", "refuted"),
        ("param n = 0\nparam k = 0 in 0, 1 where k <= n", "refuted"),
    ],
)
def test_a_value_is_left_out_only_if_no_setting_of_the_other_parameters_allows_it(prove, declared, status):
    assert prove(declared + "\nrule r: iadd(a, 0) => iadd(a, k)")[0].status == status


def test_a_combination_that_a_guard_forbids_refutes_nothing(prove):
    text = "param j = 0 in 0, 1\nparam k = 0 in 0, 1 where j + k < 2\nrule r: iadd(a, 0) => iadd(a, j * k)"
    assert prove(text)[0].status == "proved"
    assert prove(text.replace("< 2", "< 3"))[0].counterexample.items() >= {("j", "1"), ("k", "1")}
