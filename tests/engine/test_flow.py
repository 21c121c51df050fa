"""What the optimiser does to branches, phis and loops, and what it must leave."""

import re

import pytest
from flow_programs import program, tangle
from small_programs import outputs, run, storage

import nirsat

TESTS = "%a = in[$0]\n%b = in[$1]\n1 %p = ult %a, $5\n1 %q = ult %b, $5\n"
TILE = "decl_var shared uint[64, stride=4] tile (offset=0)"
TABLE = """
32x2 %ubo_index = @vulkan_resource_index ($0) (desc_set=0, binding=2, desc_type=UBO)
32x2 %ubo = @load_vulkan_descriptor (%ubo_index) (desc_type=UBO)
32x2 %table = deref_cast (uint[8, stride=4] *)%ubo (ubo uint[8, stride=4])  (align_mul=16, align_offset=0)
32x2 %entry = deref_array &(*%table)[%a] (ubo uint)
"""


def optimised(body, declarations="", **options):
    source = nirsat.parse(program(TESTS + body, declarations, **options), "a.nir")
    result = nirsat.lower(source)
    report = nirsat.check(source, result, inputs=20)
    assert report, str(report)
    assert not result.warnings
    return result


def around(shader, text):
    """For each line that holds the text, the ifs and loops round it."""
    found, inside = [], []
    for line in str(shader).partition("\nimpl ")[2].splitlines()[1:-1]:
        if text in line:
            found.append(" ".join(inside))
        if opened := re.match(r" *(if|loop) ", line):
            inside.append(opened[1])
        elif line.strip() == "}":
            inside.pop()
    return found


def when(test, body, otherwise=""):
    return f"if {test} {{\n{body}\n}} else {{\n{otherwise}\n}}\n"


def chosen(name, test, yes, no, body=""):
    branch = when(test, f"block {name}_yes:\n{body}", f"block {name}_no:")
    return f"{branch}32 %{name} = phi {name}_yes: {yes}, {name}_no: {no}\n"


def loop(body, start="$0", step="$1", test="ult %n, $8"):
    return f"""
        {when("%q", "out[$9] = %b")}
        block before:
        loop {{
            block header:
            32 %n = phi before: {start}, latch: %next
            32 %next = iadd %n, {step}
            1 %more = {test}
            {when("%more", "", "break")}
            {body}
            {when("%q", "out[$8] = %a")}
            block latch:
        }}
    """


# Merging.


def test_branches_on_one_condition_merge_and_keep_their_order():
    result = optimised(when("%p", "out[$0] = $1", "out[$0] = $2") + when("%p", "out[$0] = $3"))
    assert result.branches == 1
    assert [outputs(str(result), [a, 0]) for a in (4, 5)] == [[3], [2]]


def test_a_negated_condition_merges_too():
    body = when("%p", "out[$0] = $1") + "1 %not = inot %p\n" + when("%not", "out[$0] = $2")
    assert optimised(body).branches == 1


def test_the_later_branch_gets_the_earlier_result_of_its_own_arm():
    result = optimised(
        chosen("x", "%p", "%c", "$7", "%c = in[$2]") + when("%p", "out[$0] = %x", "out[$1] = %x")
    )
    assert result.branches == 1
    assert [outputs(str(result), [a, 0, 9], 2) for a in (4, 5)] == [[9, 0], [0, 7]]


def test_loads_pass_loads():
    body = (
        chosen("x", "%p", "%c", "$0", "%c = in[$2]")
        + "%d = in[$3]\n"
        + chosen("y", "%p", "%e", "$0", "%e = in[$4]")
    )
    assert optimised(body + "out[$0] = %x\nout[$1] = %y\nout[$2] = %d").branches == 1


@pytest.mark.parametrize(
    ("between", "later"),
    [
        ("out[$0] = $2", "out[$0] = $3"),
        ("%c = in[$2]", "out[$0] = %c"),
        ("@barrier (execution_scope=WORKGROUP)", "out[$0] = $3"),
        (when("%q", "return"), "out[$0] = $3"),
    ],
    ids=["a store", "a load that it needs", "a barrier", "a return"],
)
def test_a_branch_does_not_pass(between, later):
    result = optimised(when("%p", "out[$1] = $1") + between + "\n" + when("%p", later))
    assert result.branches == 2 + between.count("if ")


def test_a_load_does_not_pass_a_store_to_its_place():
    load = chosen("x", "%p", "%c", "$0", "32 %c = @load_deref (%cell)")
    cell = "32x2 %cell = deref_array &(*%out)[$0] (ssbo uint)\n"
    result = optimised(cell + when("%p", "out[$0] = $1") + "out[$0] = $2\n" + load + "out[$1] = %x")
    assert outputs(str(result), [0, 0], 2) == [2, 2]


def test_merging_duplicates_no_work():
    body = chosen("x", "%p", "%c", "$7", "%c = in[$2]") + "32 %y = imul %x, %b\n"
    result = optimised(body + when("%p", "out[$0] = %y", "out[$1] = %y"))
    assert (result.branches, around(result, "imul")) == (2, [""])


def test_a_read_only_load_stays_below_the_terminate_that_guards_it():
    guard = "1 %past = uge %a, $8\n@terminate_if (%past)\n"
    load = chosen("x", "%q", "%c", "$0", "32 %c = @load_deref (%entry)")
    body = TABLE + when("%q", "out[$1] = $1") + guard + load + "out[$0] = %x"
    text = str(nirsat.lower(nirsat.parse(program(TESTS + body, stage="FRAGMENT"))))
    assert text.index("@terminate_if") < text.index("@load_ubo")


# Pruning.


@pytest.mark.parametrize(
    ("tests", "branches"),
    [
        ("1 %first = mov %p\n1 %second = mov %p", 1),
        ("1 %first = iand %p, %q\n1 %second = mov %q", 1),
        ("1 %first = mov %p\n1 %second = ior %p, %q", 1),
        ("1 %first = ieq %a, $1\n1 %second = ieq %a, $2", 1),
        ("1 %first = ieq %a, $1\n1 %second = ine %a, $2", 1),
        ("1 %first = ior %p, %q\n1 %second = mov %q", 2),
        ("1 %first = mov %p\n1 %second = iand %p, %q", 2),
        ("1 %first = ine %a, $1\n1 %second = ieq %a, $2", 2),
        ("1 %first = ieq %a, $1\n1 %second = ieq %b, $2", 2),
    ],
)
def test_an_enclosing_test_decides_a_branch(tests, branches):
    text = program(TESTS + tests + "\n" + when("%first", when("%second", "out[$0] = $1", "out[$0] = $2")))
    result = nirsat.lower(nirsat.parse(text))
    assert result.branches == branches
    for values in ([1, 2], [1, 9], [2, 9], [9, 2], [9, 9]):
        assert outputs(str(result), values) == outputs(text, values)


def test_a_test_of_memory_is_repeated_after_a_store():
    cell = "32x2 %cell = deref_array &(*%in)[$0] (ssbo uint)\n@store_deref (%cell, %b) (wrmask=x)\n"
    inner = cell + "%c = in[$0]\n1 %again = ult %c, $5\n" + when("%again", "out[$0] = $1", "out[$0] = $2")
    assert outputs(str(optimised(when("%p", inner))), [0, 9]) == [2]


def test_a_constant_condition_leaves_one_arm():
    result = optimised(
        "1 %never = ult $3, $2\n" + chosen("x", "%never", "$1", "$2", "out[$1] = %a") + "out[$0] = %x"
    )
    assert (result.branches, outputs(str(result), [7, 7], 2)) == (0, [2, 0])


# Phis.


@pytest.mark.parametrize(("no", "phis"), [("%b", 0), ("%a", 1)])
def test_a_phi_of_one_value_goes(no, phis):
    assert len(around(optimised(chosen("x", "%p", "%b", no) + "out[$0] = %x"), "phi")) == phis


def test_equal_phis_are_one_and_crossed_ones_are_not():
    phis = "32 %y = phi x_yes: %a, x_no: %b\n32 %z = phi x_yes: %b, x_no: %a\n"
    result = optimised(chosen("x", "%p", "%a", "%b") + phis + "out[$0] = %x\nout[$1] = %y\nout[$2] = %z")
    assert len(around(result, "phi")) == 2
    assert outputs(str(result), [1, 2], 3) == [1, 1, 2]


def test_a_phi_that_repeats_its_condition_is_that_condition():
    flags = "1 %yes = load_const (true)\n1 %no = load_const (false)\n"
    phi = chosen("x", "%p", "%yes", "%no").replace("32 %x", "1 %x")
    result = optimised(flags + phi + when("%x", "out[$0] = $1"))
    assert (result.branches, around(result, "phi")) == (1, [])


# Counters.

MASKED = "32 %masked = iand %n, $7\nout[%masked] = %n"


@pytest.mark.parametrize(
    ("counter", "is_bounded"),
    [
        ({"test": "ult %next, $8"}, True),
        ({"test": "ilt %next, $8"}, True),
        ({"test": "ine %next, $8", "step": "$2"}, True),
        ({"test": "ult %next, $10"}, False),
        ({"test": "ult %next, $8", "start": "$-2"}, False),
        ({"test": "ilt %next, $8", "start": "$-3"}, False),
        ({"test": "ult %n, $9", "step": "$8"}, False),
    ],
    ids=str,
)
def test_a_counter_bounds_a_mask(counter, is_bounded):
    assert bool(around(optimised(loop(MASKED, **counter)), "iand")) != is_bounded


def test_a_counter_passes_its_limit_on_the_last_turn():
    result = optimised(
        loop("", test="ult %n, $8")
        + "32 %masked = iand %n, $15\n32 %low = iand %n, $7\nout[$0] = %masked\nout[$1] = %low"
    )
    assert outputs(str(result), [9, 9], 2) == [8, 0]


def test_a_counter_that_steps_over_its_limit_has_no_bound():
    stop = "1 %far = ieq %n, $9\n" + when("%far", "out[$0] = %masked\nbreak")
    result = optimised(loop("32 %masked = iand %n, $7\n" + stop, step="$3", test="ine %next, $8"))
    assert outputs(str(result), [9, 9]) == [1]


def test_a_counter_whose_limit_follows_it_is_not_bounded_step_by_step():
    """Each bound on the limit gives the counter a bound that is one lower."""
    text = loop("out[$0] = %n", test="ult %next, %limit")
    text = text.replace("1 %more", "32 %limit = iand %n, $268435455\n1 %more") + "out[$1] = %limit"
    assert outputs(str(optimised(text.replace("$0, latch", "$6, latch"))), [9, 9], 2)[1] == 6


def test_such_a_counter_leaves_the_bounds_of_other_values():
    text = loop("out[$0] = %n", test="ult %next, %limit")
    text = text.replace("1 %more", "32 %limit = iand %n, $268435455\n1 %more")
    text += """
        32 %low = iand %a, $7
        32 %index = iadd %low, $12
        32 %tile = deref_var &tile (shared uint[64])
        32 %cell = deref_array &(*%tile)[%index] (shared uint)
        @store_deref (%cell, %b) (wrmask=x)
    """
    assert "base=48" in str(optimised(text, TILE))


def test_a_bounded_counter_lets_a_constant_into_the_base():
    body = "32 %at = iadd %n, $16\n@store_shared (%n, %at) (wrmask=x, align_mul=4)"
    assert "base=16" in str(optimised(loop(body, step="$4"), TILE))
    assert "base=16" not in str(optimised(loop(body, start="$-8", step="$4", test="ilt %n, $8"), TILE))


# Placement.


def test_what_a_loop_does_not_change_leaves_it():
    result = optimised(loop("32 %product = imul %a, %b\n32 %sum = ixor %product, %n\nout[%n] = %sum"))
    assert (around(result, "imul"), around(result, "ixor")) == ([""], ["loop"])


def test_a_value_sinks_into_the_arm_that_needs_it():
    assert around(optimised("32 %product = imul %a, %b\n" + when("%p", "out[$0] = %product")), "imul") == [
        "if"
    ]


def test_a_load_stays_under_its_guard_in_a_loop():
    result = optimised(TABLE + loop(when("%p", "32 %c = @load_deref (%entry)\nout[%n] = %c")))
    assert around(result, "@load_ubo") == ["loop if"]
    table = {**storage(2, [0] * 8), "kind": "uniform"}
    assert run(str(result), storage(0, [1000, 9]), storage(1, [0] * 10), table)


def test_equal_loads_in_two_arms_stay_there():
    arms = (f"32 %{name} = @load_deref (%entry)\nout[$0] = %{name}" for name in "cd")
    result = optimised(TABLE + when("%q", when("%p", next(arms)), when("%p", next(arms))))
    assert around(result, "@load_ubo") == ["if if", "if if"]


def test_a_load_of_memory_that_the_loop_writes_stays_in_it():
    body = "32x2 %cell = deref_array &(*%out)[$0] (ssbo uint)\n"
    body += "32 %c = @load_deref (%cell)\n32 %d = iadd %c, $3\nout[$0] = %d"
    assert outputs(str(optimised(loop(body))), [9, 9]) == [24]


def test_a_subgroup_operation_keeps_its_invocations():
    body = "1 %low = ult %id, $2\n32 %sum = @reduce ($1) (reduction_op=iadd)\n" + when(
        "%low", "out[%id] = %sum"
    )
    assert around(optimised(body, size=4), "@reduce") == [""]


@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow(seed):
    source = nirsat.parse(tangle(seed))
    report = nirsat.check(source, nirsat.lower(source), inputs=10)
    assert report, str(report)
