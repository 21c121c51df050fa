"""Undefined values may be any, and not only those that one repeated byte makes."""

import pytest
from glsl_bodies import compiled
from spirv_modules import needs_glslang

import nirsat

pytestmark = needs_glslang


@pytest.mark.parametrize(
    ("defined", "undefined"),
    [
        ("o = 0u;", "uint u, w; o = u - w;"),
        ("o = 0u;", "uint u; o = u ^ u;"),
        ("o = 0u;", "uint u; o = u == 12345u ? 1u : 0u;"),
        ("o = 0u;", "uint u; o = u + 9u == 12345u ? 1u : 0u;"),
        ("o = 0u;", "uint u[4]; u[x & 1u] = y; o = u[2] - u[3];"),
        ("o = 0u;", "uint u[4]; u[x & 1u] = y; o = 0u; if (u[3] == 777u) o = 1u;"),
        ("f = 0.0;", "float u; f = u == 2.5 ? 1.0 : 0.0;"),
        ("o = y != 0u && x / y == 7u ? 1u : 0u;", "o = x / y == 7u ? 1u : 0u;"),
        ("o = y == 0u ? 0u : x / y - 7u / y;", "o = x / y - 7u / y;"),
    ],
)
def test_only_a_may_depend_on_one(tmp_path, defined, undefined):
    a, b = compiled(tmp_path, defined), compiled(tmp_path, undefined)
    assert (nirsat.check(a, b).verdict, nirsat.check(b, a).verdict) == ("no", "yes")
    assert nirsat.check(b, b, inputs=30, effort=0)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ("uint u; if (x > 3u) u = y; o = u == y ? 1u : 0u;", "o = 1u;", "yes"),
        ("uint u; if (x > 3u) u = y; o = u == y ? 1u : 0u;", "o = x == 9u ? 0u : 1u;", "no"),
        ("o = x / y == 7u ? 1u : 0u;", "o = y == 0u || x / y == 7u ? 1u : 0u;", "yes"),
        ("uint u; o = hash(u) == 5u ? 1u : 0u;", "o = 1u;", "undecided"),
        ("o = x << y & 1u;", "o = y > 31u ? 1u : x << y & 1u;", "yes"),
        ("o = x << y & 1u;", "o = y > 31u ? 77u : x << y & 1u;", "undecided"),
    ],
)
def test_b_may_give_what_some_undefined_value_would(tmp_path, a, b, verdict):
    assert nirsat.check(compiled(tmp_path, a), compiled(tmp_path, b), inputs=60).verdict == verdict


def test_an_undefined_component_excuses_no_other(tmp_path):
    a, b = (compiled(tmp_path, f"uvec4 t; t.x = x; t.y = y; t += q; o = t.x + t.y * {k}u;") for k in (2, 3))
    assert nirsat.check(a, b).verdict == "no"


def test_the_unused_coordinates_of_an_image_excuse_nothing(project):
    text = """#version 450
        layout(binding=0) buffer B {{ uint o; }}; layout(binding=1, r32ui) uniform uimage2D m;
        void main() {{ imageStore(m, ivec2(1), uvec4(o)); o = imageLoad(m, ivec2(0)).x > 3u ? {}u : 0u; }}"""
    project({"a.comp": text.format(1), "b.comp": text.format(2)})
    assert nirsat.check("a.comp", "b.comp").verdict == "no"


def _with_flags(project, *bodies):
    text = """#version 450
        layout(binding=0) buffer O {{ uint o, p, x; }};
        layout(binding=1) buffer P {{ uint plain[4]; }};
        layout(binding=1) coherent buffer C {{ uint common_[4]; }};
        void main() {{ uint u; {} }}"""
    project({name: text.format(body) for name, body in zip(("a.comp", "b.comp"), bodies, strict=True)})
    return nirsat.check("a.comp", "b.comp", inputs=40, effort=0)


@pytest.mark.parametrize("index", ["u & 3u", "1u", "2u"])
def test_a_plain_access_may_go_where_an_undefined_index_would_take_it(project, index):
    body = "o = plain[{}]; p = common_[1];"
    assert _with_flags(project, body.format("u & 3u"), body.format(index)).verdict == "yes"


def test_an_undefined_index_does_not_excuse_a_dropped_flag(project):
    assert _with_flags(project, "o = common_[u & 3u];", "o = plain[u & 3u];").verdict != "yes"
    guarded = "if (x == 5u) o = plain[u & 3u]; p = {}[1];"
    assert _with_flags(project, guarded.format("common_"), guarded.format("plain")).verdict == "no"


def test_a_store_that_no_undefined_value_leads_to_has_no_flags(project):
    body = "if (0u >> u != 0u) plain[1] = x; common_[1] = 7u;"
    assert _with_flags(project, body, body).verdict == "yes"


@pytest.mark.parametrize(("kept", "is_right"), [("x", True), ("x + 1u", False)])
def test_an_atomic_may_compare_with_an_undefined_value(project, kept, is_right):
    text = """#version 450
        layout(binding=0) buffer O {{ uint o, p, x; }}; shared uint s;
        void main() {{ uint u; s = 12345u; atomicCompSwap(s, {}, 9u); o = s; s = 0u; barrier(); p = {}; }}"""
    project({"a.comp": text.format("u", "x"), "b.comp": text.format("12345u", kept)})
    assert (nirsat.check("a.comp", "b.comp", inputs=40, effort=0).verdict != "no") == is_right
