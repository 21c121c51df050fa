"""A module may not leave more to the device than the one that it is checked against."""

import subprocess

import pytest
from glsl_bodies import compiled
from spirv_modules import needs_clang, needs_glslang
from support import needs_tool

import nirsat

pytestmark = needs_glslang


def both_ways(a, b):
    return nirsat.check(a, b, inputs=40), nirsat.check(b, a, inputs=40, effort=0)


@pytest.mark.parametrize(
    ("guarded", "bare", "cause"),
    [
        ("o = x << (y & 31u);", "o = x << y;", "a shift"),
        ("i = j >> (y & 31u);", "i = j >> y;", "a shift"),
        ("o = x >> (uint(w) & 31u);", "o = x >> uint(w);", "a shift"),
        ("o = y == 0u ? 0u : x / y;", "o = x / y;", "a division"),
        ("o = y == 0u ? 0u : x % y;", "o = x % y;", "a division"),
        ("i = j == -1 ? -i : i / j;", "i = i / j;", "a division"),
        ("o = a < 0.0 ? 0u : uint(a);", "o = uint(a);", "a conversion"),
        ("i = a >= 2147483648.0 ? 0x7fffffff : int(a);", "i = int(a);", "a conversion"),
        (
            "i = isinf(float16_t(a)) && a < 0.0 ? 1 << 31 : int(float16_t(a));",
            "i = int(float16_t(a));",
            "a conversion",
        ),
        ("f = isnan(a) ? 1.0 : min(a, 1.0);", "f = min(a, 1.0);", "a minimum"),
        ("o = min(max(x, y), z);", "o = clamp(x, y, z);", "a clamp"),
        ("i = min(max(i, j), 7);", "i = clamp(i, j, 7);", "a clamp"),
        ("o = uvec2(x, 5u)[y < 2u ? y : 0u];", "o = uvec2(x, 5u)[y];", "an index"),
        ("uvec4 t = q; o = t[y < 4u ? y : 0u];", "uvec4 t = q; o = t[y];", "an index"),
        ("uvec4 t = q; if (y < 4u) t[y] = x; q = t;", "uvec4 t = q; t[y] = x; q = t;", "an index"),
    ],
)
def test_a_guard_against_an_undefined_result_must_stay(tmp_path, guarded, bare, cause):
    dropped, added = both_ways(compiled(tmp_path, guarded), compiled(tmp_path, bare))
    assert (dropped.verdict, added.verdict) == ("no", "yes")
    assert f"B has {cause}" in dropped.notes[0]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("o = x / y;", "o = y == 0u ? ~0u : x / y;"),
        ("o = x << y;", "o = y > 31u ? 0u : x << y;"),
        ("o = clamp(x, y, z);", "o = max(min(x, z), y);"),
        ("o = y < 32u ? x << y : 0u;", "uint early = x << y; o = y < 32u ? early : 0u;"),
        ("o = a > -1.0 && a < 0.0 ? 0u : 5u;", "o = a > -1.0 && a < 0.0 ? uint(a) : 5u;"),
        ("i = a == -2147483648.0 ? 1 << 31 : 5;", "i = a == -2147483648.0 ? int(a) : 5;"),
    ],
)
def test_an_undefined_result_may_become_any_and_go_unused(tmp_path, a, b):
    assert nirsat.check(compiled(tmp_path, a), compiled(tmp_path, b), inputs=40, effort=0)


def test_the_same_undefined_results_are_still_proved(tmp_path):
    body = "o = (x << y) / z + uint(min(a, b));"
    assert nirsat.check(compiled(tmp_path, body), compiled(tmp_path, f"o = 1u; {body}"), inputs=10).proved


def test_a_lowering_keeps_to_what_nir_defines(tmp_path):
    source, guarded = compiled(tmp_path, "o = x << y;"), compiled(tmp_path, "o = y > 31u ? 0u : x << y;")
    assert nirsat.check(source, nirsat.lower(guarded), inputs=40).verdict == "no"


@pytest.mark.parametrize(
    ("strict", "loose", "liberty"),
    [
        ("precise float t = a * b + c; f = t;", "f = a * b + c;", "fuse"),
        ("precise float t = a * b + c; f = t; r[0] = b * c + a;", "f = a * b + c; r[0] = b * c + a;", "fuse"),
        ("f = a * b;", "mediump float s = a, t = b; f = s * t;", "compute with fewer bits"),
    ],
)
def test_floats_may_not_get_more_room(tmp_path, strict, loose, liberty):
    loosened, tightened = both_ways(compiled(tmp_path, strict), compiled(tmp_path, loose))
    assert (loosened.verdict, tightened.verdict) == ("no", "yes")
    assert f"B lets a device {liberty}" in loosened.reason


@pytest.mark.parametrize(
    ("full", "low"),
    [
        ("o = x * y;", "mediump uint s = x, t = y; o = s * t;"),
        ("f = max(a, b);", "mediump float s = a, t = b; f = max(s, t);"),
        ("f = a;", "mediump float s = a; f = s;"),
        ("f = a;", "mediump float s[2]; s[x & 1u] = a; f = s[x & 1u];"),
        ("f = a;", "struct S { mediump float m; } s = S(a), t = s; f = t.m;"),
        ("mediump float s = a; f = s; r[0] = b;", "mediump float s = a, t = b; f = s; r[0] = t;"),
    ],
)
def test_no_result_may_lose_precision(tmp_path, full, low):
    loosened, tightened = both_ways(compiled(tmp_path, full), compiled(tmp_path, low))
    assert (loosened.verdict, tightened.verdict) == ("no", "yes")
    assert "only B has RelaxedPrecision" in loosened.reason


def test_low_precision_is_no_difference_where_the_value_fits(tmp_path):
    assert nirsat.check(
        compiled(tmp_path, "o = x & 255u;"), compiled(tmp_path, "mediump uint s = x & 255u; o = s;")
    )


@needs_tool("spirv-opt")
def test_a_product_may_stand_at_both_precisions(project):
    text = """#version 450
        layout(binding=0) buffer B {{ float a, f, g; }};
        void main() {{ float x = a; {} g = x * x; }}"""
    project({"a.comp": text.format("mediump float s = x; f = s * s;")})
    subprocess.run(["glslangValidator", "--quiet", "-V", "a.comp", "-o", "a.spv"], check=True)
    subprocess.run(["spirv-opt", "-O", "a.spv", "-o", "b.spv"], check=True)
    assert nirsat.check("a.spv", "b.spv", inputs=20, effort=0)


def test_a_difference_shows_through_low_precision(tmp_path):
    a, b = (
        compiled(tmp_path, f"mediump uint s = x; s += 7u; o = s == {k}u ? 1u : 0u;") for k in (12345, 12346)
    )
    assert nirsat.check(a, b, effort=0).verdict == "no"


def test_precise_arithmetic_may_stand_beside_the_same_that_is_not(tmp_path):
    parts = "precise float t = a * b + c; f = t;", "r[0] = a * b + c;"
    assert all(both_ways(compiled(tmp_path, " ".join(parts)), compiled(tmp_path, " ".join(parts[::-1]))))


@needs_clang
@pytest.mark.parametrize(
    ("strict", "loose"), [("sqrt(*o)", "native_sqrt(*o)"), ("fma(o[0], o[1], o[2])", "mad(o[0], o[1], o[2])")]
)
def test_a_kernel_may_not_get_a_less_precise_function(project, strict, loose):
    project(
        {
            f"{name}.cl": f"kernel void k(global float *o) {{ *o = {call}; }}"
            for name, call in (("a", strict), ("b", loose))
        }
    )
    assert [report.verdict for report in both_ways("a.cl", "b.cl")] == ["no", "yes"]


def test_a_yes_names_the_constants_that_it_took_at_their_defaults(project):
    text = """#version 450
        layout(constant_id=0) const uint K = 3; layout(constant_id=1) const uint UNUSED = 4;
        buffer B {{ uint o; }}; void main() {{ o = {}; }}"""
    project({"a.comp": text.format("K"), "b.comp": text.format("3 + (K & 4)")})
    assert nirsat.check("a.comp", "b.comp").notes == [
        "specialisation constants had their defaults, 0=3; --spec gives others"
    ]
    assert nirsat.check("a.comp", "b.comp", spec={0: 4}).verdict == "no"


@pytest.mark.parametrize(
    ("declaration", "target"),
    [
        ("layout(location=1) out {} vec4 o;", "o.y"),
        ("layout(location=1) out {} float o[2];", "o[1]"),
        ("layout(location=1) out O {{ {} float m; }} o;", "o.m"),
        ("layout(binding=0) buffer O {{ {} float m[4]; }} o;", "o.m[2]"),
    ],
)
def test_a_part_of_a_variable_has_its_low_precision(project, declaration, target):
    text = "#version 450\nlayout(location=0) in float a; {} void main() {{ {} = a; }}"
    project({f"{p}.vert": text.format(declaration.format(p), target) for p in ("highp", "mediump")})
    assert [report.verdict for report in both_ways("highp.vert", "mediump.vert")] == ["no", "yes"]


@pytest.mark.parametrize(
    ("kind", "value", "use"), [("vec4", "a", "imageStore(m, ivec2(0), t)"), ("uint", "x", "atomicAdd(o, t)")]
)
def test_what_an_image_or_an_atomic_gets_may_not_lose_precision(project, kind, value, use):
    text = """#version 450
        layout(binding=0) buffer B {{ vec4 a; uint x, o; }}; layout(binding=1, rgba32f) uniform image2D m;
        void main() {{ {} {kind} s = {value}; {} {kind} t = s; {use}; }}"""
    precisions = {"full": ("highp", "highp"), "low": ("mediump", "mediump"), "half": ("mediump", "highp")}
    project(
        {
            f"{name}.comp": text.format(*each, kind=kind, value=value, use=use)
            for name, each in precisions.items()
        }
    )
    assert [report.verdict for report in both_ways("full.comp", "low.comp")] == ["no", "yes"]
    assert all(both_ways("half.comp", "low.comp"))


@needs_clang
@pytest.mark.parametrize("kind", ["int", "uint"])
@pytest.mark.parametrize(
    ("full", "short"), [("(uint)x * y", "mul24(x, y)"), ("(uint)x * y + *o", "mad24(x, y, *o)")]
)
def test_a_product_of_24_bits_is_no_full_one(project, kind, full, short):
    text = "kernel void k(global {0} *o, {0} x, {0} y) {{ *o = {1}; }}"
    project({"a.cl": text.format(kind, full), "b.cl": text.format(kind, short)})
    narrowed, widened = both_ways("a.cl", "b.cl")
    assert (narrowed.verdict, widened.verdict) == ("no", "yes")
    assert "does not fit 24 bits" in narrowed.notes[0]


@pytest.mark.parametrize(
    "body",
    [
        "{} int t = i; if (t > 100000) discard; o = 1u;",
        "{} float t = a; o = t > 0.3 ? 1u : 0u;",
    ],
)
def test_a_condition_may_not_lose_precision(tmp_path, body):
    full, low = (compiled(tmp_path, body.format(p), "frag") for p in ("highp", "mediump"))
    assert [nirsat.check(*pair).verdict for pair in ((full, low), (low, full))] == ["no", "yes"]


def test_nothing_is_proved_of_low_precision(tmp_path):
    report = nirsat.check(
        compiled(tmp_path, "o = x & 1u;"), compiled(tmp_path, "mediump uint s = x & 1u; o = s;")
    )
    assert (report.verdict, report.proved) == ("yes", False)
