"""The slots of stage inputs and outputs: Mesa's numbers and names for them, and which a variable takes."""

from __future__ import annotations

from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.integers import divide_up
from nirsat.engine.ir.program import Program, Variable
from nirsat.engine.ir.types import Array, Type, length_of, slots_of


def _numbered(stem: str, count: int, ending: str = "") -> list[str]:
    return [f"{stem}{number}{ending}" for number in range(count)]


_VARYINGS = [f"VARYING_SLOT_{name}" for name in [
    "POS", "COL0", "COL1", "FOGC", *_numbered("TEX", 8), "PSIZ", "BFC0", "BFC1", "EDGE", "CLIP_VERTEX",
    "CLIP_DIST0", "CLIP_DIST1", "CULL_DIST0", "CULL_DIST1", "PRIMITIVE_ID", "LAYER", "VIEWPORT", "FACE",
    "PNTC", "TESS_LEVEL_OUTER", "TESS_LEVEL_INNER", "BOUNDING_BOX0", "BOUNDING_BOX1", "VIEW_INDEX",
    "VIEWPORT_MASK", *_numbered("VAR", 32), *_numbered("PATCH", 32), *_numbered("VAR", 16, "_16BIT"),
]]  # fmt: skip
_ATTRIBUTES = [f"VERT_ATTRIB_{name}" for name in [
    "POS", "NORMAL", "COLOR0", "COLOR1", "FOG", "COLOR_INDEX", *_numbered("TEX", 8), "POINT_SIZE",
    *_numbered("GENERIC", 16), "EDGEFLAG",
]]  # fmt: skip
_RESULTS = [f"FRAG_RESULT_{name}" for name in [
    "DEPTH", "STENCIL", "COLOR", "SAMPLE_MASK", *_numbered("DATA", 8), "DUAL_SRC_BLEND",
]]  # fmt: skip

# Stages reuse the slots that they have no other use for.
_SHADING_RATE = {24: "VARYING_SLOT_PRIMITIVE_SHADING_RATE"}
_REUSED = {
    "FRAGMENT": {},
    "TASK": {28: "VARYING_SLOT_TASK_COUNT"},
    "MESH": {
        **_SHADING_RATE,
        26: "VARYING_SLOT_PRIMITIVE_COUNT",
        27: "VARYING_SLOT_PRIMITIVE_INDICES",
        28: "VARYING_SLOT_CULL_PRIMITIVE",
    },
}

SLOTS = {name: slot for names in (_VARYINGS, _ATTRIBUTES, _RESULTS) for slot, name in enumerate(names)} | {
    name: slot for reused in _REUSED.values() for slot, name in reused.items()
}

VAR0 = SLOTS["VARYING_SLOT_VAR0"]
PATCH0 = SLOTS["VARYING_SLOT_PATCH0"]
GENERIC0 = SLOTS["VERT_ATTRIB_GENERIC0"]
DATA0 = SLOTS["FRAG_RESULT_DATA0"]
OUTER_LEVELS = SLOTS["VARYING_SLOT_TESS_LEVEL_OUTER"]
INNER_LEVELS = SLOTS["VARYING_SLOT_TESS_LEVEL_INNER"]

# By the header's primitive_mode: a domain's name, and its numbers of outer and inner levels.
DOMAINS = {1: "triangles", 2: "quads", 3: "isolines"}
QUADS = 2  # the domain that has every tessellation level
LEVEL_COUNTS = {1: (3, 1), 2: (4, 2), 3: (2, 0)}


def is_per_patch(slot: int) -> bool:
    """In a tessellation stage."""
    return slot in (OUTER_LEVELS, INNER_LEVELS) or PATCH0 <= slot < PATCH0 + 32


def first_slot(stage: str, mode: int, *, is_patch: bool = False) -> int:
    """The slot of location 0."""
    varyings = PATCH0 if is_patch else VAR0
    return {("VERTEX", SHADER_IN): GENERIC0, ("FRAGMENT", SHADER_OUT): DATA0}.get((stage, mode), varyings)


def per_vertex_type(program: Program, variable: Variable) -> Type:
    type_ = variable.type
    return type_.element if isinstance(type_, Array) and program.is_arrayed(variable) else type_


def slot_count(program: Program, variable: Variable) -> int:
    """For one vertex. A compact array has four elements to a slot."""
    type_ = per_vertex_type(program, variable)
    if "compact" in variable.qualifiers:
        return divide_up(variable.component + length_of(type_), 4)
    return slots_of(type_)


def slot_name(slot: int, stage: str, mode: int) -> str:
    """The slot's name as an input or output of the stage, or its number if it has none."""
    if mode not in (SHADER_IN, SHADER_OUT):
        return str(slot)
    names = {("VERTEX", SHADER_IN): _ATTRIBUTES, ("FRAGMENT", SHADER_OUT): _RESULTS}.get((stage, mode))
    if names is None:
        names = _VARYINGS
        if reused := _REUSED.get(stage, _SHADING_RATE).get(slot):
            return reused
    return names[slot] if 0 <= slot < len(names) else str(slot)
