"""`run` gives no result that rests on an invented value, and withholds none that does not."""

import json

import pytest
from click.testing import CliRunner
from nir_text import shader
from small_programs import compute, run, storage

import nirsat
from nirsat.cli import commands

UNKNOWN = "%1 = in[%zero]\n32 %2 = frobnicate %1\n32 %9 = load_const (0xff)\n1 %3 = ieq %2, %9\n"
VARIABLES = """
    decl_var shader_temp INTERP_MODE_NONE none uint own (offset=0)
    decl_var shared INTERP_MODE_NONE none uint common (offset=0)
    decl_var uniform INTERP_MODE_NONE none sampler2D t (~0, 0, 5)
"""


def through(variable, mode):
    return f"""32 %4 = deref_var &{variable} ({mode} uint)
        @store_deref (%4, %2) (wrmask=x)
        32 %5 = @load_deref (%4)
        out[%zero] = %5"""


def run_of(body, size=1, **case):
    return run(compute(body, VARIABLES, size), storage(0, [4]), storage(1, [7, 7]), case=case)


@pytest.mark.parametrize(
    ("body", "left"),
    [
        pytest.param("out[%zero] = %2\nout[%one] = %one", [None, 1], id="a value"),
        pytest.param(through("own", "shader_temp"), [None, 7], id="private memory"),
        pytest.param(through("common", "shared"), [None, 7], id="shared memory"),
        pytest.param("32 %4 = b2i32 %3\nout[%4] = %one", [None, None], id="an address"),
        pytest.param("if %3 {\nout[%zero] = %one\n} else {\n}", [None, 7], id="a store that is skipped"),
        pytest.param(
            "if %3 {\n} else {\nout[%zero] = %one\n}\nout[%one] = %one", [None, 1], id="one that runs"
        ),
        pytest.param(
            "if %3 {\n%4 = in[%zero]\nout[%4] = %one\n} else {\n}", [None, None], id="one to anywhere"
        ),
        pytest.param(
            "if %3 {\nblock b1:\n} else {\nblock b2:\n}\n32 %4 = phi b1: %zero, b2: %one\nout[%zero] = %4",
            [None, 7],
            id="a phi",
        ),
        pytest.param(
            "out[%one] = %one\nif %3 {\nreturn\n} else {\n}\nout[%zero] = %one", [None, 1], id="a return"
        ),
        pytest.param(
            """if %3 {
            } else {
            }
            block b0:
            loop {
                32 %4 = phi b0: %zero, b4: %6
                1 %5 = ult %4, %2
                if %5 {
                    break
                } else {
                }
                block b4:
                32 %6 = iadd %4, %one
            }
            out[%zero] = %4
            out[%one] = %one""",
            [None, 1],
            id="a loop's count",
        ),
        pytest.param("32 %4 = @reduce (%2) (reduction_op=iadd)\nout[%zero] = %4", [None, 7], id="a subgroup"),
        pytest.param(
            "32 %6 = mov %buffer.x\n32 %4 = @ssbo_atomic (%6, %zero, %2)\n%5 = in[%zero]\nout[%one] = %5",
            [7, None],
            id="an atomic",
        ),
    ],
)
def test_what_depends_on_an_unknown_operation_is_withheld(body, left):
    result = run_of(UNKNOWN + body)
    assert (bool(result), result.args[1]) == (False, left)
    assert [name.partition(" at ")[0] for name in result.invented] == ["the unknown operation frobnicate"]
    assert run_of(UNKNOWN + body, seed=0)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("out[%zero] = %one", id="unused"),
        pytest.param("out[%zero] = %2\nout[%zero] = %one", id="overwritten"),
        pytest.param(
            "32x2 %4 = vec2 %2, %one\n32x2 %5 = iabs %4\n32 %6 = mov %5.y\nout[%zero] = %6", id="another lane"
        ),
        pytest.param("1 %4 = ieq %1, %1\n32 %5 = bcsel %4, %one, %2\nout[%zero] = %5", id="not selected"),
        pytest.param("if %3 {\n} else {\n}\nout[%zero] = %one", id="after the branch"),
        pytest.param(
            "if %3 {\nout[%zero] = %zero\n} else {\n}\nout[%zero] = %one", id="overwritten after it"
        ),
    ],
)
def test_an_unknown_operation_that_reaches_no_output_is_no_obstacle(body):
    result = run_of(UNKNOWN + body)
    assert (bool(result), result.args[1]) == (True, [1, 7])


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("32 %1 = @ddx (%one)\nout[%zero] = %1", "ddx"),
        ("32 %1 = @load_frobnication\nout[%zero] = %1", "the unknown operation load_frobnication"),
        ("@store_frobnicated (%one)", "the unknown operation store_frobnicated"),
        (
            """32 %1 = deref_var &t (uniform sampler2D)
            32x2 %2 = mov %zero.xx
            32x4 %3 = (float32)tex %1 (texture_deref), %1 (sampler_deref), %2 (coord), 2D
            32 %4 = mov %3.x
            out[%zero] = %4""",
            "the texture operation tex",
        ),
        ("32 %1 = frobnicate %one\n32 %2 = ineg %1\nout[%2] = %one", "the unknown operation frobnicate"),
    ],
)
def test_every_kind_of_invention_is_named(body, name):
    result = run_of(body)
    assert ([each.partition(" at ")[0] for each in result.invented], result.undefined) == ([name], None)


def test_an_input_has_the_value_that_the_case_gives_however_it_is_interpolated():
    text = shader(
        """32 %0 = deref_var &v (shader_in float)
        32 %1 = @load_deref (%0)
        32 %2 = deref_var &o (shader_out float)
        @store_deref (%2, %1) (wrmask=x)""",
        """decl_var centroid shader_in INTERP_MODE_NOPERSPECTIVE none float v (VARYING_SLOT_VAR0.x, 0, 0)
        decl_var shader_out INTERP_MODE_NONE none float o (FRAG_RESULT_DATA0.x, 0, 0)""",
        "FRAGMENT",
    )
    given = {"kind": "input", "location": "VARYING_SLOT_VAR0", "type": "f32", "values": [0.5]}
    shown = {"kind": "output", "location": "FRAG_RESULT_DATA0", "type": "f32", "expect": [0.5]}
    assert run(text, given, shown)
    assert run(text, given, shown, target="nir")


@pytest.mark.parametrize(("expected", "status"), [([5, 1], 3), ([5, 2], 1)])
def test_the_command_exits_with_3_unless_a_known_value_is_missed(expected, status, tmp_path):
    (tmp_path / "a.nir").write_text(compute(f"{UNKNOWN}out[%zero] = %2\nout[%one] = %one"))
    cases = {"cases": [{"args": [storage(0, [4]), storage(1, [7, 7], expect=expected)]}]}
    (tmp_path / "a.json").write_text(json.dumps(cases))
    result = CliRunner().invoke(
        commands, ["run", str(tmp_path / "a.nir"), "--case", str(tmp_path / "a.json")]
    )
    assert (result.exit_code, "frobnicate" in result.stdout) == (status, status == 3)


def test_a_case_that_the_first_release_saved_still_gets_its_invented_values():
    formats = (
        "ubo=32bit_index_offset,ssbo=32bit_index_offset,push_const=32bit_offset,shared=32bit_offset,"
        "task_payload=32bit_offset,temp=32bit_offset,global=64bit_global,constant=32bit_offset,"
        "uniform=32bit_offset,image=index"
    )
    program = nirsat.parse(compute(f"{UNKNOWN}out[%zero] = %2"))
    for seed, value in ({}, 46), ({"seed": 9}, 20):
        case = {
            "entry": "main",
            "formats": formats,
            "args": [storage(0, [4]), storage(1, [7], expect=[value])],
        }
        assert all(nirsat.run(program, {"cases": [case | seed]}))
    assert not all(nirsat.run(program, {"version": 2, "cases": [case]}))
