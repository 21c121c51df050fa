"""Faults that real compilers shipped. Each is a program that must lower rightly, and a wrong rule.

The wrong rule must be refuted, and must make the program's test fail, which shows that the test can.
"""

import re
from typing import NamedTuple

import pytest
from nir_text import shader

import nirsat


class Fault(NamedTuple):
    program: str
    right: str  # a pattern of the lowered text; none: only `check` can tell
    wrong_rule: str
    reason: str
    formats: str = ""


def compute(body, declarations=""):
    """%0 is 0 and %1 is a number that is not known. The body's %9 is stored."""
    start = "32 %0 = load_const (0x0)\n32 %1 = @load_push_constant (%0) (base=0, range=4, align_mul=4)\n"
    end = "\n@store_shared (%9, %0) (base=0, wrmask=x, align_mul=8, align_offset=0)"
    return shader(start + body + end, "workgroup_size: 1, 1, 1\nshared_size: 64\n" + declarations)


def buffer(kind, type_, multiple=16):
    return (
        f"32x2 %2 = @vulkan_resource_index (%0) (desc_set=0, binding=0, desc_type={kind})\n"
        f"32x2 %3 = @load_vulkan_descriptor (%2) (desc_type={kind})\n"
        f"32x2 %4 = deref_cast ({type_} *)%3 ({kind.lower()} {type_})"
        f" (ptr_stride=0, align_mul={multiple}, align_offset=0)\n"
    )


def element(mode, stride, access="none"):
    body = buffer(mode.upper(), "Block") + (
        f"32x2 %5 = deref_struct &%4->items ({mode} uint[])\n"
        f"32x2 %6 = deref_array &(*%5)[%1] ({mode} uint)\n"
        f"32 %9 = @load_deref (%6) (access={access})"
    )
    return compute(body, f"struct Block {{\n    uint[stride={stride}] items (offset=0);\n}}")


def bounded(size, offset, type_):
    return (
        f"32 %2 = load_const ({size:#x})\n32 %3 = load_const ({offset:#x})\n32x4 %4 = vec4 %0, %0, %2, %3\n"
        f"32x4 %5 = deref_cast ({type_} *)%4 (ssbo {type_}) (ptr_stride=0, align_mul=4, align_offset=0)\n"
    )


OUTPUT = "decl_var shader_out INTERP_MODE_FLAT none {} (VARYING_SLOT_VAR{}.x, {}, 0)\n"

FAULTS = {
    "signed bounds check": Fault(
        compute(bounded(64, 0x80000000, "uint") + "32 %9 = @load_deref (%5) (access=none)"),
        "",
        "lower global_load_checked: load_deref(d, ...): w =>"
        " if ilt(iadd(offset(d), w / 8 - 1), d.format.size(addr(d))) { load_global(address(d), aligned(d, w), ...) }"
        " else { 0 } where d.modes == ssbo, by_address(d), checked(d)",
        "reads bytes",
        "ssbo=64bit_bounded_global",
    ),
    "length of a short buffer": Fault(
        compute(
            bounded(8, 0, "Block") + "32x4 %6 = deref_struct &%5->items (ssbo uint[])\n"
            "32 %9 = @deref_buffer_array_length (%6) (access=none)",
            "struct Block {\n    uint[stride=4] items (offset=16);\n}",
        ),
        "",
        "lower length_by_size: deref_buffer_array_length(d) =>"
        ' udiv(isub(d.format.size(addr(d)), offset(d)), d.type.stride) where d.format.kind == "bounded"',
        "different results",
        "ssbo=64bit_bounded_global",
    ),
    "lost non-uniform flag": Fault(
        element("ubo", 16, "non-uniform"),
        r"@load_ubo .*access=non-uniform",
        "lower ubo_load: load_deref(d): w => load_ubo(buffer(d), offset(d), aligned(d, w), spanned(d))"
        " where d.modes == ubo, by_index(d)",
        "access flags",
    ),
    "boolean output": Fault(
        shader(
            "1 %0 = load_const (true)\n32 %1 = deref_var &a (shader_out bool)\n"
            "@store_deref (%1, %0) (wrmask=x, access=none)",
            OUTPUT.format("bool a", 0, 0),
            "VERTEX",
        ),
        r"32 +%\d+ = load_const \(0xffffffff",
        "lower io_store_boolean: store_deref(d, v: 1, ...) => store_deref(d, b2i32(v), ...)"
        " where d.modes == shader_out",
        "different values",
    ),
    "constant index past an output": Fault(
        shader(
            "32 %0 = load_const (0x2)\n32 %1 = deref_var &a (shader_out uint[2])\n"
            "32 %2 = deref_array &(*%1)[%0] (shader_out uint)\n@store_deref (%2, %0) (wrmask=x, access=none)",
            OUTPUT.format("uint[2] a", 0, 0) + OUTPUT.format("uint b", 2, 2),
            "VERTEX",
        ),
        r"\A(?s:(?!@store).)*\Z",
        "lower io_store_past_end: store_deref(d, v, ...) => store_output(v, io_offset(d), slotted(d), slots=64, ...)"
        " where d.modes == shader_out, out_of_range(d)",
        "slot may lie past",
    ),
    "alignment of a strided element": Fault(
        element("ssbo", 12),
        r"@load_ssbo .*align_mul=4, align_offset=0",
        "fact element_alignment: alignment(deref_array(p, i)) = alignment(p)",
        "alignment is false",
    ),
    "range of an unsized array": Fault(
        element("ubo", 16),
        r"@load_ubo .*range_base=0, range=(-1|4294967295)",
        "fact element_last: last_offset(deref_array(p, i)) ="
        " min(last_offset(p) + max(p.type.length - 1, 0) * p.type.stride, anywhere) where p.modes == ubo",
        "last_offset is false",
    ),
    "alignment through a second cast": Fault(
        compute(
            buffer("SSBO", "uint8_t", 1)
            + "32x2 %5 = deref_cast (uint *)%4 (ssbo uint) (ptr_stride=0, align_mul=0, align_offset=0)\n"
            "32 %9 = @load_deref (%5) (access=none)"
        ),
        r"@load_ssbo .*align_mul=1, align_offset=0",
        "fact cast_alignment: alignment(deref_cast(p, align_mul=m, align_offset=o)) = m + o",
        "alignment is false",
    ),
    **{
        f"image index {index} lost": Fault(
            compute(
                "32 %2 = deref_var &picture (image uimage2D)\n32x4 %3 = vec4 %0, %0, %0, %0\n"
                "32 %9 = @image_deref_load (%2, %3, %0, %0)"
                " (image_dim=2D, image_array=false, format=none, access=none, dest_type=uint32)",
                "decl_var image INTERP_MODE_NONE coherent r32_uint uimage2D picture (~0, 0, 0)",
            ),
            r"@image_load .*format=r32_uint, access=coherent, .*dest_type=uint32",
            "lower image_load_by_index: image_deref_load(d, format=f, access=a, ...) =>"
            f" image_load(image_index(d), described(d, f, a), {index}={value}, ...)",
            f"the {index} of image_load",
        )
        for index, value in (("dest_type", '"float32"'), ("format", "f"), ("access", "a"))
    },
    "pointer narrowed as data": Fault(
        shader(
            "64 %0 = deref_var &cell (shared uint64_t)\n"
            "64 %1 = deref_cast (uint64_t *)%0 (shader_temp|function_temp|shared|global uint64_t)"
            " (ptr_stride=8, align_mul=0, align_offset=0)\n@store_deref (%1, %1) (wrmask=x, access=none)",
            "workgroup_size: 1, 1, 1\nptr_size: 64\ndecl_var shared INTERP_MODE_NONE none uint64_t cell (offset=8)",
            "KERNEL",
        ),
        r"0x4000000000000008",
        "lower cast_address: addr(deref_cast(p)): 64x1 => u2u64(u2u32(addr(p): 64x1)) where p.modes == shared",
        "different results",
    ),
    "shift moved out of an extension": Fault(
        compute(
            "32 %2 = load_const (0x20000000)\n32 %3 = ior %1, %2\n32 %4 = load_const (0x3)\n"
            "32 %5 = ishl %3, %4\n64 %9 = u2u64 %5"
        ),
        "",
        "lower widen_first: u2u64(ishl(x: 32, #n)) => ishl(u2u64(x), n) where n < 32",
        "different results",
    ),
    "immediate that overflows in a split": Fault(
        compute(
            "64 %2 = @load_push_constant (%0) (base=8, range=8, align_mul=8, align_offset=0)\n"
            "64 %3 = load_const (0x7ffffff8)\n64 %4 = iadd %2, %3\n"
            "64x2 %5 = @load_global (%4) (access=none, align_mul=8, align_offset=0)\n64 %9 = mov %5.y"
        ),
        r"\A(?s:(?!0xffffffff80000000).)*\Z",
        "def immediate(n) = (n & 0x7fffffff) - (n & 0x80000000)\n"
        "lower in_halves: load_global(iadd(p: 64, #c), align_mul=8, ...): 64x2 =>"
        " [load_global(iadd(p, c), ...), load_global(iadd(p, immediate(c + 8)), ...)] where c < 1 << 31",
        "reads bytes",
    ),
    "shift narrowed with its count": Fault(
        compute("32 %2 = load_const (0x8)\n32 %3 = ishl %1, %2\n8 %4 = u2u8 %3\n32 %9 = u2u32 %4"),
        "",
        "lower narrow_first: u2u8(ishl(x: 32, #n)) => ishl(u2u8(x), n)",
        "different results",
    ),
    "scalar index taken for a lane": Fault(
        compute(
            buffer("SSBO", "uint") + "32 %5 = load_const (0x14)\n"
            "32 %9 = @load_ssbo (%3.x, %5) (access=none, align_mul=16, align_offset=4)"
        ).replace("32 %9 = @load_ssbo (%3.x,", "32 %6 = mov %3.x\n32 %9 = @load_ssbo (%6,"),
        "",
        "def access_granule = 16\n"
        "lower by_lane: load_ssbo(i, #p, offset_shift=0, ...): 32x1 =>"
        " (load_ssbo(i, 0, align_mul=16, align_offset=0, ...): 32x4)[p / 4 % 4] where p % 4 == 0",
        "reads bytes",
    ),
}


def is_right(fault, **settings):
    settings["formats"] = fault.formats
    source = nirsat.parse(fault.program, **settings)
    lowered = nirsat.lower(source, prove=False)
    return (
        bool(re.search(fault.right, str(lowered))) and nirsat.check(source, lowered, inputs=8).verdict != "no"
    )


@pytest.mark.parametrize("name", FAULTS)
def test_the_program_lowers_rightly(name):
    assert is_right(FAULTS[name])


@pytest.mark.parametrize("name", FAULTS)
def test_the_wrong_rule_is_refuted_and_breaks_the_program(name, prove, tmp_path):
    fault = FAULTS[name]
    (proof,) = prove(fault.wrong_rule)
    assert proof.status == "refuted", str(proof)
    assert fault.reason in proof.reason, str(proof)
    assert not is_right(fault, rules=tmp_path / "mine.rules")
