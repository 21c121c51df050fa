"""Where rules about several statements take effect, and what `why` and `fuzz` say of them."""

import pytest
from small_programs import compute

import nirsat

ALIGNED = "align_mul=4, align_offset=0"
BARRIER = (
    "@barrier (execution_scope=WORKGROUP, memory_scope=WORKGROUP, mem_semantics=ACQ|REL, mem_modes=shared)"
)
AGAIN = "lower again: { let x = load_deref(d, access=0): 32x1; %s load_deref(d, access=0): x } => { x }"


def shared(name, base):
    return f"32 {name} = @load_shared (%zero) (base={base}, {ALIGNED})"


def two_loads(between):
    body = f"1 %9 = ieq %id, %one\n{shared('%1', 0)}\n{between}\n{shared('%2', 4)}\n32 %3 = isub %1, %2\nout[%id] = %3"
    return compute(body, "shared_size: 64")


@pytest.fixture
def files(tmp_path):
    def write(program, rules=""):
        (tmp_path / "a.nir").write_text(program)
        (tmp_path / "mine.rules").write_text(rules)
        return tmp_path / "a.nir", [tmp_path / "mine.rules"]

    return write


@pytest.mark.parametrize(
    ("between", "obstacle"),
    [
        ("out[%zero] = %1", ""),
        (f"@store_shared (%1, %zero) (base=8, wrmask=x, {ALIGNED})", ""),
        ("if %9 {\nout[%zero] = %1\n} else {\n}", ""),
        (f"@store_shared (%1, %id) (base=8, wrmask=x, {ALIGNED})", "they may touch the same bytes"),
        (
            f"if %9 {{\n@store_shared (%1, %zero) (base=4, wrmask=x, {ALIGNED})\n}} else {{\n}}",
            "the same bytes",
        ),
        (BARRIER, "nothing moves past barrier"),
        ("if %9 {\nreturn\n} else {\n}", "nothing moves past return"),
        (
            "loop {\n%5 = in[%id]\n1 %6 = ieq %5, %one\nif %6 {\nbreak\n} else {\n}\n}",
            "nothing moves past a loop",
        ),
        ("32 %5 = @shared_atomic (%zero, %one) (base=32, atomic_op=iadd)", "atomic access keeps its place"),
    ],
)
def test_what_stands_between(files, between, obstacle):
    path, _ = files(two_loads(between))
    (report,) = nirsat.trace(path).why("load_shared_with_next")
    assert (report.fired, report.extracted) == (1, not obstacle)
    assert obstacle in str(report)
    assert str(nirsat.lower(path)).count("@load_shared") == 1 + bool(obstacle)


@pytest.mark.parametrize(
    ("settings", "loads"),
    [
        ({}, ["32x4", "32x4", "32"]),
        ({"parameters": {"vector_bytes": 8}}, ["32x2"] * 4 + ["32"]),
        ({"without": ["vectorise"]}, ["32"] * 9),
        ({"optimise": False}, ["32"] * 9),
    ],
)
def test_a_run_of_loads_is_cut_into_vectors(files, settings, loads):
    body = [shared(f"%{k}", 4 * k) for k in (3, 1, 2, 0, 4, 5, 7, 6, 8)] + ["32 %20 = mov %id"]
    body += [f"32 %{21 + k} = isub %{k}, %{20 + k}" for k in range(9)] + ["out[%id] = %29"]
    path, _ = files(compute("\n".join(body), "shared_size: 64"))
    lowered = nirsat.lower(path, **settings)
    assert [line.split()[0] for line in str(lowered).split("\n") if "@load_shared" in line] == loads
    assert nirsat.check(path, lowered, inputs=5)


def test_ptx_takes_only_aligned_vectors(files):
    body = "".join(f"32 %1{k} = load_const ({k:#x})\n%{k} = in[%1{k}]\n" for k in range(1, 8))
    body += "32 %21 = mov %1\n" + "".join(f"32 %2{k} = isub %{k}, %2{k - 1}\n" for k in range(2, 8))
    path, _ = files(compute(body + "out[%id] = %27"))
    lines = str(nirsat.lower(path, target="ptx")).split("\n")
    assert [line.split()[0] for line in lines if "@ptx_ld_ssbo" in line] == ["32", "32x2", "32x4"]


@pytest.mark.parametrize(("gap", "loads"), [("..;", 1), ("", 2)])
def test_a_rule_on_derefs_runs_before_lowering(files, gap, loads):
    body = f"%1 = in[%id]\n@store_shared (%1, %zero) (wrmask=x, {ALIGNED})\n%2 = in[%id]\nout[%id] = %2"
    path, rules = files(compute(body, "shared_size: 64"), AGAIN % gap)
    assert str(nirsat.lower(path, rules=rules, optimise=False)).count("@load_ssbo") == loads
    (report,) = nirsat.trace(path, rules=rules, optimise=False).why("again")
    assert ("the pattern has no '..' for store_shared" in str(report)) == (not gap)


def test_a_result_cannot_use_what_is_computed_from_a_statement_that_it_replaces(files):
    body = f"{shared('%1', 0)}\n32 %2 = isub %id, %1\n@store_scratch (%2, %zero) (wrmask=x, {ALIGNED})"
    swap = "lower swap: { let x = load_shared(p, access=0); s @ store_scratch(v, q) } => { s; x; }"
    path, rules = files(compute(body, "shared_size: 64\nscratch: 4"), swap)
    (report,) = nirsat.trace(path, rules=rules).why("swap")
    assert not report.extracted and "needs a value that is not there" in str(report)


def test_a_rule_that_never_ends_is_stopped(files):
    swap = "lower swap: { let x = load_shared(p, access=0); let y = load_shared(q, access=0) } => { y; x; }"
    path, rules = files(two_loads(""), swap)
    lowered = nirsat.lower(path, rules=rules, optimise=False)
    assert any("swap" in warning and "still changed the program" in warning for warning in lowered.warnings)
    assert nirsat.check(path, lowered, inputs=5)


@pytest.mark.parametrize(("lanes", "status"), [("xy", "passed"), ("yx", "wrong")])
def test_fuzz(files, lanes, status):
    pattern = "let x = load_ssbo(b, o, access=0); ..; let y = load_ssbo(b, iadd(o, 4), access=0)"
    result = f"let both = load_ssbo(b, o): 32x2; x = both.{lanes[0]}; y = both.{lanes[1]}"
    _, rules = files(
        "", f"rule pair: {{ {pattern} }} => {{ {result} }} where x.offset_shift == 0, y.offset_shift == 0"
    )
    assert [found.status for found in nirsat.fuzz(*rules, programs=4)] == [status]


def test_what_a_users_rule_splits_stays_split(files):
    split = """lower scalars: v @ load_shared(p, base=b, access=0): 32x2 =>
        [for k in 0..2: load_shared(p, base=b + 4 * k, align_mul=4): 32]"""
    path, rules = files(two_loads(""), split)
    assert str(nirsat.lower(path, rules=rules)).count("@load_shared") == 2
    (report,) = nirsat.trace(path, rules=rules).why("load_shared_with_next")
    assert "might undo a 'lower' rule of yours" in str(report)
