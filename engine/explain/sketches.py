"""The terms of an `example` as tiny programs, and such programs as terms again."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.explain.wording import constant_text, number_text
from nirsat.engine.ir.cfg import first_block, last_block, phi_after
from nirsat.engine.ir.loops import OpenLoop
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Block, Body, Function, If, Instr, Kind, Program
from nirsat.engine.language.declarations import Example
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.instructions import instr_of
from nirsat.engine.language.library import Library
from nirsat.engine.language.state import Question, State, parameter_answers
from nirsat.engine.language.syntax import variables_in
from nirsat.engine.language.terms import Branch, Const, Loop, Node, Sequence, Static, Term, Var, known_shape
from nirsat.engine.language.values import Scope, shape_of
from nirsat.engine.support.errors import NirsatError, Place

# No table can declare these names, so rules leave them alone.
_INPUT, _OUTPUT = "an input", "the output"


def sketch(example: Example, library: Library) -> tuple[Program, Program]:
    """Its two sides, which are the same if it `stays`. A value whose shape is open is 32x1."""
    answers = parameter_answers(library.settings)
    while True:
        try:
            inputs, sides = _expanded(example, library, State(answers))
        except Question as question:
            if not question.choices:
                raise NirsatError(
                    "this is only known in a program; give the example a file", question.place
                ) from None
            answers[question.subject] = next(
                (n for n in (32, 1) if n in question.choices), question.choices[0]
            )
        else:
            first, second = (_Builder(library.ops, example.place).program(inputs, side) for side in sides)
            return first, second


def _expanded(example: Example, library: Library, state: State) -> tuple[list[Var], list[Sequence]]:
    expander, scope = Expander(library.declarations, state), Scope(example.context)
    names = [name for name in variables_in(example.given) if not expander.is_defined(name, scope)]
    inputs = [Var(name, state.shape()) for name in names]
    scope.names.update(zip(names, inputs, strict=True))
    given = expander.sequence(example.given, scope)
    wanted = (
        given if example.stays else expander.sequence(example.result, scope, wants_result=bool(given.result))
    )
    if given.result and wanted.result:
        state.unify_shapes(
            shape_of(wanted.result), shape_of(given.result), "the right side", scope.place(example.result)
        )
    settled = state.settle()
    return [*map(settled.var, inputs)], [settled.sequence(given), settled.sequence(wanted)]


class _Builder:
    def __init__(self, ops: OpTable, place: Place) -> None:
        self.ops, self.place = ops, place
        self.values: dict[Term, Instr] = {}

    def program(self, inputs: list[Var], sequence: Sequence) -> Program:
        body: Body = [Block()]
        for var in inputs:
            self._require_known(var)
            self.values[var] = Instr(Kind.INTRINSIC, _INPUT, [], *known_shape(var.shape), note=var.name)
            last_block(body).instrs.append(self.values[var])
        if result := self._sequence(sequence, body):
            last_block(body).instrs.append(Instr(Kind.INTRINSIC, _OUTPUT, [result]))
        return Program(
            "COMPUTE", self.place.source, functions=[Function("main", body, attributes=("entrypoint",))]
        )

    def _sequence(self, sequence: Sequence, body: Body) -> Instr | None:
        for step in sequence.steps:
            if isinstance(step.action, Branch):
                branch = If(self._term(step.action.condition), [Block()], [Block()])
                a = self._sequence(step.action.then, branch.then)
                b = self._sequence(step.action.otherwise, branch.otherwise)
                body += [branch, Block()]
                made = phi_after(branch, a, b) if a and b else None
            elif isinstance(step.action, Loop):
                made = None
                self._loop(step.action, body)
            else:
                made = self._instr(step.action)
            if made:
                last_block(body).instrs.append(made)
                if step.result:
                    self.values[step.result] = made
        return self._term(sequence.result) if sequence.result else None

    def _loop(self, loop: Loop, body: Body) -> None:
        made = OpenLoop()
        self._sequence(loop.setup, body)
        for each in loop.carried:
            self.values[each.var] = made.carry(self._term(each.start))
        done = self._sequence(loop.head, made.body)
        assert done is not None
        made.leave_if(done)
        self._sequence(loop.tail, made.body)
        made.close([self._term(each.following) for each in loop.carried], body)

    def _term(self, term: Term) -> Instr:
        if term not in self.values:
            assert not isinstance(term, Var)
            self.values[term] = self._instr(term)
        return self.values[term]

    def _instr(self, term: Const | Node) -> Instr:
        self._require_known(term, [term.value] if isinstance(term, Const) else dict(term.indices).values())
        instr = instr_of(term, self.ops, self._term)
        if instr.kind is Kind.DEREF:
            raise NirsatError("derefs need a program; give the example a file", self.place)
        return instr

    def _require_known(self, term: Term, numbers: Iterable[Static] = ()) -> None:
        sizes = (term.shape.bits, term.shape.components) if term.shape else ()
        if not all(isinstance(static, int | str) for static in (*sizes, *numbers)):
            raise NirsatError("part of this is only known in a program; give the example a file", self.place)


def sketch_text(program: Program, ops: OpTable) -> str:
    """Equal programs give equal text, whatever the order of their commutative operands."""
    names: dict[Instr, str] = {}

    def value(instr: Instr) -> str:
        if instr in names:
            return names[instr]
        operands = [*map(value, instr.srcs)]
        if instr.kind is Kind.CONST:
            return constant_text(instr.values[0], instr.bits)
        if instr.op == "swizzle":
            return f"{operands[0]}[{instr.values[0]}]"
        op = ops.get(instr.op)
        if instr.names:
            operands = [f"{name}={text}" for name, text in zip(instr.names, operands, strict=True)]
        if op and op.commutative:
            operands[:2] = sorted(operands[:2], key=lambda text: (not text[0].isalpha(), text))
        for name, default in op.indices.items() if op else ():
            if (index := instr.indices.get(name, default)) != default:
                operands.append(f"{name}={number_text(index, name)}")
        return f"{instr.op}({', '.join(operands)})"

    def looped(body: Body) -> str:
        carried = [instr for instr in first_block(body).instrs if instr.kind is Kind.PHI]
        starts = [value(phi.srcs[0]) for phi in carried]
        for phi in carried:
            names[phi] = f"t{len(names)}"
        trip = statements(body)
        heading = "".join(
            f" {names[phi]} = {x}, then {value(phi.srcs[1])};" for phi, x in zip(carried, starts, strict=True)
        )
        return f"loop{heading} {{ {trip} }}"

    def statements(body: Body) -> str:
        lines = []
        for node in body:
            if isinstance(node, If):
                condition = value(node.condition)
                then, otherwise = statements(node.then), statements(node.otherwise)
                lines.append(f"if {condition} {{ {then} }} else {{ {otherwise} }}")
            elif not isinstance(node, Block):
                lines.append(looped(node.body))
            for instr in node.instrs if isinstance(node, Block) else ():
                if instr.op == _INPUT:
                    names[instr] = instr.note
                elif instr.op == _OUTPUT:
                    lines.append(value(instr.srcs[0]))
                elif instr.kind is Kind.JUMP:
                    lines.append(instr.op)
                elif instr in names:  # a loop carries it
                    continue
                elif instr.bits:
                    text, name = value(instr), f"t{len(names)}"
                    lines.append(f"let {name} = {text}: {instr.bits}x{instr.components}")
                    names[instr] = name
                else:
                    lines.append(value(instr))
        return "; ".join(lines)

    return statements(program.entry.body or []) or "{}"
