"""What only NIR text, or SPIR-V from other compilers, can say."""

import pytest
from vulkan_device import final, lowered, needs_vulkan

import nirsat

pytestmark = needs_vulkan


def shader(body, **settings):
    return nirsat.parse(
        "shader: MESA_SHADER_COMPUTE\nworkgroup_size: 4, 1, 1\ndecl_function main () (entrypoint)\n"
        f"impl main {{\nblock b0:\n{body}\nblock b99:\n}}\n",
        **settings,
    )


BUFFERS = """
    32 %0 = load_const (0x0)
    32x2 %1 = @vulkan_resource_index (%0) (desc_set=0, binding=0, desc_type=SSBO)
    32x2 %2 = @load_vulkan_descriptor (%1) (desc_type=SSBO)
    32x2 %3 = @vulkan_resource_index (%0) (desc_set=1, binding=7, desc_type=SSBO)
    32x2 %4 = @load_vulkan_descriptor (%3) (desc_type=SSBO)
    32 %5 = @load_local_invocation_index
    32 %6 = load_const (0x2)
    32 %7 = ishl %5, %6
"""


def storage(values, **where):
    return {"kind": "storage", "type": "u32", "values": values, **where}


def test_a_buffer_that_is_chosen_at_run_time():
    source = shader(
        BUFFERS
        + """
        1 %8 = ult %5, %6
        32 %9 = bcsel %8, %2.x, %4.x
        32 %10 = @load_ssbo (%9, %7) (align_mul=4)
        32 %11 = @get_ssbo_size (%9)
        32 %12 = iadd %10, %11
        @store_ssbo (%12, %9, %7) (wrmask=x, align_mul=4)
        32 %13 = load_const (0x10)
        32 %14 = @ssbo_atomic (%9, %13, %10) (atomic_op=iadd)"""
    )
    assert "spv_load_any_ssbo" in str(lowered(source))
    case = {"groups": [1], "args": [storage([1, 2, 3, 4, 0]), storage([5, 6, 7, 8, 0, 0], set=1, binding=7)]}
    assert final(source, case) == [[21, 22, 3, 4, 3], [5, 6, 31, 32, 15, 0]]


def test_unaligned_buffer_accesses_and_wrapping_atomics():
    source = shader(
        BUFFERS
        + """
        32 %8 = load_const (0x1)
        32 %9 = iadd %7, %8
        32 %20 = mov %2.x
        32 %21 = mov %4.x
        32 %10 = @load_ssbo (%20, %9) (align_mul=4, align_offset=1)
        @store_ssbo (%10, %21, %7) (wrmask=x, align_mul=1)
        32 %11 = load_const (0x10)
        32 %12 = @ssbo_atomic (%21, %11, %6) (atomic_op=inc_wrap)"""
    )
    lowered(source)
    case = {
        "groups": [1],
        "args": [storage([0x100, 0x201, 0x302, 0x403, 4]), storage([0] * 5, set=1, binding=7)],
    }
    assert final(source, case)[1] == [0x1000001, 0x2000002, 0x3000003, 0x4000004, 1]


def test_a_format_that_needs_pointers_into_shared_memory_is_refused(tmp_path):
    (tmp_path / "s.comp").write_text(
        "#version 460\nshared int a[4]; layout(binding = 0) buffer B { int x; }; void main() { a[x] = 1; x = a[0]; }"
    )
    with pytest.raises(nirsat.NirsatError, match="no rule covers mode shared with format 64bit_global"):
        nirsat.lower(tmp_path / "s.comp", target="vulkan", formats="shared=64bit_global")


@pytest.mark.parametrize("target", ["vulkan", "ptx"])
@pytest.mark.parametrize("buffer", ["%zero", "%id", "%either"])
def test_a_buffer_that_is_a_plain_number_is_refused(target, buffer):
    text = f"""shader: MESA_SHADER_COMPUTE
    workgroup_size: 2, 1, 1
    impl main {{
        32 %zero = load_const (0x0)
        32 %id = @load_local_invocation_index
        32x2 %index = @vulkan_resource_index (%zero) (desc_set=0, binding=1, desc_type=SSBO)
        32x2 %pointer = @load_vulkan_descriptor (%index) (desc_type=SSBO)
        32 %real = mov %pointer.x
        1 %is_first = ieq %id, %zero
        32 %either = bcsel %is_first, %real, %zero
        @store_ssbo (%id, %real, %zero) (wrmask=x, align_mul=4)
        @store_ssbo (%id, {buffer}, %zero) (wrmask=x, align_mul=4)
    }}"""
    with pytest.raises(nirsat.NirsatError, match="vulkan_resource_index"):
        bytes(nirsat.lower(nirsat.parse(text), target=target))
