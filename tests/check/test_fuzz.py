"""`nirsat fuzz`, and the parts of `nirsat.testing` that make rules fire."""

import json
from random import Random

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, given, settings
from support import ROOT

import nirsat
from nirsat import testing
from nirsat.cli import commands
from nirsat.engine.generate import draw_text
from nirsat.engine.generate.matching import Matching
from nirsat.engine.generate.table import arithmetic_of, intrinsics_of
from nirsat.engine.language.library import shipped_library
from nirsat.engine.target.description import load_target

SUBTLE = """
lower atomic: ssbo_atomic(i, p, v, atomic_op="imax", ...) => ssbo_atomic(i, p, v, atomic_op="umax", ...)
lower float: fadd(a, 0.0) => a
lower float2: fadd(fmul(a, b), c) => ffma(a, b, c)
lower once image: image_store(i, c, s, v, l, ...) => image_store(i, [c.x, c.y, 0, c.w], s, v, l, ...)
lower never: bitfield_reverse(a) => a
lower rare: uhadd(a, b) => ushr(iadd(a, b), 1)
lower wide: iadd(a: 64, b) => pack_64_2x32_split(
    iadd(unpack_64_2x32_split_x(a), unpack_64_2x32_split_x(b)),
    iadd(unpack_64_2x32_split_y(a), unpack_64_2x32_split_y(b))
) where varies(a)
lower max: umax(a, 1) => a
"""
OTHER_KINDS = """
rule magic: ixor(a: 32, #c) => a where c * 3 + 7 == 1000003
rule costly: idiv(a, #c) => ishr(iadd(a, imul(a, 0)), log2(c)) where pow2(c), c > 1
rule undoes_itself: isub(a, b) => isub(b, a)
rule bound: iand(a, 0xff) => a where highest(a) <= 0x100
lower once masked: store_ssbo(v, i, p, wrmask=5, ...) => store_ssbo(v, i, p, wrmask=7, ...)
lower once scratch: store_scratch(v: 16, p, ...) => store_scratch(inot(v), p, ...)
lower element: load_deref(deref_array(d, i), ...) => load_deref(d[0], ...)
    where varies(i), d.modes == function_temp, d.type.length == 7
lower centroid: load_deref(d) => 0 where shader.stage == "FRAGMENT", d.modes == shader_in, d.var.centroid
lower rival: load_deref(d, ...): 32 => load_shared(iadd(d.format.offset(addr(d)), 4), ...) where d.modes == shared
lower vote: vote_all(c) => c
fact count: highest(bit_count(a)) = a.bits - 1
intrinsic load_lds(at: 32) -> IxN [imm] reads = load_shared(iadd(at, imm))
lower declared: load_lds(p, imm=k) => load_shared(p) where k > 2
"""


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "my.rules").write_text(text)
        return str(tmp_path / "my.rules")

    return write


def fuzz(*arguments):
    return CliRunner().invoke(commands, ["fuzz", *map(str, arguments)], catch_exceptions=False)


def quick(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@pytest.mark.parametrize(("text", "count"), [(SUBTLE, 8), (OTHER_KINDS, 12)], ids=["subtle", "other kinds"])
def test_each_wrong_rule_gets_a_small_program_that_shows_it(rules, text, count):
    path = rules(text)
    results = nirsat.fuzz(path, programs=100)
    assert [result.status for result in results] == ["wrong"] * count
    for result in results:
        program = nirsat.parse(result.program, rules=path)
        assert program.instructions == result.instructions <= 10
        assert "args" in result.case
    a, b = (nirsat.parse(each) for each in (results[1].program, results[1].rewritten))
    assert nirsat.check(a, b).verdict == "no"


def test_a_result_that_is_rounded_twice_shows(rules):
    text = """
        rule fused: ffma(a: 16, b, c) => f2f16(ffma(f2f32(a), f2f32(b), f2f32(c)))
        rule narrowed: f2f16(a: 64) => f2f16(f2f32(a))
        rule counted: u2f32(a: 64) => f2f32(u2f64(a))
    """
    assert [result.status for result in nirsat.fuzz(rules(text))] == ["wrong"] * 3


def test_right_rules_pass_with_their_counts(rules):
    text = """
        rule nan: fmul(a, -1.0) => ixor(a, 0x80000000) for 32
        rule widen: u2u64(iadd(a: 32, #c)) => iadd(u2u64(a), c) where no_wrap(a, c)
        fact count: highest(bit_count(a)) = a.bits
    """
    done = fuzz(rules(text), "--programs", 2, "--json")
    assert done.exit_code == 0
    assert [(x["status"], x["fired"]) for x in json.loads(done.stdout)] == [("passed", 2)] * 3


def test_a_shipped_file_passes():
    results = nirsat.fuzz(
        ROOT / "rules/lower/access.rules", only=["push_constant_load", "copy_fields"], programs=4
    )
    assert [result.status for result in results] == ["passed"] * 2


def test_a_rule_may_count_on_an_atomic_being_aligned(rules):
    text = """lower once r: shared_atomic(imul(p, q), v: 32, base=0, ...) =>
        shared_atomic(iand(imul(p, q), -4), v, ...)"""
    assert nirsat.fuzz(rules(text), programs=2)[0].status in ("passed", "undecided")


def test_a_rule_that_never_fires_is_undecided(rules):
    done = fuzz(rules("rule odd: iadd(a, #c) => a where c * 2 == 7"))
    assert done.exit_code == 3
    assert "never fired odd" in done.stdout
    assert fuzz(rules("// none")).exit_code == 3


def test_a_right_rule_is_not_blamed_for_a_wrong_fact(rules):
    text = """
        rule unsigned: ilt(bit_count(a: 32), 32) => true where highest(a) < 32
        fact small: highest(umin(a, b)) = 3
    """
    assert [result.status for result in nirsat.fuzz(rules(text), programs=4)] == ["passed", "wrong"]


def test_an_approximation_is_not_called_wrong(rules):
    (result,) = nirsat.fuzz(rules("def ulp_tolerance = 2\nrule r: fdiv(a, b) => fmul(a, frcp(b))"))
    assert result.status == "undecided"
    assert "ulp_tolerance" in result.reason


def test_save_writes_the_program_but_never_over_a_rule_file(rules, tmp_path):
    path = rules("lower max: umax(a, 1) => a")
    assert fuzz(path, "--save", path).exit_code == 2
    assert fuzz(path, "--save", tmp_path / "small.nir").exit_code == 1
    assert nirsat.check(tmp_path / "small.nir", rules=path).rules.keys() == {"max"}


def test_a_property_test_on_matching_programs_finds_a_rare_rule(rules):
    path = rules("lower rare: uhadd(a, b) => ushr(iadd(a, b), 1)")

    @quick(5)
    @given(testing.programs(matching=path))
    def test_my_rules(program):
        testing.assert_equivalent(program, rules=path)

    with pytest.raises(AssertionError, match="the rule at fault: rare"):
        test_my_rules()


def test_must_fire_names_the_rules_that_did_not(rules):
    path = rules("rule twice: iadd(a, a) => ishl(a, 1)\nrule idle: uhadd(a, a) => a")

    @quick(2)
    @given(testing.programs(matching=path, only="twice"))
    def test_my_rules(program):
        testing.assert_equivalent(program, rules=path, inputs=4)

    testing.must_fire("twice")(test_my_rules)()
    with pytest.raises(AssertionError, match=r"never fired, in \d+ lowerings: idle$"):
        testing.must_fire()(test_my_rules)()
    with pytest.raises(AssertionError, match="no lowering"), testing.must_fire():
        pass


def test_there_is_a_program_round_every_intrinsic():
    library, target = shipped_library(), load_target("nir")
    for op in intrinsics_of(library):
        assert f"@{op.name}" in Matching(op, library, target).text(Random(0)).split()


def test_wide_programs_draw_on_all_arithmetic():
    text = "".join(draw_text(Random(number), None, {}, is_wide=True) for number in range(60))
    usual = "".join(draw_text(Random(number), None, {}) for number in range(60))
    gained = [
        op for op in arithmetic_of(shipped_library()) if f"= {op.name} " in text and op.name not in usual
    ]
    assert len(gained) > 30
