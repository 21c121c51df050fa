"""The driver's process, and checking the device against the interpreter."""

import json
import subprocess
import sys

import pytest
from support import OWN_FORMAT, require_tool
from vulkan_device import final, mapped, mapping, needs_vulkan

import nirsat
from nirsat.targets.vulkan import process

pytestmark = needs_vulkan

SUM = "32 %r0 = iadd %a0, %a1", [32, 32], [32]


def adds():
    return mapped(mapping(*SUM), *SUM[1:], [[2, 3]], "vulkan") == [[5]]


@pytest.fixture
def fresh_driver(monkeypatch):
    monkeypatch.setattr(process, "_current", None)
    yield
    if process._current:
        process._current.close()


def test_a_crash_is_an_error_and_the_next_dispatch_runs():
    null = {"kind": "scalar", "type": "u64", "count": 1, "values": [8]}
    with pytest.raises(
        nirsat.NirsatError, match=r"case 0: the Vulkan driver (crashed|answered VkErrorDeviceLost)"
    ):
        final(mapping(*SUM), {"global_size": [1], "local_size": [1], "args": [null] * 3})
    assert adds()


def test_a_driver_that_does_not_answer_is_stopped(monkeypatch, fresh_driver, tmp_path):
    (tmp_path / "silent_driver.py").write_text("def answer(request): input()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(process, "SERVER", "silent_driver:answer")
    monkeypatch.setattr(process, "SECONDS", 0.2)
    with pytest.raises(nirsat.NirsatError, match=r"did not answer within 0\.2 seconds"):
        adds()


def test_an_unknown_device_lists_the_known_ones(monkeypatch, fresh_driver):
    monkeypatch.setenv("NIRSAT_VULKAN_DEVICE", "no such card")
    with pytest.raises(nirsat.NirsatError, match=r"with 'no such card' in its name; devices found: \w"):
        adds()


def test_a_missing_package_names_the_extra(monkeypatch, fresh_driver):
    monkeypatch.setitem(sys.modules, "vulkan", None)
    with pytest.raises(nirsat.NirsatError, match="needs the extra 'vulkan'"):
        adds()


@pytest.fixture
def opencl(tmp_path):
    require_tool("llvm-spirv-15")

    def write(text):
        (tmp_path / "k.cl").write_text(text)
        return tmp_path / "k.cl"

    return write


def test_pointers_may_have_a_format_of_the_users(tmp_path, opencl):
    (tmp_path / "mine.rules").write_text(OWN_FORMAT)
    source = opencl("kernel void k(global int *p) { p[1] += p[0]; }")
    case = {"global_size": [1], "args": [{"kind": "buffer", "type": "i32", "values": [3, 4]}]}
    assert final(source, case, rules=[tmp_path / "mine.rules"], formats="global=mine") == [[3, 7]]


LONG_LOOPS = {
    "one": "for (uint i = 0; i < x[1]; i++) sum = sum * 3 + 1;",
    "nested": "for (uint i = 0; i < x[1] / x[2]; i++) for (uint k = 0; k < x[2]; k++) sum = sum * 3 + 1;",
    "left by a return": "for (uint i = 0; ; i++) { if (i == x[1]) { x[0] = sum; return; } sum = sum * 3 + x[3]; }",
}


@pytest.mark.parametrize("loop", LONG_LOOPS)
def test_a_long_loop_gives_its_result_or_an_error(opencl, loop, recwarn):
    source = opencl(f"kernel void k(global uint *x) {{ uint sum = 1; {LONG_LOOPS[loop]} x[0] = sum; }}")

    def result(passes):
        args = [{"kind": "buffer", "type": "u32", "values": [0, passes, 100, 1]}]
        return final(source, {"global_size": [1], "args": args})[0][0]

    assert result(60_000) == (3**60_001 - 1) // 2 % 2**32
    try:
        found = result(70_000)
    except nirsat.NirsatError as error:
        found = error.message
    assert found == 1159944737 or "after 65,535 passes" in found
    assert not recwarn


def test_check_finds_a_wrong_rule_and_its_case_replays(tmp_path, opencl):
    source = opencl("kernel void k(global uint *x) { x[get_global_id(0)] ^= 12345; }")
    (tmp_path / "wrong.rules").write_text("lower wrong: ixor(a, #c) => ior(a, c)")
    assert nirsat.check(source, on="vulkan", inputs=6)
    command = [sys.executable, "-m", "nirsat", "check", "k.cl", "--on", "vulkan", "--rules", "wrong.rules"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "the interpreter leaves 0x" in done.stdout
    assert "nirsat run k.cl --case k.case.json --on vulkan --rules wrong.rules" in done.stdout
    saved = json.loads((tmp_path / "k.case.json").read_text())
    assert all(nirsat.run(source, saved, on="vulkan"))
    assert not any(nirsat.run(source, saved, on="vulkan", rules=[tmp_path / "wrong.rules"]))


def test_check_allows_for_addresses_leftovers_and_rough_floats(opencl):
    source = opencl("""
        kernel void k(global ulong *out, global float *x, volatile local int *unset) {
            size_t id = get_global_id(0);
            out[2 * id] = (ulong)x; out[2 * id + 1] = unset[0] != 0;
            x[id] = exp2(x[id]) + sin(x[id]);
        }""")
    assert nirsat.check(source, on="vulkan", inputs=8, parameters={"math": "native"})


def test_check_does_not_judge_a_race(opencl):
    source = opencl("""
        __attribute__((reqd_work_group_size(8, 1, 1))) kernel void k(global int *x) { x[0] += get_local_id(0); }""")
    report = nirsat.check(source, on="vulkan", inputs=4)
    assert report.verdict == "undecided" and "invocations race on byte" in report.reason


def test_check_gives_an_image_of_integers_no_linear_filter(opencl):
    source = opencl("""
        kernel void k(read_only image2d_t image, sampler_t sampler, global uint *out) {
            out[get_global_id(0)] = read_imageui(image, sampler, (float2)(get_global_id(0), 0)).x;
        }""")
    assert nirsat.check(source, on="vulkan", inputs=20)
