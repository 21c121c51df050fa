"""A rule may use the freedom of what it matches. The values that it shares a class with have no such freedom."""

import pytest

import nirsat

NAN = 0xFFFFFFFF


def program(*lines):
    """Loads %a and %b, and stores %x and %y behind them."""
    return """shader: MESA_SHADER_COMPUTE
    workgroup_size: 1, 1, 1
    impl main {{
        32 %zero = load_const (0x0)
        32 %eight = load_const (0x8)
        32 %sign = load_const (0x80000000)
        32 %one = load_const (0x3f800000)
        32 %minus = load_const (0xbf800000)
        32x2 %in = @load_ssbo (%zero, %zero) (align_mul=8)
        32 %a = mov %in.x
        32 %b = mov %in.y
        {}
        32x2 %out = vec2 %x, %y
        @store_ssbo (%out, %zero, %eight) (wrmask=xy, align_mul=8)
    }}""".format("\n".join(lines))


@pytest.fixture
def lowered(tmp_path):
    def lower(text, rules, **settings):
        (tmp_path / "mine.rules").write_text(rules)
        return nirsat.lower(nirsat.parse(text), rules=[tmp_path / "mine.rules"], **settings)

    return lower


def second_result(shader, a, b=0):
    buffer = {"kind": "storage", "set": 0, "binding": 0, "type": "u32", "values": [a, b, 0, 0]}
    (run,) = nirsat.run(shader, {"cases": [{"groups": [1], "args": [buffer]}]})
    return run.args[0][3]


@pytest.mark.parametrize("kind", ["rule", "lower"])
def test_an_integer_operation_does_not_become_the_float_one_that_it_may_stand_for(lowered, kind):
    text = program("32 %x = fmul %a, %minus", "32 %y = ixor %a, %sign")
    result = lowered(text, f"{kind} r: fmul(a, -1.0) => ixor(a, 0x80000000) for 32")
    assert second_result(result, NAN) == 0x7FFFFFFF
    assert kind == "rule" or "fmul" not in str(result)


def test_two_integer_forms_of_one_float_operation_stay_apart(lowered):
    text = program("32 %x = fmul %a, %minus", "32 %y = iadd %a, %sign")
    rules = """
        rule r: fmul(a, -1.0) => iadd(a, 0x80000000) for 32
        rule s: fmul(a, -1.0) => bcsel(feq(a, a), ixor(a, 0x80000000), a) for 32
        lower t: iadd(a: 32, 0x80000000) => isub(iadd(ixor(a, 0x80000000), imul(a, a)), imul(a, a))
    """
    assert second_result(lowered(text, rules), NAN) == 0x7FFFFFFF


def test_rules_that_give_different_nans_do_not_make_them_equal(lowered):
    text = program("32 %n = load_const (0x7fc00001)", "32 %x = fmul %a, %n", "32 %y = iadd %b, %n")
    rules = """
        rule r: fmul(a, 0x7fc00001) => 0x7fc00001 for 32
        rule s: fmul(a, 0x7fc00001) => 0x7fc00002 for 32
    """
    result = lowered(text, rules)
    assert (second_result(result, 0, 1), result.warnings) == (0x7FC00002, [])


def test_patterns_see_through_a_result_that_is_only_right_up_to_nans(lowered):
    text = program("32 %n = fneg %a", "32 %m = fmul %n, %one", "32 %x = fneg %m", "32 %y = mov %b")
    result = str(lowered(text, "rule r: fmul(a, 1.0) => a\nrule s: fneg(fneg(a)) => a"))
    assert "fmul" not in result
    assert "fneg" not in result


def test_a_defined_value_does_not_become_the_undefined_one_that_it_may_stand_for(lowered):
    text = program(
        "32 %ff = load_const (0xff)",
        "32 %x = ubitfield_extract %a, %b, %eight",
        "32 %s = ushr %a, %b",
        "32 %y = iand %s, %ff",
    )
    result = lowered(text, "rule r: ubitfield_extract(v, o, 8) => iand(ushr(v, o), 0xff) for 32")
    assert "ushr" in str(result)


def test_an_exact_operation_does_not_become_the_one_that_it_approximates(lowered):
    text = program("32 %x = fdiv %a, %b", "32 %r = frcp %b", "32 %y = fmul %a, %r")
    rules = "def ulp_tolerance = 2\nrule r: fdiv(a, b) => fmul(a, frcp(b))"
    assert "frcp" in str(lowered(text, rules, prove=False))


CASTS = """shader: MESA_SHADER_KERNEL
decl_var uniform INTERP_MODE_NONE none uint64_t p (0, 0, 0)
decl_var uniform INTERP_MODE_NONE none uint c (1, 8, 0)
impl main {
    64 %0 = deref_var &p (uniform uint64_t)
    64 %p = @load_deref (%0) (access=none)
    64 %1 = deref_var &c (uniform uint)
    32 %c = @load_deref (%1) (access=none)
    32 %z = load_const (0x0)
    1 %go = ine %c, %z
    64 %weak = deref_cast (uint *)%p (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
    if %go {
        64 %strong = deref_cast (uint *)%p (global uint)  (ptr_stride=4, align_mul=64, align_offset=0)
        @store_deref (%strong, %z) (wrmask=x, access=none)
    } else {
        @store_deref (%weak, %c) (wrmask=x, access=none)
    }
}"""


def test_a_promise_that_a_rule_drops_does_not_spread_to_the_deref_without_it(lowered):
    result = lowered(
        CASTS, "lower r: deref_at(p, align_mul=64, align_offset=0, ...) => deref_at(p, align_mul=4, ...)"
    )
    last_store = str(result).rpartition("@store_global")[2]
    assert "align_mul=4," in last_store


VOLATILE = """shader: MESA_SHADER_COMPUTE
workgroup_size: 1, 1, 1
shared_size: 8
impl main {
    32 %z = load_const (0x0)
    32 %v = @load_shared (%z) (access=volatile, align_mul=4)
    32 %w = @load_shared (%z) (base=4, access=none, align_mul=4)
    @store_ssbo (%w, %z, %z) (wrmask=x, align_mul=4)
}"""


def test_an_operation_without_flags_does_not_take_the_place_of_a_volatile_access(lowered):
    rules = """
        intrinsic near(offset: 32) -> IxN [imm] reads = load_shared(offset, base=imm)
        lower r: load_shared(p, base=b) => near(p, imm=b)
    """
    result = str(lowered(VOLATILE, rules))
    assert "@near" in result
    assert "access=volatile" in result


ROWS = """shader: MESA_SHADER_KERNEL
decl_var uniform INTERP_MODE_NONE none uint64_t p (0, 0, 0)
decl_var uniform INTERP_MODE_NONE none uint64_t i (1, 8, 0)
impl main {
    decl_var uint[2][2] grid
    64 %0 = deref_var &p (uniform uint64_t)
    64 %p = @load_deref (%0) (access=none)
    64 %1 = deref_var &i (uniform uint64_t)
    64 %i = @load_deref (%1) (access=none)
    64 %zero = load_const (0x0)
    64 %one = load_const (0x1)
    32 %seven = load_const (0x7)
    64 %grid = deref_var &grid (function_temp uint[2][2])
    64 %second = deref_array &(*%grid)[%one] (function_temp uint[2])
    64 %last = deref_array &(*%second)[%one] (function_temp uint)
    @store_deref (%last, %seven) (wrmask=x, access=none)
    64 %first = deref_array &(*%grid)[%zero] (function_temp uint[2])
    64 %cell = deref_array &(*%first)[%i] (function_temp uint)
    32 %v = @load_deref (%cell) (access=none)
    64 %out = deref_cast (uint *)%p (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
    @store_deref (%out, %v) (wrmask=x, access=none)
}"""


def test_a_kernel_may_index_from_one_row_into_the_next_whatever_rules_assume_of_indices(lowered):
    rules = """lower r: load_deref(deref_array(d, i), ...) =>
        if ieq(i, 0) { load_deref(d[0], ...) } else { load_deref(d[1], ...) }
        where varies(i), d.modes == function_temp, d.type.length == 2"""
    args = [{"kind": "buffer", "type": "u32", "count": 1}, {"kind": "scalar", "type": "u64", "values": [3]}]
    result = lowered(ROWS, rules, prove=False)
    assert "if " not in str(result)
    assert nirsat.run(result, {"cases": [{"global_size": [1], "args": args}]})[0].args[0] == [7]


def test_no_rule_fires_on_a_negative_base_for_which_none_is_proved(lowered):
    rule = "lower r: load_push_constant(p, base=b, ...) => load_push_constant(p, base=max(b, 0), ...)"
    text = program("32 %x = @load_push_constant (%a) (base=-4, range=16)", "32 %y = mov %b")
    assert "base=-4" in str(lowered(text, rule))
