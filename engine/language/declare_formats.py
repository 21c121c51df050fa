"""Reads the declaration of an address format."""

from __future__ import annotations

from nirsat.engine.ir.ops import Format
from nirsat.engine.language.declarations import (
    Context,
    Declarations,
    Helper,
    helper_of,
)
from nirsat.engine.language.declare_operations import signature
from nirsat.engine.language.syntax import Syntax, literal
from nirsat.engine.support.errors import NirsatError, unknown

# The members that each kind of format needs, beside step and null.
_BUILDS = ("add", "pointer")
FORMAT_KINDS = {
    "flat": ("address", *_BUILDS),
    "based": ("base", "offset", "size", *_BUILDS),
    "bounded": ("base", "offset", "size", *_BUILDS),
    "indexed": ("index", "offset", *_BUILDS),
    "offset": ("offset", *_BUILDS),
    "tagged": ("address", "offset", "holds", *_BUILDS),
    "opaque": (),
}
MEMBER_PARAMETERS = {
    **dict.fromkeys(("address", "base", "offset", "size", "index"), ("p",)),
    "holds": ("p", "mode"),
    "add": ("p", "bytes"),
    "pointer": ("mode", "base", "offset", "size"),
}


def declare_format(item: Syntax, context: Context, into: Declarations) -> None:
    name_node, kind_node, shape_node, *definitions = item.parts
    name, kind = context.text(name_node), context.text(kind_node)
    if name in into.formats:
        raise NirsatError(f"the format '{name}' is already defined", context.place(name_node))
    if kind not in FORMAT_KINDS:
        raise unknown("kind of format", kind, FORMAT_KINDS, context.place(kind_node))
    shape = signature(shape_node, context, 1)
    if not isinstance(shape.bits, int) or not isinstance(shape.components, int) or shape.bits < 32:
        raise NirsatError("a pointer's shape is 32 or 64 bits, as in 64 or 32x2", context.place(shape_node))
    members = _members(kind, definitions, item, context)
    step, null = (_number(members.pop(member).body, context) for member in ("step", "null"))
    if step not in (32, 64):
        raise NirsatError("step is 32 or 64", context.place(item))
    into.formats[name] = Format(name, kind, shape.bits, shape.components, step, null % (1 << shape.bits))
    into.members[name] = members
    into.format_places[name] = context.place(item)


def _members(kind: str, definitions: list[Syntax], item: Syntax, context: Context) -> dict[str, Helper]:
    """Of a format, which must have just those that its kind needs."""
    needed = ("step", "null", *FORMAT_KINDS[kind])
    members = {}
    for definition in definitions:
        member, helper = definition.parts[0].text, helper_of(definition, context)
        if member not in needed:
            raise unknown(f"member of a format of kind {kind}:", member, needed, context.place(definition))
        parameters = MEMBER_PARAMETERS.get(member, ())
        if len(helper.parameters or ()) != len(parameters):
            raise NirsatError(f"{member} takes ({', '.join(parameters)})", context.place(definition))
        members[member] = helper
    if missing := [member for member in needed if member not in members]:
        raise NirsatError(f"a format of kind {kind} also needs {', '.join(missing)}", context.place(item))
    return members


def _number(node: Syntax, context: Context) -> int:
    if node.kind == "prefix" and node.parts[0].text == "-":
        return -_number(node.parts[1], context)
    if node.kind != "number":
        raise NirsatError("expected a number", context.place(node))
    return int(literal(node))
