"""Mistakes in rule files and targets. A `¦` marks where the caret must stand."""

import pytest

import nirsat
from nirsat.engine.language.library import shipped_library

IN_RULES = [
    ("rule r: iadd(¦mull(a, b), c) => a", "did you mean 'imul'"),
    ("rule r: load_shared(p, ¦bse=b) => 0", "did you mean 'base'"),
    ("rule r: iadd(a, b) => a where a.¦bitz == 32", "did you mean 'bits'"),
    ("rule r: iadd(a, b) => iadd(a, ¦c)", "unknown name 'c'"),
    ("rule r: iadd(a, #c) => if a.bits != 8 { ¦d } else { a }", "unknown name 'd'"),
    ("def unused(x) = ¦iaddd(x, x)", "did you mean 'iadd'"),
    ("rule r: iadd(a: 32, ¦b: 64) => a", "must be 32, but is 64"),
    ("rule r: u2u32(a: 64) => ¦a", "must be 32, but is 64"),
    ("rule r: vec2(a, b) => ¦a", "must be 2, but is 1"),
    ("rule r: ¦iadd(a) => a", "iadd takes"),
    ("rule r: store_shared(v, p) => ¦store_scratch(v, p)", "needs wrmask="),
    ("rule r: iadd(a, 0) => a\nrule ¦r: isub(a, 0) => a", "already stands at line 1"),
    ('import ¦mask from "lib/floats"', "but in rules/lib/numbers.rules"),
    ("import ¦maks", "did you mean 'mask'"),
    ("for w in 8, 16 { ¦import mask }", "cannot stand in a family"),
    ("alu ¦iadd(I) -> I", "already defined, at rules/ops/alu.rules"),
    ("override rule ¦mul_pow3: imul(a, 1) => a", "did you mean 'mul_pow2'"),
    ("rule r: iadd(a, #c) => a where c > 5, ¦c < 3", "can never apply"),
    ("rule r: iadd(a, #c) => a where ¦c < 0", "can never apply"),
    ("rule r: iadd(a, #c) => a where ¦c > 255 for 8", "can never apply"),
    ("rule r: iadd(a, #c) => a where c == 6, ¦pow2(c)", "can never apply"),
    ("rule r: iadd(a, b) => a where varies(a), ¦!varies(a)", "can never apply"),
    ("rule r: iadd(a, b) => a where ¦a.bits == 24", "can never apply"),
    ("rule r: load_deref(d) => 0 where ¦d.modes == ssbo, d.modes == ubo", "can never apply"),
    ('rule r: load_deref(d) => 0 where d.format.kind == ¦"taged"', "did you mean 'tagged'"),
    ('rule r: iadd(a, 0) => a where shader.stage == ¦"fragment"', "did you mean 'FRAGMENT'"),
    ('rule r: shared_atomic(p, x, atomic_op=¦"add") => x', "unknown atomic_op 'add'"),
    ("rule r: iadd(a, 0) => a where ¦shader.textures + 1 > 0", "found a name"),
    ("rule r: load_deref(d) => 0 where 1 < ¦d.type.alu_type", "found a name"),
    ('rule r: iadd(a, #c) => a where (¦if c > 1 { "a" } else { 0 }) + 1 > 0', "found a name"),
    ("lower r: shared_atomic(p, x, atomic_op=op) => iadd(x, ¦op)", "found a name"),
    ('rule r: iadd(a, #c) => a where c == "a", c + 1 > 0, ¦c == "b"', "can never apply"),
    ("rule r: fmul(a, ¦2) => fadd(a, a)", "write 2.0"),
    ("rule r: fadd(a, a) => fmul(a, src1=¦2)", "write 2.0"),
    ("rule r: fneg(a) => fmul(a, ¦-1)", "write -1.0"),
    ("rule r: iadd(¦a@32, 0) => a", "a width is written 'a: 32'"),
    ("rule r: iadd(a, 0) -¦> a", "joined by =>"),
    ("rule r: iadd(a, #c) => a ¦if c == 0", "a guard starts with 'where'"),
    ("¦rul r: iadd(a, 0) => a", "did you mean 'rule'"),
    ("¦/* old */", "a comment starts with //"),
    ("intrinsic f(a: 32) -> 32 pure = ¦load_shared(a)", "declared pure, but load_shared"),
    ("intrinsic f(a: 32) -> 32 reads = ¦shared_atomic(a, a)", "may write"),
    ("alu f(a: 32) -> 32 = ¦g(a)\nalu g(a: 32) -> 32 = f(a)", "uses f itself"),
    ("example ¦mul_pow3: imul(x, 8) stays", "did you mean 'mul_pow2'"),
    ("example mul_pow2: ¦imul(x, 8)", "ends in either"),
]
IN_TARGETS = [
    ('¦ilegal = ["imul"]', "did you mean 'illegal'"),
    ('# imull\nillegal = ["imul", "¦imull:64x1"]', "did you mean 'imul'"),
    ('[costs]\n"¦lod_*" = 2', "unknown operation 'lod_*'"),
    ("[immediates]\nload_shared.¦bas = [0, 1]", "did you mean 'base'"),
    ("[immediates]\nload_shared.¦base = [1, 0]", "[lowest, highest]"),
    ('lower = ["¦mul_pow2"]', "unknown rule set"),
    ('extends = "¦intell"', "did you mean 'intel'"),
    ("[parameters]\n¦widest_vectr = 2", "did you mean 'widest_vector'"),
    ('[formats]\nssbo = "¦64bit_globl"', "did you mean '64bit_global'"),
    ('description = "a"\nlegal = ¦imul', "invalid value"),
]


def assert_points(error, name, marked, message):
    before = marked[: marked.index("¦")].split("\n")
    assert str(error.place) == f"{name}:{len(before)}:{len(before[-1]) + 1}"
    assert message in error.message
    assert str(error).endswith("^")


@pytest.mark.parametrize(("marked", "message"), IN_RULES)
def test_in_a_rule_file(given, marked, message):
    with pytest.raises(nirsat.NirsatError) as raised:
        nirsat.catalogue("rules", **given(marked.replace("¦", "")))
    assert_points(raised.value, "mine.rules", marked, message)


@pytest.mark.parametrize(("marked", "message"), IN_TARGETS)
def test_in_a_target(given, marked, message):
    with pytest.raises(nirsat.NirsatError) as raised:
        nirsat.catalogue("rules", **given("", marked.replace("¦", "")))
    assert_points(raised.value, "gpu/target.toml", marked, message)


def test_no_shipped_file_has_what_a_user_would_be_refused_for():
    library = shipped_library()
    assert len(library.sources) > 20
    for source in library.sources:
        library.check(source)
