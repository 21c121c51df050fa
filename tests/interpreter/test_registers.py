"""NIR's registers."""

import pytest
from small_programs import check, compute, outputs, run, storage

import nirsat

ARRAY = """
    32 %1 = @decl_reg (num_components=2, num_array_elems=3, bit_size=32, divergent=1)
    32 %2 = @decl_reg (num_components=1, num_array_elems=0, bit_size=32, divergent=1)
    %3 = in[%zero]
    32x2 %4 = load_const (0x5, 0x6)
    32x2 %5 = load_const (0x7, 0x8)
    @store_reg (%4, %1) (base=2, wrmask=xy, legacy_fsat=0)
    @store_reg (%id, %2) (base=0, wrmask=x, legacy_fsat=0)
    @store_reg_indirect (%5, %1, %3) (base=1, wrmask=y, legacy_fsat=0)
    32x2 %6 = @load_reg_indirect (%1, %one) (base=1, legacy_fabs=0, legacy_fneg=0)
    32 %7 = iadd %6.x, %6.y
    @barrier (execution_scope=WORKGROUP)
    32 %8 = @load_reg (%2) (base=0, legacy_fabs=0, legacy_fneg=0)
    32 %9 = iadd %7, %8
    out[%id] = %9
"""


@pytest.mark.parametrize("settings", [{}, {"target": "nir"}])
def test_each_invocation_has_its_own_elements_and_lanes(settings):
    text = compute(ARRAY, size=2)
    assert [outputs(text, [index], 2, **settings) for index in (0, 1)] == [[11, 12], [13, 14]]


def test_an_index_past_the_array_is_undefined():
    assert "index 3 of 3" in run(compute(ARRAY), storage(0, [2]), storage(1, [0])).undefined


def test_the_older_modifiers_apply():
    text = compute("""
        32 %1 = @decl_reg (num_components=1, num_array_elems=0, bit_size=32, divergent=1)
        32 %2 = load_const (0x40000000)
        @store_reg (%2, %1) (base=0, wrmask=x, legacy_fsat=1)
        32 %3 = @load_reg (%1) (base=0, legacy_fabs=1, legacy_fneg=1)
        out[%zero] = %3
    """)
    assert outputs(text, [0]) == [0xBF800000]


def test_a_program_with_registers_is_checked_by_what_it_computes():
    assert check(compute(ARRAY), compute(ARRAY.replace("iadd %7, %8", "iadd %8, %7")))
    assert check(compute(ARRAY), compute(ARRAY.replace("wrmask=y", "wrmask=xy"))).verdict == "no"


def test_an_access_of_another_shape_is_refused():
    with pytest.raises(nirsat.NirsatError, match="this register has 2 components of 32 bits"):
        outputs(compute(ARRAY.replace("@load_reg (%2)", "@load_reg (%1)")), [0])
