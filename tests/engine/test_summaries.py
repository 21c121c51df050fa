"""What an operation does follows from its meaning, and what it claims is held against that."""

import pytest

import nirsat
from nirsat.engine.ir import flags
from nirsat.engine.ir.summary import ANYTHING
from nirsat.engine.language.claims import check_effect
from nirsat.engine.lower.options import load_library
from nirsat.engine.support.errors import Source
from nirsat.engine.target.description import load_target, shipped_targets

KILLED = """shader: MESA_SHADER_FRAGMENT
impl main {
    32 %c0 = load_const (0x0)
    32 %c4 = load_const (0x4)
    32 %c8 = load_const (0x8)
    64 %p = @load_push_constant (%c0) (range=16, align_mul=8)
    32 %a = @load_push_constant (%c8) (range=16, align_mul=4)
    64 %z = load_const (0x0)
    1 %null = ieq %p, %z
    1 %c = ult %a, %c4
    if %c {
        @store_output (%a, %c0) (base=0, wrmask=x, component=0, src_type=uint32, io location=FRAG_RESULT_DATA1 slots=1)
    } else {
    }
    @my_kill (%null)
    if %c {
        block b4:
        32 %v = @load_global_constant (%p) (align_mul=4)
    } else {
        block b5:
    }
    32 %r = phi b4: %v, b5: %c0
    @store_output (%r, %c0) (base=0, wrmask=x, component=0, src_type=uint32, io location=FRAG_RESULT_DATA0 slots=1)
}
"""


def library_with(text):
    return load_library(load_target("nir"), [Source("mine.rules", text)])


def summary(text):
    return library_with(text).ops["mine"].summary


def test_the_memory_and_the_operands_that_give_the_place():
    (touch,) = summary("intrinsic mine(v: 32, a: 32, b: 32) = store_shared(v, iadd(a, b), wrmask=1)").touches
    assert (touch.modes, touch.place, touch.reads, touch.writes) == (flags.SHARED, (1, 2), False, True)


def test_a_name_says_nothing():
    library = library_with("intrinsic load_shared_not(p: 64) -> 32 reads = load_global(p)")
    assert [touch.modes for touch in library.ops["load_shared_not"].summary.touches] == [flags.GLOBAL]


def test_an_access_through_a_deref_names_the_operand():
    (touch,) = summary("intrinsic mine(x: 32, d: deref) -> 32 = deref_atomic(d[1], x)").touches
    assert (touch.deref, touch.is_atomic) == (1, True)


@pytest.mark.parametrize(
    ("declaration", "quality"),
    [
        ("intrinsic mine(c: 1) = terminate_if(c)", "may_end"),
        ("intrinsic mine(c: 1) [hard] = if hard { discard_if(c) }", "may_end"),
        ("intrinsic mine(v: W) = if W == 16 { demote() }", "may_end"),
        ("param way = 0 in 0, 1 intrinsic mine() = if way { terminate() }", "may_end"),
        ("intrinsic mine(c: 1) -> 1 reads = inot(vote_all(inot(c)))", "convergent"),
        ("intrinsic mine() = control_barrier()", "convergent"),
        ("intrinsic mine() -> 32 pure = load_local_invocation_index()", "varies"),
    ],
)
def test_a_quality_of_any_case_of_the_meaning_counts(declaration, quality):
    assert getattr(summary(declaration), quality)
    assert not getattr(summary("intrinsic mine(a: 32) -> 32 = iadd(a, 1)"), quality)


def test_an_effect_without_a_meaning_may_be_anything():
    found = summary("intrinsic mine()")
    assert (found.may_end, found.convergent, found.writes) == (ANYTHING.may_end, ANYTHING.convergent, True)


@pytest.mark.parametrize("meaning", ["terminate_if(c)", "discard_if(c)", "if c { terminate() }"])
def test_no_load_moves_above_an_operation_whose_meaning_ends_the_invocation(tmp_path, meaning):
    (rules := tmp_path / "kill.rules").write_text(f"intrinsic my_kill(c: 1) = {meaning}")
    text = str(nirsat.lower(nirsat.parse(KILLED, rules=[rules])))
    assert text.index("@my_kill") < text.index("@load_global_constant")


def test_the_helper_flag_is_read_where_the_source_reads_it():
    source = """shader: MESA_SHADER_FRAGMENT
    impl main {
        32 %z = load_const (0x0)
        1 %h = @load_helper_invocation
        @demote
        32 %v = b2f32 %h
        32 %d = @ddx (%v)
        @store_output (%d, %z) (base=0, wrmask=x, component=0, src_type=float32, io location=FRAG_RESULT_DATA0 slots=1)
    }"""
    text = str(nirsat.lower(nirsat.parse(source)))
    assert text.index("@load_helper_invocation") < text.index("@demote")


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ("(p: 64) -> 32 pure = load_global_constant(p)", "may fault"),
        ("(p: 64) -> 32 pure = load_global(p)", "reads"),
        ("(o: 32) -> 32 pure = load_push_constant(o)", "not fixed"),
        ("(p: 64) -> W pure = if W == 64 { load_global_constant(p) } else { 0 }", "may fault"),
        ("(p: 64) -> 32 [far] pure = if far { load_global_constant(p) } else { 0 }", "may fault"),
        ("(c: 1) -> 1 pure = vote_any(c)", "other invocations"),
        ("(p: 64) -> 32 invariant = load_global_constant(p)", "may fault"),
        ("(i: 32) -> 32 invariant = load_ubo(i, 0)", "may fault"),
        ("() -> 32 invariant = load_push_constant(load_local_invocation_index())", "not fixed"),
        ("() -> 32 invariant = load_push_constant(load_push_constant(0))", "not fixed"),
        ("(o: 32) -> 32 reorderable = load_shared(o)", "the shader may write"),
        ("(o: 32) -> 32 reorderable = load_scratch(o)", "the shader may write"),
        ("(v: 32) -> 32 reorderable = read_first_invocation(v)", "other invocations"),
        ("(v: f32) -> 32 reorderable = ddx(v)", "other invocations"),
        ("() -> 1 reorderable = is_helper_invocation()", "when it runs"),
        ("(p: 64) -> 32 reads = global_atomic(p, 1)", "may write"),
        ("(p: 64) -> 32 [sc] reads = { if sc { barrier() }; load_global(p) }", "may write"),
        ("(p: 64) -> 32 reads = load_global(p, access=volatile)", "may be volatile"),
        ("(p: 64) -> 32 [how] reads = load_global(p, access=how)", "may be volatile"),
    ],
)
def test_a_false_claim_is_refused(declaration, reason):
    with pytest.raises(nirsat.NirsatError, match=f"mine.rules:1.*mine is declared.*{reason}"):
        library_with(f"intrinsic mine{declaration}")


@pytest.mark.parametrize(
    "declaration",
    [
        "() -> 32 pure = load_push_constant(8)",
        "(o: 32) -> 32 invariant = iadd(load_push_constant(iadd(o, 4)), load_local_invocation_index())",
        "(p: 64) -> 32 reorderable = load_global(p)",
        "(p: 64) -> 32 [access] reads = load_global(p, access=access | coherent)",
    ],
)
def test_a_true_claim_stands(declaration):
    assert "mine" in library_with(f"intrinsic mine{declaration}").ops


@pytest.mark.parametrize("target", shipped_targets())
def test_the_claims_that_ship_are_true(target):
    library = load_library(load_target(target))
    for name in library.declarations.meanings:
        if target != "nir" and library.ops[name].place.source.name.startswith("rules/ops/rare_"):
            continue  # they depend on no parameter
        check_effect(library.ops[name], library.declarations)
        assert library.ops[name].summary != ANYTHING, name
