"""What two programs declare to the pipeline, and no run shows."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.cases.grid import fixed_workgroup
from nirsat.engine.check.stage_interface import other_interface
from nirsat.engine.ir.flags import IMAGE, SHADER_OUT, UNIFORM
from nirsat.engine.ir.header import Header
from nirsat.engine.ir.interface import parameters, variables_in
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Program, Variable
from nirsat.engine.ir.types import count_of
from nirsat.engine.support.errors import NirsatError

# Lines of the header that a source states, and that no pass derives. Mesa leaves out those that are false or 0.
_STATED = (
    "early_fragment_tests", "post_depth_coverage", "origin_upper_left", "pixel_center_integer", "depth_layout",
    "primitive_mode", "spacing", "ccw", "point_mode", "input_primitive", "output_primitive", "vertices_in",
    "vertices_out", "invocations", "primitive_type", "max_vertices_out", "max_primitives_out",
)  # fmt: skip
_SWITCHES = ("early_fragment_tests", "post_depth_coverage")  # here a missing line is one that says false
_OF_MODULES: dict[str, Callable[[Header], object]] = {
    "transform feedback": lambda header: sorted(header.xfb_outputs.split(", ")),
    "interlocks": lambda header: {mode for mode in header.execution_modes if "Interlock" in mode.name},
    "rates of shading: one runs for each sample": lambda header: header.uses_sample_shading,
}
_UNBOUNDED = 1 << 24  # numbers for an array without a length


def require_alike(a: Program, b: Program) -> None:
    for what, left, right in (
        ("stage", a.stage, b.stage),
        ("workgroup size", fixed_workgroup(a), fixed_workgroup(b)),
    ):
        if left != right:
            raise NirsatError(
                f"its {what} is {right} as B, and {a.source.name} has {left} as A", b.source.at(0)
            )


def other_declaration(a: Program, b: Program, ops: OpTable) -> str | None:
    """The first that both make, and make differently, in words."""
    for key in _STATED:
        values = _stated(a.header, key), _stated(b.header, key)
        if None not in values and values[0] != values[1]:
            left, right = (str(value).lower() if isinstance(value, bool) else value for value in values)
            return f"A's header says {key}: {left}, and B's says {right}"
    are_modules = a.source.text is None and b.source.text is None  # a dump leaves the rest out
    if difference := other_interface(a, b, ops, are_modules=are_modules):
        return difference
    for what, read in _OF_MODULES.items() if are_modules else ():
        if read(a.header) != read(b.header):
            return f"A and B declare different {what}"
    outputs = {(x.location, x.component, x.dual_src): x for x in variables_in(a, SHADER_OUT)}
    pairs = ((outputs.get((x.location, x.component, x.dual_src)), x) for x in variables_in(b, SHADER_OUT))
    return next(filter(None, (_other_output(*pair, are_modules) for pair in pairs)), None)


def _other_output(a: Variable | None, b: Variable, are_modules: bool) -> str | None:
    if a is None:
        return None
    differences = {
        "is invariant in A, and not in B": ("invariant" in a.qualifiers) > ("invariant" in b.qualifiers),
        "is per primitive in only one of A and B": "per_primitive" in a.qualifiers ^ b.qualifiers,
        "goes to another stream in B": a.stream != b.stream
        and (are_modules or (a.states_stream and b.states_stream)),
        "starts with another value in B": None not in (a.initializer, b.initializer)
        and a.initializer != b.initializer,
    }
    return next((f"the output {a.name} {how}" for how, differs in differences.items() if differs), None)


def moves_parameters(a: Program, b: Program) -> bool:
    """Whether a kernel's parameter lies at another offset in B."""
    theirs = parameters(a)
    return any(theirs.get(k, x).driver_location != x.driver_location for k, x in parameters(b).items())


def number_alike(a: Program, b: Program) -> None:
    """Gives each image, texture and sampler of B the number that it has in A, or one that A lacks. Both are modules."""
    bound = [x for x in variables_in(a, IMAGE | UNIFORM) if x.descriptor]
    known = {(x.descriptor, x.attachment): x for x in bound}
    free = max((x.binding + (count_of(x.type) or _UNBOUNDED) for x in bound), default=0)
    for variable in (x for x in variables_in(b, IMAGE | UNIFORM) if x.descriptor):
        own, count = (
            known.get((variable.descriptor, variable.attachment)),
            count_of(variable.type) or _UNBOUNDED,
        )
        if own and count <= (count_of(own.type) or _UNBOUNDED):
            variable.binding = own.binding
        else:
            variable.binding, free = free, free + count


def _stated(header: Header, key: str) -> object:
    """A value that its field cannot hold is compared as it is written."""
    return vars(header).get(key, header.as_written.get(key, False if key in _SWITCHES else None))
