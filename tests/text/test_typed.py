"""The header and texture instructions are data once they are read, and print as they were written."""

import pytest
from nir_text import read, reprint

import nirsat
from nirsat.engine.ir.header import Mode, Workgroup

HEADER = """\
shader: MESA_SHADER_FRAGMENT
future_line: 1, {2}
inputs_read: 0,1,32-33
patch_inputs_read: 0x0000000c
primitive_mode: QUADS
depth_layout: 2 // greater
execution_modes: DenormPreserve 32,MaximallyReconvergesKHR
workgroup_size: 8,4,1 (variable)
workgroup_size_ids: 7, -, -
fused_ffma: false
__class__: none
"""
OPTIONS = (
    "2 (gather_component), { (0, 1), (1, -1), (2, 2), (3, 3) } (offsets), texture non-uniform, 7 (new), 2D"
)
SHADER = f"""{HEADER}\
decl_var uniform INTERP_MODE_NONE none sampler2D[4] photos (~0, 0, 1)
decl_var shader_out INTERP_MODE_NONE none vec4 colour (FRAG_RESULT_DATA0.xyzw, 0, 0)
impl main {{
    32 %0 = @load_sample_id
    32 %1 = deref_var &photos (uniform sampler2D[4])
    32 %2 = deref_array &(*%1)[%0] (uniform sampler2D)
    32x2 %3 = @load_sample_pos
    32x4 %4 = (float32)tg4 %3 (coord), %2 (texture_deref), %0 (backend1), {OPTIONS}
    32 %5 = deref_var &colour (shader_out vec4)
    @store_deref (%5, %4) (wrmask=xyzw)
}}
"""


def lowered_with(rules, tmp_path):
    (tmp_path / "mine.rules").write_text(rules)
    return str(nirsat.lower(nirsat.parse(SHADER), rules=[tmp_path / "mine.rules"]))


def test_header_lines_become_fields():
    header = read(SHADER).header
    assert (header.inputs_read, header.patch_inputs_read) == (3 << 32 | 3, 12)
    assert (header.primitive_mode, header.depth_layout, header.fused_ffma) == (0, 2, False)
    assert header.execution_modes == (Mode("DenormPreserve", 32), Mode("MaximallyReconvergesKHR"))
    assert header.workgroup_size == Workgroup((8, 4, 1), is_variable=True)
    assert header.workgroup_size_ids == (7, None, None)


def test_header_lines_survive_and_new_ones_follow():
    assert reprint(SHADER).startswith(HEADER + "decl_var")
    assert str(nirsat.lower(nirsat.parse(SHADER))).startswith(HEADER + "uses_sample_shading: true\n")


def test_a_changed_field_is_printed_in_its_place():
    shader = nirsat.parse(SHADER)
    shader._program.header.inputs_read |= 0b10100
    assert str(shader).startswith(HEADER.replace("0,1,32-33", "0-2,4,32-33"))


def test_a_texture_instruction_has_named_sources_and_indices():
    (gather,) = (instr for instr in read(SHADER).instrs() if instr.op == "tg4")
    assert {name: source.op for name, source in gather.named.items()} == {
        "coord": "load_sample_pos", "texture_deref": "deref_array", "backend1": "load_sample_id"
    }  # fmt: skip
    assert [gather.indices[name] for name in ("gather_component", "texture_non_uniform")] == [2, 1]
    assert gather.indices["sampler_dim"] == "2D"
    assert f"%3 (coord), %2 (texture_deref), %0 (backend1), {OPTIONS}\n" in reprint(SHADER)


def test_an_index_comes_before_the_other_options():
    assert f"(texture_offset), 0 (texture), {OPTIONS}\n" in str(
        nirsat.lower(nirsat.parse(SHADER), formats="texture=index")
    )


def test_a_helper_may_have_a_texture_operations_name(tmp_path):
    rules = "def tg4(texture) = texture\nrule mine: iadd(lod, 0) => tg4(lod)"
    assert "(float32)tg4" in lowered_with(rules, tmp_path)


def test_a_target_can_forbid_a_texture_operation(tmp_path):
    (tmp_path / "target.toml").write_text('extends = "nir"\nillegal = ["tg4"]\n')
    with pytest.raises(nirsat.NirsatError, match="cannot lower tg4"):
        nirsat.lower(nirsat.parse(SHADER), target=tmp_path)
