"""Floats round to nearest and keep subnormal numbers. A program that asks for anything else is refused."""

import pytest
from spirv_modules import buffer, kernel, scalar

import nirsat

BODY = """%start = OpLabel; %x = OpBitcast %float %n; %sum = OpFAdd %float %x %x
    %r = OpBitcast %uint %sum; OpStore %out %r; OpReturn"""
CASES = {"cases": [{"global_size": [1], "args": [buffer("u32", 1), scalar(1)]}]}
COMMANDS = {
    "run": lambda shader: nirsat.run(shader, CASES),
    "check": lambda shader: nirsat.check(shader, shader),
    "lower": nirsat.lower,
    "passes": lambda shader: nirsat.lower(shader, passes=["tidy"]),
    "vulkan": lambda shader: nirsat.lower(shader, target="vulkan"),
    "ptx": lambda shader: nirsat.lower(shader, target="ptx"),
}


def under(mode):
    return nirsat.parse(kernel(BODY, f"%float = OpTypeFloat 32; OpExecutionMode %main ExecutionMode.{mode}"))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("mode", ["RoundingModeRTZ 32", "DenormFlushToZero 32"])
def test_another_mode_is_printed_and_not_computed_in(mode, command):
    assert f"execution_modes: {mode}" in str(under(mode))
    for shader in (under(mode), nirsat.parse(str(under(mode)))):
        with pytest.raises(
            nirsat.NirsatError, match=f"the execution mode {mode} is not supported, and this fadd"
        ):
            COMMANDS[command](shader)


@pytest.mark.parametrize("mode", ["RoundingModeRTZ 16", "DenormFlushToZero 64", "DenormPreserve 32"])
def test_a_mode_that_changes_no_result_is_no_obstacle(mode):
    assert nirsat.run(under(mode), CASES, target="nir")[0].args[0] == [2]
    assert not nirsat.lower(under(mode)).warnings


@pytest.mark.parametrize(
    ("mask", "mode"),
    [
        ("0x0010", "DenormFlushToZero"),
        ("0x2000", "RoundingModeRTZ"),
        ("0x00080000", "RoundingModeRTZ"),
        ("0x0400", None),
        ("0x00012482", None),
    ],
)
def test_mesas_own_line_for_the_modes_counts_too(mask, mode):
    text = str(under("DenormPreserve 32"))
    shader = nirsat.parse(
        text.replace("execution_modes: DenormPreserve 32", f"float_controls_execution_mode: {mask}")
    )
    if mode:
        with pytest.raises(nirsat.NirsatError, match=f"{mode} 32 is not supported"):
            nirsat.lower(shader)
    else:
        assert nirsat.run(shader, CASES)[0].args[0] == [2]
