"""Points out where two programs of different origin disagree in a way that a user may not suspect."""

from __future__ import annotations

from nirsat.engine.interpreter import Case
from nirsat.engine.ir.flags import IMAGE, UNIFORM
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.program import Program

RELAXED_ACCEPTS = (
    "floats are compared bit for bit; A's float controls permit this, so --floats relaxed says yes"
)

_GLOBAL_OFFSET = "load_base_global_invocation_id"


def unbounded_floats(inputs: int) -> str:
    return (
        f"on {inputs} of the inputs the two differ where A's float controls allow any value, "
        "as after a NaN, a cancellation or a close comparison; those do not count"
    )


def default_constants(a: Program) -> list[str]:
    assumed = ", ".join(a.header.assumed_constants)
    return [f"specialisation constants had their defaults, {assumed}; --spec gives others"] * bool(assumed)


def global_offset(a: Program, b: Program, case: Case) -> str | None:
    """For a shrunk case, in which what is not 0 matters."""
    in_a, in_b = (any(instr.op == _GLOBAL_OFFSET for instr in program.instrs()) for program in (a, b))
    if in_a == in_b or not any(case.global_offset):
        return None
    reads, ignores = ("A", "B") if in_a else ("B", "A")
    return (
        f"this dispatch has a global offset, which {reads} reads ({_GLOBAL_OFFSET}) "
        f"and {ignores} takes to be 0"
    )


def other_numbering(a: Program, b: Program) -> str | None:
    """The SPIR-V reader moves a resource's number up where two would have the same one."""
    for side, own, other in ("A", a, b), ("B", b, a):
        unmoved = {x.binding for x in variables_in(other, IMAGE | UNIFORM) if x.descriptor is None}
        for variable in variables_in(own, IMAGE | UNIFORM):
            _, binding = variable.descriptor or (0, variable.binding)
            if binding != variable.binding and binding in unmoved:
                return (
                    f"images, textures and samplers are matched by number, and in {side} {variable.name} "
                    f"has the number {variable.binding} instead of its binding {binding}"
                )
    return None
