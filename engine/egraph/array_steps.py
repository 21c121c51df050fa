"""A rule's guards about one step into an array, and the steps of a function on which `sieve` tries them.

Taken one by one, such guards nearly always hold somewhere: a shader has a vector, an output and an index that varies.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from nirsat.engine.egraph.contents import Contents
from nirsat.engine.ir.program import CONST, Instr, Program, Variable
from nirsat.engine.ir.types import Type
from nirsat.engine.language.terms import Node, Query, Static, Term, nodes_in
from nirsat.engine.language.vocabulary import DEREF, TABLES, TYPE, VARIABLE


class Step(NamedTuple):
    """The attributes of a `deref_array`'s parent, and `is_constant` of its index."""

    modes: int
    type: Type | None
    var: Variable | None
    is_variable: bool
    is_constant: bool


def steps_in_pattern(pattern: Term) -> list[Node]:
    return [node for node in nodes_in(pattern) if node.op == "deref_array"]


def attribute_of(step: Node, part: Static | Term) -> str | None:
    """A name such as `step.type.element.bits`, if the part is a number or a name that a `Step` decides."""
    path, sort = _path(step, part)
    return path if sort in ("number", "name") else None


def _path(step: Node, part: Static | Term) -> tuple[str, str | None]:
    """With the sort of what it leads to, or None if it does not start at the step."""
    if not isinstance(part, Query) or len(part.args) != 1:
        return "", None
    (parent, index), (subject,) = step.operands, part.args
    table, _, name = part.name.partition(".")
    if part.name == "is_constant" and subject == index:
        return "step.is_constant", "number"
    if table == "deref" and subject == parent and name in Step._fields:
        return f"step.{name}", DEREF[name]
    path, sort = _path(step, subject)
    return (f"{path}.{name}", TABLES[table][name].sort) if sort == table else ("", None)


def steps_in_function(contents: Contents) -> set[Step]:
    """Rules may yet make any index a constant, so each step also comes with one."""
    found = set()
    variables: dict[Instr, Variable | None] = {}
    for deref in contents.derefs:  # parents come first
        variables[deref] = deref.var or variables.get(deref.srcs[0])
        if deref.op == "deref_array":
            parent, index = deref.srcs
            shared = parent.number("modes"), parent.type, variables[parent], parent.op == "deref_var"
            found.add((*shared, True))
            if index.kind is not CONST:
                found.add((*shared, False))
    return set(map(Step._make, found))


def read(path: str, program: Program, step: Step) -> Any:
    """None where the chain has no variable: a rule that asks about it does not match there."""
    first, *rest = path.split(".")
    value: Any = getattr(step, first)
    for name in rest:
        if value is None:
            break
        value = VARIABLE[name].read(program, value) if isinstance(value, Variable) else TYPE[name].read(value)
    return value
