"""`x.name`: the attributes of values, derefs, types, variables, formats and the shader."""

from __future__ import annotations

from nirsat.engine.language import vocabulary
from nirsat.engine.language.declarations import Declarations
from nirsat.engine.language.state import Clash, State
from nirsat.engine.language.terms import Const, Node, Query, Static, Term, Var, before_steps
from nirsat.engine.language.values import Bundle, Handle, Value, describe, is_name
from nirsat.engine.support.errors import NirsatError, Place, unknown

_FORMAT_ATTRIBUTES = ("name", "kind", "bits", "components", "step", "null")


def attribute(subject: Value, name: str, state: State, declarations: Declarations, place: Place) -> Value:
    is_statement = isinstance(subject, Node) and subject.turn and name not in ("bits", "components")
    if isinstance(subject, Bundle) or (isinstance(subject, Node) and is_statement):
        return _index(dict(subject.indices), name, declarations, place)
    if isinstance(subject, Var | Node | Const):
        if subject.shape is None:
            return _of_deref(subject, name, state, place)
        if name not in ("bits", "components"):
            raise unknown("attribute of a value:", name, ["bits", "components", *"xyzw"], place)
        return state.resolve(subject.shape.bits if name == "bits" else subject.shape.components)
    if not isinstance(subject, Handle) or is_name(subject):
        raise NirsatError(f"{describe(subject)} has no attributes", place)
    if subject.sort == "format":
        if name not in _FORMAT_ATTRIBUTES:
            raise unknown("attribute of a format:", name, _FORMAT_ATTRIBUTES, place)
        if subject.static == "none":
            if name in ("name", "kind"):
                return "none"
            raise Clash("this deref's modes have no address format", place)
        found: Static = getattr(declarations.formats[str(subject.static)], name)
        return found
    if subject.sort == "shader" and name in ("stage", "images"):
        return state.concrete(Query(name, ()), place)
    table = vocabulary.TABLES[subject.sort]
    if name not in table:
        raise unknown(f"attribute of a {subject.sort}:", name, table, place)
    arguments = () if subject.sort == "shader" else (subject.static,)
    return typed(table[name].sort, Query(f"{subject.sort}.{name}", arguments))


def _index(indices: dict[str, Static], name: str, declarations: Declarations, place: Place) -> Static:
    """One that the operation lacks is 0, so that one rule serves a family of operations."""
    if name not in indices and not any(name in op.indices for op in declarations.ops.values()):
        raise unknown("index", name, indices, place)
    return indices.get(name, 0)


def typed(sort: str, static: Static) -> Value:
    return static if sort == "number" else Handle(sort, static)


def _of_deref(deref: Term, name: str, state: State, place: Place) -> Value:
    if name in ("modes", "format"):
        modes = state.concrete(Query("deref.modes", (before_steps(deref),)), place)
        return (
            modes if name == "modes" else Handle("format", state.concrete(Query("format", (modes,)), place))
        )
    if name not in vocabulary.DEREF:
        raise unknown("attribute of a deref:", name, [*vocabulary.DEREF, "format"], place)
    return typed(vocabulary.DEREF[name], Query(f"deref.{name}", (deref,)))
