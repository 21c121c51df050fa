"""Sparse and separate memories, and the undefined behaviour that is reported in them."""

import pytest
from small_programs import GENERIC, changed, compute, kernel, marked_line, outputs, run, storage

both_forms = pytest.mark.parametrize("form", [{}, {"target": "nir"}], ids=["as read", "lowered"])

GATHER = compute("""
    %1 = in[%zero]
    %2 = in[%1] // <--
    out[%zero] = %2
""")

THROUGH_GENERIC = kernel(
    f"""
    64 %10 = deref_cast (uint *)%0 ({GENERIC} uint)  (ptr_stride=4, align_mul=4, align_offset=0)
    64 %11 = deref_ptr_as_array &(*%10)[%2] ({GENERIC} uint)
    32 %12 = @load_deref (%11) (access=none) // <--
    64 %13 = deref_cast (uint *)%1 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
    @store_deref (%13, %12) (wrmask=x, access=none)
    """,
    *(64, 64, 64),
    declarations="decl_var shader_temp INTERP_MODE_NONE none uint own (offset=0)",
)


def through_generic(pointee, index=0, text=THROUGH_GENERIC, **settings):
    result, scalar = {"kind": "buffer", "type": "u32", "count": 1}, {"kind": "scalar", "type": "i64"}
    return run(text, {"type": "u32", **pointee}, result, {**scalar, "values": [index]}, **settings)


@both_forms
def test_an_offset_past_2_31_costs_nothing(form):
    far = (1 << 29) + 5
    result = run(GATHER, storage(0, {"0": far, str(far): 77}, count=far + 1), storage(1, [0]), **form)
    assert result.args[1] == [77]
    assert result.args[0][str(far)] == 77
    assert len(result.args[0]) < 200


@both_forms
@pytest.mark.parametrize("address", [(1 << 31) - 256, (1 << 32) - 256, (1 << 64) - (1 << 20)])
def test_a_buffer_may_lie_astride_a_power_of_two(form, address):
    buffer = {"kind": "buffer", "address": address, "count": 100, "values": {"64": 9}}
    assert through_generic(buffer, 64, **form).args[1] == [9]


@both_forms
@pytest.mark.parametrize("kind", ["buffer", "local", "private"])
def test_a_generic_pointer_reaches_each_memory(form, kind):
    assert through_generic({"kind": kind, "values": [4, 5, 6]}, 2, **form).args[1] == [6]


def test_the_wrong_arm_of_a_ladder_finds_nothing():
    text = kernel("32 %5 = u2u32 %0\n32 %6 = @load_shared (%5) (base=0, align_mul=4) // <--", 64, 64, 64)
    text = changed(text, "ptr_size", "address_formats: shared=62bit_generic,temp=62bit_generic\nptr_size")
    assert through_generic({"kind": "local", "values": [4]}, text=text)
    assert "in shared memory" in through_generic({"kind": "private", "values": [4]}, text=text).undefined


def test_indexing_may_not_carry_a_pointer_into_another_memory():
    undefined = through_generic({"kind": "local", "values": [4]}, 1 << 60).undefined
    assert undefined.startswith(marked_line(THROUGH_GENERIC))
    assert "into another memory" in undefined


@both_forms
def test_out_of_bounds_is_reported_at_the_source_line(form):
    result = run(GATHER, storage(0, [3, 0, 0]), storage(1, [0]), **form)
    assert not result
    assert result.undefined.startswith(marked_line(GATHER))
    assert "4 bytes at offset 12 of argument 0 (set 0, binding 0), which has 12" in result.undefined


def test_an_unbound_buffer_is_undefined():
    assert "not bound" in run(GATHER, storage(0, [0])).undefined


@pytest.mark.parametrize(
    ("access", "broken"),
    [
        ("load_ssbo (%5, %1) (access=none, align_mul=16, align_offset=4)", "4 modulo 16"),
        ("load_push_constant (%1) (base=0, range=8, align_mul=4, align_offset=0)", "the 8 bytes from 0"),
    ],
)
def test_a_promise_must_hold(access, broken):
    text = compute(f"%1 = in[%zero]\n32 %5 = mov %buffer.x\n32 %2 = @{access} // <--")
    assert run(text, storage(0, [4, 0, 0]))
    undefined = run(text, storage(0, [8, 0, 0])).undefined
    assert undefined.startswith(marked_line(text))
    assert broken in undefined


def test_an_index_must_lie_in_its_array_even_if_other_variables_follow():
    text = compute(
        """
        %1 = in[%zero]
        32 %2 = deref_var &a (shared uint[2, stride=4])
        32 %3 = deref_array &(*%2)[%1] (shared uint)
        @store_deref (%3, %one) (wrmask=x, access=none)
        """,
        """
        decl_var shared INTERP_MODE_NONE none uint[2, stride=4] a (offset=0)
        decl_var shared INTERP_MODE_NONE none uint b (offset=8)
        """,
    )
    assert run(text, storage(0, [1]))
    assert "index 2 of 2" in run(text, storage(0, [2])).undefined


OWN = "decl_var shader_temp INTERP_MODE_NONE none uint[2, stride=4] own (offset=0)"


def private_element(shape):
    return f"""
        {shape} %2 = deref_var &own (shader_temp uint[2, stride=4])
        {shape} %3 = deref_array &(*%2)[%0] (shader_temp uint)
        32 %4 = load_const (0x7)
        @store_deref (%3, %4) (wrmask=x, access=none)
    """


def test_a_bounded_format_does_not_define_an_index_past_a_private_array():
    text = compute("%0 = in[%zero]" + private_element("32x4"), OWN)
    bounded = {"formats": "temp=64bit_bounded_global"}
    assert run(text, storage(0, [1]), **bounded)
    assert f"index {1 << 30} of 2" in run(text, storage(0, [1 << 30]), **bounded).undefined


@pytest.mark.parametrize("index", [1 << 62, -(1 << 62)])
@pytest.mark.parametrize("format_", ["32bit_offset_as_64bit", "62bit_generic"])
def test_a_kernels_index_may_not_wrap_back_into_a_private_array(format_, index):
    def outcome(index):
        scalar = {"kind": "scalar", "type": "i64", "values": [index]}
        formats = dict.fromkeys(("temp", "shared", "global") if "generic" in format_ else ("temp",), format_)
        return run(kernel(private_element("64"), 64, declarations=OWN), scalar, formats=formats)

    assert outcome(1)
    assert f"index {index} of 2" in outcome(index).undefined


@both_forms
def test_a_pointer_that_is_not_used_may_be_out_of_bounds(form):
    text = compute("%1 = in[%zero]\n32x2 %2 = deref_array &(*%in)[%1] (ssbo uint)\nout[%zero] = %one")
    assert outputs(text, [1000], **form) == [1]


@both_forms
def test_a_descriptor_may_have_an_offset(form):
    result = run(GATHER, storage(0, [1, 42], offset=512), storage(1, [0], offset=256), **form)
    assert result.args[1] == [42]


@both_forms
def test_a_global_variable_keeps_its_value_between_workgroups(form):
    text = kernel(
        """
        64 %10 = deref_var &launches (global uint)
        32 %11 = load_const (0x1)
        32 %12 = @deref_atomic (%10, %11) (access=none, atomic_op=iadd)
        64 %13 = deref_cast (uint *)%0 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
        @store_deref (%13, %12) (wrmask=x, access=none)
        """,
        64,
        declarations="decl_var global INTERP_MODE_NONE none uint launches (offset=0) = { 0x00000007 }",
    )
    buffer = {"kind": "buffer", "type": "u32", "count": 1}
    assert run(text, buffer, case={"global_size": [3]}, **form).args == [[9]]
