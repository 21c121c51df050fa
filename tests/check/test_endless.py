"""A B that never ends is a difference, and one that is only slow is not."""

import pytest
from small_programs import check, compute

COPY = "%1 = in[%zero]\nout[%zero] = %1\n1 %true = ieq %one, %one\n"


def looping(test, start="%zero", step="%one", body=""):
    """It leaves when the test of the counter %3 holds."""
    return f"""{COPY}
        if %true {{
        }} else {{
        }}
        block b0:
        32 %9 = load_const (0x2)
        32 %8 = load_const (0x20000)
        loop {{
            32 %3 = phi b0: {start}, b4: %5
            1 %4 = {test}
            if %4 {{
                break
            }} else {{
            }}
            block b4:
            {body}
            32 %5 = iadd %3, {step}
        }}
    """


@pytest.mark.parametrize(
    "b",
    [
        pytest.param(looping("ine %1, %one", body="out[%zero] = %1"), id="its test never changes"),
        pytest.param(looping("ine %1, %one", body="out[%zero] = %3"), id="it counts in memory meanwhile"),
        pytest.param(looping("ieq %3, %one", step="%9"), id="its counter steps over the bound"),
        pytest.param(looping("ult %3, %zero"), id="no count passes its test"),
    ],
)
def test_an_endless_loop_is_a_difference(b):
    report = check(compute(COPY), compute(b))
    assert (report.verdict, "B never leaves the loop at b.nir:" in report.reason) == ("no", True)


def test_a_loop_that_waits_on_memory_that_nobody_changes_is_endless():
    b = f"{COPY}loop {{\n%2 = in[%one]\n1 %3 = ine %2, %one\nif %3 {{\nbreak\n}} else {{\n}}\nout[%zero] = %1\n}}"
    assert check(compute(COPY), compute(b)).verdict == "no"


def test_a_slow_loop_is_waited_for():
    assert check(compute(COPY), compute(looping("ieq %3, %8")), inputs=4)


def test_a_loop_that_is_too_slow_to_wait_for_leaves_the_verdict_open():
    report = check(compute(COPY), compute(looping("ieq %3, %zero", start="%one")), inputs=2)
    assert (report.verdict, "it may be endless or only slow" in report.reason) == ("undecided", True)


def test_a_slow_loop_that_has_already_written_elsewhere_is_a_difference():
    report = check(compute(COPY), compute(looping("ieq %3, %zero", start="%one", body="out[%one] = %3")))
    assert (report.verdict, "which A leaves alone" in report.reason) == ("no", True)


def test_a_large_workgroup_gets_the_steps_that_it_needs_to_start():
    """All of it runs, since the two lay out their shared memory differently."""
    sums = "".join(f"32 %{k + 3} = iadd %{k + 2}, %one\n" for k in range(30))
    body = f"32 %1 = @load_local_invocation_index\n%2 = in[%1]\n{sums}out[%1] = %32"
    declared = "decl_var shared INTERP_MODE_NONE none uint[{}] {}\n"
    a, b = (compute(body, declared.format(*each), size=512) for each in ((4, "tile"), (8, "words")))
    assert check(a, b, inputs=20, effort=0).verdict == "yes"


def test_b_is_not_waited_for_where_a_branches_on_an_overflow():
    def program(promise, if_huge):
        return compute(f"""
            %1 = in[%zero]
            32 %2 = ishl{promise} %1, %one
            1 %6 = ilt %2, %zero
            if %6 {{
                out[%zero] = %one
            }} else {{
            }}
            32 %7 = load_const (0x80000001)
            1 %8 = ieq %1, %7
            if %8 {{
                block b2:
                out[%one] = %zero
                {if_huge}
            }} else {{
            }}
        """)

    counting = """loop {
        32 %3 = phi b2: %zero, b6: %5
        1 %4 = ieq %3, %1
        if %4 {
            break
        } else {
        }
        block b6:
        32 %5 = iadd %3, %one
    }"""
    assert check(program(".nsw", ""), program("", counting)).verdict == "yes"
