"""One program's run on formulas: where it is, what its memories hold, and what it must establish."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, unknown
from nirsat.engine.smt.logic import conjuncts, every, negated
from nirsat.engine.whole.facts import Unmodelled, Unproved
from nirsat.engine.whole.memory import FIXED, Either, narrowed
from nirsat.engine.whole.paths import NOWHERE, Path, joined
from nirsat.engine.whole.record import SourceLoop
from nirsat.engine.whole.state import State, Way
from nirsat.engine.whole.values import Lanes, Value, chosen
from nirsat.engine.whole.world import World

_MOST_DOUBTS = 2


class Run:
    """A may count on being defined. B must show that it is, from what A counted on."""

    def __init__(self, world: World, *, is_source: bool) -> None:
        self.world, self.program, self.is_source = world, world.a if is_source else world.b, is_source
        self.facts, self.matcher, self.record = world.facts, world.matcher, world.record
        self.path, self.memory = Path(), world.initial
        self.instr = Instr(Kind.UNDEF, "undefined", [])
        self.loops: tuple[SourceLoop, ...] = ()  # A's loops that it is in, or that B's keep step with
        self.paired: set[int] = set()  # A's events that B has had
        self.matched: set[int] = set()  # the clocks of A's accesses that stand for one of B's
        self.doubts: list[Unproved] = []
        self.setbacks: list[Unproved] = []  # of guesses that were given up, and may be why a later step fails
        self.ends: list[Way] = []

    @property
    def place(self) -> str:
        return str(self.program.place(self.instr))

    @property
    def is_live(self) -> bool:
        return self.path.formula is not FALSE

    def sees(self, clock: int) -> bool:
        """Whether something that A did can be counted on here. What follows a loop speaks of its last pass only."""
        return self.is_source or not self.loops or clock <= self.loops[-1].clock

    def fresh(self, low: int, high: int) -> Formula:
        """A number of which nothing is known, and which may be another on each pass of the loops round it."""
        made = unknown(f"number {next(self.world.serial)}", low, high)
        self.matcher.samples.loops[made] = sum(loop.bit for loop in self.loops)
        return made

    def require(self, condition: Formula, failure: str) -> None:
        """`failure` completes "B may ..."."""
        if self.is_source:
            self.facts.add(condition, self.path)
            return
        for part in conjuncts(condition):
            if self.is_hopeful and not self.facts.holds(part, self.path):
                self.doubts.append(self.unproved(failure, every(self.path.formula, negated(part))))

    @property
    def is_hopeful(self) -> bool:
        """A run goes on after a doubt, since what comes later may show a real difference."""
        return len(self.doubts) < _MOST_DOUBTS

    def unproved(self, failure: str, *suspects: Formula) -> Unproved:
        return Unproved(f"B may {failure}, at {self.place}", [*self.matcher.suspects[-2:], *suspects])

    def unmodelled(self, what: str) -> Unmodelled:
        return Unmodelled(f"the prover has no model of {what}, at {self.place}")

    def used(self, value: Value, lanes: int = -1) -> Lanes:
        """For a branch, an access or an event, none of which may take a result that broke its promise."""
        for k, lane in enumerate(value.lanes):
            if lanes >> k & 1 and lane.has_wrapped is not FALSE:
                self.require(negated(lane.has_wrapped), "wrap where it promises not to")
        return tuple(map(self.path.narrowed, value.numbers))

    def state(self, values: Mapping[Instr, Any] | None = None) -> Way:
        return self.path, State(self.memory, values or {})

    def end(self) -> None:
        if self.is_live:
            self.ends.append(self.state())
        self.path = NOWHERE

    def resume(self, ways: Sequence[Way]) -> Mapping[Instr, Any]:
        """Goes on from wherever these ways meet."""
        ways = [way for way in ways if way[0].formula is not FALSE]
        if not ways:
            self.path = NOWHERE
            return {}
        self.facts.spend(sum(len(path.steps) + len(state.memory) + len(state.values) for path, state in ways))
        self.path, (memory, values) = joined(ways, self._either)
        self.memory = {space: narrowed(content, self.path) for space, content in memory.items()}
        return values

    def _either(self, condition: Formula, a: State, b: State) -> State:
        memory = dict(a.memory)
        for space, content in a.memory.items():
            if content is not (other := b.memory[space]):
                is_private = space.memory == TEMP
                by_cell = self.world.loads.by_cell(condition, content, other, FIXED) if is_private else None
                memory[space] = by_cell or Either(condition, content, other)
        values = {}
        for key in (key for key in a.values if key in b.values):
            x, y = a.values[key], b.values[key]
            if x is not y and not (isinstance(x, Value) and isinstance(y, Value)):
                raise self.unmodelled("a deref that leaves an unrolled loop")
            values[key] = chosen(condition, x, y) if isinstance(x, Value) and isinstance(y, Value) else x
        return State(memory, values)

    def decided(self, condition: Formula) -> Formula:
        return self.matcher.merged(self.path.narrowed(condition), self.path)

    def branch(self, condition: Formula, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """A choice inside one instruction."""
        condition = self.decided(condition)
        if condition.op == "const":
            return then() if condition is TRUE else otherwise()
        outer, start = self.state()
        ways = []
        for test, arm in ((condition, then), (negated(condition), otherwise)):
            self.resume([(outer.then(test), start)])
            result = arm()
            ways.append(self.state({self.instr: result}))
        found: Value = self.resume(ways).get(self.instr, result)
        return found
