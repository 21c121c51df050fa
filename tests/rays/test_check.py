"""Ray tracing is read, lowered and checked, and `check` sees a changed ray, payload or order."""

import json
import re

import pytest
from ray_shaders import HEADER, SHADERS, shader
from spirv_modules import buffer, compiled, needs_glslang

import nirsat
from nirsat._checking import pair
from nirsat.engine.whole.proof import attempts

pytestmark = needs_glslang


@pytest.mark.parametrize(
    ("name", "stage", "wanted"),
    [
        ("camera.rgen", "RAYGEN", "(memory=shader_temp, range=48)"),
        ("shade.rchit", "CLOSEST_HIT", "(memory=shader_call_data, range=48)"),
        ("cutout.rahit", "ANY_HIT", "@load_ray_hit_attrib"),
        ("sky.rmiss", "MISS", "@store_shader_call_data"),
        ("slab.rint", "INTERSECTION", "@store_ray_hit_attrib"),
        ("tint.rcall", "CALLABLE", "@load_shader_record_ptr"),
        ("probe.comp", "COMPUTE", "@rq_proceed"),
    ],
)
def test_each_stage_lowers_to_text_that_checks(name, stage, wanted):
    source = shader(name)
    text = str(nirsat.lower(nirsat.parse(str(source)), optimise=False))
    assert (source.stage, wanted in text, "deref_var &hit" in text) == (stage, True, False)
    assert nirsat.check(source, nirsat.parse(text), inputs=3, effort=0)


FAULTS = {
    "a ray's direction": ("camera.rgen", "vec4(pixel, 1, 0)", "vec4(pixel.yx, 1, 0)"),
    "what goes out in a payload": ("camera.rgen", "hit.depth = k", "hit.depth = 0"),
    "what is read from it": ("camera.rgen", "history[k].x", "history[k].y"),
    "a store before a call": (
        "camera.rgen",
        "executeCall",
        "imageStore(picture, ivec2(0), tint); executeCall",
    ),
    "a built-in": ("shade.rchit", "gl_WorldRayOriginEXT", "gl_ObjectRayOriginEXT"),
    "the shader record": ("shade.rchit", "layout(row_major)", ""),
    "how a hit ends": ("cutout.rahit", "terminateRayEXT", "ignoreIntersectionEXT"),
    "a hit attribute": ("slab.rint", "weights = vec2(t,", "weights = vec2(0,"),
    "a ray that has not got shorter": ("slab.rint", "weights.y = gl_RayTmaxEXT;", ""),
    "a query's scene": ("probe.comp", "scenes[id]", "scenes[0]"),
    "the query that is asked": ("probe.comp", "IntersectionTEXT(far", "IntersectionTEXT(near"),
    "a lost confirmation": ("probe.comp", "rayQueryConfirmIntersectionEXT(query)", ""),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault):
    name, old, new = FAULTS[fault]
    assert nirsat.check(shader(name), shader(name, old, new), inputs=40, effort=0).verdict == "no"


@pytest.mark.parametrize(
    "fault", [None, "how a hit ends", "a ray that has not got shorter", "the query that is asked"]
)
def test_the_prover_alone_tells_them_apart_too(fault):
    name, *change = FAULTS[fault] if fault else ["slab.rint"]
    setup, a, b = pair(shader(name), shader(name, *change), {})
    assert any(not attempt.obstacle for attempt in attempts(a, b, setup.library, 0.2)) == (not fault)


@pytest.mark.parametrize(
    ("operands", "verdict"),
    [
        ("~0u, 17, 18, 0x10003", "yes"),
        ("127, 1, 2, 3", "no"),
        ("255, 9, 2, 3", "no"),
        ("255, 1, 2, 0x8003", "no"),
    ],
)
def test_only_the_low_bits_of_a_mask_and_of_table_indices_count(operands, verdict):
    a, b = (
        nirsat.parse(compiled(
            f"#version 460\n{HEADER}layout(binding = 7) uniform accelerationStructureEXT world;"
            "layout(location = 0) rayPayloadEXT int sent;"
            f"void main() {{ sent = 1; traceRayEXT(world, 0, {each}, vec3(0), 0, vec3(1), 9, 0); }}",
            "rgen",
        ))
        for each in ("255, 1, 2, 3", operands)
    )  # fmt: skip
    assert nirsat.check(a, b, inputs=3, effort=0).verdict == verdict


def test_rays_keep_their_order_and_need_not_be_spelt_alike():
    def rays(*lines):
        trace = "traceRayEXT(scene, 0, 1, 0, 0, 0, vec3({}), 0, vec3(1), 9, 0);"
        body = "".join(trace.format(line) for line in lines)
        main = (
            f"layout(location = 0) rayPayloadEXT Hit hit; void main() {{ uint x = gl_LaunchIDEXT.x; {body} }}"
        )
        return nirsat.parse(compiled(f"#version 460\n{HEADER}{main}", "rgen"))

    assert nirsat.check(rays("x * 2", "1"), rays("x + x", "1"), inputs=4, effort=0)
    report = nirsat.check(rays("x * 2", "1"), rays("1", "x * 2"), inputs=4, effort=0)
    assert report.verdict == "no" and "A reaches trace_ray with start=" in report.reason


@pytest.mark.parametrize(
    ("declared", "value", "verdict"),
    [
        ("layout(binding = 1) buffer B { int x[]; };", "x[70]", "no"),
        ("layout(binding = 1) buffer B { int x; };", "(x >> 16)", "no"),
        ("layout(binding = 1) readonly buffer B { int x[]; };", "x[70]", "yes"),
        ("layout(binding = 1, r32i) uniform iimage2D x;", "imageLoad(x, ivec2(0)).x", "no"),
        (
            "layout(buffer_reference) buffer R { int x; }; layout(push_constant) uniform P { R r; };",
            "r.x",
            "no",
        ),
    ],
)
def test_a_callee_may_write_what_is_not_read_only(declared, value, verdict):
    def calling(before, after):
        return nirsat.parse(compiled(
            f"#version 460\n#extension GL_EXT_buffer_reference : require\n{HEADER}{declared}"
            "layout(location = 0) callableDataEXT int sent; layout(location = 1) callableDataInEXT int back;"
            f"void main() {{ sent = 1; int a = {before}; executeCallableEXT(0, 0); back = a + 2 * {after}; }}",
            "rcall",
        ))  # fmt: skip

    both = calling(value, value)
    assert nirsat.check(both, calling(value, "a"), inputs=60, effort=0).verdict == verdict
    assert nirsat.check(both, inputs=30, effort=0)


@pytest.mark.parametrize("condition", ["p.to.x > 0", "p.kind == uint8_t(2)", "p.d > 0.25 && p.d < 2"])
def test_a_payload_comes_back_with_pointers_and_scalars_of_any_width(condition):
    def storing(value):
        return nirsat.parse(compiled(
            "#version 460\n#extension GL_EXT_buffer_reference : require\n"
            f"#extension GL_EXT_shader_explicit_arithmetic_types : require\n{HEADER}"
            "layout(buffer_reference) buffer R { int x; }; layout(binding = 1) buffer B { int o; };"
            "struct P { R to; uint8_t other, kind; double d; }; layout(location = 0) callableDataEXT P p;"
            f"void main() {{ executeCallableEXT(0, 0); if ({condition}) o = {value}; }}",
            "rgen",
        ))  # fmt: skip

    a, b = storing(1), storing(2)
    report = nirsat.check(a, b, inputs=60, effort=0)
    assert report.verdict == "no"
    assert [all(nirsat.run(x, json.loads(report.case))) for x in (a, b)] == [True, False]


def test_an_array_in_a_payload_comes_back_with_floats_and_a_report_shows_them():
    def tracing(factor):
        return shader("camera.rgen", "start += hit.distance", f"start.x = hit.history[k].y * {factor}; //")

    report = nirsat.check(tracing(3), tracing(4), inputs=40, effort=0, floats="relaxed")
    assert re.search(r"with start=\(-?\d+(\.\d+)?, ", report.reason) and not re.search(
        r"\d{10}", report.reason
    )


def test_a_payload_is_compared_as_memory_is():
    def sending(code):
        return shader("camera.rgen", "hit.depth = k;", f"hit.depth = k; {code};")

    split, fused = (
        sending(f"hit.distance = {x}")
        for x in ("pixel.x * start.y + start.z", "fma(pixel.x, start.y, start.z)")
    )
    assert nirsat.check(split, fused, inputs=60, effort=0).verdict == "no"
    assert nirsat.check(split, fused, inputs=10, effort=0, floats="relaxed")
    assert nirsat.check(
        sending(""), sending("if (k == 0) hit.distance = 5"), inputs=4, effort=0
    )  # it was undefined


def test_a_case_gives_a_payload_and_cannot_know_what_a_ray_hits():
    payload = buffer("f32", [0] * 12, "ray_payload")
    case = {"args": [payload], "system": {"ray_world_direction": [0x3F800000, 0, 0x40000000]}}
    [run] = nirsat.run(shader("sky.rmiss"), {"cases": [case]}, target="nir")
    assert run and run.args[0][:4] == [1, 0, 2, -1]
    [run] = nirsat.run(shader("slab.rint"), {"cases": [{"args": [buffer("f32", 2, "hit_attributes")]}]})
    assert run.invented[-1].startswith("report_ray_intersection")


def test_a_lane_that_a_call_may_move_is_refused():
    old, new = "#extension", "#extension GL_KHR_shader_subgroup_basic : require\n#extension"
    text = (SHADERS / "slab.rint").read_text(encoding="utf-8").replace(old, new)
    with pytest.raises(nirsat.NirsatError, match="a built-in of subgroups in a shader that calls"):
        nirsat.parse(compiled(text.replace("t + 1, 2", "t + 1, gl_SubgroupInvocationID"), "rint"))


@pytest.mark.parametrize(("later", "expected"), [("", "yes"), ("x = 8;", "no")])
def test_a_store_may_cross_the_steps_of_a_query(later, expected):
    def query(before, after):
        head = "layout(binding = 0) uniform accelerationStructureEXT scene; layout(binding = 1) buffer B { int x, y; };"
        start = "rayQueryEXT q; rayQueryInitializeEXT(q, scene, 0, 1, vec3(0), 0, vec3(1), 9);"
        main = f"void main() {{ {before} {start} y = int(rayQueryProceedEXT(q)); {after} }}"
        return nirsat.parse(
            compiled(f"#version 460\n#extension GL_EXT_ray_query : require\n{head}{main}", "comp")
        )

    assert nirsat.check(query("x = 7;", ""), query("", f"x = 7; {later}"), inputs=4).verdict == expected
