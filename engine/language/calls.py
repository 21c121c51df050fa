"""Expands `name(arguments)`: an operation, a helper, a built-in function, or a member of a format or type."""

from __future__ import annotations

from collections.abc import Sequence as Many
from typing import Protocol

from nirsat.engine.ir.ops import Op
from nirsat.engine.language import textures, vocabulary
from nirsat.engine.language.attributes import typed
from nirsat.engine.language.builder import Builder, Shapes, check_float_operand
from nirsat.engine.language.declarations import Declarations, Helper
from nirsat.engine.language.state import Clash, State
from nirsat.engine.language.statics import arith
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Const, Node, Query, Shape, Static, Term, is_term
from nirsat.engine.language.unsized import UNSIZED, sized
from nirsat.engine.language.values import (
    Bundle,
    Handle,
    Scope,
    Value,
    as_number,
    as_static,
    describe,
    is_deref,
    is_name,
    shape_of,
)
from nirsat.engine.support.errors import NirsatError, Place, unknown

# The built-in functions, and how many arguments each takes.
FUNCTIONS = {
    "min": 2,
    "max": 2,
    "bit_length": 1,
    "ones": 1,
    "u2u": 2,
    "i2i": 2,
    "exists": 1,
    "used": 1,
    "meaning": 1,
}
_MEMBER_RESULTS = {"base": Shape(64, 1), "offset": Shape(32, 1), "size": Shape(32, 1), "holds": Shape(1, 1)}


class Expanding(Protocol):
    """What a call needs of the `Expander` that met it."""

    declarations: Declarations
    state: State
    builder: Builder
    wanted: list[Term]
    used: tuple[Term, Static] | None

    def expand(self, node: Syntax, scope: Scope) -> Value: ...

    def callee(self, node: Syntax, scope: Scope) -> str: ...

    def check_matched(self, term: Term, place: Place) -> None: ...


def expand_call(expander: Expanding, node: Syntax, scope: Scope) -> Value:
    target, arguments, place = node.parts[0], node.parts[1].parts, scope.place(node)
    declarations = expander.declarations
    if target.kind == "attribute":
        return _call_method(expander, target, _positional(expander, arguments, scope), scope)
    name = expander.callee(target, scope)
    if helper := declarations.helper(name, scope.context):
        return _call_helper(expander, name, helper, _positional(expander, arguments, scope), place)
    if name in declarations.ops and not (name in FUNCTIONS and scope.context.source.shipped):
        op = declarations.ops[name]
        return (_call_texture if op.optional else _call_op)(expander, op, arguments, scope, place)
    if name in UNSIZED and len(arguments) != FUNCTIONS.get(name):
        op = declarations.ops[sized(name, expander.state, place)]
        return _call_op(expander, op, arguments, scope, place)
    if name in FUNCTIONS or name in vocabulary.ANALYSES:
        return _call_function(expander, name, _positional(expander, arguments, scope), place)
    known = [*declarations.ops, *declarations.helpers, *FUNCTIONS, *vocabulary.ANALYSES]
    raise unknown("operation or helper", name, known, place)


def _positional(expander: Expanding, arguments: Many[Syntax], scope: Scope) -> list[Value]:
    if named := [argument for argument in arguments if argument.kind == "named"]:
        raise NirsatError("only operations take named arguments", scope.place(named[0]))
    return [expander.expand(argument, scope) for argument in arguments]


def _call_op(expander: Expanding, op: Op, arguments: Many[Syntax], scope: Scope, place: Place) -> Value:
    names = [operand.name for operand in op.operands]
    positional: list[tuple[Value, Place]] = []
    by_name: dict[int, tuple[Value, Place]] = {}
    carried: dict[str, Static] = {}
    indices: dict[str, Static] = {}
    for argument in arguments:
        here = scope.place(argument)
        if argument.kind == "named":
            name, written = argument.parts[0].text, argument.parts[1]
            value = expander.expand(written, scope)
            if name in names:
                check_float_operand(op, names.index(name), written, scope.place(written))
                by_name[names.index(name)] = value, here
            elif name in op.indices:
                indices[name] = _index(op, name, value, here)
            else:
                raise unknown(f"index of {op.name}:", name, [*op.indices, *names], here)
        elif isinstance(value := expander.expand(argument, scope), Bundle):
            positional += [(operand, here) for operand in value.operands]
            kept = {name: index for name, index in value.indices.items() if name in op.indices}
            (carried if value.carried else indices).update(kept)
        else:
            check_float_operand(op, len(positional), argument, here)
            positional.append((value, here))
    for position in sorted(by_name):
        positional.insert(position, by_name[position])
    places = [here for _, here in positional] + [place]
    return expander.builder.apply(op, [value for value, _ in positional], carried | indices, places)


def _call_texture(expander: Expanding, op: Op, arguments: Many[Syntax], scope: Scope, place: Place) -> Value:
    """What is written out wins over what `...` carries."""
    operands: dict[str, Term] = {}
    indices: dict[str, Static] = {}
    for argument in arguments:
        here = scope.place(argument)
        if argument.kind != "named":
            if not isinstance(bundle := expander.expand(argument, scope), Bundle) or bundle.operands:
                raise textures.not_by_name(op, here)
            kept = {name: index for name, index in bundle.indices.items() if name in op.indices}
            operands, indices = (
                {**bundle.named, **operands},
                kept | indices if bundle.carried else indices | kept,
            )
            continue
        name, written = argument.parts[0].text, argument.parts[1]
        if name in op.indices:
            indices[name] = _index(op, name, expander.expand(written, scope), here)
        elif name not in op.optional:
            raise unknown(f"operand or index of {op.name}:", name, [*op.indices, *op.optional], here)
        elif textures.is_none(written):
            operands[name] = textures.ABSENT
        else:
            check_float_operand(op, [*op.optional].index(name), written, scope.place(written))
            operands[name] = textures.made(op, name, expander.expand(written, scope), expander.state, here)
    return expander.builder.apply(
        op, textures.operands_of(op, operands), indices, [place] * (len(op.operands) + 1)
    )


def _index(op: Op, name: str, value: Value, place: Place) -> Static:
    # A declaration need not say that an index holds names, so names and numbers pass for each other.
    sort = value.sort if isinstance(value, Handle) and not is_name(value) else "number"
    if sort != (name if name in vocabulary.HANDLE_INDICES else "number"):
        raise NirsatError(f"the index {name} of {op.name} cannot be {describe(value)}", place)
    return as_static(value, place)


def _call_helper(
    expander: Expanding, name: str, helper: Helper, arguments: list[Value], place: Place
) -> Value:
    parameters = helper.parameters or ()
    if len(arguments) != len(parameters):
        raise NirsatError(f"{name} takes ({', '.join(parameters)})", place)
    scope = Scope(helper.context, dict(zip(parameters, arguments, strict=True)))
    try:
        return expander.expand(helper.body, scope)
    except NirsatError as error:
        if error.place is None or error.place.source is place.source:
            raise
        # The mistake is more likely the caller's than that of a helper in another file.
        raise type(error)(f"in {name}: {error.message}", place) from None


def _call_function(expander: Expanding, name: str, arguments: list[Value], place: Place) -> Value:
    """One of FUNCTIONS, or an analysis."""
    state, count = expander.state, FUNCTIONS.get(name, 1)
    if len(arguments) != count:
        raise NirsatError(f"{name} takes {count} argument{'s' * (count > 1)}", place)
    subject = arguments[0]
    if name in vocabulary.ANALYSES:
        wanted = vocabulary.ANALYSES[name].subject
        if not is_term(subject) or is_deref(subject) != (wanted == "deref"):
            raise NirsatError(f"{name} is known of a {wanted}, but this is {describe(subject)}", place)
        expander.check_matched(subject, place)
        return Query(name, (subject,))
    if name == "exists":
        if not isinstance(subject, Node) or subject.shape is None:
            raise NirsatError("exists takes a pure operation, as in exists(iadd(a, b))", place)
        expander.wanted.append(subject)
        return 1
    if name == "used":
        if expander.used is None or subject is not expander.used[0]:
            raise NirsatError(
                "used is known of the pattern's root, and must be asked in the rule itself", place
            )
        return expander.used[1]
    if name == "meaning":
        return _unfold(expander, subject, place)
    if name in ("u2u", "i2i"):
        bits = state.concrete(as_number(arguments[1], place), place)
        return expander.builder.convert(name, subject, bits, place)
    return arith(name, *(state.resolve(as_number(argument, place)) for argument in arguments))


def _unfold(expander: Expanding, subject: Value, place: Place) -> Value:
    declarations, state = expander.declarations, expander.state
    if not isinstance(subject, Node) or subject.op not in declarations.meanings or subject.shape is None:
        raise NirsatError(
            "meaning takes a pure operation that is declared with one, as in meaning(amul(a, b))", place
        )
    op = declarations.ops[subject.op]
    for position in op.float_sources:  # with a rule for each width, float constants are plain numbers
        state.concrete(shape_of(subject.operands[position]).bits, place)
    shapes = Shapes(op, state)
    shapes.fit([*(operand.shape for operand in subject.operands), subject.shape], place)
    # A bare Const would take a new shape wherever it stands.
    operands = [Node("mov", (x,), (), x.shape) if isinstance(x, Const) else x for x in subject.operands]
    meaning = declarations.meanings[op.name]
    result = expander.expand(
        meaning.body, Scope(meaning.context, shapes.names(operands, dict(subject.indices)))
    )
    return expander.builder.shaped(result, subject.shape, "the meaning", place)


def _call_method(expander: Expanding, target: Syntax, arguments: list[Value], scope: Scope) -> Value:
    subject = expander.expand(target.parts[0], scope)
    name, place = target.parts[1].text, scope.place(target.parts[1])
    if isinstance(subject, Handle) and subject.sort == "format":
        return call_member(expander, str(subject.static), name, arguments, place)
    if not isinstance(subject, Handle) or subject.sort != "type":
        raise NirsatError(f"{describe(subject)} has nothing to call", place)
    if name not in vocabulary.FIELD:
        raise unknown("function of a type:", name, vocabulary.FIELD, place)
    if len(arguments) != 1:
        raise NirsatError(f"{name} takes a field's number", place)
    query = Query(f"field.{name}", (subject.static, as_number(arguments[0], place)))
    return typed(vocabulary.FIELD[name].sort, query)


def call_member(expander: Expanding, format_: str, member: str, arguments: list[Value], place: Place) -> Term:
    """A format's member, with its arguments and its result at the shapes that the format gives them."""
    declarations, builder = expander.declarations, expander.builder
    helper = declarations.members.get(format_, {}).get(member)
    if helper is None:
        known = {name for members in declarations.members.values() for name in members}
        if member not in known:
            raise unknown("member of a format:", member, known, place)
        raise Clash(f"the format {format_} has no {member}", place)
    declared = declarations.formats[format_]
    pointer, step = Shape(declared.bits, declared.components), Shape(declared.step, 1)
    takes: dict[str, list[Shape | None]] = {
        "add": [pointer, step],
        "pointer": [None, Shape(64, 1), step, Shape(32, 1)],
    }
    for position, shape in enumerate(takes.get(member, [pointer])[: len(arguments)]):
        if shape:
            arguments[position] = builder.shaped(
                arguments[position], shape, f"argument {position + 1}", place
            )
    result = _call_helper(expander, member, helper, arguments, place)
    gives = pointer if member in ("add", "pointer") else _MEMBER_RESULTS.get(member) or expander.state.shape()
    return builder.shaped(result, gives, f"{format_}'s {member}", helper.place)
