"""What `check` counts as a difference, which inputs it finds, and when it is undecided."""

import re

import pytest
from small_programs import GENERIC, changed, check, compute, kernel, lowered
from support import CORPUS, manifest, needs_corpus

import nirsat

BARRIER = (
    "@barrier (execution_scope=WORKGROUP, memory_scope=WORKGROUP, mem_semantics=ACQ|REL, mem_modes=ssbo)"
)
COPY = "%1 = in[%id]\nout[%id] = %1"


def verdict(a, b, **settings):
    return check(compute(a, size=4), compute(b, size=4), **settings).verdict


def test_a_lowering_is_compared_on_every_access():
    report = check(compute(COPY, size=4))
    assert (report.verdict, report.accesses_run, report.accesses) == ("yes", 2, 2)
    assert report.defined > 30
    assert 0 < report.executed[0] < report.executed[1]


def test_a_seed_repeats_its_inputs():
    text = compute("%1 = in[%id]\n%2 = in[%1]\nout[%id] = %2", size=4)
    assert check(text, seed=1) == check(text, seed=1) != check(text, seed=2)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param(COPY, "", id="a dropped store"),
        pytest.param("", COPY, id="an added store"),
        pytest.param(COPY, "%1 = in[%zero]\nout[%id] = %1", id="another address"),
        pytest.param(f"{COPY}\n{BARRIER}", f"{BARRIER}\n{COPY}", id="a store moved across a barrier"),
        pytest.param(f"{COPY}\n{BARRIER}", COPY, id="a dropped barrier"),
        pytest.param(
            f"{COPY}\n@mystery (%1)", f"{COPY}\n@mystery (%id)", id="an unknown operation's operand"
        ),
        pytest.param(COPY, f"{COPY}\nloop {{\n}}", id="B does not end"),
    ],
)
def test_a_difference_is_found(a, b):
    assert verdict(a, a) == "yes"
    assert verdict(a, b) == "no"


def test_nans_are_equal_but_integers_that_look_like_them_are_not():
    nan = "32 %1 = fdiv %zero, %zero\n32 %2 = fneg %1\n32 %3 = inot %zero\n32 %4 = inot %one\n"
    assert verdict(f"{nan}out[%id] = %1", f"{nan}out[%id] = %2") == "yes"
    assert verdict(f"{nan}out[%id] = %3", f"{nan}out[%id] = %4") == "no"


def sampling(options="2D", binding="(~0, 0, 5)"):
    body = f"""
        32 %1 = deref_var &t (uniform sampler2D)
        %5 = in[%zero]
        32x2 %2 = mov %5.xx
        32x4 %3 = (float32)tex %1 (texture_deref), %1 (sampler_deref), %2 (coord), {options}
        32 %4 = mov %3.x
        out[%id] = %4
    """
    return compute(body, f"decl_var uniform INTERP_MODE_NONE none sampler2D t {binding}")


def test_an_invented_texel_depends_on_the_options_but_not_on_uniformity():
    assert check(sampling("texture non-uniform, sampler non-uniform, 2D"), sampling("2D"))
    assert check(sampling("Rect"), sampling("2D")).verdict == "no"


def test_a_texture_that_has_another_number_leaves_the_verdict_open():
    report = check(sampling(binding="(~0, 0, 13) (set=0, binding=5)"), sampling())
    assert report.verdict == "undecided"
    assert "in A t has the number 13 instead of its binding 5" in str(report)


def test_a_note_says_that_the_source_permits_a_reciprocal():
    loads = "%1 = in[%zero]\n%2 = in[%one]\n"
    quotient = compute(f"{loads}32 %4 = fdiv %1, %2\nout[%id] = %4")
    report = check(quotient, compute(f"{loads}32 %3 = frcp %2\n32 %4 = fmul %1, %3\nout[%id] = %4"))
    assert report.verdict == "no"
    assert "--floats relaxed says yes" in str(report)
    swapped = check(quotient, changed(quotient, "fdiv %1, %2", "fdiv %2, %1"))
    assert (swapped.verdict, swapped.notes) == ("no", [])


def test_a_note_says_that_b_ignores_the_global_offset():
    def storing(offset):
        body = f"""
            64x3 %1 = {offset}
            64 %2 = deref_cast (uint64_t *)%0 (global uint64_t)  (ptr_stride=8, align_mul=8, align_offset=0)
            64 %3 = mov %1.x
            @store_deref (%2, %3) (wrmask=x, access=none)
        """
        return kernel(body, 64)

    reading = storing("@load_base_global_invocation_id")
    report = check(reading, storing("load_const (0x0, 0x0, 0x0)"))
    assert report.verdict == "no"
    assert "note: this dispatch has a global offset, which A reads" in str(report)
    wrong_anyway = check(reading, storing("load_const (0x1, 0x0, 0x0)"))
    assert (wrong_anyway.verdict, wrong_anyway.notes) == ("no", [])


def test_a_volatile_load_keeps_an_address_that_a_subgroup_operation_gives():
    def polling(operation):
        return f"""
            32 %1 = @reduce (%id) (reduction_op={operation}, cluster_size=0)
            32x2 %2 = deref_array &(*%out)[%1] (ssbo uint)
            32 %3 = @load_deref (%2) (access=volatile)
        """

    assert verdict(polling("iadd"), polling("iadd")) == "yes"
    assert verdict(polling("iadd"), polling("umax")) == "no"


def test_a_volatile_load_must_stay():
    element = f"{COPY}\n32x2 %5 = deref_array &(*%out)[%one] (ssbo uint)\n"
    assert verdict(f"{element}32 %6 = @load_deref (%5) (access=volatile)", element) == "no"
    assert verdict(f"{element}32 %6 = @load_deref (%5) (access=none)", element) == "yes"


def test_stores_may_be_merged_and_a_race_is_no_obstacle():
    assert verdict("out[%zero] = %one\nout[%zero] = %id", "out[%zero] = %id") == "yes"


def test_b_may_be_defined_where_a_is_not_but_not_the_other_way_round():
    def table(index):
        body = f"""
            %1 = in[%zero]
            32 %2 = load_const (0x3)
            32 %3 = {index}
            32 %4 = deref_var &t (shared uint[4, stride=4])
            32 %5 = deref_array &(*%4)[%3] (shared uint)
            32 %6 = @load_deref (%5) (access=none)
            out[%zero] = %6
        """
        return compute(body, "decl_var shared INTERP_MODE_NONE none uint[4, stride=4] t (offset=0)")

    assert check(table("mov %1"), table("umin %1, %2"))
    assert "A is defined, but for B: b.nir:" in check(table("umin %1, %2"), table("mov %1")).reason


@pytest.mark.parametrize(
    ("arithmetic", "test"),
    [
        ("mov %1", "ieq %3, %4"),
        ("udiv %1, %2", "ieq %3, %4"),
        ("imul %1, %2", "ieq %3, %4"),
        ("udiv %1, %2", "ult %4, %3"),
        ("isub %2, %1", "ieq %3, %4"),
    ],
)
def test_a_branch_that_needs_an_unlikely_value_is_entered(arithmetic, test):
    body = f"""
        %1 = in[%zero]
        32 %2 = load_const (0x1f3)
        32 %3 = {arithmetic}
        32 %4 = load_const ({0x1F3 * 1234:#x})
        1 %5 = {test}
        out[%zero] = %one
        if %5 {{
            out[%one] = %one
        }} else {{
        }}
    """
    assert verdict(body, changed(body, "out[%one] = %one", "out[%one] = %zero"), inputs=200) == "no"


def test_a_shader_that_checks_its_own_inputs_is_made_to_pass():
    def self_checking(last):
        body = "1 %100 = load_const (true)\n"
        for k, index in enumerate([*range(12), last], 1):
            body += f"""
                32 %{10 * k + 200} = load_const ({index:#x})
                %{10 * k + 201} = in[%{10 * k + 200}]
                32 %{10 * k + 202} = load_const ({0x42A00123 + 77 * k:#x})
                1 %{10 * k + 203} = feq %{10 * k + 201}, %{10 * k + 202}
                1 %{100 + k} = iand %{99 + k}, %{10 * k + 203}
            """
        return body + "32 %5 = b2i32 %113\nout[%zero] = %5"

    assert verdict(self_checking(12), self_checking(13)) == "no"


@pytest.mark.parametrize("op", ["load_global", "load_shared", "load_scratch"])
def test_each_arm_of_a_ladder_is_reached(op):
    text = kernel(
        f"""
        64 %2 = deref_cast (uint *)%0 ({GENERIC} uint)  (ptr_stride=4, align_mul=4, align_offset=0)
        32 %3 = @load_deref (%2) (access=none)
        64 %4 = deref_var &own (shader_temp uint)
        @store_deref (%4, %3) (wrmask=x, access=none)
        64 %5 = deref_cast (uint *)%1 (global uint)  (ptr_stride=4, align_mul=4, align_offset=0)
        @store_deref (%5, %3) (wrmask=x, access=none)
        """,
        *(64, 64),
        declarations="decl_var shader_temp INTERP_MODE_NONE none uint own (offset=0)",
    )
    right = lowered(text)
    (line,) = (line for line in right.split("\n") if f"@{op} " in line)
    assert check(text, right)
    assert check(text, changed(right, line, line.partition("@")[0] + "load_const (0x0)")).verdict == "no"


def test_a_program_that_adds_a_descriptors_offset_must_do_so_everywhere():
    def reading(op):
        return f"""
            32 %1 = load_const (0x8)
            32 %2 = {op} %1, %buffer.y
            32 %3 = mov %buffer.x
            32 %4 = @load_ssbo (%3, %2) (access=none, align_mul=4, align_offset=0)
            out[%zero] = %4
        """

    assert verdict(reading("iadd"), reading("isub")) == "no"


def test_shared_variables_may_lie_elsewhere():
    def exchange(offset, op):
        body = f"""
            32 %1 = deref_var &tile (shared uint[4, stride=4])
            32 %2 = deref_array &(*%1)[%id] (shared uint)
            %3 = in[%id]
            @store_deref (%2, %3) (wrmask=x, access=none)
            {BARRIER}
            32 %4 = {op} %id, %one
            32 %5 = deref_array &(*%1)[%4] (shared uint)
            32 %6 = @load_deref (%5) (access=none)
            out[%id] = %6
        """
        return compute(
            body, f"decl_var shared INTERP_MODE_NONE none uint[4, stride=4] tile (offset={offset})", 4
        )

    assert check(exchange(0, "ixor"), exchange(64, "ixor"))
    assert check(exchange(0, "ixor"), exchange(64, "ior")).verdict == "no"
    assert check(exchange(0, "ixor"), lowered(exchange(64, "ixor")))
    two = exchange(0, "ixor").replace(
        "decl_var", "decl_var shared INTERP_MODE_NONE none uint spare (offset=64)\ndecl_var"
    )
    for op, expected in ("ixor", "undecided"), ("ior", "no"):
        silent = re.sub("decl_var shared.*", "shared_size: 80", lowered(exchange(64, op)))
        assert check(two, silent).verdict == expected


def test_what_the_header_asks_of_the_pipeline_is_compared():
    plain = compute("out[%zero] = %one", stage="FRAGMENT")
    report = check(changed(plain, "FRAGMENT", "FRAGMENT\nearly_fragment_tests: true"), plain)
    assert (report.verdict, report.reason) == (
        "no",
        "A's header says early_fragment_tests: true, and B's says false",
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("32 %1 = load_const (0xffffffff)\nout[%1] = %one", "A was defined on no input"),
        ("loop {\nout[%zero] = %one\n}", "stopped after"),
        (
            "1 %1 = ult %id, %zero\nif %1 {\nout[%zero] = %one\n} else {\n}",
            "no defined input made A do anything",
        ),
    ],
)
def test_where_nothing_was_compared_the_answer_is_undecided(body, reason):
    report = check(compute(body), inputs=4)
    assert (report.verdict, bool(report)) == ("undecided", False)
    assert reason in report.reason


def test_programs_of_different_stages_are_refused():
    with pytest.raises(nirsat.NirsatError, match="its stage is KERNEL"):
        check(compute(""), kernel("", 32))


@needs_corpus
@pytest.mark.parametrize("row", manifest()[::16], ids=lambda row: row["name"])
def test_mesa_refines_the_corpus(row):
    stem = CORPUS / row["family"] / row["name"]
    assert nirsat.check(f"{stem}.nir", f"{stem}.opt.nir", formats=row["options"], inputs=30)
