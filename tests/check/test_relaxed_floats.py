"""`--floats relaxed` accepts what A's float controls permit, and nothing else."""

import pytest
from small_programs import compute, kernel
from spirv_modules import needs_glslang

import nirsat
from nirsat.engine.check.notes import RELAXED_ACCEPTS

INPUTS = 24
SOURCE = """#version 460
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
{header}
layout(binding=0) buffer B {{ uint o, n; float a, b, c, d, f, g; float r[8]; }};
layout(binding=1) uniform sampler2D t;
layout(binding=2, rgba16f) uniform image2D im;
void main() {{ {body} }}
"""
SUM = "float s = 0; for (int k = 0; k < 8; k++) s += r[k]; f = s;"


@pytest.fixture
def glsl(tmp_path):
    def read(body):
        stage, header = ("frag", "") if "dFdx" in body else ("comp", "layout(local_size_x=4) in;")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{stage}"
        path.write_text(SOURCE.format(header=header, body=body))
        return nirsat.read(path)

    return read


def fused(body):
    return body, body.replace("a * b + c", "fma(a, b, c)")


PERMITTED = [
    fused("g = a * b + c; f = sin(g) / d;"),
    fused("if (a * b + c < d) o = 1; else f = a * b + c;"),
    fused("f = r[int(a * b + c) & 7]; g = a * b + c;"),
    fused("o = packHalf2x16(vec2(a * b + c, d)); g = a * b + c;"),
    fused("f = textureLod(t, vec2(a * b + c, d), 0).x;"),
    fused("f = dFdx(a * b + c);"),
    fused("imageStore(im, ivec2(0), vec4(a * b + c)); g = a * b + c;"),
    fused("atomicAdd(f, a * b + c);"),
    fused("f = subgroupAdd(a * b + c);"),
    ("f = a * b + a * c;", "f = a * (b + c);"),
    (SUM, SUM.replace("r[k]", "r[7 - k]")),
    ("f = a / 3.0;", "f = a * (1.0 / 3.0);"),
    ("f = mix(a, b, c);", "f = a + c * (b - a);"),
    ("f = a * 0.0;", "f = 0.0;"),
    ("float zero = 0.0; f = max(zero, -zero);", "f = -0.0;"),
    ("float x = 0.1; f = x * 3.0 * 7.0 * 11.0;", "f = 23.100000381469727;"),
    fused("f = clamp(a * b + c, -9.0, 9.0);"),
]

WRONG = [
    ("f = a * b + c;", "f = a * b;"),
    ("f = a * b + c;", "f = fma(a, b, -c);"),
    ("f = a * b + c;", "f = fma(a, d, c);"),
    ("f = a * 0.1 + c;", "f = fma(a, 0.100001, c);"),
    ("f = a * 0.1;", "f = a * 0.10000001;"),
    ("f = a * b + c;", "f = float(float16_t(a * b)) + c;"),
    ("f = a * b + c; o = 1;", "f = fma(a, b, c); o = n == 98765 ? 2 : 1;"),
    ("f = a * b + c; o = uint(a + b < c);", "f = fma(a, b, c); o = uint(a + b <= c);"),
    fused("precise float x = a * b + c; f = x;"),
    ("precise float x = a / 3.0; f = x;", "f = a * (1.0 / 3.0);"),
    ("f = textureLod(t, vec2(a * b + c, d), 0).x;", "f = textureLod(t, vec2(a * b - c, d), 0).x;"),
    ("f = textureLod(t, vec2(a * b + c, d), 0).x;", "f = textureLod(t, vec2(fma(a, b, c), d), 0).y;"),
    ("imageStore(im, ivec2(0), vec4(a * b + c));", "imageStore(im, ivec2(0), vec4(a * b));"),
    ("atomicAdd(f, a * b + c);", "atomicAdd(f, a * b - c);"),
    ("f = subgroupAdd(a * b + c);", "f = subgroupMax(a * b + c);"),
    ("o = uint(isnan(a));", "o = 0;"),
    ("f = max(a, 0.0);", "f = a;"),
    ("f = clamp(a, 0.0, 1.0);", "f = min(a, 1.0);"),
    ("f = min(a * b + c, d);", "f = min(a * b - c, d);"),
    ("o = int(max(a, 0.0));", "o = int(a);"),
]


@needs_glslang
@pytest.mark.parametrize(("a", "b"), PERMITTED)
def test_a_permitted_rewrite_is_a_yes(glsl, a, b):
    report = nirsat.check(glsl(a), glsl(b), inputs=INPUTS, floats="relaxed")
    assert report, str(report)
    assert report.defined > report.inputs // 3


@needs_glslang
@pytest.mark.parametrize(("a", "b"), WRONG)
def test_any_other_is_a_no(glsl, a, b):
    assert nirsat.check(glsl(a), glsl(b), floats="relaxed").verdict == "no"


@needs_glslang
def test_a_no_says_whether_relaxed_floats_accept_it(glsl):
    permitted = nirsat.check(*map(glsl, PERMITTED[0]), inputs=INPUTS)
    assert (permitted.verdict, permitted.notes) == ("no", [RELAXED_ACCEPTS])
    for pair in WRONG[6], WRONG[8]:
        wrong = nirsat.check(*map(glsl, pair))
        assert (wrong.verdict, wrong.notes) == ("no", [])


@needs_glslang
def test_a_verdict_that_judged_nothing_is_undecided(glsl):
    a, b = glsl("o = floatBitsToUint(a / 3.0) * 77u;"), glsl("o = 5;")
    relaxed = nirsat.check(a, b, inputs=INPUTS, floats="relaxed")
    assert relaxed.verdict == "undecided"
    assert "float controls allow any value" in relaxed.reason
    exact = nirsat.check(a, b, inputs=INPUTS)
    assert (exact.verdict, exact.notes) == ("no", [])


def in_shader(lines, header=""):
    loads = "32 %5 = load_const (0x2)\n%1 = in[%zero]\n%2 = in[%one]\n%3 = in[%5]\n"
    return nirsat.parse(compute(f"{loads}{lines}\nout[%id] = %9", header))


def in_kernel(lines):
    pointer = "64 %20 = deref_cast (uint *)%0 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)"
    return nirsat.parse(
        kernel(f"{lines}\n{pointer}\n@store_deref (%20, %9) (wrmask=x, access=none)", 64, 32, 32, 32)
    )


FUSION = "32 %8 = fmul %1, %2 {}\n32 %9 = fadd %8, %3 {}", "32 %9 = ffma %1, %2, %3"
ORDER = "32 %8 = fadd %1, %2 {}\n32 %9 = fadd %8, %3 {}", "32 %8 = fadd %2, %3\n32 %9 = fadd %1, %8"
INVERSE = "32 %9 = fdiv %1, %2 {}", "32 %8 = frcp %2\n32 %9 = fmul %1, %8"
DIFFERENCE = "32 %9 = fsub %1, %1 {}", "32 %9 = ixor %1, %1"
TINY = "32 %7 = load_const (0x2)\n32 %6 = load_const (0x3c000000)\n"
UNDERFLOW = (
    TINY + "32 %8 = fmul %1, %7 {}\n32 %9 = fmul %8, %6 {}",
    TINY + "32 %8 = fmul %7, %6\n32 %9 = fmul %1, %8",
)
PLUS_ZERO = "32 %8 = load_const (0x0)\n32 %9 = fadd %1, %8 {}", "32 %9 = mov %1"
ALL = "// preserve:sz,inf,nan"


@pytest.mark.parametrize(
    ("make", "pair", "flags", "verdict"),
    [
        (in_shader, FUSION, ("// exact", ""), "no"),
        (in_shader, FUSION, ("", "// exact"), "no"),
        (in_shader, FUSION, ("// no-reassoc", "// no-reassoc"), "yes"),
        (in_shader, ORDER, ("", "// no-reassoc"), "no"),
        (in_shader, DIFFERENCE, ("// preserve:sz",), "yes"),
        (in_shader, DIFFERENCE, ("// preserve:nan",), "no"),
        (in_shader, PLUS_ZERO, ("// exact",), "yes"),
        (in_shader, PLUS_ZERO, ("// preserve:sz",), "no"),
        (in_shader, UNDERFLOW, (ALL, ALL), "yes"),
        (in_kernel, FUSION, (ALL, ALL), "yes"),
        (in_kernel, ORDER, (ALL, ALL), "no"),
        (in_kernel, ORDER, ("", ""), "yes"),
        (in_kernel, INVERSE, (ALL,), "no"),
        (in_kernel, INVERSE, ("",), "yes"),
    ],
)
def test_flags_and_the_environment_decide(make, pair, flags, verdict):
    a, b = make(pair[0].format(*flags)), make(pair[1])
    assert nirsat.check(a, b, inputs=100, floats="relaxed").verdict == verdict


@pytest.mark.parametrize(
    ("header", "verdict"),
    [
        ("execution_modes: SignedZeroInfNanPreserve 32\n", "no"),
        ("execution_modes: SignedZeroInfNanPreserve 16\n", "yes"),
        ("float_controls_execution_mode: 0x0080\n", "no"),
    ],
)
def test_an_execution_mode_preserves_its_own_width(header, verdict):
    a, b = (in_shader(lines.format(""), header) for lines in PLUS_ZERO)
    assert nirsat.check(a, b, inputs=100, floats="relaxed").verdict == verdict


def test_a_lowering_keeps_the_flags():
    lowered = nirsat.lower(in_shader(FUSION[0].format("// no-reassoc", "// exact, preserve:nan")))
    assert [line.partition("// ")[2] for line in str(lowered).splitlines() if "= f" in line] == [
        "no-reassoc",
        "exact, preserve:nan",
    ]


def test_a_setting_that_cannot_be_honoured_is_refused():
    shader = in_shader(FUSION[1])
    with pytest.raises(nirsat.NirsatError, match="unknown setting of floats 'fast'"):
        nirsat.check(shader, floats="fast")
    with pytest.raises(nirsat.NirsatError, match="a device cannot be checked with relaxed floats"):
        nirsat.check(shader, on="vulkan", floats="relaxed")
