"""`--extract`: each way gives a right program, and those that see sharing a shorter one."""

import pytest
from flow_programs import program
from small_programs import outputs

import nirsat

WAYS = ("tree", "greedy", "exact")

# The product is needed anyway, so (a * b + b) costs one instruction, and the tree's (a + 1) * b two.
SHARING = program("""
    %a = in[$0]
    %b = in[$1]
    32 %row = imul %a, %b
    32 %next = iadd %a, $1
    32 %next_row = imul %next, %b
    out[$0] = %row
    out[$1] = %next_row
""")


def lowered(text, way, **settings):
    return nirsat.lower(nirsat.parse(text), extract=way, **settings)


@pytest.mark.parametrize("way", WAYS)
def test_the_result_is_right(way):
    assert outputs(str(lowered(SHARING, way)), [2**32 - 1, 7], 2) == [2**32 - 7, 0]


def test_sharing_counts_once():
    tree, greedy, exact = (lowered(SHARING, way) for way in WAYS)
    assert tree.instructions - 1 == greedy.instructions == exact.instructions
    assert [str(result).count("imul") for result in (tree, greedy, exact)] == [2, 1, 1]


@pytest.mark.parametrize("way", WAYS)
def test_a_rule_that_makes_a_cycle_ends_in_a_program(way, tmp_path):
    rules = tmp_path / "cycle.rules"
    rules.write_text("rule twice: ixor(a, b) => inot(inot(ixor(a, b)))", encoding="utf-8")
    result = lowered(
        program("%a = in[$0]\n%b = in[$1]\n32 %c = ixor %a, %b\nout[$0] = %c"), way, rules=[rules]
    )
    assert "inot" not in str(result)
    assert outputs(str(result), [6, 3]) == [5]


@pytest.mark.parametrize("way", WAYS)
def test_a_spent_budget_leaves_a_right_program(way):
    assert outputs(str(lowered(SHARING, way, budget=1)), [3, 7], 2) == [21, 28]


def test_an_unknown_way_is_refused():
    with pytest.raises(nirsat.NirsatError, match=r"'gredy'.*greedy"):
        lowered(SHARING, "gredy")


def test_a_term_from_another_branch_is_not_taken_although_a_rule_asks_for_it(tmp_path):
    """In one arm `a` equals `(a + x) - x`, so the rule also matches the product in the other arm."""
    (rules := tmp_path / "own.rules").write_text(
        "lower spread: imul(isub(iadd(a, x), x), #c) => isub(imul(iadd(a, x), c), imul(x, c))\n"
        "lower cancel: isub(iadd(a, x), x) => a"
    )
    source = nirsat.parse("""shader: MESA_SHADER_COMPUTE
    workgroup_size: 1, 1, 1
    impl main {
        32 %zero = load_const (0x0)
        32 %four = load_const (0x4)
        32 %seven = load_const (0x7)
        32 %a = @load_ssbo (%zero, %zero) (align_mul=4)
        1 %c = ult %a, %seven
        if %c {
            32 %x = @load_ssbo (%zero, %four) (align_mul=4)
            32 %sum = iadd %a, %x
            32 %same = isub %sum, %x
            @store_ssbo (%same, %zero, %four) (wrmask=x, align_mul=4)
        } else {
            32 %product = imul %a, %seven
            32 %idle = ior %product, %zero
            @store_ssbo (%idle, %zero, %zero) (wrmask=x, align_mul=4)
        }
    }""")
    lowered = nirsat.lower(source, rules=[rules])
    assert (lowered.warnings, "ior" in str(lowered)) == ([], False)
    assert nirsat.check(source, lowered, inputs=20)


def test_phis_with_the_same_sources_stay_apart():
    arms = "if %{} {{\nblock t{n}:\n}} else {{\nblock e{n}:\n}}\n32 %p{n} = phi t{n}: %four, e{n}: %zero\n"
    source = nirsat.parse(f"""shader: MESA_SHADER_COMPUTE
    workgroup_size: 1, 1, 1
    impl main {{
        32 %zero = load_const (0x0)
        32 %four = load_const (0x4)
        32x2 %v = @load_ssbo (%zero, %zero) (align_mul=8)
        1 %c = ult %v.x, %four
        1 %d = ult %v.y, %four
        {arms.format("c", n=1).replace("t1", "b1").replace("e1", "b2")}
        {arms.format("d", n=2).replace("t2", "b4").replace("e2", "b5")}
        32 %half = ushr %p1, %four
        32 %more = ishl %p2, %four
        32 %idle = iand %p1, %four
        32x3 %out = vec3 %half, %more, %idle
        @store_ssbo (%out, %zero, %zero) (wrmask=xyz, align_mul=8)
    }}""")
    lowered = nirsat.lower(source)
    assert "ushr" not in str(lowered)
    assert nirsat.check(source, lowered, inputs=30)
