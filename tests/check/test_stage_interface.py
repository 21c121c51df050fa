"""What a stage's declarations ask of the pipeline, which a run does not show."""

import pytest
from spirv_modules import needs_glslang

import nirsat

pytestmark = needs_glslang

FRAGMENT = """#version 450
layout(location=0) {} in vec4 v; layout(location=1) in vec4 w; layout(location=2) {} in vec4 unused;
layout(location=0) out vec4 c;
void main() {{ c = v + w; }}"""


@pytest.mark.parametrize("lowers_b", [False, True])
def test_an_input_stays_flat_or_interpolated(project, lowers_b):
    project(
        {
            "flat.frag": FRAGMENT.format("flat", ""),
            "smooth.frag": FRAGMENT.format("", ""),
            "other.frag": FRAGMENT.format("", "flat"),
        }
    )
    as_b = nirsat.lower if lowers_b else nirsat.read
    assert (
        nirsat.check("flat.frag", as_b("smooth.frag")).reason
        == "the input VARYING_SLOT_VAR0 is flat in A, and interpolated in B"
    )
    assert nirsat.check("smooth.frag", as_b("flat.frag")).verdict == "no"
    assert nirsat.check("flat.frag", as_b("flat.frag"), inputs=4)
    assert nirsat.check("smooth.frag", as_b("other.frag"), inputs=4)


@pytest.mark.parametrize(
    ("stage", "a", "b"),
    [
        ("frag", "out vec4 c; void main() { c = vec4(0); }", "out uvec4 c; void main() { c = uvec4(0); }"),
        ("frag", "out ivec4 c; void main() { c = ivec4(0); }", "out uvec4 c; void main() { c = uvec4(0); }"),
        ("vert", "out vec4 c; void main() { c = vec4(0); }", "out uvec4 c; void main() { c = uvec4(0); }"),
        (
            "vert",
            "in vec4 v; void main() { gl_Position = v; }",
            "in uvec4 v; void main() { gl_Position = uintBitsToFloat(v); }",
        ),
    ],
)
def test_a_slot_keeps_its_type(project, stage, a, b):
    project(
        {f"{name}.{stage}": f"#version 450\nlayout(location=0) {text}" for name, text in (("a", a), ("b", b))}
    )
    report = nirsat.check(f"a.{stage}", f"b.{stage}")
    assert report.verdict == "no"
    assert report.reason.endswith("and of type uint in B")


def test_a_second_source_is_named(project):
    text = "#version 450\nlayout(location=0, index=1) out vec4 c; void main() {{ c = vec4({}); }}"
    project({"a.frag": text.format(1), "b.frag": text.format(2)})
    assert "FRAG_RESULT_DATA0 (second source)" in nirsat.check("a.frag", "b.frag").reason


def test_a_shader_keeps_running_for_each_sample(project):
    text = "#version 450\nlayout(location=0) in vec4 v; layout(location=0) out vec4 c; void main() {{ c = v; {} }}"
    project({"a.frag": text.format("int unused = gl_SampleID;"), "b.frag": text.format("")})
    assert "one runs for each sample" in nirsat.check("a.frag", "b.frag").reason
    assert nirsat.check("a.frag", "a.frag", inputs=4)


@pytest.mark.parametrize("kind", ["Clip", "Cull"])
def test_no_distance_is_added(project, kind):
    text = "#version 450\nout float gl_{0}Distance[{1}]; void main() {{ gl_{0}Distance[0] = 1; }}"
    project({"a.vert": text.format(kind, 1), "b.vert": text.format(kind, 2)})
    assert nirsat.check("a.vert", "b.vert").reason == f"B has 2 {kind.lower()} distances, and A has 1"
    assert nirsat.check("b.vert", "a.vert", inputs=4)
