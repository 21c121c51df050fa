"""Operations at the edges of their domains, and limits that only a target can know."""

import math

import mpmath
import pytest

import nirsat
from nirsat.engine.interpreter import floats
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.passes.floating import everything


def computed(line, *values, **settings):
    """`line` makes %x from %v, which holds the values."""
    text = f"""shader: MESA_SHADER_COMPUTE
    workgroup_size: 1, 1, 1
    impl main {{
        32 %z = load_const (0x0)
        32x4 %v = @load_ssbo (%z, %z) (align_mul=16)
        {line}
        @store_ssbo (%x, %z, %z) (wrmask=x, align_mul=16)
    }}"""
    buffer = {"kind": "storage", "set": 0, "binding": 0, "type": "u32", "count": 4, "values": list(values)}
    (run,) = nirsat.run(nirsat.parse(text, **settings), {"cases": [{"groups": [1], "args": [buffer]}]})
    return run.args[0][0]


@pytest.mark.parametrize(
    ("line", "values", "result"),
    [
        ("32 %x = ubfe %v.x, %v.y, %v.z", (0xFF00, 8, 8), 255),
        ("32 %x = ubfe %v.x, %v.y, %v.z", (0xF0000000, 60, 40), 15),
        ("32 %x = ubfe %v.x, %v.y, %v.z", (0xFFFFFFFF, 0, 32), 0),
        ("32 %x = ibfe %v.x, %v.y, %v.z", (0x8000, 12, 4), 0xFFFFFFF8),
        ("32 %x = idiv %v.x, %v.y", (1 << 31, 0xFFFFFFFF), 1 << 31),
        ("32 %x = ldexp %v.x, %v.y", (0x3F800000, -130 % 2**32), 1 << 19),
        ("16x2 %h = u2u16 %v.xy\n16 %e = extract_u8 %h.x, %h.y\n32 %x = u2u32 %e", (0x8081, 2), 0),
        ("16x2 %h = u2u16 %v.xy\n16 %e = extract_i8 %h.x, %h.y\n32 %x = u2u32 %e", (0x8081, 2), 0xFFFF),
        ("64 %w = pack_64_2x32 %v.xy\n32 %x = ifind_msb %w", (0, 0xFFFFFF00), 39),
        ("16 %h = u2u16 %v.x\n32 %x = ifind_msb %h", (0x8000,), 14),
    ],
)
def test_values(line, values, result):
    assert computed(line, *values) == result


def test_a_users_own_declaration_of_a_rare_operation_stands(tmp_path):
    (rules := tmp_path / "own.rules").write_text("alu ubfe(a: 32, b: 32, c: 32) -> 32 = iadd(a, iadd(b, c))")
    assert computed("32 %x = ubfe %v.x, %v.y, %v.z", 1, 2, 3, rules=[rules]) == 6


LOCAL_ID = """shader: MESA_SHADER_KERNEL
workgroup_size: 0, 0, 0 (variable)
decl_var uniform INTERP_MODE_NONE none uint64_t p (0, 0, 0)
impl main {
    64 %0 = deref_var &p (uniform uint64_t)
    64 %p = @load_deref (%0) (access=none)
    32x3 %id = @load_local_invocation_id
    32 %size = load_const (0x400)
    32 %last = load_const (0x3ff)
    32 %rest = umod %id.x, %size
    32 %least = umin %id.x, %last
    32 %sum = iadd %rest, %least
    @store_global (%sum, %p) (wrmask=x, align_mul=4)
}"""
WIDE = {
    "cases": [
        {
            "global_size": [2048],
            "local_size": [2048],
            "only_invocations": [1500],
            "args": [{"kind": "buffer", "type": "u32", "count": 1}],
        }
    ]
}


def test_a_workgroup_may_have_more_than_1024_invocations():
    (run,) = nirsat.run(nirsat.lower(nirsat.parse(LOCAL_ID)), WIDE)
    assert run.args[0] == [1499]


def test_a_lowering_that_counts_on_its_targets_limit_says_so_and_does_not_run_past_it():
    lowered = str(nirsat.lower(nirsat.parse(LOCAL_ID), parameters={"max_workgroup_invocations": 1024}))
    assert "umin" not in lowered
    with pytest.raises(nirsat.NirsatError, match="at most 1024 invocations"):
        nirsat.run(nirsat.parse(lowered), WIDE)


def test_a_dot_product_adds_from_first_to_last():
    line = "32x4 %ones = load_const (0x3f800000, 0x3f800000, 0x3f800000, 0x3f800000)\n32 %x = fdot4 %v, %ones"
    assert computed(line, 0x3F800000, 0, 0x4CBEBC20, 0xCCBEBC20) == 0  # 1 is lost beside 1e8


def test_an_outer_index_that_an_inner_one_undoes_becomes_arithmetic_too():
    text = """shader: MESA_SHADER_KERNEL
    impl main {
        decl_var uint[2][2] a
        64 %two = load_const (0x2)
        64 %back = load_const (0xffffffffffffffff)
        32 %one = load_const (0x1)
        64 %a = deref_var &a (function_temp uint[2][2])
        64 %row = deref_array &(*%a)[%two] (function_temp uint[2])
        64 %cell = deref_array &(*%row)[%back] (function_temp uint)
        @store_deref (%cell, %one) (wrmask=x)
    }"""
    program = Lowerer(Options()).start(nirsat.parse(text)._program).program
    assert [instr.op for instr in everything(next(iter(program.bodies())))].count("deref_ptr_as_array") == 2


@pytest.mark.parametrize(
    "a", [float.fromhex("0x1.7512069b7430dp48"), 6381956970095103 * 2.0**797, math.pi, -math.pi / 2]
)
def test_a_sine_or_cosine_is_exact_close_to_its_zeros(a):
    with mpmath.workprec(2000):
        for ours, exact in ((math.sin, mpmath.sin), (math.cos, mpmath.cos)):
            assert floats.circular(ours, a) == float(exact(a))


def test_zero_to_a_power_just_above_minus_one_is_positive():
    assert floats.power(-0.0, math.nextafter(-1, 0)) == math.inf
    assert floats.power(-0.0, -1.0) == -math.inf
