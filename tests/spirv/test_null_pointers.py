"""A kernel's null pointer is zero in every memory, and no object lies there."""

import re

import pytest
from null_kernels import KERNELS, OBJECTS, assert_runs, compiled, kernel, source, untouched_local_argument

import nirsat


@pytest.mark.parametrize(("body", "owner"), KERNELS)
def test_as_read_and_lowered(body, owner):
    shader, cases = kernel(body, owner)
    assert_runs(shader, cases)
    assert_runs(nirsat.parse(str(shader)), cases, target="nir")
    assert_runs(shader, cases, target="flat")


@pytest.mark.parametrize("options", [("-O0",), ("-target", "spir")], ids=["unoptimised", "32 bits"])
@pytest.mark.parametrize("owner", OBJECTS)
def test_other_ways_to_compile(owner, options):
    assert_runs(*kernel("zeroed structs", owner, *options), target="nir")


def test_constants_at_an_offset():
    assert_runs(*kernel("zeroed array", "constant"), formats="constant=32bit_offset_as_64bit", target="nir")


def test_a_local_argument_that_is_never_accessed():
    assert_runs(*untouched_local_argument(), target="nir")


def test_room_is_taken_only_for_an_address_that_is_looked_at():
    walk = "local int x[64]; for (local int *q = x; q != x + in[0]; q++) *q = 1; barrier(1); out[0] = x[in[0] - 1];"
    shader, cases = compiled(source(walk), (1,))
    assert_runs(shader, cases)
    assert nirsat.info(shader).shared_size == 256
    assert nirsat.info(kernel("zeroed array", "private")[0]).scratch_size == 64 + 4


@pytest.mark.parametrize("owner", ["private", "local"])
def test_check_sees_an_object_at_null(owner):
    shader, _ = kernel("zeroed array", owner)
    assert nirsat.check(shader, inputs=30)
    moved = re.sub(r"(decl_var .* uint \S+ \(offset=)\d+", r"\g<1>0", str(shader))
    moved = re.sub(r"(uint64_t\[8.* \(offset=)0", r"\g<1>8", moved)
    assert moved != str(shader)
    assert nirsat.check(shader, nirsat.lower(nirsat.parse(moved)), inputs=30).verdict == "no"
