"""Expands a rule's left side into a term, binding its names."""

from __future__ import annotations

from nirsat.engine.ir.ops import COUNTS, EITHER, STEPPED, Effect, Op
from nirsat.engine.language import textures
from nirsat.engine.language.attributes import typed
from nirsat.engine.language.branches import read_branch
from nirsat.engine.language.builder import LANE_NAMES, Shapes, check_float_operand, vector_op
from nirsat.engine.language.components import by_component, counts_in
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.statics import arith
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Arith, Const, Node, Shape, Static, Sym, Term, Var, is_term
from nirsat.engine.language.unsized import UNSIZED, sized
from nirsat.engine.language.values import Bundle, Real, Scope, Value, as_number, as_static, shape_of
from nirsat.engine.language.vocabulary import HANDLE_INDICES
from nirsat.engine.support.errors import NirsatError, Place, unknown

NESTABLE = (Effect.PURE, Effect.INVARIANT, Effect.REORDERABLE)


class PatternReader:
    def __init__(self, expander: Expander, scope: Scope) -> None:
        self.expander = expander
        self.state = expander.state
        self.ops = expander.declarations.ops
        self.scope = scope

    def root(self, node: Syntax) -> Term:
        return self._read(node, is_deref=False, root=True)

    def _read(self, node: Syntax, *, is_deref: bool, root: bool = False) -> Term:
        term = self._term(node, is_deref, root)
        self.expander.matched.append(term)
        return term

    def _term(self, node: Syntax, is_deref: bool, root: bool) -> Term:
        scope, place = self.scope, self.scope.place(node)
        match node.kind:
            case "annotated":
                return self._annotated(node, is_deref, root)
            case "conditional" if root:
                return read_branch(node, self._part_of_branch, scope, self.state, self.ops)
            case "conditional" if self._tests_a_value(node):
                raise NirsatError("a branch can only be a pattern's root", place)
            case "loop" | "each" | "retry" | "comprehension":
                raise NirsatError("a pattern cannot match a loop; a rule can only make one, after =>", place)
            case "alias":
                return self._alias(node, is_deref, root)
            case "constant":
                return self._constant(node.parts[0].text, place)
            case "constants":
                return self._constants(node.parts[0].text, place)
            case "name" if node.text not in scope.context.family and node.text not in ("true", "false"):
                return self._variable(node.text, is_deref, place)
            case "call" if node.parts[0].kind == "name":
                if op := self._callee(node, place):
                    return self._operation(op, node.parts[1].parts, root, place)
            case "vector":
                return self._operation(self.ops[vector_op(len(node.parts), place)], node.parts, root, place)
            case "component":
                return self._lane(self._value(node.parts[0]), self._index("component", node.parts[1]), place)
            case "attribute" if node.parts[1].text in LANE_NAMES:
                return self._lane(self._value(node.parts[0]), LANE_NAMES.index(node.parts[1].text), place)
        value = self.expander.expand(node, scope)  # anything else must compute a constant
        if isinstance(value, Real):
            return value.constant(self.state)
        self._refuse_components(value, place)
        return Const(self.state.resolve(as_number(value, place)), self.state.shape())

    def _callee(self, call: Syntax, place: Place) -> Op | None:
        name, declarations = self.expander.callee(call.parts[0], self.scope), self.expander.declarations
        is_own = name in self.ops or declarations.helper(name, self.scope.context)
        if name in UNSIZED and not is_own and len(call.parts[1].parts) == 1:
            return self.ops[sized(name, self.state, place)]
        return self.ops.get(name)

    def _part_of_branch(self, node: Syntax, may_be_statement: bool) -> Term:
        return self._read(node, is_deref=False, root=may_be_statement)

    def _tests_a_value(self, conditional: Syntax) -> bool:
        """Any other `if` inside a pattern chooses between two constants."""
        test = conditional.parts[0]
        return test.kind == "name" and not self.expander.is_defined(test.text, self.scope)

    def _annotated(self, node: Syntax, is_deref: bool, root: bool) -> Term:
        term, shape = self._read(node.parts[0], is_deref=is_deref, root=root), node.parts[1]
        if term.shape is None:
            raise NirsatError("only a value has a shape", self.scope.place(node))
        if shape.kind == "name" and not self.expander.is_defined(shape.text, self.scope):
            self.scope.names[shape.text] = term.shape.bits
        else:
            self.expander.annotate(term, shape, self.scope)
        return term

    def _alias(self, node: Syntax, is_deref: bool, root: bool) -> Term:
        name, pattern, place = node.parts[0].text, node.parts[1], self.scope.place(node)
        if pattern.text in ("8", "16", "32", "64"):  # Mesa's own rules write a width as `a@32`
            raise NirsatError(f"a width is written '{name}: {pattern.text}', and '@' names a pattern", place)
        term = self._read(pattern, is_deref=is_deref, root=root)
        if name in self.scope.names:
            raise NirsatError(f"'{name}' is already bound", place)
        self.scope.names[name] = term
        return term

    def _lane(self, vector: Term, lane: Static, place: Place) -> Term:
        self._bound_lane(lane, vector, place)
        return Node("lane", (vector,), (("component", lane),), Shape(shape_of(vector).bits, 1))

    def _bound_lane(self, lane: Static, vector: Term, place: Place) -> None:
        if isinstance(lane, Sym):
            self.state.domains.setdefault(lane, tuple(range(max(COUNTS))))
        self.state.require(arith("<", lane, self.state.resolve(shape_of(vector).components)), place)

    def _value(self, node: Syntax) -> Term:
        term = self._read(node, is_deref=False)
        if term.shape is None:
            raise NirsatError("expected a value, found a deref", self.scope.place(node))
        return term

    def _constant(self, name: str, place: Place) -> Term:
        bound = self.scope.names.setdefault(name, Const(Sym(name), self.state.shape()))
        if not isinstance(bound, Const):
            raise NirsatError(f"'{name}' is already bound to something that is not a constant", place)
        self._refuse_components(bound, place)
        return bound

    def _refuse_components(self, value: Value, place: Place) -> None:
        if isinstance(value, Const | Arith) and counts_in(as_static(value, place)):
            raise NirsatError("a pattern can name what #[...] binds only once; compare in a guard", place)

    def _constants(self, name: str, place: Place) -> Term:
        """`#[name]`. The graph has a constant whose components differ as a vector of constants."""
        if name in self.scope.names:
            raise NirsatError(f"'{name}' is already bound", place)
        state = self.state
        if state.answer(Sym(f"#[{name}] is one number"), (0, 1), place):
            return self._constant(name, place)
        state.restrict(counted := state.count(), COUNTS[1:], "the component count of a vector", place)
        count, bits = int(state.concrete(counted, place)), state.width()
        numbers = [Sym(f"{name}[{k}]") for k in range(count)]
        self.scope.names[name], state.has_components = Const(by_component(numbers), Shape(bits, count)), True
        lanes = tuple(Const(number, Shape(bits, 1)) for number in numbers)
        return Node(vector_op(count, place), lanes, (), Shape(bits, count))

    def _variable(self, name: str, is_deref: bool, place: Place) -> Term:
        if name == "_":
            return Var(self.state.name("_"), None if is_deref else self.state.shape())
        if name not in self.scope.names:
            self.scope.names[name] = Var(name, None if is_deref else self.state.shape())
        bound = self.scope.names[name]
        self._refuse_components(bound, place)
        return bound if is_term(bound) else Const(as_static(bound, place), self.state.shape())

    def _index(self, name: str, node: Syntax, default: int | str = 0) -> Static:
        if node.kind == "name" and node.text == "_":
            return Sym(self.state.name(name))
        if node.kind == "name" and not self.expander.is_defined(node.text, self.scope):
            plain = "name" if isinstance(default, str) else "number"
            self.scope.names[node.text] = typed(name if name in HANDLE_INDICES else plain, Sym(node.text))
        return as_static(self.expander.expand(node, self.scope), self.scope.place(node))

    def _operation(self, op: Op, arguments: tuple[Syntax, ...], root: bool, place: Place) -> Term:
        if not root and op.effect not in NESTABLE:
            raise NirsatError(
                f"{op.name} depends on where it stands, so it can only be a pattern's root", place
            )
        if not root and op.deref_sources and op.result:
            # The same value may be the address of a deref in another branch, whose promises do not hold here.
            raise NirsatError(f"{op.name} of a deref can only be a pattern's root", place)
        if op.optional:
            return self._texture(op, arguments, place)
        written = self._by_name(op, arguments, place)
        if op.name in (EITHER, STEPPED) and set(written) != {operand.name for operand in op.operands}:
            raise NirsatError(
                f"which way a phi goes is not known, so {op.name} takes just its operands", place
            )
        shapes = Shapes(op, self.state)
        operands: list[Term] = []
        rest: list[Term] = []
        for position, (operand, shape) in enumerate(zip(op.operands, shapes.operands, strict=True)):
            name = operand.name
            if name not in written:
                rest.append(Var(self.state.name(name), shape))
                operands.append(rest[-1])
                continue
            what, here = f"operand {position + 1} of {op.name}", self.scope.place(written[name])
            check_float_operand(op, position, written[name], here)
            term = self._read(written[name], is_deref=shape is None)
            if (term.shape is None) != (shape is None):
                raise NirsatError(f"{what} must be a {'value' if shape else 'deref'}", here)
            if shape:
                self.state.unify_shapes(shape_of(term), shape, what, here)
            operands.append(term)
        indices = self._indices(op, written)
        if any(argument.kind == "rest" for argument in arguments):
            self._carry(Bundle(tuple(rest), indices, carried=True), place)
        if op.name == "lane":
            self._bound_lane(indices["component"], operands[0], place)
        return Node(op.name, tuple(operands), tuple(indices.items()), shapes.result)

    def _indices(self, op: Op, written: dict[str, Syntax]) -> dict[str, Static]:
        return {
            name: self._index(name, written[name], default) if name in written else Sym(self.state.name(name))
            for name, default in op.indices.items()
        }

    def _carry(self, rest: Bundle, place: Place) -> None:
        if "..." in self.scope.names:
            raise NirsatError("a pattern can have only one '...'", place)
        self.scope.names["..."] = rest

    def _texture(self, op: Op, arguments: tuple[Syntax, ...], place: Place) -> Term:
        """Without `...`, the instruction has only the operands that are named."""
        if stray := [argument for argument in arguments if argument.kind not in ("named", "rest")]:
            raise textures.not_by_name(op, self.scope.place(stray[0]))
        written, operands = self._named(op, arguments), dict[str, Term]()
        for position, (name, shape) in enumerate(op.optional.items()):
            if name in written and not textures.is_none(written[name]):
                here = self.scope.place(written[name])
                check_float_operand(op, position, written[name], here)
                term = self._read(written[name], is_deref=shape.is_deref)
                operands[name] = textures.matched(op, name, term, self.state, here)
        indices = self._indices(op, written)
        if any(argument.kind == "rest" for argument in arguments):
            rest = {
                name: textures.carried(op, name, self.state) for name in op.optional if name not in written
            }
            self._carry(Bundle((), indices, carried=True, named=rest), place)
            operands |= rest
        shape_of_result = Shapes(op, self.state).result
        return Node(
            op.name, tuple(textures.operands_of(op, operands)), tuple(indices.items()), shape_of_result
        )

    def _named(self, op: Op, arguments: tuple[Syntax, ...]) -> dict[str, Syntax]:
        known = [*op.indices, *(operand.name for operand in op.operands)]
        named = {argument.parts[0].text: argument for argument in arguments if argument.kind == "named"}
        for name, argument in named.items():
            if name not in known:
                raise unknown(
                    f"{'operand or ' * bool(op.optional)}index of {op.name}:",
                    name,
                    known,
                    self.scope.place(argument),
                )
        return {name: argument.parts[1] for name, argument in named.items()}

    def _by_name(self, op: Op, arguments: tuple[Syntax, ...], place: Place) -> dict[str, Syntax]:
        """The pattern for each operand and index that has one."""
        names, named = [operand.name for operand in op.operands], self._named(op, arguments)
        given = [argument for argument in arguments if argument.kind not in ("named", "rest")]
        kinds = [argument.kind for argument in arguments if argument.kind != "named"]
        has_rest = "rest" in kinds
        unnamed = [name for name in names if name not in named]
        if len(given) > len(unnamed) or (len(given) < len(unnamed) and not has_rest):
            raise NirsatError(
                f"{op.name} takes ({', '.join(names)}), but has {len(given)} operands here", place
            )
        first = kinds.index("rest") if has_rest else len(given)  # those after the `...` are the last operands
        taken = [*unnamed[:first], *unnamed[len(unnamed) - len(given) + first :]]
        return dict(zip(taken, given, strict=True)) | named
