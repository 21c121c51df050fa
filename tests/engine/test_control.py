"""Programs that rules about branches and loops have rewritten, and what `check` makes of right and wrong ones."""

import pytest
from support import ROOT

import nirsat

DIVERGENT = ROOT / "rules" / "programs" / "divergent.nir"
GATHER = """lower once mine: ssbo_atomic(i, p, x: 32x1, atomic_op="iadd", ...) => {
    let total = reduce(x);
    let first = if elect() { ssbo_atomic(i, p, total, ...) } else { 0 };
    iadd(read_first_invocation(first), exclusive_scan(x))
}"""
RETRY = """lower mine: ssbo_atomic(i, p, x: 32x1, atomic_op="iadd") =>
    retry old from 5 { ssbo_atomic_swap(i, p, old, iadd(old, x)) }"""
EACH = "lower mine: load_ssbo(i, access=non_uniform, ...) => for each j of i { load_ssbo(j, access=0, ...) }"
COUNTED = """lower once mine: store_ssbo(v: 32x1, i, p, ...) =>
    store_ssbo(for k in 0..iand(v, 3) with sum = iand(v, ~3) { iadd(sum, 1) }, i, p, ...)"""


def shader(tmp_path, arms, result="%z"):
    """`arms` follow `if %c`, and end with the phis."""
    path = tmp_path / "branch.nir"
    path.write_text(
        f"""shader: MESA_SHADER_COMPUTE
        workgroup_size: 1, 1, 1
        shared_size: 64
        impl main {{
            32 %zero = load_const (0x0)
            32 %x = @load_shared (%zero) (base=0, align_mul=4)
            32 %y = @load_shared (%zero) (base=4, align_mul=4)
            1 %c = ult %x, %y
            1 %d = ilt %x, %zero
            if %c {arms}
            @store_shared ({result}, %zero) (base=8, wrmask=x, align_mul=4)
        }}""",
        encoding="utf-8",
    )
    return path


def diamond(then, phis="32 %z = phi b1: %t, b2: %y", hint=""):
    return f"{hint} {{\n block b1:\n {then}\n }} else {{\n block b2:\n }}\n block b3:\n {phis}"


def target(tmp_path, cost):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "target.toml").write_text(f'[costs]\n"if" = {cost}\n', encoding="utf-8")
    return str(tmp_path / "mine")


CHAIN = "32 %t0 = imul %x, %y\n" + "".join(f"32 %t{k + 1} = imul %t{k}, %y\n" for k in range(7))
NESTED = "if %d {\n block b4:\n } else {\n block b5:\n }\n block b6:\n 32 %t = phi b4: %x, b5: %zero"
TWO = "32 %v = phi b1: %t, b2: %y\n 32 %w = phi b1: %y, b2: %x\n 32 %z = isub %v, %w"


@pytest.mark.parametrize(
    ("arms", "cost", "branches"),
    [
        (diamond("32 %t = ixor %x, %y"), 4, 0),
        (diamond("32 %t = ixor %x, %y"), 1, 1),
        (diamond("32 %t = ixor %x, %y", TWO), 4, 0),
        (diamond("32 %t = ixor %x, %y", TWO), 2, 1),
        (diamond("32 %t = ixor %x, %y", hint="// don't flatten"), 4, 1),
        (diamond(CHAIN + "32 %t = ineg %t7"), 4, 1),
        (diamond("32 %t = @load_shared (%x) (align_mul=4)"), 100, 1),
        (diamond(NESTED, "32 %z = phi b6: %t, b2: %y"), 4, 0),
    ],
    ids=["short", "cheap-if", "two", "two-cheap-if", "hint", "long", "load", "nested"],
)
def test_a_branch_becomes_a_select_by_cost(tmp_path, arms, cost, branches):
    source = shader(tmp_path, arms)
    lowered = nirsat.lower(source, target=target(tmp_path, cost))
    assert lowered.branches == branches
    assert nirsat.check(source, lowered, inputs=20)


def test_a_lower_rule_takes_a_branch_with_a_statement_without_optimising(tmp_path):
    rules = tmp_path / "mine.rules"
    rules.write_text(
        "lower mine: if c { load_shared(p, ...) } else { y } =>"
        " if inot(c) { y } else { ineg(ineg(load_shared(p, ...))) }",
        encoding="utf-8",
    )
    source = shader(tmp_path, diamond("32 %t = @load_shared (%zero) (base=12, align_mul=4)"))
    lowered = nirsat.lower(source, rules=[rules], optimise=False)
    assert (str(lowered).count("base=12"), lowered.branches) == (1, 1)
    assert "inot" in str(lowered)
    assert nirsat.check(source, lowered, inputs=20)


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        (GATHER, "yes"),
        (GATHER.replace("p, total", "p, x"), "no"),
        (GATHER.replace("exclusive", "inclusive"), "no"),
        (GATHER.replace("elect()", "ieq(total, x)"), "no"),
        (GATHER.replace("elect()", "vote_all(true)"), "no"),
        (RETRY, "yes"),
        (RETRY.replace("iadd(old", "ior(old"), "no"),
        (EACH, "yes"),
        (EACH.replace("{ load", "{ if elect() { load") + " else { 0 } }", "no"),
        (COUNTED, "yes"),
        (COUNTED.replace("0..", "1.."), "no"),
    ],
    ids=range(11),
)
def test_check_tells_right_loops_and_atomics_from_wrong_ones(tmp_path, rule, verdict):
    (tmp_path / "mine.rules").write_text(rule, encoding="utf-8")
    lowered = nirsat.lower(DIVERGENT, rules=[tmp_path / "mine.rules"], prove=False)
    assert str(lowered) != str(nirsat.lower(DIVERGENT))
    assert nirsat.check(DIVERGENT, lowered, inputs=40).verdict == verdict
