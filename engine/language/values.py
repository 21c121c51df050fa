"""What an expression of the rule language can stand for, beside statics and terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

from nirsat.engine.ir.floats import encoder
from nirsat.engine.ir.ops import widths_of
from nirsat.engine.language.components import counts_in
from nirsat.engine.language.declarations import Context
from nirsat.engine.language.state import State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Arith, Const, Node, Query, Shape, Static, Sym, Term, Var
from nirsat.engine.support.errors import NirsatError, Place


@dataclass(frozen=True, slots=True)
class Handle:
    """A static that is no number: a type, a variable, a format, the shader, or a name that the program decides."""

    sort: str
    static: Static


@dataclass(frozen=True, slots=True)
class Bundle:
    """Arguments that travel together. The callee takes those indices and named operands that it has."""

    operands: tuple[Term, ...]
    indices: Mapping[str, Static]
    carried: bool = False  # it is `...`, so explicit arguments win
    named: Mapping[str, Term] = field(default_factory=dict)  # a texture operation's operands


@dataclass(frozen=True, slots=True)
class Real:
    """A float literal. Its bits depend on the width at which it stands."""

    value: float

    def bits(self, width: Static) -> Static:
        half, single, double = (encoder(bits)(self.value) for bits in (16, 32, 64))
        return arith("if", arith("==", width, 16), half, arith("if", arith("==", width, 32), single, double))

    def constant(self, state: State) -> Const:
        shape = Shape(state.width(widths_of("F")), state.count())
        return Const(self.bits(shape.bits), shape)


Value: TypeAlias = Static | Term | Real | Handle | Bundle | Shape | None


@dataclass(slots=True)
class Scope:
    context: Context
    names: dict[str, Value] = field(default_factory=dict)

    def inner(self) -> Scope:
        return Scope(self.context, dict(self.names))

    def place(self, node: Syntax) -> Place:
        return self.context.place(node)


def describe(value: Value) -> str:
    if isinstance(value, Var | Node):
        return "a value of the program" if value.shape else "a deref"
    if isinstance(value, Handle):
        return f"a {value.sort}"
    kinds = {
        Real: "a float",
        Bundle: "a list of arguments",
        Shape: "a shape",
        str: "a name",
        type(None): "nothing",
    }
    return kinds.get(type(value), "a number")


def is_deref(value: Value) -> TypeGuard[Var | Node]:
    return isinstance(value, Var | Node) and value.shape is None


def is_name(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Handle) and value.sort == "name")


def as_static(value: Value, place: Place) -> Static:
    if isinstance(value, int | str | Sym | Arith | Query):
        return value
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Handle) and value.sort != "shader":
        return value.static
    message = f"expected a number known while rewriting, found {describe(value)}"
    if isinstance(value, Var | Node):
        message += "; match a constant with #name, or use an operation such as iadd"
    raise NirsatError(message, place)


def as_number(value: Value, place: Place) -> Static:
    if isinstance(value, str | Handle):
        raise NirsatError(f"expected a number, found {describe(value)}", place)
    return as_static(value, place)


def as_value(value: Value, state: State, place: Place) -> Term:
    """A number takes its shape from where it stands; failing that, from where it was matched."""
    if isinstance(value, Var | Node) and value.shape:
        return value
    if isinstance(value, Real):  # a bare Const would take a new shape wherever it stands, and keep these bits
        literal = value.constant(state)
        return Node("mov", (literal,), (), literal.shape)
    if not isinstance(value, int | Sym | Arith | Query | Const):
        hint = "; addr(d) is its pointer" if isinstance(value, Var | Node) else ""
        raise NirsatError(f"expected a value, found {describe(value)}{hint}", place)
    shape = state.shape()
    if isinstance(value, Const):
        state.fallbacks += [(shape.bits, value.shape.bits), (shape.components, value.shape.components)]
    number = as_static(value, place)
    for count in counts_in(number) if state.has_components else ():
        state.unify(shape.components, count, "the component count of these constants", place)
    return Const(number, shape)


def shape_of(term: Term) -> Shape:
    assert term.shape is not None
    return term.shape
