"""What the engine does with a rule must be what the prover proved. Each wrong rule here stands beside a right one."""

import pytest

import nirsat
from nirsat import NirsatError
from nirsat.engine.language.claims import swapping
from nirsat.engine.language.library import shipped_library
from nirsat.engine.lower.options import load_library
from nirsat.engine.prove.task import Tasks
from nirsat.engine.prove.verdicts import proof_of
from nirsat.engine.support.errors import Source
from nirsat.engine.target.description import load_target

PLAIN = " where a & (atomic | volatile) == 0"
HALVES = (
    "lower r: store_shared(v: 32x1, o, base=b, wrmask=1, access=a) => {"
    " store_shared(u2u16(v), o, base=b, wrmask=1, access=a);"
    " store_shared(u2u16(ushr(v, 16)), o, base=b + 2, wrmask=1, access=a) }"
)
TWO_WORDS = "lower r: load_global(p: 64, access=a, ...): 64x1 => pack_64_2x32(load_global(p, ...): 32x2)"
TWICE = (
    "lower once r: store_ssbo(v: 32x1, i, o, access=a, ...) =>"
    " { store_ssbo(inot(v), i, o, ...); store_ssbo(v, i, o, ...) }"
)
READ_TWICE = (
    "lower once r: load_shared(o, access=a, ...): 32x1 =>"
    " ior(iand(load_shared(o, ...), 0xffff), iand(load_shared(o, ...), ~0xffff))"
)
READ_BACK = (
    "lower once r: store_shared(v: 32x1, o, access=a, wrmask=1, ...) =>"
    " { let old = load_shared(o, ...): 32x1; store_shared(v, o, ...) }"
)
IN_TURN = (
    "lower r: store_shared(v: 32x2, o, base=b, wrmask=3, access=a) => { for k in 0..2 {"
    " store_shared(v[K], o, base=b + 4 * (K), wrmask=1, access=a) } }"
)
WORD = "def access_granule = 4\n"
SPLIT_SHUFFLE = (
    "lower r: shuffle(v: 64x1, i) =>"
    " pack_64_2x32_split(shuffle(unpack_64_2x32_split_x(v), i), shuffle(unpack_64_2x32_split_y(v), i))"
)
ROUNDED_UP = """
def clog(d) = bit_length(d - 1)
def up(d) = (1 << (31 + clog(d))) / d + 1
def err(d) = up(d) * d - (1 << (31 + clog(d)))
rule r: udiv(n: 32, #d) => ushr(umul_high(n, up(d)), clog(d) - 1)
    where d > 2, !pow2(d), err(d) * 64 <= 65 << (clog(d) - 1)
"""
UNIFORM = "lower once r: load_ubo(i: 32x1, p, access=a, ...) => load_ubo(i, p, access=a & ~non_uniform, ...)"
BY_PRODUCTS = (
    "rule r: fdiv(a: {w}, {c}) =>"
    " bcsel(iand(flt(1e-20, fabs(a)), flt(fabs(a), 1e20)), ffma(a, {high}, fmul(a, {low})), fdiv(a, {c}))"
)

RIGHT = [
    HALVES + PLAIN,
    TWO_WORDS + PLAIN,
    TWICE + PLAIN,
    READ_TWICE + PLAIN,
    READ_BACK + PLAIN,
    IN_TURN.replace("K", "k"),
    IN_TURN.replace("K", "1 - k") + PLAIN,
    WORD + "lower r: load_global(p: 64, access=a, align_mul=4, align_offset=1): 32x1 => {"
    " let low = load_global(isub(p, 1), access=a, align_mul=4): 32x1;"
    " let high = load_global(iadd(p, 3), access=a, align_mul=4): 32x1; ior(ushr(low, 8), ishl(high, 24)) }",
    "lower r: store_ssbo(v: 32x1, i, o, wrmask=1, align_mul=4, align_offset=0, ...) =>"
    ' { ssbo_atomic(i, o, v, atomic_op="xchg", ...); }',
    "alu mine(a: I, b: I, c: I) -> I commutative = iadd(imul(a, b), c)\nrule r: iadd(imul(a, b), c) => mine(a, b, c)",
    "alu mix(a: I, b: I) -> I commutative\nrule r: isub(mix(a, b), mix(b, a)) => 0",
    # Subgroups.
    SPLIT_SHUFFLE,
    "lower r: vote_all(c) => inot(vote_any(inot(c)))",
    "lower r: vote_any(c) => { let b = ballot(c): 32x4; ine(ior(ior(b.x, b.y), ior(b.z, b.w)), 0) }",
    "lower r: vote_any(c) => ine(ballot(c): 64x1, 0) where shader.max_subgroup_size <= 64",
    "lower r: shuffle_xor(v, m: 32) => shuffle(v, ixor(load_subgroup_invocation(), m))",
    "lower r: shuffle_up(v, n: 32) => shuffle(v, isub(load_subgroup_invocation(), n))",
    "lower r: quad_swap_vertical(v) => shuffle_xor(v, 2)",
    "lower r: read_invocation(v: 32x1, i: 32) => shuffle(v, i)",
    "lower r: read_first_invocation(v: 32x2) => [read_first_invocation(v.x), read_first_invocation(v.y)]",
    'lower r: inclusive_scan(v: 32x1, reduction_op="iadd") => iadd(exclusive_scan(v), v)',
    "lower r: ddx(v: 32x2) => [ddx(v.x), ddx(v.y)]",
    'lower r: barrier(memory_scope="WORKGROUP", ...) => barrier(memory_scope="DEVICE", ...)',
    # What operations leave open.
    "rule r: fmul(a, -1.0) => ixor(a, 0x80000000) for 32",
    "rule r: fneg(a) => fsub(-0.0, a) for 16",
    "rule r: flt(fneg(a), fneg(b)) => flt(b, a)",
    "rule r: ubitfield_extract(v, o, n) => iand(ushr(v, o), bcsel(ieq(n, 32), -1, isub(ishl(1, n), 1))) for 32",
    "rule r: extract_u8(a: 16, 2) => 0",
    "rule r: ifind_msb(extract_u16(a, b)) => ufind_msb(extract_u16(a, b))",
    'lower r: image_load(i, c, s, l, image_dim="2D", image_array="false", ...)'
    " => image_load(i, [c.x, c.y, 0, 0], 0, l, ...)",
    "lower r: load_deref(deref_array(d, i: 32), ...): 32x1 =>"
    " if ieq(i, 0) { load_deref(d[0], ...) } else { load_deref(d[1], ...) }"
    " where d.modes == function_temp, d.type.length == 2, d.format.components == 1, d.format.bits == 32",
    "def pick(d, i, low, high, a) = if high - low <= 1 { load_deref(d[low], access=a) } else {"
    " let half = (low + high) / 2; if ilt(i, half) { pick(d, i, low, half, a) } else { pick(d, i, half, high, a) } }\n"
    "lower r: load_deref(deref_array(d, i), access=a) => pick(d, i, 0, d.type.length, a)"
    " where varies(i), d.modes == function_temp, d.type.length <= 8, d.type.length > 0",
    # Other ways to say the same.
    "lower r: demote_if(ior(a, b)) => { demote_if(a); demote_if(b) }",
    UNIFORM + " where highest(i) == 0",
    UNIFORM.replace("(i: 32x1", "(#i: 32x1"),
    "rule r: deref_ptr_as_array(d, 0) => d",
    "rule r: vulkan_resource_reindex(i, 0) => i",
    "lower r: load_barycentric_at_offset(o: 16, ...) => load_barycentric_at_offset(f2f32(o), ...)",
    "lower r: load_barycentric_at_offset(0, ...) => load_barycentric_pixel(...)",
    "lower r: image_load(i, c: 16, ...) => image_load(i, i2i32(c), ...)",
    "lower r: image_load(i, c, s, l: 16, ...) => image_load(i, c, s, u2u32(l), ...)",
    "lower r: copy_deref(d, d, dst_access=0, src_access=0) => {}",
    'lower r: barrier(execution_scope="NONE", mem_modes=0) => {}',
    'lower r: barrier(execution_scope="WORKGROUP", ...) => barrier(execution_scope="SUBGROUP", ...) '
    "where shader.max_invocations <= shader.min_subgroup_size",
    "def access_granule = 4\nlower r: store_shared(v: 8x1, o, base=0, wrmask=1, access=0) => { let w "
    "= iand(o, ~3); let s = ishl(iand(o, 3), 3); shared_atomic(w, inot(ishl(0xff, s)), "
    'atomic_op="iand"); shared_atomic(w, ishl(u2u32(v), s), atomic_op="ior"); }',
]

WRONG = [
    (HALVES, "tears an atomic"),
    (HALVES + " where a & atomic == 0", "keep its size"),
    (TWO_WORDS, "tears an atomic"),
    (WORD + HALVES + " where a & atomic == 0", "keep its size"),
    (WORD + TWO_WORDS + " where a & volatile == 0", "tears an atomic"),
    (TWICE + " where a & atomic == 0", "equally often"),
    (TWICE + " where a & volatile == 0", "equally often"),
    (READ_TWICE + " where a & atomic == 0", "equally often"),
    (READ_TWICE + " where a & volatile == 0", "equally often"),
    (READ_BACK, "equally often"),
    (IN_TURN.replace("K", "1 - k"), "their order"),
    (
        'lower r: store_ssbo(v: 32x1, i, o, wrmask=1, ...) => { ssbo_atomic(i, o, v, atomic_op="xchg", ...); }',
        "misaligned",
    ),
    ("lower r: load_shared(o, access=0, ...) => load_shared(o, access=atomic, ...)", "misaligned"),
    (
        WORD + "lower r: load_global(p: 64, access=0, align_mul=4, align_offset=0): 32x1 =>"
        " { let x = load_global(iadd(p, 1)): 32x1; load_global(p) }",
        "reads bytes",
    ),
    (
        "lower r: load_deref(deref_array(d, i: 32), ...): 32x1 => load_deref(d[0], ...)"
        " where d.modes == function_temp, d.type.length == 2",
        "the right side",
    ),
    # Claims.
    ("alu rsub(a: I, b: I) -> I commutative = isub(b, a)\nlower r: isub(a, b) => rsub(b, a)", "commutative"),
    ("alu rsub(a: I, b: I) -> I commutative = isub(b, a)", "commutative"),
    (
        "intrinsic ld(d: deref) -> IxN [access] reorderable = load_deref(d, ...)\n"
        "lower r: load_deref(d, ...): 32x1 => ld(d, ...) where d.modes == ssbo",
        "can change",
    ),
    (
        "intrinsic ld(p: 64) -> IxN [access] reads = load_global(p)\n"
        "lower r: load_global(p: 64, access=0) => ld(p, access=reorderable)",
        "can change",
    ),
    (
        "intrinsic texel(i: 32, c: 32x4) -> IxN reorderable = image_load(i, c, 0: 32, 0: 32)\n"
        'lower r: image_load(i, c: 32, 0: 32, 0: 32, image_dim="2D", image_array="false", format="none", access=0,'
        ' range_base=0, dest_type="float32") => texel(i, c)',
        "can change",
    ),
    (
        "lower once r: store_global(v: 32x1, p: 64, wrmask=1, access=0) =>"
        " { store_global(v, p, wrmask=1); store_global(load_global_constant(p): 32x1, p, wrmask=1) }",
        "can change",
    ),
    # Other invocations.
    ("lower once r: vote_any(c) => if c { vote_any(true) } else { vote_any(false) }", "different results"),
    ("lower r: vote_any(c) => ine(ballot(c): 32x1, 0)", "different results"),
    (SPLIT_SHUFFLE.replace("_y(v), i)", "_y(v), ixor(i, 1))"), "different results"),
    ("lower r: shuffle(v, i) => read_invocation(v, i)", "different results"),
    ("lower r: read_first_invocation(v) => read_invocation(v, 0)", "different results"),
    ("lower r: elect() => ieq(load_subgroup_invocation(), 0)", "different results"),
    ("lower r: read_first_invocation(v) => v", "different results"),
    ('lower r: inclusive_scan(v: 32x1, reduction_op="iadd") => exclusive_scan(v)', "different results"),
    ("lower once r: ddx(v: 32x1) => if flt(v, 0.0) { ddx(v) } else { ddx(v) }", "its quad"),
    (
        "lower once r: barrier(...) => if ieq(load_local_invocation_index(), 0) { barrier(...) } else { barrier(...) }",
        "together",
    ),
    (
        "lower once r: barrier(...) =>"
        " if vote_any(ieq(load_local_invocation_index(), 0)) { barrier(...) } else { barrier(...) }",
        "together",
    ),
    ("lower r: load_ubo(i: 32x1, o, ...) => load_ubo(read_first_invocation(i), o, ...)", "reads bytes"),
    # A NaN's bits, and what is undefined.
    ("rule r: ixor(a, 0x80000000) => fmul(a, -1.0) for 32", "different results"),
    ("rule r: iand(a, 0x7fffffff) => fabs(a) for 32", "different results"),
    ("fact r: highest(fmul(a, 1.0)) = 0xff800000 for 32", "highest is false"),
    ("fact r: zeros(fabs(a)) = 0x80000000 for 32", "zeros is false"),
    (
        "rule r: iand(ushr(v, #o), 0xff) => ubitfield_extract(v, o, 8) where o < 32 for 32",
        "different results",
    ),
    ("fact r: highest(ubitfield_extract(v, o, 8)) = 0xff", "highest is false"),
    ("rule r: ixor(up_to_nan(a: 32), a) => 0", "different results"),
    # What holds at one site only.
    ("rule r: imul(load_ubo(i, o, align_mul=4, align_offset=0): 32x1, 0) => iand(o, 3)", "different results"),
    (
        "lower r: store_shared(imul(load_ubo(i, o, align_mul=4, align_offset=0): 32x1, 0), p, ...) =>"
        " store_shared(iand(o, 3), p, ...)",
        "different values",
    ),
    (
        "intrinsic last(c: 1, p: 32) = { store_shared(0: 32x1, 0, wrmask=1); terminate_if(c);"
        " store_shared(0: 32x1, p, wrmask=1, align_mul=4) }\n"
        "lower r: last(c, p) => { store_shared(iand(p, 3), 0, wrmask=1); terminate_if(c);"
        " store_shared(0: 32x1, p, wrmask=1, align_mul=4) }",
        "different values",
    ),
    (
        "lower once r: load_deref(deref_array(d, i), ...) => load_deref(deref_array(d, i, in_bounds=1), ...)"
        " where d.modes == global",
        "false promise",
    ),
    (
        "lower once r: load_ssbo(i: 32x1, o, ...) => { let n = get_ssbo_size(iadd(i, 1)); load_ssbo(i, o, ...) }",
        "does not use",
    ),
    # Indices that other rules may make.
    (
        "alu plus(a: 64) -> 64 [n] = iadd(a, n)\nrule r: plus(a, n=n) => iadd(a, if n < 1 << 32 { n } else { 0 })",
        "different results",
    ),
    # What lies beside an access, and what an operation says beside its operands.
    (
        "def access_granule = 4\nlower r: store_shared(v: 8x1, o, base=0, wrmask=1, access=0) => { let w "
        "= iand(o, ~3); let s = ishl(iand(o, 3), 3); let old = load_shared(w, align_mul=4): 32x1; "
        'shared_atomic(w, ior(iand(old, inot(ishl(0xff, s))), ishl(u2u32(v), s)), atomic_op="xchg"); }',
        "writes bytes",
    ),
    (
        "intrinsic vl(o: 32) -> 32x1 = load_shared(o, access=volatile): 32x1\nintrinsic pl(o: 32) -> 32x1"
        " reads = read(0, u2u64(o), memory=shared): 32x1\nlower r: vl(o) => pl(o)",
        "flags are not kept",
    ),
    (
        "lower r: copy_deref(a, b, ...) => { for k in 0..min(b.type.length, 20) { copy_deref(a[k], b[k],"
        " ...) } } where b.type.components == 0, !b.type.is_struct, b.type.length > 0",
        "equally often",
    ),
    (
        "lower r: load_barycentric_at_offset(o: 32, ...) => load_barycentric_at_offset(u2u16(o), ...)",
        "different results",
    ),
    (
        'lower r: vulkan_resource_index(i, desc_type="SSBO", ...) => vulkan_resource_index(i, '
        'desc_type="UBO", ...)',
        "different results",
    ),
    ("lower r: grow_memory(...) => {}", "equally often"),
    (
        "lower r: ballot_bitfield_extract(b, load_subgroup_invocation()) => inverse_ballot(b)",
        "different results",
    ),
    (
        'lower r: reduce(v: 32x1, reduction_op="iadd", cluster_size=0) => reduce(v, reduction_op="iadd",'
        " cluster_size=128)",
        "subgroup holds",
    ),
    ("rule r: ult(load_workgroup_id().x, (load_num_workgroups(): 32x3).x) => true", "different results"),
    (UNIFORM + " where highest(i) <= 1", "flags are not kept"),
    ("lower r: demote_if(iand(a, b)) => { demote_if(a); demote_if(b) }", "equally often"),
    ('lower r: barrier(execution_scope="NONE", ...) => {}', "equally often"),
    (
        "fact r: highest(phi_stepped(_, #s, step)) = if s == 7 { -1 } else { mask(s.bits) }",
        "highest is false",
    ),
    (
        "intrinsic far(p: 64) -> 32x1 reads = load_global(p, access=coherent)\n"
        "intrinsic near(p: 64) -> 32x1 reads = load_global(p)\nlower r: far(p) => near(p)",
        "flags are not kept",
    ),
    # Found by testing.
    (
        "rule r: ffma(a: 32, b, c) => { let s = ffma(f2f64(a), f2f64(b), f2f64(c));"
        " bcsel(ieq(iand(s, 0x1fffffff), 0x10000000), ffma(a, b, c), f2f32(s)) } where shader.fused_ffma",
        "different results",
    ),
    (
        "rule r: frcp(frcp(x: 64)) => x where lowest(x) >= 0x3ff0 << 48, highest(x) <= 0x3ff6b << 44",
        "different results",
    ),
    ("rule r: fdiv(a, b) => f2f16(fmul(f2f32(a), frcp(f2f32(b)))) for 16", "different results"),
    (
        "param n = 16 in 16, 24, 25\nrule r: u2f32(iadd(a: 32, b)) => fadd(u2f32(a), u2f32(b))"
        " where highest(a) < 1 << n, highest(b) < 1 << n",
        "different results",
    ),
    (
        BY_PRODUCTS.format(c=3.59, high=0.27855154871940613, low=-1.0026294461340512e-08, w=32),
        "different results",
    ),
    (
        BY_PRODUCTS.format(c=3.9, high=0.25641025641025644, low=-2.6897908256040117e-17, w=64),
        "different results",
    ),
    (
        "def ulp_tolerance = 4\nrule r: fsin(a: 32) => { let k = fround_even(fmul(f2f64(a), 0.15915494309189535));"
        " bcsel(flt(fabs(a), 65536.0), f2f32(fsin(ffma(k, -6.283185307179586, f2f64(a)))), fsin(a)) }",
        "different results",
    ),
    (
        "rule r: f2u32(fsqrt(u2f64(a: 32))) => f2u32(fsqrt(u2f32(a))) where highest(a) < 1 << 25",
        "different results",
    ),
    (
        "rule r: udiv(a: 32, b) => f2u32(fmul(u2f32(a), frcp(u2f32(b)))) where highest(a) < 1 << 16, "
        "highest(b) < 1 << 16, lowest(b) > 0",
        "different results",
    ),
    ("rule r: fsin(a: 32) => a where highest(a) < 0x3a000000", "different results"),
    (
        "rule r: ldexp(a: 32, n) => fmul(fmul(a, ishl(iadd(ishr(imax(imin(n, 254), -252), 1), 127), "
        "23)), ishl(iadd(isub(imax(imin(n, 254), -252), ishr(imax(imin(n, 254), -252), 1)), 127), 23))",
        "different results",
    ),
    ("rule r: ffma(a: 16, b, c) => f2f16(ffma(f2f32(a), f2f32(b), f2f32(c)))", "different results"),
    (ROUNDED_UP, "different results"),
    ("rule r: fsin(a) => bcsel(ieq(fcos(a), 0x3a5f), 0.0, fsin(a)) for 16", "different results"),
]

UNKNOWN = [
    "alu mine(a: I) -> I\nrule r: mine(mine(a)) => mine(a)",
    "intrinsic mine(a: 32)\nlower r: mine(a) => mine(iand(a, 0xff))",
    "intrinsic mine()\nlower r: mine() => {}",
    "fact r: highest(load_sample_id()) = 15",
    "lower r: ddx(v) => ddx_fine(v)",
    "lower r: image_samples(...) => 1",
    'lower r: inclusive_scan(v: 32x1, reduction_op="fadd") => fadd(exclusive_scan(v, reduction_op="fadd"), v)',
]


@pytest.mark.parametrize("text", RIGHT, ids=lambda text: text[-70:])
def test_right(prove, text):
    (proof,) = prove(text)
    assert proof.status == "proved", str(proof)


@pytest.mark.parametrize(("text", "reason"), WRONG, ids=lambda text: text[-70:])
def test_wrong(prove, text, reason):
    (proof,) = prove(text)
    assert proof.status == "refuted", str(proof)
    assert reason in proof.reason, str(proof)


@pytest.mark.parametrize("text", UNKNOWN, ids=lambda text: text[-70:])
def test_without_a_meaning_there_is_no_verdict(prove, text):
    (proof,) = prove(text)
    assert (proof.status, proof.reason.endswith("no declared meaning")) == ("unchecked", True), str(proof)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fact r: points_to(bcsel(c, a, a)) = points_to(a)", "must cover every use"),
        ("fact r: highest(phi_stepped(_, s, step, later=0)) = highest(s)", "takes just its operands"),
        (
            "fact r: highest(phi_either(a, b, which=w)) = if w { highest(b) } else { highest(a) }",
            "just its operands",
        ),
        ("fact r: zeros(iand(phi_either(a, 0), inot(a))) = mask(a.bits)", "its pattern's root"),
        ("rule r: one_way(a) => a", "keeps two values apart"),
    ],
)
def test_what_no_proof_could_cover_is_refused(prove, text, message):
    with pytest.raises(NirsatError, match=message):
        prove(text)


def test_a_fact_that_must_cover_every_deref_stays_beside_its_override():
    shipped = next(rule for rule in shipped_library().rules.values() if rule.analysis == "out_of_range")
    text = f"override fact {shipped.name}: out_of_range(deref_var()) = 0"
    rules = load_library(load_target("nir"), [Source("mine.rules", text)]).rules
    assert rules[f"{shipped.ruleset}.{shipped.name}"].node == shipped.node


def test_a_format_must_give_back_what_its_pointer_was_given(prove):
    members = (
        "step = 32 null = 0 add(p, n) = iadd(p, n) offset(p) = p pointer(mode, base, at, size) = ushr(at, 2)"
    )
    (proof,) = prove(f"format words: offset 32 {{ {members} }}", only="variable_offset")
    assert (proof.status, "is not what pointer was given" in proof.reason) == ("refuted", True)


def test_a_rule_that_is_wrong_whatever_an_operation_means_is_refuted(prove):
    assert prove("alu mine(a: I) -> I\nrule r: iadd(mine(a), 1) => mine(a)")[0].status == "refuted"


def test_a_counterexample_shows_the_other_lanes(prove):
    (proof,) = prove("lower r: vote_any(c) => c")
    lanes = [name for name in proof.counterexample if name.startswith("c in lane")]
    assert proof.counterexample["c"].startswith("0")
    assert any(proof.counterexample[name].startswith("1") for name in lanes)


@pytest.mark.parametrize("target", ["ptx", "vulkan"])
def test_the_shipped_operations_that_say_so_commute(target):
    library = load_library(load_target(target))
    tasks = Tasks(library, {}, 1)
    for op in library.ops.values():
        if op.commutative and (target == "ptx" or op.place.source.name.startswith("targets")):
            assert proof_of(tasks.of(swapping(op))).status == "proved", op.name


@pytest.mark.parametrize("side", ["to", "from"])
def test_a_copy_may_be_unrolled_over_either_side(prove, side):
    (proof,) = prove(
        "lower r: copy_deref(to, from, ...) =>"
        f" {{ for k in 0..{side}.type.length {{ copy_deref(to[k], from[k], ...) }} }}"
        f" where {side}.type.length == 3, {side}.type.components == 0, !{side}.type.is_struct"
    )
    assert proof.status == "proved", str(proof)


def test_a_guard_may_ask_for_a_long_array(prove):
    (proof,) = prove(
        "lower r: copy_deref(a, b, ...) => { for k in 0..b.type.length { copy_deref(a[k], b[k], ...) } }"
        " where b.type.components == 0, !b.type.is_struct, b.type.length == 40"
    )
    assert not proof.never_applies and proof.status != "refuted", str(proof)


@pytest.mark.parametrize("access", ["none", "restrict", "coherent", "non-uniform", "volatile"])
def test_an_operation_without_flags_replaces_only_an_access_that_demands_nothing(tmp_path, access):
    (tmp_path / "fast.rules").write_text(
        "intrinsic load_fast(i: 32, o: 32) -> 32x1 reads = load_ssbo(i, o)\n"
        "lower r: load_ssbo(i: 32x1, o, offset_shift=0): 32x1 => load_fast(i, o)",
        encoding="utf-8",
    )
    text = f"""shader: MESA_SHADER_COMPUTE
    impl main {{
        32 %0 = @load_local_invocation_index
        32 %1 = @load_ssbo (%0, %0) (access={access}, align_mul=4)
        @store_shared (%1, %0) (wrmask=x, align_mul=4)
    }}"""
    lowered = str(nirsat.lower(nirsat.parse(text), rules=tmp_path / "fast.rules"))
    assert ("load_fast" in lowered) == (access in ("none", "restrict"))


def test_a_difference_that_testing_finds_in_a_later_case_is_not_lost(prove):
    """It is found with the component count open, and must be found again once that is fixed."""
    (proof,) = prove(
        """lower r: ffma(a: 32, b, c) => {
            let product = fmul(f2f64(a), f2f64(b)); let sum = fadd(product, f2f64(c)); let share = fsub(sum, product);
            let lost = fadd(fsub(fsub(sum, share), product), fsub(f2f64(c), share));
            f2f32(bcsel(flt(0, fabs(lost)), ior(iadd(sum, ishr(ixor(sum, lost), 63)), 1), sum))
        } where is_strict || shader.fused_ffma"""
    )
    assert proof.status == "refuted", str(proof)
