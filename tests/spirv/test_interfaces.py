"""What a module says to the host and to other stages outlasts reading and lowering."""

import re

import pytest
from spirv_modules import compiled, needs_glslang

import nirsat

pytestmark = needs_glslang


def source(text, ending, **settings):
    return nirsat.parse(compiled(text if "hlsl" in ending else f"#version 450\n{text}", ending), **settings)


def lowered(text, ending, **settings):
    result = nirsat.lower(source(text, ending), **settings)
    assert not result.warnings
    assert str(nirsat.parse(str(result))) == str(result)
    return str(result)


@pytest.mark.parametrize(
    ("declaration", "statement", "line"),
    [
        ("", "", None),
        ("", "int s = gl_SampleID;", "uses_sample_shading"),
        ("", "vec2 p = gl_SamplePosition;", "uses_sample_shading"),
        ("layout(constant_id = 0) const bool B = false;", "if (B) o = gl_SampleID;", "uses_sample_shading"),
        ("layout(location = 1) sample in float d;", "float unused = d;", "uses_sample_shading"),
        ("layout(location = 1) in B { float e; sample float d; } b;", "o = b.e;", "uses_sample_shading"),
        ("layout(location = 1) in float d;", "o = interpolateAtSample(d, 1);", None),
        ("", "int m = gl_SampleMaskIn[0];", "reads_sample_mask"),
    ],
)
def test_static_use_decides_how_often_a_fragment_shader_runs(declaration, statement, line):
    text = lowered(
        f"{declaration} layout(location = 0) out float o; void main() {{ o = 1; {statement} }}", "frag"
    )
    assert re.findall(r"(uses_sample_shading|reads_sample_mask): true", text) == [line] * bool(line)


def test_text_that_loses_its_sample_id_still_runs_once_a_sample():
    text = str(
        nirsat.lower(nirsat.parse("shader: MESA_SHADER_FRAGMENT\nimpl main {\n32 %0 = @load_sample_id\n}"))
    )
    assert "uses_sample_shading: true" in text
    assert "load_sample_id" not in text


def test_a_captured_output_keeps_its_room_though_nothing_writes_it():
    text = "layout(location = 2, xfb_buffer = 1, xfb_offset = 8, xfb_stride = 32) out vec2 v; void main() {}"
    assert "xfb_outputs: VARYING_SLOT_VAR2.x buffer=1 offset=8 stride=32" in lowered(text, "vert")


@pytest.mark.parametrize("index", [0, 2])
def test_an_input_attachment_keeps_its_index(index):
    text = f"""layout(input_attachment_index = {index}, binding = 1) uniform subpassInput s;
        layout(location = 0) out vec4 o; void main() {{ o = subpassLoad(s); }}"""
    assert f"(set=0, binding=1, attachment={index})" in lowered(text, "frag")


WRITER = """out float gl_ClipDistance[2], gl_CullDistance[2];
    void main() { gl_ClipDistance[0] = 1; gl_ClipDistance[1] = 2; gl_CullDistance[1] = 3; }"""


def places(text, op):
    return set(re.findall(rf"@{op} .*component=(\d).*location=VARYING_SLOT_(\w+)", text))


@pytest.mark.parametrize(
    ("settings", "place"), [({}, ("1", "CULL_DIST0")), ({"clip_distances": 2}, ("3", "CLIP_DIST0"))]
)
@pytest.mark.parametrize("clip", ["", "float c = gl_ClipDistance[0];", "o += gl_ClipDistance[0];"])
def test_a_cull_distance_is_read_where_it_was_written(clip, settings, place):
    reader = f"layout(location = 0) out float o; void main() {{ o = gl_CullDistance[1]; {clip} }}"
    written = places(lowered(WRITER, "vert", parameters=settings), "store_output")
    assert written == {("0", "CLIP_DIST0"), ("1", "CLIP_DIST0"), place}
    found = places(lowered(reader, "frag", parameters=settings), "load_interpolated_input")
    assert found - {("0", "CLIP_DIST0")} == {place}


def test_clip_distances_must_fit_the_room_that_is_stated():
    with pytest.raises(nirsat.NirsatError, match="has 2 elements, and there is room for 1"):
        lowered(WRITER, "vert", parameters={"clip_distances": 1})


COPY = """layout(binding = 0) buffer B { uint a[]; }; layout(binding = 1) uniform U { uint u; };
    void main() { a[0] = a[4] + u; }"""


@pytest.mark.parametrize(
    ("settings", "storage", "uniform"),
    [
        ({}, 4, 4),
        ({"target": "amd-gfx9"}, 4, 4),
        ({"target": "intel"}, 4, 4),
        ({"parameters": {"ssbo_alignment": 16, "ubo_alignment": 64}}, 16, 64),
    ],
)
def test_the_target_says_how_a_buffer_is_aligned(settings, storage, uniform):
    casts = re.findall(r"deref_cast .*\((ssbo|ubo) .*align_mul=(\d+)", str(source(COPY, "comp", **settings)))
    assert set(casts) == {("ssbo", str(storage)), ("ubo", str(uniform))}
    assert max(map(int, re.findall(r"align_mul=(\d+)", lowered(COPY, "comp", **settings)))) == uniform


def test_an_array_of_a_million_images_does_not_run_into_the_next_binding():
    text = """#extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0, r32ui) uniform uimageBuffer all[]; layout(binding = 1, r32ui) uniform uimageBuffer one;
        void main() { imageStore(one, 0, imageLoad(all[gl_WorkGroupID.x], 0)); }"""
    [number] = re.findall(r"one \(~0, 0, (\d+)\)", lowered(text, "comp"))
    assert int(number) >= 1 << 20


def bindings(declarations, statement):
    text = str(source(f"{declarations}\n[numthreads(1, 1, 1)] void main() {{ {statement} }}", "comp.hlsl"))
    return {
        name: (int(s), int(b)) for name, s, b in re.findall(r"(\w+) \(~0.*\(set=(\d+), binding=(\d+)", text)
    }


def test_hlsl_registers_of_two_classes_are_two_descriptors():
    declarations = """StructuredBuffer<uint> src : register(t0); RWStructuredBuffer<uint> dst : register(u0);
        Texture2D<float> tex : register(t1, space1); SamplerState smp : register(s1, space1);
        RWBuffer<uint> alone : register(u7); RWStructuredBuffer<uint> again : register(u0);"""
    found = bindings(declarations, "dst[0] = src[1] + tex.SampleLevel(smp, 0, 0) + alone[0] + again[1];")
    assert found == {
        "src": (0, 0), "dst": (0, 300), "again": (0, 300), "tex": (1, 1), "smp": (1, 401), "alone": (0, 7),
    }  # fmt: skip


def test_hlsl_resources_that_are_bound_together_on_purpose_stay_so():
    declarations = """[[vk::binding(2)]] StructuredBuffer<uint> src : register(t0);
        [[vk::binding(2)]] RWStructuredBuffer<uint> dst; RWStructuredBuffer<uint> other : register(u2);"""
    assert bindings(declarations, "dst[0] = src[1] + other[0];") == {
        "src": (0, 2),
        "dst": (0, 2),
        "other": (0, 302),
    }


def test_a_module_takes_the_texture_format():
    text = """layout(binding = 2) uniform sampler2D maps[4]; layout(location = 0) out vec4 o;
        void main() { o = texture(maps[1], vec2(0)); }"""
    assert "3 (texture), 3 (sampler)" in lowered(text, "frag", formats="texture=index")
    assert "(texture_deref)" in lowered(text, "frag", formats="texture=deref")
