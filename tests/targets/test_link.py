"""`check --link`."""

import functools
from pathlib import Path

import pytest
from click.testing import CliRunner
from stage_text import slot, stage
from support import CORPUS, needs_corpus, needs_tool

import nirsat
from nirsat.cli import commands

PRODUCER = (
    "32 %10 = @load_vertex_id",
    "32x4 %11 = @load_input (%0) (component=0, io location=VERT_ATTRIB_GENERIC0 slots=1)",
    f"@store_output (%11, %0) {slot('VAR0', mask='xyzw')}",
    f"@store_output (%10, %0) {slot('VAR1', mask='x')}",
)
CONSUMER = (
    f"32x4 %10 = @load_per_vertex_input (%8, %0) {slot('VAR0')}",
    f"32 %11 = @load_per_vertex_input (%1, %0) {slot('VAR1')}",
)
GEOMETRY = (
    f"@store_output (%10, %0) {slot('VAR0', mask='xyzw')}",
    f"@store_output (%11, %0) {slot('VAR1', mask='x')}",
)
CONTROL = (
    f"@store_per_vertex_output (%10, %8, %0) {slot('VAR0', mask='xyzw')}",
    f"@store_output (%11, %0) {slot('PATCH0', mask='x')}",
)
EVALUATION = (
    f"32x4 %10 = @load_per_vertex_input (%2, %0) {slot('VAR0')}",
    f"32 %11 = @load_input (%0) {slot('PATCH0')}",
)


def pipeline(kind, *more_control):
    if kind == "geometry":
        return [
            stage("VERTEX", *PRODUCER),
            stage("GEOMETRY", *CONSUMER, *GEOMETRY, "@emit_vertex (stream_id=0)"),
        ]
    control = stage("TESS_CTRL", *CONSUMER, *CONTROL, *more_control)
    return [stage("VERTEX", *PRODUCER), control, stage("TESS_EVAL", *EVALUATION, *GEOMETRY)]


def link(stages, *lowered, **settings):
    return nirsat.check_link(stages, *lowered, inputs=1, **settings)


@functools.cache
def awkward(ending):
    return nirsat.read(Path(__file__).parent / "stages" / f"awkward.{ending}")


@needs_tool("glslangValidator")
@pytest.mark.parametrize(
    ("target", "parameters"), [("amd-gfx8", {}), ("amd-gfx9", {"tcs_in_out_eq": 1}), ("intel", {})]
)
def test_outputs_of_every_width_pass_through_four_stages(target, parameters):
    report = link(list(map(awkward, ("vert", "tesc", "tese", "geom"))), target=target, parameters=parameters)
    assert report, str(report)
    assert report.accesses_run == report.accesses


@pytest.mark.parametrize(
    ("target", "kind", "change", "symptom"),
    [
        ("amd-gfx8", "geometry", {"geometry.esgs_itemsize": 112}, "in the geometry shader"),
        ("amd-gfx9", "geometry", {"vertex.esgs_itemsize": 112}, "in the geometry shader"),
        ("amd-gfx9", "geometry", {"esgs_itemsize": 16}, "both write byte"),
        ("amd-gfx9", "tessellation", {"tess_ctrl.lshs_vertex_stride": 100}, "in the evaluation shader"),
        ("amd-gfx9", "tessellation", {"tess_ctrl.tcs_in_out_eq": 1}, "in the evaluation shader"),
        ("intel", "tessellation", {"tess_eval.input_slots": 1 << 64 | 3 << 32}, "in the evaluation shader"),
    ],
)
def test_stages_that_disagree_fail(target, kind, change, symptom):
    assert link(pipeline(kind), target=target)
    report = link(pipeline(kind), target=target, parameters=change)
    assert report.verdict == "no" and symptom in report.reason


def test_a_target_names_the_parameter_for_a_fact(tmp_path):
    def verdict(table):
        (tmp_path / "target.toml").write_text(f'extends = "amd-gfx9"\n[link]\n{table}')
        return link(stages, lowered, target=tmp_path, parameters={"tcs_in_out_eq": 1}).verdict

    stages, equal = pipeline("tessellation"), {"tcs_in_out_eq": 1, "next_stage": "tess_ctrl"}
    lowered = [nirsat.lower(each, target="amd-gfx9", parameters=equal) for each in stages]
    assert (verdict(""), verdict('equal_patches = "register_slots"')) == ("yes", "no")
    with pytest.raises(nirsat.NirsatError, match="did you mean 'consumer'"):
        verdict('consumr = "next_stage"')
    with pytest.raises(nirsat.NirsatError, match="did you mean 'next_stage'"):
        verdict('consumer = "next_stag"')


def test_registers_cannot_be_used_when_patch_sizes_differ():
    stages, equal = pipeline("tessellation"), {"tcs_in_out_eq": 1, "next_stage": "tess_ctrl"}
    lowered = [nirsat.lower(each, target="amd-gfx9", parameters=equal) for each in stages]
    assert link(stages, lowered, target="amd-gfx9", parameters={"tcs_in_out_eq": 1})
    assert link(stages, lowered, target="amd-gfx9").verdict == "no"


OVERLAPPING = """
place es_outputs: shader_out in shared at u2u64(imul(load_local_invocation_index(), 96)) where is_es
override lower es_output_store: write_slot(v: 32x1, 0, offset, wrmask=1, ...) =>
    store_shared(v, imul(load_local_invocation_index(), 96), wrmask=1) where is_es
place gs_inputs: shader_in in shared at u2u64(gs_vertex(arrayed)) where is_gs
override lower gs_input_load: read_slot(vertex, offset, ...): 32x1 => load_shared(gs_vertex(vertex)) where is_gs
"""


def test_a_layout_whose_slots_overlap_passes_alone_and_fails_linked(tmp_path):
    (tmp_path / "overlapping.rules").write_text(OVERLAPPING)
    settings = {"target": "amd-gfx9", "rules": [tmp_path / "overlapping.rules"]}
    stages = [
        stage("VERTEX", *(f"@store_output (%{k + 1}, %0) {slot(f'VAR{k}', mask='x')}" for k in range(2))),
        stage(
            "GEOMETRY",
            *(f"32 %1{k} = @load_per_vertex_input (%0, %0) {slot(f'VAR{k}')}" for k in range(2)),
            *(f"@store_output (%1{k}, %0) {slot(f'VAR{k}', mask='x')}" for k in range(2)),
        ),
    ]
    for each in stages:
        assert nirsat.check(each, inputs=5, parameters={"next_stage": "geometry"}, **settings)
    assert link(stages, **settings).verdict == "no"


def test_a_pipeline_whose_patches_are_all_discarded_is_undecided():
    report = link(pipeline("tessellation", f"@store_output (%0, %0) {slot('TESS_LEVEL_OUTER', mask='x')}"))
    assert report.verdict == "undecided" and "discards the patch" in report.reason


def test_what_cannot_be_linked_is_refused():
    with pytest.raises(nirsat.NirsatError, match="cannot link GEOMETRY VERTEX"):
        link(pipeline("geometry")[::-1])
    with pytest.raises(nirsat.NirsatError, match="unknown stage 'vertx'"):
        link(pipeline("geometry"), parameters={"vertx.domain": "quads"})
    with pytest.raises(nirsat.NirsatError, match="2 stages, and 1 lowered"):
        link(pipeline("geometry"), [stage("VERTEX")])


@needs_corpus
def test_mesas_own_lowered_stages_link():
    stages = [str(CORPUS / "vk-own" / f"own_set_c_{name}.spv") for name in ("vert", "tesc", "tese")]
    lowered = [
        f"--lowered={CORPUS}/amd/own_set_c_{name}_gfx9.amd_opt.nir"
        for name in ("vert.ls", "tesc.hs", "tese.tes")
    ]
    result = CliRunner().invoke(
        commands, ["check", "--link", "-t", "amd-gfx9", "--inputs=1", *stages, *lowered]
    )
    assert result.exit_code == 0, result.output
