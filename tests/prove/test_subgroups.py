"""Subgroup rules that would be right if all lanes were active."""

from small_programs import compute

import nirsat

OWN = "load_subgroup_invocation()"
WRONG = [
    f"elect() => ieq({OWN}, 0)",
    "read_first_invocation(v: 32x1) => read_invocation(v, 0)",
    "read_first_invocation(v: 32x1) => read_invocation(v, ballot_find_msb(ballot(true): 32x4))",
    "vote_all(c) => ieq(ballot_bit_count_reduce(ballot(c): 32x4), load_subgroup_size())",
    'reduce(v: 32x1, reduction_op="iadd", cluster_size=2) => iadd(v, shuffle_xor(v, 1))',
    'exclusive_scan(v: 32x1, reduction_op="umax")'
    f' => bcsel(ieq({OWN}, 0), 0, shuffle_up(inclusive_scan(v, reduction_op="umax"), 1))',
    "ballot_bit_count_inclusive(b) => ballot_bit_count_reduce(iand(b, load_subgroup_lt_mask()))",
    "vote_feq(v: 32x1) => vote_all(ieq(v, read_first_invocation(v)))",
]


def test_each_is_refuted(prove):
    proofs = prove("\n".join(f"lower r{k}: {rule}" for k, rule in enumerate(WRONG)))
    assert [proof.status for proof in proofs] == ["refuted"] * len(WRONG)


def test_the_optional_set_lowers_down_to_ballots_and_shuffles():
    body = """
        %1 = in[%id]
        1 %2 = ult %1, %id
        if %2 {
            1 %3 = @vote_ieq (%1)
            1 %4 = @elect
            1 %5 = @inclusive_scan (%4) (reduction_op=ior)
            1 %6 = ixor %3, %5
            1 %7 = @read_first_invocation (%6)
            32 %8 = b2i32 %7
            32 %9 = @inclusive_scan (%8) (reduction_op=iadd)
            out[%id] = %9
        } else {
        }
    """
    program, settings = nirsat.parse(compute(body, size=8)), {"parameters": {"subgroup_scans": "exclusive"}}
    lowered = nirsat.lower(program, rules="subgroups", **settings)
    used = {
        word
        for word in str(lowered).split()
        if word.startswith("@") and "load_" not in word and "_ssbo" not in word
    }
    assert used == {"@vulkan_resource_index", "@ballot", "@read_invocation", "@exclusive_scan"}
    assert nirsat.check(program, lowered, inputs=20)


def test_check_leaves_open_what_the_prover_does():
    def asking(question):
        return nirsat.parse(compute(f"%1 = in[%zero]\n32x4 %2 = mov %1.xxxx\n{question}\nout[%id] = %3"))

    for question in (
        "32 %3 = @ballot_find_lsb (%2)",
        "1 %4 = @ballot_bitfield_extract (%2, %1)\n32 %3 = b2i32 %4",
    ):
        assert nirsat.check(asking(question), rules="subgroups", inputs=20)
    assert (
        nirsat.check(asking("32 %3 = @ballot_find_lsb (%2)"), asking("32 %3 = @ballot_find_msb (%2)")).verdict
        == "no"
    )
