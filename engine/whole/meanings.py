"""Runs one instruction on formulas, through the declared meanings down to the built-in operations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from nirsat.engine.interpreter.code import meaning_of
from nirsat.engine.interpreter.machine import Width
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import OPEN_UNLESS
from nirsat.engine.ir.program import Index, Instr, Kind
from nirsat.engine.ir.types import Type
from nirsat.engine.language import terms
from nirsat.engine.language.vocabulary import VARIABLE
from nirsat.engine.prove.case import Case, Vector, vector_of
from nirsat.engine.prove.pointers import Codec
from nirsat.engine.whole import derefs, resources
from nirsat.engine.whole.call import Call, Operand, as_value
from nirsat.engine.whole.operations import built_in
from nirsat.engine.whole.pointers import lanes_of
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import NOTHING, Value, any_value, as_promised, computed, value_of

_STEPS_PER_LANE = 150


class Meanings:
    def __init__(self, run: Run) -> None:
        self.run, self.library = run, run.world.library
        self._members: dict[object, Vector] = {}

    def result_of(self, instr: Instr, operands: Sequence[Operand]) -> Operand:
        run, width = self.run, (instr.bits, instr.components)
        value = partial(as_value, run)
        if instr.kind is Kind.CALL:
            raise run.unmodelled("calls")
        if instr.kind is Kind.TEX:
            return resources.texture(run, instr, [run.used(value(operand)) for operand in operands])
        if instr.op == "swizzle":
            return Value(instr.bits, tuple(value(operands[0]).lanes[k] for k in instr.values))
        if instr.op == "deref_var":
            return derefs.of_variable(run, self._codec, instr)
        if instr.op == "deref_cast":
            return derefs.cast(run, self._codec, instr, operands[0])
        result = self._apply(instr.op, operands, width, instr.indices)
        if instr.kind is Kind.ALU and run.world.minds_wraps:
            result = as_promised(instr, list(map(value, operands)), value(result))
        return self._apply("fsat", [result], width, {}) if "sat" in instr.flags else result

    def _apply(
        self, name: str, given: Sequence[Operand], width: Width, stated: Mapping[str, Index]
    ) -> Operand:
        self.run.facts.spend(_STEPS_PER_LANE * (width[1] or 1))
        op = self.library.ops.get(name)
        operands = [x if op and k in op.deref_sources else as_value(self.run, x) for k, x in enumerate(given)]
        indices = {**op.indices, **stated} if op else stated
        if op and op.has_meaning:
            shapes = tuple((x.bits, len(x.lanes)) if isinstance(x, Value) else None for x in operands)
            names = {declared.name: x for declared, x in zip(op.operands, operands, strict=True)}
            return self._sequence(
                meaning_of(self.library, name, shapes, width, tuple(indices.items())), names
            )
        values = [x for x in operands if isinstance(x, Value)]
        if name == "lane":
            return Value(width[0], (values[0].lanes[int(indices["component"])],))
        return computed(name, *width, values) or built_in(
            Call(self.run, self._codec, name, operands, *width, indices)
        )

    def _sequence(self, sequence: terms.Sequence, names: Mapping[str, Operand]) -> Value:
        run, scope, done = self.run, dict(names), dict[int, Operand]()
        for step in sequence.steps:
            result: Operand
            if isinstance(branch := step.action, terms.Branch):
                (condition,) = run.used(as_value(run, self._term(branch.condition, scope, done)))
                arms = (partial(self._sequence, arm, scope) for arm in (branch.then, branch.otherwise))
                result = run.branch(condition, *arms)
            elif isinstance(step.action, terms.Node):
                result = self._term(step.action, scope, {})
            else:
                raise run.unmodelled("a loop in an operation's meaning")
            if step.result:
                scope[step.result.name] = result
        return as_value(run, self._term(sequence.result, scope, done)) if sequence.result else NOTHING

    def _term(self, term: terms.Term, scope: Mapping[str, Operand], done: dict[int, Operand]) -> Operand:
        """`done` has the nodes that have run, by identity, since terms share their parts."""
        if isinstance(term, terms.Var):
            return scope[term.name]
        bits, count = terms.known_shape(term.shape)
        if isinstance(term, terms.Const):
            return value_of(bits, [self._static(term.value, scope) & mask(bits)] * count)
        if id(term) not in done:
            operands = [self._term(operand, scope, done) for operand in term.operands]
            indices = {name: static for name, static in term.indices if isinstance(static, int | str)}
            if term.op == OPEN_UNLESS:
                done[id(term)] = self._open_unless(operands, scope)
            else:
                done[id(term)] = self._apply(term.op, operands, (bits, count), indices)
        return done[id(term)]

    def _open_unless(self, operands: Sequence[Operand], scope: Mapping[str, Operand]) -> Value:
        """What a meaning leaves open may depend on all that its operation takes."""
        holds, usual = (as_value(self.run, operand) for operand in operands)
        taken = [number for x in scope.values() if isinstance(x, Value) for number in x.numbers]
        anything = any_value(f"what {self.run.instr.op} leaves open", usual.bits, len(usual.lanes), *taken)
        return computed("bcsel", usual.bits, len(usual.lanes), [holds, usual, anything]) or NOTHING

    def _static(self, static: terms.Static, scope: Mapping[str, Operand]) -> int:
        found: object = static
        match static:
            case terms.Query(name, (terms.Query("deref.var", (terms.Var(operand, _),)),)):
                variable = getattr(scope[operand], "variable", None)
                found = variable and VARIABLE[name.removeprefix("var.")].read(self.run.program, variable)
        if not isinstance(found, int):
            raise self.run.unmodelled("this operation's meaning")
        return found

    def _codec(self, modes: int, type_: Type | None) -> Codec | None:
        """B takes its address formats from A."""
        if (name := format_name(self.run.world.a, modes, type_)) is None:
            return None
        if self.library.formats[name].kind == "opaque":
            raise self.run.unmodelled(f"pointers in the format {name}")
        return Codec(Case({}, {}), self.library.formats[name], modes, partial(self._member, name))

    def _member(self, format_: str, member: str, mode: int, given: Mapping[str, Vector]) -> Vector:
        scope = {name: value_of(vector.bits.low, lanes_of(vector)) for name, vector in given.items()}
        if (key := (format_, member, mode, *scope.values())) not in self._members:
            result = as_value(
                self.run, self._term(self.library.format_member(format_, member, mode), scope, {})
            )
            self._members[key] = vector_of(result.bits, *result.numbers)
        return self._members[key]
