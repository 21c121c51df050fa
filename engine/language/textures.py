"""The operands of a texture operation. A term has them all, with a stand-in for each that the instruction lacks."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Many

from nirsat.engine.ir.ops import AS_OPERAND, NO_OPERAND, Op
from nirsat.engine.ir.textures import operand_widths
from nirsat.engine.language.state import State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Node, Shape, Term, Var
from nirsat.engine.language.values import Value, as_value, is_deref, shape_of
from nirsat.engine.support.errors import NirsatError, Place

NONE = "none"  # as an operand: there is none
ABSENT = Node(NO_OPERAND, (), (), Shape(1, 1))  # no real operand has one bit


def is_none(node: Syntax) -> bool:
    return node.kind == "name" and node.text == NONE


def not_by_name(op: Op, place: Place) -> NirsatError:
    example = "coord" if "coord" in op.optional else next(iter(op.optional))
    return NirsatError(f"the operands of {op.name} go by name, as in {op.name}({example}=x, ...)", place)


def made(op: Op, name: str, value: Value, state: State, place: Place) -> Term:
    """An operand that a result writes out."""
    return _fitted(op, name, value if is_deref(value) else as_value(value, state, place), state, place)


def matched(op: Op, name: str, term: Term, state: State, place: Place) -> Term:
    """One that a pattern writes out. Without the guard, a name would match the stand-in too."""
    operand = _fitted(op, name, term, state, place)
    state.require(arith("!=", state.resolve(shape_of(operand).bits), 1), place)
    return operand


def _fitted(op: Op, name: str, term: Term, state: State, place: Place) -> Term:
    declared, what, shape = op.optional[name], f"the {name} of {op.name}", term.shape
    if declared.is_deref != (shape is None):
        raise NirsatError(f"{what} must be a {'deref' if shape else 'value'}", place)
    if shape is None:
        return Node(AS_OPERAND, (term,), (), Shape(32, 1))
    state.restrict(shape.bits, operand_widths(op, name), f"the width of {what}", place)
    if isinstance(declared.components, int):
        state.unify(shape.components, declared.components, f"the component count of {what}", place)
    return term


def carried(op: Op, name: str, state: State) -> Var:
    """What `...` takes of an operand, which may be there or not."""
    is_scalar = op.optional[name].is_deref or op.optional[name].components == 1
    return Var(
        state.name(name),
        Shape(state.width((1, *operand_widths(op, name))), 1 if is_scalar else state.count()),
    )


def is_carried(term: Term) -> bool:
    """Of a texture operation's operand in a pattern: whether it has no name of its own."""
    return isinstance(term, Var) and "." in term.name and not term.name.startswith("_.")


def operands_of(op: Op, given: Mapping[str, Term]) -> Many[Term]:
    return [given.get(name, ABSENT) for name in op.optional]
