"""What two programs declare to the pipeline, and no run shows."""

from __future__ import annotations

from nirsat.engine.cases.grid import fixed_workgroup
from nirsat.engine.ir.flags import SHADER_OUT
from nirsat.engine.ir.header import Header
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.program import Program
from nirsat.engine.support.errors import NirsatError

# Lines of the header that a source states, and that no pass derives. Mesa leaves out those that are false or 0.
_STATED = (
    "early_fragment_tests", "post_depth_coverage", "origin_upper_left", "pixel_center_integer", "depth_layout",
    "primitive_mode", "spacing", "ccw", "point_mode", "input_primitive", "output_primitive", "vertices_in",
    "vertices_out", "invocations", "primitive_type", "max_vertices_out", "max_primitives_out",
)  # fmt: skip
_SWITCHES = ("early_fragment_tests", "post_depth_coverage")  # here a missing line is one that says false


def require_alike(a: Program, b: Program) -> None:
    for what, left, right in (
        ("stage", a.stage, b.stage),
        ("workgroup size", fixed_workgroup(a), fixed_workgroup(b)),
    ):
        if left != right:
            raise NirsatError(f"its {what} is {right}, and {a.source.name} has {left}", b.source.at(0))


def other_declaration(a: Program, b: Program) -> str | None:
    """The first that both make, and make differently, in words."""
    for key in _STATED:
        values = _stated(a.header, key), _stated(b.header, key)
        if None not in values and values[0] != values[1]:
            left, right = (str(value).lower() if isinstance(value, bool) else value for value in values)
            return f"A's header says {key}: {left}, and B's says {right}"
    outputs = {(x.location, x.component, x.dual_src): x for x in variables_in(a, SHADER_OUT)}
    for output in variables_in(b, SHADER_OUT):
        own = outputs.get((output.location, output.component, output.dual_src))
        if own and ("invariant" in own.qualifiers) > ("invariant" in output.qualifiers):
            return f"the output {own.name} is invariant in A, and not in B"
    return None


def _stated(header: Header, key: str) -> object:
    """A value that its field cannot hold is compared as it is written."""
    return vars(header).get(key, header.as_written.get(key, False if key in _SWITCHES else None))
