"""`nirsat run`, and the case files that it reads."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from small_programs import compute, storage

from nirsat.cli import commands
from nirsat.engine.cases.case_files import parse_cases, print_cases
from nirsat.engine.support.errors import Source

DOUBLE = compute("%1 = in[%id]\n32 %2 = iadd %1, %1\nout[%id] = %2", size=2)


def cases(*args, **more):
    return json.dumps({"cases": [{"id": 7, "args": args, **more}]}, indent=1)


@pytest.fixture
def nirsat_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(content, *options, program=DOUBLE):
        Path("a.nir").write_text(program)
        Path("cases.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(
            commands, ["run", "a.nir", "--case", "cases.json", *options], catch_exceptions=False
        )

    return invoke


def test_json_has_each_final_content(nirsat_run):
    push = {"kind": "push", "type": "u32", "values": [1]}
    result = nirsat_run(cases(storage(0, [1, 2]), storage(1, count=3), push), "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == [{"id": 7, "args": [[1, 2], [2, 4, 0xCDCDCDCD], None]}]


def test_a_missed_value_is_named_and_json_stays_clean(nirsat_run):
    result = nirsat_run(
        cases(storage(0, [1, 2]), storage(1, count=2, expect=[None, 5])), "--json", "-t", "nir"
    )
    assert result.exit_code == 1
    assert "args[1][1] is 4, expected 5" in result.stderr
    assert json.loads(result.stdout)[0]["args"][1] == [2, 4]


def test_undefined_behaviour_is_no_and_a_runaway_is_undecided(nirsat_run):
    assert nirsat_run(cases(storage(0, [1]), storage(1, count=2))).exit_code == 1
    assert nirsat_run(cases(), "--steps", "100", program=compute("loop {\n}")).exit_code == 3


@pytest.mark.parametrize(
    ("found", "expected", "tolerance", "passes"),
    [
        ("nan", "nan", {}, True),
        (-0.0, 0, {}, True),
        (1 + 2**-22, 1, {}, False),
        (1 + 2**-22, 1, {"ulp": 2}, True),
        (1 + 2**-22, 1, {"ulp": 1}, False),
        (1.25, 1, {"abs": 0.25}, True),
        ("nan", 1, {"abs": 9}, False),
        (3e38, "inf", {"ulp": 1e9}, False),
    ],
)
def test_floats_are_compared_within_their_tolerance(nirsat_run, found, expected, tolerance, passes):
    argument = storage(0, [found], type="f32", expect=[expected], tolerance=tolerance)
    assert nirsat_run(cases(argument), program=compute("")).exit_code == (0 if passes else 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"cases": [\n{"args": [}]}', "cases.json:2:11: not JSON"),
        ("", "not JSON"),
        (b'{"cases": "\xff"}', "not UTF-8"),
        ("[" * 100_000, "nests too deeply"),
        ("[]", "expected an object"),
        ('{"cases": []}', "there is no case"),
        (cases(group=[1]), "unknown key 'group'; did you mean 'groups'?"),
        (cases(groups=[1, 1, 1, 1]), "cases[0].groups: expected one to three integers"),
        (cases(formats="ssbo"), "cases[0].formats: expected MODE=FORMAT"),
        (cases({"kind": "storag"}), "did you mean 'storage'?"),
        (cases({"kind": "storage", "type": "u32"}), "cases[0].args[0]: 'count' is missing"),
        (cases(storage(0, [1 << 32])), "cases[0].args[0].values[0]: expected an integer"),
        (cases(storage(0, [1.5])), "found 1.5"),
        (cases(storage(0, [True])), "found true"),
        (cases(storage(0, [1, 2], count=1)), "it has an element 1, and the count is 1"),
        (
            cases(storage(0, [1], pointers=[{"at": 0, "arg": 3}])),
            "pointers[0].arg: expected an integer from 0 to 0",
        ),
        (
            cases(storage(0, [1], pointers=[{"at": 0, "arg": 0}])),
            "the pointer at byte 0 lies past its 4 bytes",
        ),
        (cases(storage(0, [1]), storage(0, [1])), "args[1]: set 0, binding 0 is bound twice"),
        (cases(storage(0, [1], offset=-4)), "do not fit a descriptor"),
        (cases(system={"vertx_id": 1}), "unknown system value 'vertx_id'; did you mean 'vertex_id'"),
        (cases(system={"workgroup_id": [1, 0, 0]}), "'workgroup_id' follows from the dispatch"),
        (cases(only_invocations=[2]), "reaches past the workgroup's 2"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value[:1] not in '{["' else "",
)
def test_a_bad_case_file_is_refused_with_its_place(nirsat_run, content, message):
    result = nirsat_run(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_file_saved_on_windows_reads_the_same(nirsat_run):
    text = cases(storage(0, [1, 2]), storage(1, count=2, expect=[2, 4]))
    saved = nirsat_run("\ufeff" + text.replace("\n ", "\r\n\t").replace("4", "4.0"))
    assert (saved.exit_code, saved.output) == (0, nirsat_run(text).output)


def test_printed_cases_read_back_the_same():
    image = {"kind": "image", "binding": 2, "type": "f16", "extent": [1, 1], "values": [0.5, "-inf", None, 2]}
    sparse = storage(
        0, {"1000000": 3}, count=1 << 20, offset=256, pointers=[{"at": 8, "arg": 0, "offset": -4}]
    )
    read = parse_cases(Source("a", cases(image, sparse, groups=[2, 1], system={"front_face": 0}, seed=3)))
    assert parse_cases(Source("b", print_cases(read))) == read


def test_lowering_options_without_a_target_are_refused(nirsat_run):
    result = nirsat_run(cases(), "-O0")
    assert result.exit_code == 2
    assert "without -t nothing is lowered" in result.stderr
