"""Layouts and address formats that a text leaves out."""

import pytest
from nir_text import assert_refused, read, shader

from nirsat.engine.ir.formats import choose_formats, parse_formats
from nirsat.engine.ir.memories import complete_layouts
from nirsat.engine.language.library import shipped_library
from nirsat.engine.support.errors import NirsatError

STRUCT = """
struct S {
   float a;
   vec3 b;
   float c;
   float[2] d;
   mat2 e;
}
"""


def completed(text, layout=None):
    program = read(text)
    complete_layouts(program, layout)
    return program


@pytest.mark.parametrize(
    ("mode", "layout", "offsets", "strides"),
    [
        ("ubo", None, [0, 16, 28, 32, 64], (16, 16)),
        ("ssbo", None, [0, 16, 28, 32, 40], (4, 8)),
        ("ssbo", "std140", [0, 16, 28, 32, 64], (16, 16)),
        ("ssbo", "scalar", [0, 4, 16, 20, 28], (4, 8)),
        ("ssbo", "opencl", [0, 16, 32, 36, 48], (4, 8)),
    ],
)
def test_computed_layouts(mode, layout, offsets, strides):
    program = completed(shader("", f"{STRUCT}decl_var {mode} S s (0, 0, 0)"), layout)
    fields = program.variables[0].type.fields
    assert [field.offset for field in fields] == offsets
    assert (fields[3].type.stride, fields[4].type.stride) == strides
    assert not program.warnings


def test_what_is_stated_stays_and_needs_no_warning():
    program = completed(shader("", "decl_var shared float[2, stride=64] a (offset=8)"), "std140")
    assert (program.variables[0].type.stride, program.variables[0].driver_location) == (64, 8)
    assert (program.header.shared_size, program.warnings) == (76, [])


def test_variables_without_an_offset_go_after_those_with_one():
    program = completed(shader("", "decl_var shared vec4 a\ndecl_var shared uint b (offset=4)"))
    assert [variable.driver_location for variable in program.variables] == [16, 4]


def test_an_undeclared_struct_has_no_layout():
    body = "32 %0 = undefined\n32 %1 = deref_cast (S *)%0 (shared S)\n32 %2 = deref_struct &%1->b (shared uint) // <--"
    assert_refused(shader(body), "struct 'S' is not declared", completed)


def test_a_memory_past_four_gibibytes():
    assert_refused(shader("", "decl_var shared vec4[268435456] a // <--"), "need 4 GiB or more", completed)


def formats_of(text, requested=""):
    program = read(text)
    choose_formats(program, parse_formats(requested), shipped_library().formats)
    return program.formats


def pointer(bits, modes, mark=""):
    return shader(
        f"{bits} %0 = undefined\n{bits} %1 = deref_cast (uint *)%0 ({modes} uint){mark}", stage="KERNEL"
    )


@pytest.mark.parametrize(
    ("bits", "modes", "expected"),
    [
        (64, "global", ("64bit_global", "32bit_offset_as_64bit")),
        (64, "shared|global", ("62bit_generic", "62bit_generic")),
        (32, "global", ("32bit_global", "32bit_offset")),
        (32, "shared|global", ("30bit_generic", "30bit_generic")),
    ],
)
def test_a_kernel_s_default_formats(bits, modes, expected):
    formats = formats_of(pointer(bits, modes))
    assert (formats["global"], formats["shared"]) == expected


@pytest.mark.parametrize(
    ("modes", "requested", "message"),
    [
        ("global", "global=32bit_global", "this global pointer is 64x1, but its format 32bit_global is 32x1"),
        ("shared|global", "shared=32bit_offset_as_64bit", "those need one format"),
    ],
)
def test_a_format_that_does_not_fit(modes, requested, message):
    assert_refused(pointer(64, modes, " // <--"), message, lambda text: formats_of(text, requested))


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ("global", "expected MODE=FORMAT"),
        ("shader_in=32bit_offset", "takes no address format"),
        ("ubo=64bit_global,ubo=32bit_global", "two formats"),
        ("global=64bit_globe", "did you mean '64bit_global'"),
        ("texture=bindless", "unknown format for texture"),
    ],
)
def test_a_wrong_request(requested, message):
    with pytest.raises(NirsatError, match=message):
        formats_of(pointer(64, "global"), requested)
