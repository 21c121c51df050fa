"""Expands the meanings of operations and the members of formats, for the interpreter and the prover."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Many

from nirsat.engine.ir.ops import Effect, Op
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.builder import Shapes
from nirsat.engine.language.calls import call_member
from nirsat.engine.language.choices import EveryCase
from nirsat.engine.language.declarations import Declarations
from nirsat.engine.language.declare_formats import MEMBER_PARAMETERS
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.questions import under_all_answers
from nirsat.engine.language.state import Answers, Clash, Question, State, parameter_answers
from nirsat.engine.language.statics import unknowns
from nirsat.engine.language.terms import Loop, Sequence, Shape, Static, Sym, Term, Var, loops_in, nodes_in
from nirsat.engine.language.values import Scope, Value, shape_of
from nirsat.engine.support.errors import NirsatError, Place


def meaning_at(
    op: Op,
    shapes: Many[Shape | None],
    indices: Mapping[str, Static],
    declarations: Declarations,
    answers: Answers,
) -> Sequence:
    """`shapes` are the operands', then the result's. A test on an index that is no plain number raises `Question`."""
    try:
        return _expanded(op, shapes, indices, declarations, State(answers))
    except Question as question:
        if question.choices == (1, 0) and all(
            part in indices.values() for part in unknowns(question.subject)
        ):
            raise
        raise NirsatError(
            "a meaning may only depend on its shapes and on parameters", question.place
        ) from None


def any_meaning(op: Op, declarations: Declarations, answers: Answers) -> Sequence:
    """The meaning under the first answers to its questions that it allows."""
    try:
        return _expanded(op, [None] * (len(op.operands) + 1), op.indices, declarations, State(answers))
    except Question as question:
        choices = list(EveryCase(declarations)(question.subject, question.choices) or ())
        if not choices:
            raise NirsatError("this must be known when the meaning is expanded", question.place) from None
        for answer in choices[:-1]:
            with contextlib.suppress(Clash):
                return any_meaning(op, declarations, {**answers, question.subject: answer})
        return any_meaning(op, declarations, {**answers, question.subject: choices[-1]})


def every_meaning(op: Op, declarations: Declarations) -> Iterator[Sequence]:
    """The meaning in each of its cases, for any indices. A parameter that lists no values has the one in force."""
    indices = {name: Sym(name) for name in op.indices}
    fixed = {
        name: value
        for name, value in declarations.settings.items()
        if not declarations.parameters[name].options
    }

    def under(answers: Answers) -> Sequence:
        return _expanded(op, [None] * (len(op.operands) + 1), indices, declarations, State(answers))

    return under_all_answers(under, parameter_answers(fixed), EveryCase(declarations), op.place)


def _expanded(
    op: Op, given: Many[Shape | None], indices: Mapping[str, Static], declarations: Declarations, state: State
) -> Sequence:
    helper = declarations.meanings[op.name]
    shapes, place = Shapes(op, state), helper.place
    shapes.fit(given, place)
    own = {name: indices.get(name, default) for name, default in op.indices.items()}
    operands = [Var(operand.name, shape) for operand, shape in zip(op.operands, shapes.operands, strict=True)]
    expander = Expander(declarations, state)
    expander.matched += operands
    scope = Scope(helper.context, shapes.names(operands, own))
    sequence = expander.sequence(helper.body, scope, wants_result=shapes.result is not None)
    if shapes.result:
        if sequence.result is None:
            raise NirsatError(f"{op.name} has a result, and its meaning gives none", place)
        state.unify_shapes(shape_of(sequence.result), shapes.result, "the meaning", place)
    if sequence.steps and op.kind is Kind.ALU:
        raise NirsatError("an alu operation cannot branch or touch memory", place)
    if texture := next((node.op for node in nodes_in(sequence) if declarations.ops[node.op].optional), None):
        raise NirsatError(f"a meaning cannot use the texture operation {texture}", place)
    for loop in loops_in(sequence):
        _require_plain_loop(loop, op, declarations, place)
    return state.settle().sequence(sequence)


def _require_plain_loop(loop: Loop, op: Op, declarations: Declarations, place: Place) -> None:
    if loop.form != "counted" or op.effect not in (Effect.READS, Effect.WRITES):
        raise NirsatError(
            "a meaning's loop must be a counted one, in an operation that keeps its place", place
        )
    for node in nodes_in(loop.tail):
        if node.op != "barrier" and declarations.ops[node.op].summary.convergent:
            raise NirsatError(
                f"a meaning's loop cannot hold {node.op}, which depends on other invocations", place
            )


def member_of(
    format_: str, member: str, mode: int, declarations: Declarations, settings: Mapping[str, int | str]
) -> Term:
    state = State(parameter_answers(settings))
    arguments: list[Value] = [
        mode if name == "mode" else Var(name, state.shape()) for name in MEMBER_PARAMETERS[member]
    ]
    expander, place = Expander(declarations, state), declarations.members[format_][member].place
    try:
        term = call_member(expander, format_, member, arguments, place)
    except Question as question:
        raise NirsatError("a format may only depend on the mode and on parameters", question.place) from None
    if expander.builder.steps:
        raise NirsatError("a format's member must be a pure value", place)
    return state.settle().term(term)
