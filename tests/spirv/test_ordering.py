"""Volatile and atomic accesses keep their number, their flags and their order."""

import re

import pytest
from spirv_modules import compiled, kernel, needs_clang, needs_glslang

import nirsat

MEMORY_MODEL = "#pragma use_vulkan_memory_model\n#extension GL_KHR_memory_scope_semantics : require\n"


def accesses(module, op):
    """The flags of each, which must be the same in number as read and as lowered."""
    source = nirsat.parse(module)
    before, after = (
        re.findall(rf"@\w*{op}\w* .*access=([\w|-]+)", str(x)) for x in (source, nirsat.lower(source))
    )
    volatile = [[flags for flags in each if "volatile" in flags] for each in (before, after)]
    assert len(volatile[0]) == len(volatile[1])
    return [set(flags.split("|")) for flags in after]


def shader(text):
    return compiled(f"#version 450\n{text}", "comp")


VOLATILE = "layout(binding = 0, r32ui) volatile uniform uimage2D im[2];"
UNUSED_LOADS = {
    "image": f"{VOLATILE} void main() {{ imageLoad(im[1], ivec2(0)); imageLoad(im[1], ivec2(0)); }}",
    "under the memory model": f"""{MEMORY_MODEL}{VOLATILE}
        void main() {{ imageLoad(im[0], ivec2(0)); imageLoad(im[0], ivec2(0)); }}""",
    "parameter": """#extension GL_EXT_shader_image_load_formatted : require
        layout(binding = 0) uniform uimage2D im; void poll(volatile uimage2D i) { imageLoad(i, ivec2(0)); }
        void main() { poll(im); imageLoad(im, ivec2(0)); poll(im); }""",
    "buffer": "layout(binding = 1) volatile buffer B { uint v[]; }; void main() { uint x = v[0], y = v[0]; }",
    "atomic": f"""{MEMORY_MODEL} layout(binding = 1) buffer B {{ uint v; }};
        void poll() {{ atomicLoad(v, gl_ScopeQueueFamily, 0, gl_SemanticsVolatile); }}
        void main() {{ poll(); poll(); }}""",
    "image atomic": f"""{MEMORY_MODEL} layout(binding = 0, r32ui) uniform uimage2D im;
        void poll() {{ imageAtomicLoad(im, ivec2(0), gl_ScopeQueueFamily, 0, gl_SemanticsVolatile); }}
        void main() {{ poll(); poll(); }}""",
}


@needs_glslang
@pytest.mark.parametrize("name", UNUSED_LOADS)
def test_unused_volatile_loads_stay(name):
    assert ["volatile" in flags for flags in accesses(shader(UNUSED_LOADS[name]), "load")] == [True, True]


def test_a_volatile_load_of_a_constant_is_not_folded():
    declarations = """%constant = OpTypePointer StorageClass.UniformConstant %uint
        %table = OpVariable %constant StorageClass.UniformConstant %c3"""
    body = "%start = OpLabel; %v = OpLoad %uint %table MemoryAccess.Volatile; OpStore %out %v; OpReturn"
    assert ["volatile" in flags for flags in accesses(kernel(body, declarations), "load")] == [True]


@needs_glslang
def test_an_images_atomic_loads_and_stores_are_atomic():
    text = f"""{MEMORY_MODEL} layout(binding = 0, r32ui) uniform uimage2D im;
        void main() {{
            uint old = imageAtomicLoad(im, ivec2(0), gl_ScopeQueueFamily, 0, 0);
            imageAtomicStore(im, ivec2(1), old, gl_ScopeQueueFamily, 0, 0);
        }}"""
    assert accesses(shader(text), "image") == [{"coherent", "atomic"}] * 2


@needs_glslang
def test_a_wide_atomic_load_is_aligned_though_its_buffer_may_not_be():
    text = f"""{MEMORY_MODEL}#extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_shader_atomic_int64 : require
        layout(binding = 0) buffer B {{ uint64_t a, b; }};
        void main() {{ b = atomicLoad(a, gl_ScopeQueueFamily, 0, 0); }}"""
    assert re.search(r"@load_ssbo .*atomic, align_mul=8", str(nirsat.lower(nirsat.parse(shader(text)))))


@needs_clang
@pytest.mark.parametrize("memory", ["global", "local"])
def test_a_barrier_of_both_kinds_stands_between_a_sequentially_consistent_store_and_load(memory):
    text = f"""kernel void k({memory} atomic_int *mine, global atomic_int *other, global int *seen) {{
        atomic_store(mine, 1); *seen = atomic_load(other); }}"""
    lowered = str(nirsat.lower(nirsat.parse(compiled(text, "cl"))))
    [between] = re.findall(r"@store_\w+ [^\n]*atomic(.*?)@load_global", lowered, re.DOTALL)
    assert re.search(r"mem_semantics=ACQ\|REL, mem_modes=shared\|global", between)
