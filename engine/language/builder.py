"""Builds terms from operations and their operands, and makes their shapes agree."""

from __future__ import annotations

from collections.abc import Sequence as Many

from nirsat.engine.ir.ops import COUNTS, Effect, Op, OpTable, Signature, widths_of
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.components import component
from nirsat.engine.language.state import Clash, State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Branch, Const, Node, Sequence, Shape, Static, Step, Term, Var
from nirsat.engine.language.values import Bundle, Value, as_value, describe, is_deref, shape_of
from nirsat.engine.support.errors import NirsatError, Place

LANE_NAMES = ("x", "y", "z", "w")
_WITHOUT_DEFAULT = ("var", "type", "modes", "wrmask")  # indices


class Builder:
    def __init__(self, ops: OpTable, state: State) -> None:
        self.ops, self.state = ops, state
        self.steps: list[Step] = []  # the operations that are not pure, and the branches, in order

    def apply(self, op: Op, operands: Many[Value], indices: dict[str, Static], places: Many[Place]) -> Value:
        """`places` has one entry for each operand, then the call's own."""
        if len(operands) != len(op.operands):
            names = ", ".join(operand.name for operand in op.operands)
            raise NirsatError(f"{op.name} takes ({names}), but has {len(operands)} operands here", places[-1])
        shapes = Shapes(op, self.state)
        terms = []
        for position, (value, shape) in enumerate(zip(operands, shapes.operands, strict=True)):
            what = f"operand {position + 1} of {op.name}"
            if shape:
                terms.append(self.shaped(value, shape, what, places[position]))
            elif is_deref(value):
                terms.append(value)
            else:
                raise NirsatError(f"{what} must be a deref, but is {describe(value)}", places[position])
        for name, index in indices.items() if self.state.has_components else ():
            self.state.require_one_number(index, f"the index {name}", places[-1])
        for name in _WITHOUT_DEFAULT:
            if name in op.indices and name not in indices:
                raise NirsatError(f"{op.name} needs {name}=, or '...' to carry it over", places[-1])
        node = Node(op.name, tuple(terms), tuple({**op.indices, **indices}.items()), shapes.result)
        return node if op.effect is Effect.PURE else self._step(node, node.shape)

    def apply_at(self, op: str, operands: Many[Value], place: Place) -> Value:
        """For an operation that the text only implies, so that its operands have no places of their own."""
        return self.apply(self.ops[op], operands, {}, [place] * (len(operands) + 1))

    def shaped(self, value: Value, shape: Shape, what: str, place: Place) -> Term:
        term = as_value(value, self.state, place)
        self.state.unify_shapes(shape_of(term), shape, what, place)
        return term

    def lane(self, subject: Value, lane: Static, place: Place) -> Term:
        self.state.require_one_number(lane, "a component's position", place)
        vector = subject if isinstance(subject, Const) else as_value(subject, self.state, place)
        count = self.state.resolve(shape_of(vector).components)
        inside = arith("&&", arith("<=", 0, lane), arith("<", lane, count))
        if inside == 0:
            raise Clash(f"this value has no component {lane}", place)
        self.state.require(inside, place)
        if isinstance(subject, Const):  # so that it is a number too
            return Const(component(subject.value, lane), Shape(subject.shape.bits, 1))
        if count == 1:
            return vector
        if isinstance(vector, Node) and vector.op == f"vec{count}":
            return vector.operands[int(self.state.concrete(lane, place))]
        return Node("lane", (vector,), (("component", lane),), Shape(shape_of(vector).bits, 1))

    def vector(self, lanes: list[Value], place: Place) -> Value:
        if len(lanes) == 1:
            return self.shaped(lanes[0], Shape(self.state.width(), 1), "this component", place)
        return self.apply_at(vector_op(len(lanes), place), lanes, place)

    def convert(self, family: str, value: Value, bits: int | str, place: Place) -> Value:
        """`family` is u2u or i2i."""
        if f"{family}{bits}" not in self.ops:
            raise Clash(f"there is no conversion to {bits} bits", place)
        if isinstance(value, Var | Node) and value.shape and self.state.resolve(value.shape.bits) == bits:
            return value
        return self.apply_at(f"{family}{bits}", [value], place)

    def branch(self, condition: Term, then: Sequence, otherwise: Sequence, place: Place) -> Var | None:
        if (then.result is None) != (otherwise.result is None):
            raise NirsatError("one arm of this branch gives a value and the other does not", place)
        shape = None
        if then.result and otherwise.result:
            shape = shape_of(then.result)
            self.state.unify_shapes(shape_of(otherwise.result), shape, "the second arm", place)
        return self._step(Branch(condition, then, otherwise), shape)

    def _step(self, action: Node | Branch, shape: Shape | None) -> Var | None:
        result = Var(self.state.name("result"), shape) if shape else None
        self.steps.append(Step(action, result))
        return result


class Shapes:
    """One use of an operation's signature, with fresh variables for its letters."""

    def __init__(self, op: Op, state: State) -> None:
        self.op, self.state = op, state
        self.letters: dict[str, Static] = {}
        self.operands = [self._shape(operand.shape) for operand in op.operands]
        self.result = self._shape(op.result) if op.result and op.kind is not Kind.DEREF else None

    def fit(self, given: Many[Shape | None], place: Place) -> None:
        """To the operands' shapes and then the result's, as far as they are known."""
        for wanted, found in zip([*self.operands, self.result], given, strict=True):
            if wanted and found:
                self.state.unify_shapes(found, wanted, f"an operand or the result of {self.op.name}", place)

    def names(self, operands: Many[Term], indices: dict[str, Static]) -> dict[str, Value]:
        """What the operation's meaning sees."""
        named = {declared.name: operand for declared, operand in zip(self.op.operands, operands, strict=True)}
        return {**self.letters, **indices, **named, "...": Bundle((), indices, carried=True)}

    def _shape(self, signature: Signature) -> Shape | None:
        if signature.is_deref:
            return None
        bits, count = signature.bits, signature.components
        if isinstance(bits, str) and bits not in self.letters:
            self.letters[bits] = self.state.width(widths_of(bits))
        if isinstance(count, str) and count not in self.letters:
            self.letters[count] = self.state.count()
        return Shape(*(self.letters[part] if isinstance(part, str) else part for part in (bits, count)))


def check_float_operand(op: Op, position: int, node: Syntax, place: Place) -> None:
    """`fmul(a, 2)` would multiply by the float whose bits are 2."""
    is_negative = node.kind == "prefix" and node.parts[0].text == "-"
    digits = node.parts[1] if is_negative else node
    if digits.kind != "number" or not digits.text.isdecimal():
        return
    is_zero = not is_negative and int(digits.text) == 0  # its bits are those of 0.0
    if not is_zero and position < len(op.operands) and op.declared_shapes[position].is_float:
        written = "-" * is_negative + digits.text
        raise NirsatError(f"{op.name} takes a float: write {written}.0, or its bits in hexadecimal", place)


def vector_op(count: int, place: Place) -> str:
    if count not in COUNTS:
        raise NirsatError(f"a vector cannot have {count} components", place)
    return f"vec{count}"
