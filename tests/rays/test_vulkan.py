"""Ray tracing for Vulkan, judged by spirv-val, by spirv-dis and by reading it back."""

import subprocess

import pytest
from disassembly import interface_differences, invalidity
from ray_shaders import NAMES, module, shader
from spirv_modules import needs_glslang
from support import needs_tool

import nirsat
from nirsat.engine.read.inputs import Reading, open_input

pytestmark = [needs_glslang, needs_tool("spirv-val")]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_valid_keeps_its_interface_and_reads_back(name):
    emitted = bytes(nirsat.lower(shader(name), target="vulkan"))
    assert (invalidity(emitted), interface_differences(module(name), emitted)) == ("", [])
    assert nirsat.check(shader(name), nirsat.parse(emitted), inputs=4, effort=0)


def test_the_launch_names_what_the_host_must_enable_and_bind():
    launch = nirsat.lower(shader("probe.comp"), target="vulkan", optimise=False).launch
    assert {"rayQuery", "accelerationStructure"} <= set(launch["features"])
    assert {"set": 0, "binding": 0, "type": "acceleration_structure", "count": 2, "name": "scenes"} in launch[
        "descriptors"
    ]


def test_text_will_do_until_its_payloads_have_lost_their_types():
    source = shader("camera.rgen")
    assert not invalidity(bytes(nirsat.lower(nirsat.parse(str(source)), target="vulkan", optimise=False)))
    with pytest.raises(nirsat.NirsatError, match="'hit' may be reached by its offset"):
        bytes(nirsat.lower(nirsat.parse(str(nirsat.lower(source))), target="vulkan", optimise=False))


def test_no_device_runs_it():
    with pytest.raises(nirsat.NirsatError, match="a case holds no scene"):
        nirsat.check(shader("sky.rmiss"), on="vulkan")


def test_a_payload_that_no_ray_carries_is_private_and_has_no_location(tmp_path):
    (source := tmp_path / "idle.rgen").write_text("""#version 460
        #extension GL_EXT_ray_tracing : require
        layout(location = 1) rayPayloadEXT float q[4];
        layout(binding = 0) buffer B { float o[]; };
        void main() { q[gl_LaunchIDEXT.x & 3] = 1; o[0] = q[gl_LaunchIDEXT.y & 3]; }""")
    text = subprocess.check_output(["spirv-dis", "-"], input=open_input(source, Reading()).data).decode()
    stated = text.replace("OpDecorate %q Location 1", "").replace(
        "OpDecorate", "OpDecorate %q Location 1\nOpDecorate", 1
    )
    (assembly := tmp_path / "idle.spvasm").write_text(stated)  # not every compiler states a location
    emitted = bytes(nirsat.lower(assembly, target="vulkan"))
    assert b"Location" not in subprocess.check_output(["spirv-dis", "-"], input=emitted)
