"""Operations such as `cl::atan2` become their formulas, unless a target keeps them or a rule has another."""

import re

import pytest
from spirv_modules import compiled, needs_clang, ops, read

import nirsat
from nirsat.engine.check.disturbed import disturbed_copies
from nirsat.engine.check.unfolding import unfold
from nirsat.engine.ir.validate import validate
from nirsat.engine.language.library import shipped_library
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.target.description import shipped_targets

EXTENDED = [op for op in shipped_library().ops.values() if op.is_extended]
SHADER = """shader: MESA_SHADER_COMPUTE
workgroup_size: 1, 1, 1
impl main {{
    32 %0 = load_const (0x0)
    32 %1 = @load_ssbo (%0, %0) (access=none, align_mul=4, align_offset=0)
    {}
    @store_ssbo (%9, %0, %0) (wrmask=x, access=none, align_mul=4, align_offset=0)
}}
"""


@pytest.fixture
def written(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def shader(written):
    return written("a.nir", SHADER.format("32 %2 = glsl::exp %1\n32 %9 = glsl::log %2"))


@needs_clang
def test_the_reader_gives_just_the_operation():
    module = compiled("kernel void k(global float *p) { *p = atan2(p[1], p[2]); }", "cl")
    assert [op for op in ops(read(module)) if op.startswith(("cl::", "f", "bcsel"))] == ["cl::atan2"]


@pytest.mark.parametrize("target", shipped_targets())
def test_no_shipped_target_keeps_one_and_each_has_its_rule(target):
    lowerer = Lowerer(Options(target))
    expanded = {name for rule in lowerer.schedule.lower for name in rule.mentions}
    assert len(EXTENDED) > 100
    assert [op.name for op in EXTENDED if not lowerer.prices.is_forbidden(op.name)] == []
    assert [op.name for op in EXTENDED if op.name not in expanded] == []


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("", []),
        ('legal = ["glsl::exp"]', ["glsl::exp"]),
        ('legal = ["glsl::*"]', ["glsl::exp", "glsl::log"]),
        ('legal = ["glsl::exp:16x*"]', []),
        ('legal = ["glsl::*"]\nillegal = ["*log"]', ["glsl::exp"]),
        ('only = ["*"]', []),
        ('legal = ["*:32x1", "g*"]', []),
    ],
)
def test_a_target_keeps_only_what_it_names(written, shader, line, kept):
    target = written("target.toml", line).parent
    lowered = nirsat.lower(shader, target=target)
    assert re.findall(r"\w+::\w+", str(lowered)) == kept
    assert nirsat.check(shader, lowered, inputs=10)


def test_an_override_gives_another_formula_and_is_proved(written, shader):
    mine = "alu my_exp(x: F) -> F = glsl::exp(x)\noverride rule expand_glsl::exp: glsl::exp(x) => {}"
    lowered = str(nirsat.lower(shader, rules=written("mine.rules", mine.format("my_exp(x)"))))
    assert "my_exp" in lowered and "fexp2" not in lowered and "flog2" in lowered
    with pytest.raises(nirsat.WrongRule):
        nirsat.lower(shader, rules=written("wrong.rules", mine.format("fexp2(x)")))


def test_a_users_names_take_nothing_from_the_formulas(written, shader):
    mine = "alu exp, log, meaning(x: F) -> F = fneg(x)\ndef atan2(y, x) = x\nparam log2_e = 1"
    assert str(nirsat.lower(shader, rules=written("mine.rules", mine))) == str(nirsat.lower(shader))


@pytest.mark.parametrize(
    "rules", ["", "rule idle: fmul(a, b) => fmul(b, a)\nlower neg: fneg(fmul(a, b)) => fmul(fneg(a), b)"]
)
def test_a_formula_has_the_flags_of_its_operation(written, rules):
    lines = "32 %2 = fmul %1, %1\n32 %3 = cl::expm1 %1 // exact\n32 %4 = glsl::tan %2\n32 %5 = fneg %4\n"
    source = written("a.nir", SHADER.format(lines + "32 %9 = ixor %3, %5"))
    lowered = str(nirsat.lower(source, rules=written("mine.rules", rules)))
    floats = [line for line in lowered.splitlines() if re.search(r"= f\w+ ", line)]
    loose = [re.search(r"= (\w+)", line)[1] for line in floats if "exact" not in line]
    assert len(floats) > 20
    assert sorted(loose) == [
        "fcos",
        "fdiv",
        "fneg",
        "fsin",
    ]  # expm1 has the same square, which makes that exact


def test_check_sees_the_operations_inside(written, shader):
    other = written("b.nir", SHADER.format("32 %9 = mov %1"))
    assert "--floats relaxed says yes" in str(nirsat.check(shader, other))


@needs_clang
def test_a_device_may_err_inside_a_formula():
    program = read(compiled("kernel void k(global float3 *p) { *p = normalize(exp(p[1])); }", "cl"))
    assert list(disturbed_copies(program, shipped_library()))
    unfold(program, shipped_library())
    validate(program, shipped_library().ops)
    assert "fexp2" in ops(program) and not any("::" in op for op in ops(program))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule r: iadd(a, b) => meaning(iadd(a, b))", "meaning takes a pure operation"),
        ("rule r: ineg(a) => meaning(a)", "meaning takes a pure operation"),
        ("for op in opencl::* { rule r_{op}: op(a) => a }", "no operation matches opencl::*"),
    ],
)
def test_mistakes(written, shader, text, message):
    with pytest.raises(nirsat.NirsatError, match=re.escape(message)):
        nirsat.lower(shader, rules=written("mine.rules", text))


def test_the_meaning_of_a_users_operation_sees_its_indices_and_constants(written):
    mine = """alu mine::add(a: I, b: I) -> I [shift] = iadd(a, ishl(b, shift))
        rule spell: mine::add(a, #c, shift=s) => meaning(mine::add(a, c, shift=s))"""
    (proof,) = nirsat.prove(written("mine.rules", mine))
    assert proof.status == "proved"
