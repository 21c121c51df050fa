"""Differences that only a few values show: `check` has to steer both programs to them."""

from functools import partial

import pytest
from glsl_bodies import compiled
from small_programs import check, compute
from spirv_modules import needs_glslang

import nirsat

pytestmark = needs_glslang


@pytest.fixture
def glsl(tmp_path):
    return partial(compiled, tmp_path)


def when(condition, stage="comp"):
    return pytest.param("o = 1;", f"o = 1; if ({condition}) o = 2;", stage, id=condition)


def pair(a, b, stage="comp"):
    return pytest.param(a, b, stage, id=b)


PAIRS = [
    pair("o = x;", "o = max(x, 1u);"),
    pair("o = uint(x < y);", "o = uint(x <= y);"),
    pair("o = x;", "if (x == 0x5eedf00du) o = 0u; else o = x;"),
    pair("o = min(x * 3 + y, 100000u);", "o = min(x * 3 + y, 100001u);"),
    pair("o = uint(i / 7 < 12345);", "o = uint(i / 7 <= 12345);"),
    pair("o = uint(i < j);", "o = uint(uint(i) < uint(j));"),
    pair("i = abs(j) / 2;", "i = int(uint(abs(j)) >> 1);"),
    pair("o = x < y && z == 77777 ? 1 : 0;", "o = x <= y && z == 77777 ? 1 : 0;"),
    pair("o = uint(w == 5ul);", "o = uint(uint(w) == 5u);"),
    pair(
        "o = 0; for (uint k = 0; k < min(x, 40u); k++) o += k;",
        "o = 0; for (uint k = 0; k < min(x, 41u); k++) o += k;",
    ),
    pair("o = atomicMax(x, y);", "o = atomicMax(x, y == 0x12345 ? 0 : y);"),
    pair("f = a;", "f = a + 0.0;"),
    pair("f = a * b + c;", "f = fma(a, b, c);"),
    pair("o = uint(a < b);", "o = uint(!(a >= b));"),
    pair("f = a * 3 + b > 1234.5 ? c : 0;", "f = a * 3 + b >= 1234.5 ? c : 0;"),
    pair("f = min(a, b);", "f = a < b ? a : b;"),
    pair("f = a;", "f = abs(a) < 1e-38 ? a * 0 : a;"),
    pair("f = roundEven(a);", "f = floor(a + 0.5);"),
    pair("f = clamp(a * b, 0, 4096);", "f = clamp(a * b, 0, 4096.0005);"),
    pair(*(f"float s = {first}; for (int k = 0; k < 24; k++) s += r[k]; f = s;" for first in ("0", "1e-30"))),
    when("x == y && y == z && z == 0xabcdef"),
    when("x + y == 100000 && x - y == 20"),
    when("x * x == 1522756"),
    when("(x >> 8 & 0xfff) == 0x123 && (y ^ x) == 0x55aa55aa"),
    when("x % 1009 == 1000 && x > 500000"),
    when("hash(x) == 0xdeadbeef"),
    when("q == uvec4(11, 222, 3333, 44444)"),
    when("v[x] == 999 && x == 12"),
    when("int(a * 100) == 31415"),
    when("sqrt(a * a + b * b) > 900 && sqrt(a * a + b * b) < 901"),
    when("bitCount(x) == 31"),
    when("gl_LocalInvocationIndex == 200"),
    when("gl_WorkGroupID.x == 77 && gl_WorkGroupID.z == 300"),
    when("gl_GlobalInvocationID.x == 1000003 && gl_LocalInvocationID.y == 2"),
    when("gl_NumWorkGroups.y == 999"),
    when("gl_SubgroupInvocationID == 3 && gl_SubgroupID == 1 && x == 4242"),
    when("gl_VertexIndex == 70000 && gl_InstanceIndex == 321", "vert"),
    when("int(gl_FragCoord.x) == 1917", "frag"),
    pair(
        "if (texture(t, uv).a < 0.3) discard; o = 1;", "if (texture(t, uv).a <= 0.3) discard; o = 1;", "frag"
    ),
    pair("f = texture(t, uv).r;", "f = max(texture(t, uv).r, 0);", "frag"),
]


@pytest.mark.parametrize(("a", "b", "stage"), PAIRS)
def test_a_difference_is_found_in_either_program(a, b, stage, glsl):
    first, second = glsl(a, stage), glsl(b, stage)
    assert (nirsat.check(first, second).verdict, nirsat.check(second, first).verdict) == ("no", "no")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("o = max(x, 1u);", "o = x == 0 ? 1 : x;"),
        ("o = uint(x < y);", "o = uint(!(y <= x));"),
        ("f = a * 2;", "f = a + a;"),
        ("f = -a;", "f = a * -1;"),
        ("v[0] = 1; o = subgroupShuffle(7u, 0u) * 0;", "v[0] = 1; o = 0;"),
    ],
)
def test_programs_that_agree_at_every_edge_pass(a, b, glsl):
    assert nirsat.check(glsl(a), glsl(b))


def both_ways(first, second, **settings):
    return nirsat.check(first, second, **settings).verdict, nirsat.check(second, first, **settings).verdict


def test_a_loop_is_run_to_its_constant_bound(glsl):
    loop = """for (uint n = 0; n < x; n += 2048)
        for (uint k = 0; k < {}; k++) {{ if (n + k * 32 >= x) break; v[k] = 1; }}"""
    first, second = glsl(loop.format(30)), glsl(loop.format(31))
    assert {nirsat.check(first, second, inputs=30, seed=seed).verdict for seed in range(5)} == {"no"}


def test_a_branch_is_turned_on_several_passes(glsl):
    loop = """uint s = 0;
        for (uint k = 0; k < min(x, 4); k++) if (hash(v[k]) == 77) if (hash(q[k]) == 78) {{ o = s; s += {}; }}"""
    first, second = glsl(loop.format(1)), glsl(loop.format(2))
    assert both_ways(first, second, seed=1) == ("no", "no")


def test_a_shader_that_checks_blended_values_passes_and_then_fails_each(glsl):
    body = """bool ok = true;
        for (int k = 0; k < 12; k += {}) if (ok) ok = mix(r[2 * k], r[2 * k + 1], a) == float(k) + 0.1;
        o = ok ? {} : 0;"""
    first = glsl(body.format(1, 1))
    assert both_ways(first, glsl(body.format(1, 2)), inputs=30) == ("no", "no")
    assert both_ways(first, glsl(body.format(2, 1)), inputs=30) == ("no", "no")


def test_an_edge_that_other_goals_crowd_out_is_tried_again(glsl):
    body = "if (x < z) {{ v[0] = 1; if (x + {} < z) v[1] = 1; }}"
    first, second = glsl(body.format(808)), glsl(body.format(809))
    assert {both_ways(first, second, inputs=60, seed=seed) for seed in (1, 2)} == {("no", "no")}


GENERIC_STORE = """shader: MESA_SHADER_KERNEL
ptr_size: 64
decl_var uniform INTERP_MODE_NONE none uint64_t #0 (0, 0, 0)
decl_function k () (entrypoint)
impl k {{
    block b0:
    32 %0 = load_const (0x00000000)
    64 %1 = @load_kernel_input (%0) (base=0, range=8, align_mul=256, align_offset=0)
    32 %2 = load_const (0x0000003e)
    64 %3 = ushr %1, %2
    64 %4 = load_const (0x0000000000000001)
    1 %5 = ieq %3, %4
    if %5 {{
        block b1:
        32 %6 = u2u32 %1
        @store_shared ({}, %6) (base=0, access=none, wrmask=x, align_mul=4, align_offset=0)
    }} else {{
        block b2:
        @store_global (%0, %1) (wrmask=x, access=none, align_mul=4, align_offset=0)
        @store_global (%2, %1) (wrmask=x, access=none, align_mul=4, align_offset=0)
    }}
    block b3:
    block b4:
}}
"""


def test_a_lowered_generic_pointer_points_into_each_memory(tmp_path):
    for name, value in ("a.nir", "%0"), ("b.nir", "%2"):
        (tmp_path / name).write_text(GENERIC_STORE.format(value))
    formats = "shared=62bit_generic,temp=62bit_generic,global=62bit_generic"
    assert both_ways(tmp_path / "a.nir", tmp_path / "b.nir", formats=formats) == ("no", "no")


def test_a_kernels_size_and_offset_are_steered(tmp_path):
    def kernel(name, condition):
        (tmp_path / name).write_text(f"kernel void k(global int *o) {{ *o = {condition}; }}")
        return tmp_path / name

    for condition in ("get_local_size(0) == 96", "get_global_offset(0) == 123456", "get_local_id(0) == 1500"):
        assert nirsat.check(kernel("a.cl", "0"), kernel("b.cl", condition)).verdict == "no", condition


def test_an_integer_that_looks_like_a_nan_keeps_its_bits(glsl):
    report = nirsat.check(glsl("o = x ^ 0x80000000u;"), glsl("o = floatBitsToUint(uintBitsToFloat(x) * -1);"))
    assert report.verdict == "no"


def test_the_report_names_what_did_not_run_in_each_program():
    dead = "1 %5 = ult %id, %zero\nif %5 {\nout[%one] = %one\n} else {\n}\n"
    text = compute(f"{dead}out[%zero] = %one")
    line = next(k for k, each in enumerate(text.split("\n"), 1) if "= ult" in each)
    report = check(compute("out[%zero] = %one"), text)
    assert (report.ran["A"].not_run, report.ran["B"].not_run) == ([], [f"b.nir:{line + 3}"])
    assert f"went one way: b.nir:{line} (always false)" in str(report)


def test_what_is_executed_by_a_does_not_depend_on_b(glsl):
    source = glsl("o = x < 100 ? y : z;")
    other = glsl("o = z; if (x < 100) o = y; if (x == 5000) o = z;")
    assert nirsat.check(source, source).executed[0] == nirsat.check(source, other).executed[0]
