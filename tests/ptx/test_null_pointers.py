"""No object lies at a kernel's null pointer in PTX."""

import pytest
from null_kernels import KERNELS, assert_runs, kernel, untouched_local_argument

import nirsat

pytestmark = pytest.mark.usefixtures("driver")


@pytest.mark.parametrize(("body", "owner"), KERNELS)
def test_in_each_memory(body, owner):
    assert_runs(*kernel(body, owner), on="cuda")


def test_a_local_argument_that_is_never_accessed():
    shader, cases = untouched_local_argument()
    assert_runs(shader, cases, on="cuda")
    assert b"4 bytes, and then any local arguments" in bytes(nirsat.lower(shader, target="ptx"))
