"""No object lies at a kernel's null pointer on the device."""

import pytest
from null_kernels import KERNELS, OBJECTS, assert_runs, kernel, untouched_local_argument
from vulkan_device import needs_vulkan

import nirsat

pytestmark = needs_vulkan


@pytest.mark.parametrize(("body", "owner"), KERNELS)
def test_in_each_memory(body, owner):
    assert_runs(*kernel(body, owner), on="vulkan")


@pytest.mark.parametrize("owner", OBJECTS)
def test_with_32_bits(owner):
    assert_runs(*kernel("zeroed structs", owner, "-target", "spir"), on="vulkan")


def test_a_local_argument_that_is_never_accessed():
    shader, cases = untouched_local_argument()
    assert_runs(shader, cases, on="vulkan")
    assert nirsat.lower(shader, target="vulkan").launch["shared"]["size"] == 4
