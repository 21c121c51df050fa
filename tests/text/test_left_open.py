"""What Mesa's dumps omit: a text is refused where that matters, and read without a word where it does not."""

import re

import pytest
from nir_text import shader
from support import CORPUS, needs_corpus, needs_tool

import nirsat

pytestmark = pytest.mark.filterwarnings("error")

STEPS = {
    "b": "deref_struct &%{}->b",
    "a": "deref_struct &%{}->a",
    "[0]": "deref_array &(*%{})[%zero]",
    "[1]": "deref_array &(*%{})[%one]",
    "[i]": "deref_array &(*%{})[%i]",
}
LOAD = "32 %value = @load_deref (%p)\n32 %out = deref_var &out (shared uint)\n@store_deref (%out, %value) (wrmask=x)"


def text(fields, path, mode="ssbo", use=LOAD, stage="COMPUTE"):
    """`path` has steps with the types that they lead to. The last deref is %p."""
    shape = {"ssbo": "32x2", "ubo": "32x2", "global": "64"}.get(mode, "32")
    lines = [
        "32 %zero = load_const (0x0)",
        "32 %one = load_const (0x1)",
        "32 %i = @load_local_invocation_index",
    ]
    if mode in ("ssbo", "ubo"):
        lines += [
            f"32x2 %index = @vulkan_resource_index (%zero) (desc_set=0, binding=0, desc_type={mode.upper()})",
            f"32x2 %start = @load_vulkan_descriptor (%index) (desc_type={mode.upper()})",
        ]
    if mode == "global":
        lines.append("64 %start = load_const (0x1000)")
    root = f"deref_cast (S *)%start ({mode} S)" if shape != "32" else f"deref_var &s ({mode} S)"
    lines.append(f"{shape} %0 = {root}")
    for k, (step, type_) in enumerate(steps := [part.split(":") for part in path.split()]):
        lines.append(f"{shape} %{k + 1} = {STEPS[step].format(k)} ({mode} {type_})")
    body = "\n".join([*lines, use.replace("%p", f"%{len(steps)}")])
    variable = "" if mode == "global" else f"decl_var {mode} S s" + " (~0, 0, 0)" * (shape != "32")
    members = "".join(f"{field};\n" for field in fields.split(";"))
    declarations = f"workgroup_size: 2, 1, 1\nstruct S {{\n{members}}}\n{variable}\ndecl_var shared uint out"
    return nirsat.parse(shader(body, declarations, stage))


LENGTH = LOAD.replace("load_deref", "deref_buffer_array_length")
VECTOR = ("float a;vec3 b", "b:vec3 [0]:float")


@pytest.mark.parametrize("mode", ["ssbo", "ubo", "push_const", "global"])
@pytest.mark.parametrize(
    ("fields", "path", "message"),
    [
        (*VECTOR, "offset is 16 in std..., 16 in std..., 4 in scalar"),
        ("uint[4] a", "a:uint[4] [i]:uint", "stride is .*16 in std140"),
        ("uint[4] a", "a:uint[4] [1]:uint", "offset is .*16 in std140"),
        ("uint[2] a;uint b", "b:uint", "offset is .*32 in std140"),
        ("mat3 a", "a:mat3 [1]:vec3 [0]:float", "12 in scalar"),
    ],
)
def test_layouts_that_disagree(mode, fields, path, message):
    source = text(fields, path, mode)
    for work in (nirsat.lower, nirsat.check, lambda source: nirsat.run(source, {"cases": [{"args": []}]})):
        with pytest.raises(nirsat.NirsatError, match=f"this {mode} access.*{message}.*--layout {mode}=std"):
            work(source)
    assert "offset" not in str(nirsat.parse(str(source), layout="temp=scalar")).partition("}")[0]
    assert nirsat.info(source).shared_size == 4


def test_the_length_of_an_array_needs_its_stride():
    with pytest.raises(nirsat.NirsatError, match="states no layout"):
        nirsat.lower(text("uint[] a", "a:uint[]", use=LENGTH))
    assert nirsat.lower(text("vec4[] a", "a:vec4[]", use=LENGTH)).instructions


def test_a_copy_sees_all_of_its_type():
    copy = "32 %to = deref_var &copy (shared S)\n@copy_deref (%to, %p)"
    source = str(text("float a;vec3 b", "", use=LOAD.replace("@load_deref (%p)", "load_const (0x0)")))
    source = source.replace("decl_function", "decl_var shared S copy\ndecl_function")
    root = re.search(r"(%\d+) = deref_cast.*\n", source)
    source = source.replace(root[0], root[0] + copy.replace("%p", root[1]) + "\n")
    with pytest.raises(nirsat.NirsatError, match="not laid out alike"):
        nirsat.lower(nirsat.parse(source))


@pytest.mark.parametrize(
    ("fields", "path", "mode"),
    [
        ("float a;vec3 b", "a:float", "ssbo"),
        ("vec4 a;uint b", "b:uint", "ubo"),
        ("vec4[4] a", "a:vec4[4] [i]:vec4 [1]:float", "push_const"),
        ("uint[4] a", "a:uint[4] [0]:uint", "ssbo"),
        ("uint[4, stride=8] a", "a:uint[4] [i]:uint", "ssbo"),
        (*VECTOR, "shared"),
        (*VECTOR, "shader_temp"),
    ],
)
def test_no_guess_can_be_wrong(fields, path, mode):
    source = text(fields, path, mode)
    lowered = nirsat.lower(source)
    assert not lowered.warnings
    for layout in ("std140", "std430", "scalar") if mode in ("ssbo", "ubo", "push_const") else ():
        assert nirsat.check(source, lowered, layout=layout, inputs=5)


def test_a_kernel_has_one_layout():
    source = str(text(*VECTOR, "global")).replace("COMPUTE", "KERNEL")
    source = re.sub(r"32( +%\d+ = deref_var)", r"64\1", source)
    assert "vec3x0a16B b (offset=16)" in str(nirsat.parse(source, layout="opencl"))
    assert "0x0000000000001010" in str(nirsat.lower(nirsat.parse(source)))


def test_shared_blocks_that_overlay_each_other():
    source = str(text(*VECTOR, "shared")).replace("struct", "shared_memory_explicit_layout: true\nstruct", 1)
    with pytest.raises(nirsat.NirsatError, match="this shared access"):
        nirsat.lower(nirsat.parse(source))


@pytest.mark.parametrize(("layout", "word"), [("std430", 4), ("scalar", 1), ("std140,ssbo=scalar", 1)])
def test_a_named_layout(layout, word):
    source = text(*VECTOR, use="@store_deref (%p, %one) (wrmask=x)")
    case = {"groups": [1], "args": [{"kind": "storage", "type": "u32", "values": [0] * 8}]}
    (run,) = nirsat.run(source, {"cases": [case]}, layout=layout, target="nir")
    assert run.args[0] == [int(k == word) for k in range(8)]


@pytest.mark.parametrize("layout", ["std140", "std430", "scalar"])
def test_check_says_which_layout_fits(layout):
    source = text("float a;vec3[2] b", "b:vec3[2] [1]:vec3 [0]:float")
    report = nirsat.check(source, nirsat.lower(source, layout=layout), inputs=10)
    fitting = "scalar" if layout == "scalar" else "std430"
    assert (report.verdict, report.notes) == ("yes", [f"A states no layout; B fits --layout ssbo={fitting}"])


def test_check_finds_what_differs_under_every_layout():
    source, other = text(*VECTOR), text(VECTOR[0], "b:vec3 [1]:float")
    for second in (other, nirsat.lower(other, layout="std430")):
        assert nirsat.check(source, second, inputs=10).verdict == "no"
    assert nirsat.check(source, source, inputs=10)


def test_check_refuses_what_differs_under_some_layouts():
    source, other = text(*VECTOR), text("vec4 a;vec3 b", VECTOR[1])
    with pytest.raises(nirsat.NirsatError, match="states no layout"):
        nirsat.check(other, source, inputs=10)


@needs_corpus
def test_a_dump_whose_layout_is_not_the_usual_one():
    with pytest.raises(nirsat.NirsatError, match="states no layout"):
        nirsat.lower(CORPUS / "vk-glsl" / "glslang_300layout_vert.before.nir")


def counters(*lines):
    body = "32 %0 = deref_var &a (uniform atomic_uint)\n32 %1 = @atomic_counter_inc_deref (%0)"
    return nirsat.parse(shader(body, "\n".join(f"decl_var uniform atomic_uint {line}" for line in lines)))


def test_counters_that_share_a_buffer():
    with pytest.raises(nirsat.NirsatError, match=r"'a' shares binding 1 .*\(offset=BYTES\)"):
        nirsat.lower(counters("b (0, 0, 1)", "a (1, 0, 1)"))
    assert "(0x8)) (base=1" in str(nirsat.lower(counters("b (0, 0, 1)", "a (1, 0, 1) (offset=8)")))
    assert "(0x0)) (base=1" in str(nirsat.lower(counters("b (0, 0, 2)", "a (1, 0, 1)")))


def outputs(stage, *lines, then=""):
    body = "32 %0 = deref_var &a (shader_out float)\n32 %1 = load_const (0x0)\n@store_deref (%0, %1) (wrmask=x)\n"
    return nirsat.parse(
        shader(body + then, "\n".join(f"decl_var shader_out float {x}" for x in lines), stage)
    )


def test_two_colours_in_one_place():
    first, second = "b (FRAG_RESULT_DATA0.x, 0, 0)", "a (FRAG_RESULT_DATA0.x, 1, 0)"
    with pytest.raises(nirsat.NirsatError, match=r"add \(dual_src=1\)"):
        nirsat.lower(outputs("FRAGMENT", first, second))
    assert "dualsrc" in str(nirsat.lower(outputs("FRAGMENT", first, f"{second} (dual_src=1)")))
    assert nirsat.lower(outputs("FRAGMENT", first, second.replace(".x", ".y"))).instructions == 1


def test_stream_zero_can_be_stated():
    source = outputs(
        "GEOMETRY", "a (VARYING_SLOT_VAR0.x, 0, 0) (stream=0)", then="@emit_vertex (stream_id=1)"
    )
    assert "gs_streams(x=0" in str(nirsat.lower(nirsat.parse(str(source))))


@needs_tool("glslangValidator")
def test_the_text_of_a_module_states_its_streams(tmp_path):
    (path := tmp_path / "a.geom").write_text(
        "#version 450\nlayout(points) in; layout(points, max_vertices = 1) out; layout(location = 0) out float a;\n"
        "void main() { a = 1; EmitStreamVertex(1); }"
    )
    assert "gs_streams(x=0" in str(nirsat.lower(nirsat.parse(str(nirsat.read(path)))))


def test_an_entry_point_by_another_name():
    source = nirsat.parse(shader("", "workgroup_size: 1, 1, 1").replace("main", "__wrapped_sum"))
    assert not nirsat.lower(source, entry="sum").warnings
    with pytest.raises(nirsat.NirsatError, match="has only the entry point __wrapped_sum, not other"):
        nirsat.lower(source, entry="other")
    cases = [{"entry": name, "groups": [1], "args": []} for name in ("other", "sum")]
    assert all(nirsat.run(source, {"cases": cases[:1]}))
    with pytest.raises(nirsat.NirsatError, match="not other"):
        nirsat.run(source, {"cases": cases})


def images(*lines):
    body = "32 %0 = load_const (0x0)\n" + "".join(
        f"32 %{name} = deref_var &{name} (image {type_})\n" for type_, name, *_ in map(str.split, lines)
    )
    return nirsat.parse(shader(body, "\n".join(f"decl_var image {line}" for line in lines)))


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ("image2D a (~0, 0, 1)", "image2D b (~0, 0, 1)", True),
        ("image2D[2] a (~0, 0, 0)", "image2D b (~0, 0, 1)", True),
        ("image2D a (~0, 0, 1) (set=0, binding=1)", "image2D b (~0, 0, 1) (set=1, binding=1)", True),
        ("image2D a (~0, 0, 1) (set=0, binding=1)", "uimage2D b (~0, 0, 1) (set=0, binding=1)", False),
        ("image2D[2] a (~0, 0, 0)", "image2D b (~0, 0, 2)", False),
    ],
)
def test_images_with_one_index(first, second, is_refused):
    if is_refused:
        with pytest.raises(nirsat.NirsatError, match="'a' and 'b' would both get the index 1"):
            nirsat.lower(images(first, second))
    else:
        assert not nirsat.lower(images(first, second)).warnings
