"""Turns a program into one Python generator, which runs an invocation and yields where it must wait.

Blocks become guarded statements in one loop, in program order, because Python limits how deeply
loops and branches may nest. Up to some depth, a block with one way in stands on that way instead.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.code import Code, Operand
from nirsat.engine.interpreter.formulas import FLOAT_OPERATORS
from nirsat.engine.interpreter.machine import Machine, Site, Width
from nirsat.engine.interpreter.memory import OutOfFuel
from nirsat.engine.interpreter.open_results import is_open, promises
from nirsat.engine.interpreter.operations import Operations
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.stages import Steady
from nirsat.engine.interpreter.subgroups import COLLECTIVES, Active, Collective
from nirsat.engine.interpreter.tracing import Tracer
from nirsat.engine.interpreter.unused import unused_subgroup_work
from nirsat.engine.interpreter.values import NOTHING, Value, literal, tuple_of
from nirsat.engine.ir.cfg import FlowGraph, first_block
from nirsat.engine.ir.floats import QUIET_NAN
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Block, Instr, Kind, Loop, Program
from nirsat.engine.ir.rays import RAY_ENDINGS
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError

# An invocation that has polled this many bytes lets the others run at the end of a loop's iteration.
POLLING_TURN = 1024
_BLOCKS_PER_GUARD = 16
_DEEPEST = 16

BARRIER = "barrier"  # waits for the whole workgroup
TURN = "turn"  # only lets the others run


class Wait(NamedTuple):
    """Why an invocation has stopped. Of two in a subgroup, the one with the lower `progress` is behind."""

    progress: tuple[int, ...]  # each enclosing loop's position and iteration, then the instruction's position
    reason: Collective | str  # a subgroup operation, BARRIER or TURN
    operands: tuple[Lanes, ...] = ()


Thread: TypeAlias = Iterator[Wait]


@dataclass(frozen=True, slots=True)
class Compiled:
    start: Callable[[list[int]], Thread]  # takes a counter for each block
    blocks: list[Block]
    origins: list[Instr]  # of each line of the function's body
    counters: Callable[[Instr], list[tuple[Loop, str]]]  # the loops round it, with the locals that count them


class Watched(NamedTuple):
    operands: Container[Instr] = ()  # an outcome's `probes` have these, for each time that they ran
    tests: Container[Instr] = ()  # an outcome's `decided` has the results that these gave


class Compiler(Operations):
    def __init__(
        self,
        program: Program,
        library: Library,
        machine: Machine,
        codecs: Codecs,
        watched: Watched,
        tracer: Tracer | None,
    ) -> None:
        super().__init__(program, library, machine, codecs)
        self.graph = FlowGraph(program.entry.body or [])
        self.block = self.graph.blocks[0]
        self.results: MutableMapping[Instr, Operand] = {}
        self.iterations: dict[Loop, str] = {}  # the local that counts them
        self.depths: dict[Block, int] = {}  # of the live blocks; 0 for one that has a guard
        self.empty_loops: dict[Instr, Block] = {}
        self.steady: dict[str, str] = {}  # each expression that keeps its value, with what computes that
        scratch = memoryview(bytearray(16))
        self._floats = {
            32: (scratch.cast("I"), scratch.cast("f")),
            64: (scratch.cast("Q"), scratch.cast("d")),
        }
        self.skipped = unused_subgroup_work(self.graph, library.ops)
        self.watched, self.tracer, self._keep = watched, tracer, machine.keep

    def compiled(self) -> Compiled:
        try:
            return self._function()
        except NirsatError as error:
            instr, place = self.instr, self.program.place(self.instr)
            if (
                error.place and error.place.source.shipped
            ):  # in the operation's meaning, which its user never saw
                shapes = ", ".join(f"{src.bits}x{src.components}" for src in instr.srcs)
                message = (
                    f"the interpreter has no meaning for {instr.op} with operands of the shapes {shapes}"
                )
                raise NirsatError(f"{message} ({error.message})", place) from None
            raise NirsatError(error.message, error.place or place) from None

    def _function(self) -> Compiled:
        live = [block for block in self.graph.blocks if block in self.graph.reachable]
        for block in live:
            for phi in block.phis:
                self.results[phi] = self.fresh(phi.bits, phi.components)
            ways_in = [pred for pred in self.graph.preds[block] if pred in self.graph.reachable]
            self.depths[block] = (self.depths[ways_in[0]] + 1) % _DEEPEST if len(ways_in) == 1 else 0
        outermost = [block for block in live if not self.depths[block]]
        self.line(f"at = 0; undefined = {self.bind(self.machine)}.undefined")
        with self.under("while True"):
            for start in range(0, len(outermost), _BLOCKS_PER_GUARD):
                guarded = outermost[start : start + _BLOCKS_PER_GUARD]
                with self.under(f"if at <= {self.graph.order[guarded[-1]]}"):
                    for block in guarded:
                        with self.under(f"if at == {self.graph.order[block]}"):
                            self._block(block)
        self.line("yield")  # never reached: it makes a generator of a program that does not wait
        return Compiled(self.finish("hits"), self.graph.blocks, self.origins, self._counters)

    def call(self, function: Any, *arguments: str) -> str:
        """A steady call is made once in a dispatch."""
        source = super().call(function, *arguments)
        if self.tracer or not isinstance(function, Steady) or self.is_known(source):
            return source
        if not all(map(self._is_steady, arguments)):
            return source
        once = f"{self.bind(function.function)}({', '.join(self.steady.get(x, x) for x in arguments)})"
        kept, keep = self.machine.kept, self.bind(self._keep)
        source = f"{self.bind(kept)}[{len(kept)}] or {keep}({len(kept)}, {once})"
        kept.append(None)
        self.steady[source] = once
        return source

    def _is_steady(self, expression: str) -> bool:
        lanes = expression.strip("(,)").split(",")
        return expression in self.steady or all(x in self.steady or self.is_known(x) for x in lanes)

    def assign(self, bits: int, components: int, expression: str) -> Value:
        result = super().assign(bits, components, expression)
        if expression in self.steady or self.is_known(expression):
            self.steady |= {lane: lane for lane in result.lanes}
        return result

    def named(self, expression: str) -> str:
        name = super().named(expression)
        if expression in self.steady:
            self.steady[name] = name
        return name

    def one_lane(self, site: Site, result: str, operands: list[str]) -> None:
        """In a loop, plain float arithmetic stands in line. It runs twice as fast, but is slower to compile."""
        bits, symbol = site.width(0)[0], FLOAT_OPERATORS.get(site.op)
        if not (symbol and bits in self._floats and self.graph.loops[self.block]) or self.tracer:
            super().one_lane(site, result, operands)
            return
        patterns, numbers = map(self.bind, self._floats[bits])
        self.line(f"{patterns}[0] = {operands[0]}; {patterns}[1] = {operands[1]}")
        exact = f"{numbers}[0] {symbol} {numbers}[1]"
        if site.bits == 1:
            self.line(f"{result} = 1 if {exact} else 0")
        else:
            self.line(
                f"{numbers}[0] = x = {exact}; {result} = {patterns}[0] if x == x else {QUIET_NAN[bits]}"
            )

    def _counters(self, instr: Instr) -> list[tuple[Loop, str]]:
        homes = (b for b in self.graph.blocks if instr in b.instrs or b is self.empty_loops.get(instr))
        return [(loop, self.iterations[loop]) for block in homes for loop in self.graph.loops[block]]

    def _block(self, block: Block) -> None:
        self.block = block
        self.line(f"hits[{self.graph.order[block]}] += 1")
        for instr in block.instrs:
            self.instr = instr
            if instr.kind not in (Kind.PHI, Kind.JUMP):
                self.results[instr] = self._instruction(instr)
            if instr in self.watched.tests:
                for lane in self._value_of(instr).lanes:
                    self.line(f"{self.bind(self.machine)}.decided.add(({self.bind(instr)}, {lane}))")
            if instr.kind is Kind.PHI and instr in self.watched.operands:
                self._probe(instr, [self.results[instr]])
        successors = self.graph.succs[block]
        if branch := self.graph.branch.get(block):
            then, otherwise = successors
            with self.under(f"if {self.condition(self._value_of(branch.condition).lanes[0], block)}"):
                self._edge(then)
            with self.under("else"):
                self.block = block
                self._edge(otherwise)
        elif successors:
            self._edge(successors[0])
        else:
            self.line("return")

    def _value_of(self, instr: Instr) -> Value:
        return self.value(self.results[instr])

    def _edge(self, target: Block) -> None:
        if phis := target.phis:
            sources = [self._value_of(phi.srcs[(phi.preds or []).index(self.block)]) for phi in phis]
            targets = tuple_of(lane for phi in phis for lane in self._value_of(phi).lanes)
            self.line(f"{targets} = {self.chosen([lane for source in sources for lane in source.lanes])}")
        loop = next((loop for loop in self.graph.loops[target] if first_block(loop.body) is target), None)
        is_forward = self.graph.order[target] > self.graph.order[self.block]
        if loop and is_forward:
            self.iterations[loop] = self.named("0")
        if self.depths[target]:
            self._block(target)
        else:
            self.line(f"at = {self.graph.order[target]}")
        if loop and not is_forward:
            self._repeat(loop, target)

    def chosen(self, lanes: list[str]) -> str:
        """The values that a path gives its phis."""
        return tuple_of(lanes)

    def _probe(self, instr: Instr, operands: Sequence[Operand]) -> None:
        seen = tuple_of(x.packed if isinstance(x, Value) else (0,) for x in operands)
        self.line(f"{self.bind(self.machine)}.probes[{self.bind(instr)}].append({seen})")

    def _repeat(self, loop: Loop, target: Block) -> None:
        """A back edge, which pays for the instructions that are the loop's own."""
        machine, loops = self.bind(self.machine), self.graph.loops[target]
        own = self.graph.blocks[self.graph.order[target] : self.graph.order[self.block] + 1]
        steps = 1 + sum(len(block.instrs) for block in own if self.graph.loops[block] == loops)
        inside = (instr for block in own if self.graph.loops[block] == loops for instr in block.instrs)
        self.instr = next(inside, None) or self._stand_for(target)
        self.line(f"{self.iterations[loop]} += 1; {machine}.fuel -= {steps}")
        self.line(f"if {machine}.fuel < 0: raise {self.bind(OutOfFuel)}")
        self.line(f"if {machine}.polled > {POLLING_TURN}: {self._wait(target, 0, TURN)}")
        self.line("continue")

    def pay_for_trip(self, steps: int) -> None:
        self.line(f"{self.bind(self.machine.spend)}({steps})")

    def _stand_for(self, header: Block) -> Instr:
        """A loop without instructions is reported at the line before it."""
        before = reversed(self.graph.blocks[: self.graph.order[self.block]])
        instr = Instr(
            Kind.JUMP, "continue", [], line=next((b.instrs[-1].line for b in before if b.instrs), 0)
        )
        self.empty_loops[instr] = header
        return instr

    def _wait(
        self, block: Block, position: int, reason: Collective | str, operands: Sequence[Value] = ()
    ) -> str:
        order = self.graph.order
        progress: list[int | str] = []
        for loop in self.graph.loops[block]:
            progress += order[first_block(loop.body)], self.iterations[loop]
        here, packed = tuple_of([*progress, order[block], position]), tuple_of(x.packed for x in operands)
        return f"yield {self.bind(Wait)}({here}, {self.bind(reason)}, {packed})"

    def _instruction(self, instr: Instr) -> Operand:
        if instr.kind is Kind.CONST:
            return literal(instr.bits, instr.values)
        if instr.kind is Kind.UNDEF:
            return self._replaceable(_undefined(self, self.bind(self.machine), instr))
        if instr in self.skipped:
            return literal(instr.bits, [0] * instr.components)
        if instr.kind is Kind.CALL:
            raise NirsatError("the interpreter does not run calls: inline the function first")
        widths = tuple((source.bits, source.components) for source in instr.srcs)
        self.site = site = Site(instr.op, widths, instr.bits, instr.components, instr.indices, instr)
        if instr.op == "deref_var":
            return self.variable(instr)
        operands = [self.results[source] for source in instr.srcs]
        if instr in self.watched.operands:
            self._probe(instr, operands)
        if instr.op == "swizzle":
            whole = self.value(operands[0])
            return Value(whole.bits, tuple(whole.lanes[lane] for lane in instr.values))
        if instr.kind is Kind.TEX:
            return self.texture(site, operands)
        if instr.op == "deref_cast":
            return self.cast(site, operands[0])
        if instr.kind is Kind.INTRINSIC and "atomic_op" in instr.indices:
            self.line(
                f"if {self.bind(self.machine)}.is_in_step: {self._wait(self.block, len(self.lines), _meet)}"
            )
        width = instr.bits, instr.components
        result = self.apply(instr.op, operands, width, instr.indices)
        if promises(instr):
            self.leave_open(instr, [self.value(operand) for operand in operands], self.value(result))
        return self.apply("fsat", [result], width, {}) if "sat" in instr.flags else result

    def _replaceable(self, undefined: Value) -> Value:
        if not (replaced := self.machine.any_value):
            return undefined
        lanes = (f"{self.bind(replaced)}({lane}, {undefined.bits})" for lane in undefined.lanes)
        return Value(undefined.bits, tuple(map(self.named, lanes)))

    def leave_open(self, instr: Instr, operands: list[Value], result: Value) -> None:
        machine, origin = self.bind(self.machine), self.bind(self.instr)
        if self.tracer:
            with self.under("if True" if self.machine.any_value else "if undefined"):
                _flip_if_open(self, machine, origin, instr, [result, *operands], self._replaceable)
            return
        widths = tuple((x.bits, len(x.lanes)) for x in (result, *operands))
        flip = _flipper(self.library, instr.op, instr.flags, widths)
        lanes = ",".join([lane for x in (result, *operands) for lane in x.lanes])
        self.line(f"if undefined: {result.packed} = {self.bind(flip)}({machine},{origin},{lanes})")

    def builtin(self, site: Site, operands: Sequence[Operand]) -> Operand:
        """Adds the operations that wait or that end the invocation."""
        if site.op in COLLECTIVES:
            values = [self.value(operand) for operand in operands]
            self.line(self._wait(self.block, len(self.lines), self.collective(site), values))
            return self.assign(site.bits, site.components, f"{self.bind(self.machine)}.invocation.answer")
        if site.op == "memcpy_deref":
            self.memcpy(site, *operands)
        elif site.op == "barrier":
            self._barrier(site)
        elif site.op.removesuffix("_if") in ("terminate", "demote"):
            self._discard(site.op.removesuffix("_if"), self.value(operands[0]).lanes[0] if operands else "1")
        elif site.op in RAY_ENDINGS:
            self._discard(site.op, "1")
        elif site.op.startswith("launch_mesh_workgroups"):
            self._event("launch_mesh_workgroups", self.value(operands[0]).packed)
        else:
            return super().builtin(site, operands)
        return NOTHING

    def collective(self, site: Site) -> Collective:
        return COLLECTIVES[site.op](self.machine, site)

    def _event(self, name: str, *details: str) -> None:
        self.line(self.call(self.machine.event, self.bind(name), *details))

    def _barrier(self, site: Site) -> None:
        self._event("barrier", *map(self.bind, sorted(site.indices.items())))
        scope = site.indices["execution_scope"]
        if scope not in ("NONE", "INVOCATION"):
            self.line(self._wait(self.block, len(self.lines), _meet if scope == "SUBGROUP" else BARRIER))

    def _discard(self, name: str, condition: str) -> None:
        with self.under(f"if {self.condition(condition, self.site)}"):
            self._event(name)
            self.line("return" if name != "demote" else f"{self.bind(self.machine)}.invocation.helper = True")


def _undefined(code: Code, machine: str, like: Instr) -> Value:
    return Value(like.bits, (code.named(f"{machine}.undefined & {mask(like.bits)}"),) * like.components)


def _flip_if_open(
    code: Code,
    machine: str,
    origin: str,
    instr: Instr,
    values: list[Value],
    chosen: Callable[[Value], Value] = lambda x: x,
) -> None:
    result, *operands = values

    def apply(op: str, first: Value, *rest: Value | int) -> Value:
        others = [x if isinstance(x, Value) else literal(first.bits, [x] * instr.components) for x in rest]
        bits = 1 if op in ("ine", "uge") else instr.bits if op == "bcsel" else first.bits
        return code.value(code.apply(op, [first, *others], (bits, instr.components), {}))

    other = chosen(apply("ixor", result, _undefined(code, machine, instr)))
    unsure = is_open(instr, operands, result, apply)
    code.line(f"if any({unsure.packed}): {machine}.opened.add({origin})")
    code.line(f"{result.packed} = {apply('bcsel', unsure, other, result).packed}")


@lru_cache(maxsize=1024)
def _flipper(
    library: Library, op: str, flags: frozenset[str], widths: tuple[Width, ...]
) -> Callable[..., Lanes]:
    """The same as a function of the machine and of all lanes, since it is long and seldom runs."""
    code = Code(library)
    values = [code.fresh(*width) for width in widths]
    _flip_if_open(code, "machine", "origin", Instr(Kind.ALU, op, [], *widths[0], flags=flags), values)
    code.line(f"return {values[0].packed}")
    return code.finish("machine", "origin", *(lane for value in values for lane in value.lanes))


def _meet(active: Active, lane: int) -> Lanes:
    """A subgroup's barrier is a subgroup operation without a result."""
    return ()
