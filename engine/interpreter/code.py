"""Python source under construction, with ALU operations and typed terms.

Only numbers and names made here enter the source. Everything else is bound as a global.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias

from nirsat.engine.interpreter import alu
from nirsat.engine.interpreter.derefs import Deref
from nirsat.engine.interpreter.formulas import FORMULAS, formula
from nirsat.engine.interpreter.machine import Site, Width
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.stages import Located, Pure, plain
from nirsat.engine.interpreter.tracing import Tracer
from nirsat.engine.interpreter.values import NOTHING, Value, is_literal, literal, parse_literal, tuple_of
from nirsat.engine.ir.ops import PARTIAL_OPS
from nirsat.engine.ir.program import Block, Index, Instr, Kind
from nirsat.engine.language import terms
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError

Operand: TypeAlias = Value | Deref


@lru_cache(maxsize=4096)
def meaning_of(
    library: Library,
    op: str,
    operands: tuple[Width | None, ...],
    result: Width,
    indices: tuple[tuple[str, Index], ...],
) -> terms.Sequence:
    shapes = [width and terms.Shape(*width) for width in operands]
    return library.meaning(op, shapes, terms.Shape(*result) if result[0] else None, dict(indices))


class Code:
    """One function. A subclass adds the operations that need a machine, through `builtin`."""

    tracer: Tracer | None = None

    def __init__(self, library: Library) -> None:
        self.library = library
        self.lines: list[str] = []
        self.origins: list[Instr] = []  # of each line
        self.instr = Instr(Kind.UNDEF, "undefined", [])
        self.site = Site(self.instr.op, (), 0, 0, {}, self.instr)
        self._globals: dict[str, Any] = {}
        self._bound: dict[int, str] = {}
        self._locals = 0
        self._depth = 1

    def line(self, text: str) -> None:
        self.lines.append(" " * self._depth + text)
        self.origins.append(self.instr)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        before = len(self.lines)
        yield
        if len(self.lines) == before:
            self.line("pass")
        self._depth -= 1

    def bind(self, thing: object) -> str:
        """The name under which the source can reach it."""
        name = self._bound.setdefault(id(thing), f"g{len(self._bound)}")
        self._globals[name] = thing
        return name

    def local(self) -> str:
        self._locals += 1
        return f"v{self._locals}"

    def fresh(self, bits: int, components: int) -> Value:
        return Value(bits, tuple(self.local() for _ in range(components if bits else 0)))

    def assign(self, bits: int, components: int, expression: str) -> Value:
        """Names the lanes of an expression that gives a tuple."""
        result = self.fresh(bits, components)
        self.line(f"{result.packed} = {expression}" if result.lanes else expression)
        return result

    def call(self, function: Any, *arguments: str) -> str:
        """The source of a call. A tracer sees every call whole, so for one nothing is done ahead."""
        if self.tracer:
            function = self.tracer.around(self.site, plain(function))
        elif isinstance(function, Located):
            places = list(arguments)
            stored = [] if function.stored is None else [places.pop(function.stored)]
            return self.call(function.access, self.call(function.locate, *places), *stored)
        elif isinstance(function, Pure) and all(map(self.is_known, arguments)):
            known = [self._globals[x] if x in self._globals else parse_literal(x) for x in arguments]
            with suppress(Undefined, NirsatError):  # that only counts if the run gets here
                return self.bind(function(*known))
        return f"{self.bind(plain(function))}({', '.join(arguments)})"

    def is_known(self, expression: str) -> bool:
        """Before the run."""
        return expression in self._globals or is_literal(expression)

    def named(self, expression: str) -> str:
        """A name for its value."""
        if expression in self._globals:
            return expression
        self.line(f"{(local := self.local())} = {expression}")
        return local

    def condition(self, lane: str, site: Site | Block) -> str:
        """What to write after `if`."""
        return f"{self.bind(self.tracer.branch(site))}({lane})" if self.tracer else lane

    def on_values(self, function: object, site: Site, operands: Sequence[Operand]) -> Value:
        """Calls a function that takes and gives tuples of lanes."""
        arguments = [self.value(operand).packed for operand in operands]
        return self.assign(site.bits, site.components, self.call(function, *arguments))

    def finish(self, *parameters: str) -> Callable[..., Any]:
        source = "\n".join([f"def run({', '.join(parameters)}):", *self.lines])
        exec(compile(source, "<nirsat>", "exec"), self._globals)
        return self._globals["run"]  # type: ignore[no-any-return]

    def value(self, operand: Operand) -> Value:
        assert isinstance(operand, Value)
        return operand

    def builtin(self, site: Site, operands: Sequence[Operand]) -> Operand:
        raise NirsatError(f"'{site.op}' cannot be used here: only arithmetic can")

    def apply(
        self, name: str, operands: Sequence[Operand], width: Width, indices: Mapping[str, Index]
    ) -> Operand:
        op = self.library.ops.get(name)
        derefs = op.deref_sources if op else ()
        operands = [x if k in derefs else self.value(x) for k, x in enumerate(operands)]
        widths = tuple((x.bits, len(x.lanes)) if isinstance(x, Value) else None for x in operands)
        site = Site(name, widths, *width, {**op.indices, **indices} if op else indices, self.instr)
        self.site = site
        if name == "mov":
            return operands[0]
        if op and op.has_meaning:
            names = {declared.name: operand for declared, operand in zip(op.operands, operands, strict=True)}
            return self.sequence(
                meaning_of(self.library, name, widths, width, tuple(site.indices.items())), names
            )
        return self._arithmetic(site, operands) or self.builtin(site, operands)

    def _arithmetic(self, site: Site, operands: Sequence[Operand]) -> Value | None:
        values = [operand for operand in operands if isinstance(operand, Value)]
        if site.op == "lane":
            return Value(site.bits, (values[0].lanes[site.number("component")],))
        if site.op == f"vec{site.components}":
            return Value(site.bits, tuple(value.lanes[0] for value in values))
        if site.op in alu.HORIZONTAL:
            across = alu.HORIZONTAL[site.op](values[0].bits)
            return self.on_values(across, site, values)
        if site.op not in alu.LANEWISE:
            return None
        bits = values[0].bits
        if not self.tracer and self._changes_nothing(site, values):
            return Value(site.bits, values[0].lanes)
        if self._is_known_offset(site, values):
            lanes = map(alu.lanewise(site.op, bits), *[map(int, value.lanes) for value in values])
            return literal(site.bits, list(lanes))
        result = self.fresh(site.bits, site.components)
        for lane, *arguments in zip(result.lanes, *[value.lanes for value in values], strict=True):
            self.one_lane(site, lane, arguments)
        if site.op in PARTIAL_OPS:
            self.leave_open(Instr(Kind.ALU, site.op, [], site.bits, site.components), values, result)
        return result

    def one_lane(self, site: Site, result: str, operands: list[str]) -> None:
        bits, _ = site.width(0)
        if site.op in FORMULAS and not self.tracer:
            self.line(f"{result} = {formula(site.op, bits)(*operands)}")
            return
        function = alu.lanewise(site.op, bits)
        called = self.tracer.arithmetic(site, function) if self.tracer else function
        self.line(f"{result} = {self.bind(called)}({', '.join(operands)})")

    def _changes_nothing(self, site: Site, values: list[Value]) -> bool:
        """Most meanings widen an offset and add a `base` of 0. A result that may be left open needs its own local."""
        if site.op == "iadd":
            return not self.instr.flags and set(values[1].lanes) == {"0"}
        return site.op.startswith("u2u") and site.bits >= values[0].bits

    def _is_known_offset(self, site: Site, values: list[Value]) -> bool:
        """Whether this is a step from constants to an access's address."""
        if self.instr.kind is not Kind.INTRINSIC or self.tracer or site.op in PARTIAL_OPS:
            return False
        # A result that is folded would count as a constant index, which a tracer's does not.
        op = self.library.ops.get(self.instr.op)
        return bool(op and op.summary.touches) and all(value.is_constant for value in values)

    def leave_open(self, instr: Instr, operands: list[Value], result: Value) -> None:
        """Follows an instruction whose result may be any value. Here it stays the usual one."""

    def sequence(self, sequence: terms.Sequence, names: Mapping[str, Operand]) -> Operand:
        scope = dict(names)
        done: dict[int, Operand] = {}
        self._steps(sequence.steps, scope, done)
        return self.term(sequence.result, scope, done) if sequence.result else NOTHING

    def _steps(
        self, steps: Sequence[terms.Step], scope: dict[str, Operand], done: dict[int, Operand]
    ) -> None:
        for step in steps:
            if isinstance(step.action, terms.Loop):
                self._loop(step.action, scope, done)
                continue
            if isinstance(step.action, terms.Branch):
                result: Operand = self.fresh(*terms.known_shape(step.result.shape if step.result else None))
                condition = self.value(self.term(step.action.condition, scope, done)).lanes[0]
                condition = self.condition(condition, self.site)
                for header, arm in (f"if {condition}", step.action.then), ("else", step.action.otherwise):
                    with self.under(header):
                        given = self.sequence(arm, scope)
                        if step.result:
                            self.line(f"{self.value(result).packed} = {self.value(given).packed}")
            else:
                result = self._node(step.action, scope, done)
            if step.result:
                scope[step.result.name] = result

    def _loop(self, loop: terms.Loop, scope: dict[str, Operand], done: dict[int, Operand]) -> None:
        """A counted one, which has no setup."""

        def lanes_of(values: Iterable[terms.Term], known: dict[int, Operand]) -> str:
            return tuple_of(lane for x in values for lane in self.value(self.term(x, scope, known)).lanes)

        site, starts = self.site, lanes_of((each.start for each in loop.carried), done)
        scope |= {each.var.name: self.fresh(*terms.known_shape(each.var.shape)) for each in loop.carried}
        carried, in_trip = lanes_of((each.var for each in loop.carried), done), dict(done)
        self.line(f"{carried} = {starts}")
        with self.under("while True"):
            is_done = self.value(self.sequence(loop.head, scope)).lanes[0]
            with self.under(f"if {self.condition(is_done, site)}"):
                self.line("break")
            self.pay_for_trip(len(terms.nodes_in(loop.tail)) + 1)
            self._steps(loop.tail.steps, scope, in_trip)
            self.line(f"{carried} = {lanes_of((each.following for each in loop.carried), in_trip)}")

    def pay_for_trip(self, steps: int) -> None:
        raise NirsatError("a loop cannot be used here: only arithmetic can")

    def term(self, term: terms.Term, scope: Mapping[str, Operand], done: dict[int, Operand]) -> Operand:
        """`done` has the nodes that already have code, by identity, since terms share their parts."""
        if isinstance(term, terms.Var):
            return scope[term.name]
        if isinstance(term, terms.Const):
            bits, components = terms.known_shape(term.shape)
            return literal(bits, [self._static(term.value, scope)] * components)
        if id(term) not in done:
            done[id(term)] = self._node(term, scope, done)
        return done[id(term)]

    def _static(self, static: terms.Static, scope: Mapping[str, Operand]) -> int:
        match static:
            case int():
                return static
            case terms.Query(name, (terms.Query("deref.var", (terms.Var(operand, _),)),)):
                return self.of_variable(scope[operand], name.removeprefix("var."))
        raise NirsatError("of the program, a meaning can only ask for numbers of a deref's variable")

    def of_variable(self, deref: Operand, attribute: str) -> int:
        raise NirsatError("there are no variables here: only arithmetic can be used")

    def _node(self, node: terms.Node, scope: Mapping[str, Operand], done: dict[int, Operand]) -> Operand:
        operands = [self.term(operand, scope, done) for operand in node.operands]
        return self.apply(node.op, operands, terms.known_shape(node.shape), terms.known_indices(node))


def function_of(
    code: Code, widths: Iterable[Width], compute: Callable[[Code, list[Value]], Operand]
) -> Callable[..., alu.Lanes]:
    """Pure arithmetic as a function from tuples of lanes to a tuple of lanes."""
    arguments = {code.local(): width for width in widths}
    operands = [code.assign(*width, name) for name, width in arguments.items()]
    code.line(f"return {code.value(compute(code, operands)).packed}")
    return code.finish(*arguments)
