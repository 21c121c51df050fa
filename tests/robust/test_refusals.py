"""A refusal names the first cause, in the user's own file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs_tool


@needs_tool("glslangValidator")
def test_the_stage_comes_before_the_formats(nirsat):
    Path("address.comp").write_text(
        "#version 450\n#extension GL_EXT_buffer_reference : require\n"
        "layout(buffer_reference) buffer P { uint x; };\n"
        "layout(push_constant) uniform C { P p; };\nvoid main() { p.x = 1; }\n"
    )
    assert "takes only KERNEL, and this is COMPUTE" in nirsat("lower address.comp -t flat", 2).stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("lower shader.nir my.rules", "my.rules is a rule file, not a shader; give it with --rules"),
        ("check shader.nir my.rules", "my.rules is a rule file, not a shader"),
        ("prove shader.nir", "shader.nir is a shader, not a rule file"),
        ("lower kernel.nir --rules shader.nir", "shader.nir is a shader, not a rule file"),
        ("lower shader.nir -t spirv", "unknown target 'spirv'; known here: amd-gfx8, "),
        ("lower shader.nir --passes cse", "unknown pass 'cse' (see nirsat list passes)"),
        ("lower shader.vs", "Source is known by its file's ending"),
    ],
)
def test_a_newcomers_mistake(nirsat, line, said):
    Path("my.rules").write_text("rule r: iadd(a, a) => ishl(a, 1)\n")
    Path("shader.vs").write_text("#version 450\nvoid main() {}\n")
    assert said in nirsat(line, 2).stderr


def test_an_ending_does_not_choose_the_form(nirsat):
    assert "out.spv gets NIR text" in nirsat("lower shader.nir -o out.spv").stderr


@needs_tool("glslangValidator")
def test_glsl_for_opengl(nirsat):
    Path("old.frag").write_text("#version 330\nuniform vec4 u;\nout vec4 c;\nvoid main() { c = u; }\n")
    assert "add -X -R" in nirsat("print old.frag", 2).stderr
    assert "gl_DefaultUniformBlock" in nirsat("print old.frag -X -R").stdout


def test_a_descriptor_of_four_words(nirsat):
    Path("radv.nir").write_text(
        "shader: MESA_SHADER_COMPUTE\nworkgroup_size: 1, 1, 1\ndecl_function main () (entrypoint)\nimpl main {\n"
        "32x4 %0 = load_const (0x1, 0x2, 0x3, 0x4)\n32 %1 = load_const (0x0)\n"
        "@store_ssbo (%1, %0, %1) (wrmask=x)\n}\n"
    )
    said = nirsat("check radv.nir", 2).stderr
    assert "radv.nir:7:1: the interpreter has no meaning for store_ssbo" in said
    assert "32x4" in said


def test_a_buffer_that_a_constant_pointer_cannot_reach(nirsat):
    text = Path("kernel.nir").read_text().replace("shader_temp|function_temp|shared|global", "constant")
    Path("kernel.nir").write_text(text)
    run = "run kernel.nir --case - --format constant=32bit_offset_as_64bit"

    def cases(kind):
        first = {"kind": kind, "type": "u32", "values": [3, 4]}
        second = {"kind": "buffer", "type": "u32", "expect": [7]}
        return json.dumps({"cases": [{"global_size": [1], "args": [first, second]}]})

    nirsat(run, given=cases("constant"))
    assert "give it the kind constant" in nirsat(run, 2, cases("buffer")).stderr


def test_an_entry_point_that_text_does_not_have(nirsat):
    assert "has only the entry point main, not other" in nirsat("print shader.nir --entry other").stderr
    assert not nirsat("print shader.nir --entry main").stderr


def test_without_vulkans_loader(folder):
    (folder / "vulkan.py").write_text("raise OSError('as the package does without libvulkan')")
    command = [sys.executable, "-m", "nirsat", "check", "kernel.nir", "--on", "vulkan"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": "."}, capture_output=True, check=False)
    assert done.returncode == 2
    assert b"loader is not installed (Debian: mesa-vulkan-drivers)" in done.stderr
