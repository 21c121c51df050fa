"""The prover of whole programs by itself. In `check`, a test that finds the difference would hide a false proof."""

import pytest
from glsl_bodies import compiled
from small_programs import GENERIC, changed, compute, kernel
from spirv_modules import needs_glslang

import nirsat
from nirsat._checking import pair
from nirsat.engine.whole.proof import attempts


def basis(a, b=None, **settings):
    """`proved`, a number of passes, or the obstacle."""
    shaders = (nirsat.parse(each, "a.nir") if isinstance(each, str) else each for each in (a, b))
    setup, first, second = pair(*shaders, settings)
    second = second or setup.lowerer.lower(first).program
    obstacles = []
    for attempt in attempts(first, second, setup.library, 0.5):
        if not attempt.obstacle:
            return attempt.passes or "proved"
        obstacles.append(attempt.obstacle)
    return obstacles[0]


def is_unproved(found):
    return isinstance(found, str) and found != "proved"


LOOP = "uint s = 0; for (uint k = 0; k < x; k++) {{ {} }} o = s;"

EQUAL = [
    ("o = x * 8 + y;", "o = y + (x << 3);"),
    ("o = (x & y) + (x | y);", "o = x + y;"),
    ("uint p = x; v[p] = 1; v[p + 1] = 2;", "uint p = x; v[p + 1] = 2; v[p] = 1;"),
    ("uint p = x, r = y; v[p] = 1; v[r] = 2; v[p] = 3;", "uint p = x, r = y; v[r] = 2; v[p] = 3;"),
    ("if (x > y) o = x; else o = y;", "if (!(x > y)) o = y; else o = x;"),
    ("uint m; if (x > 3) m = x; else m = 3; o = m;", "o = max(x, 3u);"),
    (LOOP.format("s += v[k];"), LOOP.format("s += v[k];").replace("k < x", "k != x")),
    (LOOP.format("s += v[k];"), "uint k = 0, s = 0; for (; k < x; k++) s += v[k]; o = s;"),
    (LOOP.format("s += v[k] * 2;"), LOOP.format("s += v[k] << 1;")),
    ("o = 0; for (uint k = 0; k < 3; k++) o += v[k];", "o = 0; o += v[0]; o += v[1]; o += v[2];"),
    (
        "uint s = 0; for (int k = 0; k < 100; k++) s += v[k / 2]; o = s;",
        "uint s = 0; for (int k = 0; k < 100; k++) s += v[uint(k) >> 1]; o = s;",
    ),
]

DIFFERENT = [
    ("o = x;", "o = x == 0x5eedf00du ? 0u : x;"),
    ("uint p = x, r = y; v[p] = 1; v[r] = 2;", "uint p = x, r = y; v[r] = 2; v[p] = 1;"),
    ("uint p = x, r = y; v[p] = 1; o = v[r];", "uint p = x, t = v[y]; v[p] = 1; o = t;"),
    ("if (x > 3) o = v[y];", "uint t = v[y]; if (x > 3) o = t;"),
    ("if (x > 3) o = 1;", "o = x > 3 ? 1 : o;"),
    ("uint t = x; barrier(); o = t;", "barrier(); o = x;"),
    ("o = 1; barrier(); o = 2;", "barrier(); o = 2;"),
    ("atomicAdd(o, 1); atomicAdd(z, 1);", "atomicAdd(z, 1); atomicAdd(o, 1);"),
    ("o = atomicAdd(z, 1) - atomicAdd(z, 1);", "atomicAdd(z, 1); atomicAdd(z, 1); o = 0xffffffffu;"),
    (
        "bool t; if (x > 3) t = subgroupAny(y > 0); else t = subgroupAny(y > 0); o = uint(t);",
        "o = uint(subgroupAny(y > 0));",
    ),
    ("f = (a + b) + c;", "f = a + (b + c);"),
    ("o = 1;", "o = 1; while (x == 0x12345u) {}"),
    ("uint p = x; for (uint k = 0; k < p; k++) if (k == 1000) return; o = 1;", "o = 1;"),
    (LOOP.format("s += v[k];"), LOOP.format("s += k == 1000 ? 0 : v[k];")),
    (LOOP.format("s += v[k];"), LOOP.format("s += v[k]; if (k == 1000) break;")),
    (LOOP.format("s += 1; v[k] = z;"), "uint t = z;" + LOOP.format("s += 1; v[k] = k == 1000 ? 0 : t;")),
    (LOOP.format("if (k == 1000) atomicAdd(z, 1);"), LOOP.format("")),
    # The last pass has k == p, and the others do not.
    (
        "uint p = x; for (uint k = 0;; k++) { v[k] = k; if (k == p) break; }",
        "uint p = x; for (uint k = 0;; k++) { v[k] = p; if (k == p) break; }",
    ),
    (
        "uint p = x, s = 0, t = 0; for (uint k = 0; k < p; k++) { s += 1; t += k > 1000 ? 2 : 1; } o = s;",
        "uint p = x, s = 0, t = 0; for (uint k = 0; k < p; k++) { s += 1; t += k > 1000 ? 2 : 1; } o = t;",
    ),
    (
        "uint s = 0; for (uint k = 0; k != x; k++) s += k / 2; o = s;",
        "uint s = 0; for (uint k = 0; k != x; k++) s += uint(int(k) / 2); o = s;",
    ),
]


@needs_glslang
@pytest.mark.parametrize(("a", "b"), EQUAL)
def test_equal_programs_are_proved(tmp_path, a, b):
    assert basis(compiled(tmp_path, a), compiled(tmp_path, b)) == "proved"


@needs_glslang
@pytest.mark.parametrize(("a", "b"), DIFFERENT)
def test_different_programs_are_not_proved_though_each_lowering_is(tmp_path, a, b):
    first, second = compiled(tmp_path, a), compiled(tmp_path, b)
    assert basis(first, second) != "proved"
    assert basis(first) == "proved"


@needs_glslang
def test_loops_that_do_not_keep_step_are_proved_up_to_a_bound(tmp_path):
    up = "uint p = x, s = 0; for (uint k = 0; k < p; k++) s += k; o = s;"
    down = "uint s = 0; for (uint k = x; k > 0; k--) s += k - 1; o = s;"
    assert basis(compiled(tmp_path, up), compiled(tmp_path, down)) == 2
    assert is_unproved(basis(compiled(tmp_path, up), compiled(tmp_path, changed(down, "k - 1", "k / 2 * 2"))))


@needs_glslang
def test_a_bound_that_no_input_meets_proves_nothing(tmp_path):
    body = "for (uint k = x & 7; k < 1000; k += 100 + (k & 1)) v[k] = {};"
    assert is_unproved(basis(*(compiled(tmp_path, body.format(x)) for x in ("k", "k == 900 ? 0 : k"))))


@needs_glslang
def test_a_derivative_is_not_moved_into_a_branch(tmp_path):
    before, inside = "float u = texture(t, uv).x; if (x > 0) f = u;", "if (x > 0) f = texture(t, uv).x;"
    assert is_unproved(basis(compiled(tmp_path, before, "frag"), compiled(tmp_path, inside, "frag")))


@needs_glslang
def test_a_helper_invocation_does_not_find_what_it_stored(tmp_path):
    text = "uint p = x, q = y; v[p] = q; f = dFdx(float({}));"
    loaded, forwarded = (compiled(tmp_path, text.format(value), "frag") for value in ("v[p]", "q"))
    assert is_unproved(basis(loaded, forwarded))
    assert basis(loaded) == "proved"


COPY = compute("%1 = in[%id]\n32 %2 = isub %1, %id\nout[%id] = %2", size=4)


@pytest.mark.parametrize(
    ("old", "new", "obstacle"),
    [
        ("align_mul=4, align_offset=0", "align_mul=8, align_offset=0", "a false alignment"),
        ("access=none, align", "access=reorderable, align", "other access flags"),
        ("access=none, align", "access=volatile, align", "that A lacks"),
        ("isub %", "isub.nsw %", "wrap where it promises not to"),
    ],
)
def test_a_promise_of_the_lowering_must_be_proved_too(old, new, obstacle):
    lowered = str(nirsat.lower(nirsat.parse(COPY, "a.nir")))
    assert basis(COPY, lowered) == "proved"
    assert obstacle in basis(COPY, changed(lowered, old, new))


@pytest.mark.parametrize("flag", ["coherent", "volatile", "non-uniform"])
def test_a_demand_may_not_be_dropped(flag):
    demanding = changed(COPY, "(access=none)", f"(access={flag})")
    assert basis(demanding) == "proved"
    assert is_unproved(basis(demanding, COPY))


def test_a_promise_not_to_wrap_may_be_counted_on():
    body = "%1 = in[%zero]\n32 %2 = iadd.nsw %1, %one\n1 %3 = {}\n32 %4 = b2i32 %3\nout[%one] = %4\nout[%zero] = %2"
    a, b = (compute(body.format(test)) for test in ("ilt %1, %2", "ieq %1, %1"))
    assert basis(a, b) == "proved"
    assert is_unproved(basis(a.replace(".nsw", ""), b))


def test_a_wrapped_index_that_is_not_used_is_no_broken_promise():
    guarded = """
        %1 = in[%zero]
        32 %2 = iadd.nuw %1, %one
        32x2 %3 = deref_array &(*%out)[%2] (ssbo uint)
        32 %5 = inot %zero
        1 %4 = {}
        if %4 {{
        @store_deref (%3, %one) (wrmask=x, access=none)
        }} else {{
        }}
    """
    a, b = (compute(guarded.format(test)) for test in ("ult %1, %5", "ieq %1, %1"))
    assert basis(a, a) == "proved"
    assert is_unproved(basis(a, b))


def test_b_must_declare_the_shared_memory_that_it_uses():
    store = (
        "32 %1 = load_const (0x40)\n@store_shared (%id, %1) (base=0, wrmask=x, align_mul=4, align_offset=0)"
    )
    assert "past the memory" in basis(compute(store, "shared_size: 128"), compute(store, "shared_size: 4"))


def test_two_undefined_values_of_b_need_not_be_equal():
    body = "32 %1 = undefined\n32 %2 = undefined\n32 %3 = isub %1, %2\nout[%zero] = {}"
    assert is_unproved(basis(compute(body.format("%zero")), compute(body.format("%3"))))


@pytest.mark.parametrize(
    "formats", ["ssbo=64bit_global", "ssbo=32bit_index_offset_pack64", "ssbo=64bit_bounded_global"]
)
def test_address_formats(formats):
    shape = "32x4" if "bounded" in formats else "64"
    assert (
        basis(compute("%1 = in[%id]\n%2 = in[%1]\nout[%1] = %2", size=4, shape=shape), formats=formats)
        == "proved"
    )


def test_a_generic_pointer_needs_each_rung_of_its_ladder():
    text = kernel(
        f"""
        64 %2 = deref_cast (uint *)%0 ({GENERIC} uint)  (ptr_stride=4, align_mul=4, align_offset=0)
        @store_deref (%2, %1) (wrmask=x, access=none)
        """,
        64,
        32,
    )
    assert basis(text) == "proved"
    assert is_unproved(basis(text, text.replace(GENERIC, "global")))


def test_constant_tables_must_be_the_same():
    def table(last):
        return kernel(
            """
            64 %2 = deref_var &t (constant uint[2, stride=4])
            64 %3 = deref_array &(*%2)[%1] (constant uint)
            32 %4 = @load_deref (%3) (access=none)
            64 %5 = deref_cast (uint *)%0 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
            @store_deref (%5, %4) (wrmask=x, access=none)
            """,
            64,
            64,
            declarations=f"decl_var constant INTERP_MODE_NONE none uint[2, stride=4] t = {{ {{ 0x1 }}, {{ {last} }} }}",
        )

    assert basis(table("0x2")) == "proved"
    assert is_unproved(basis(table("0x2"), table("0x3")))
    assert nirsat.check(*(nirsat.parse(table(last), "a.nir") for last in ("0x2", "0x3"))).verdict == "no"


def test_what_has_no_model_is_named():
    text = compute(
        "32 %1 = @decl_reg (num_components=1, num_array_elems=4, bit_size=32)\n"
        "32 %2 = @load_reg (%1) (base=0)\nout[%id] = %2"
    )
    assert "no model of registers, at a.nir:" in basis(text, text)
