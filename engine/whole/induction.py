"""Proves loops for any number of passes.

A's loop is run once, from the start of any pass: all that it changes is unknown there. B's loop must keep step
with one of A's. What is equal in both before the first pass is taken to be so before any, and must be so after it.
From then on, the same unknowns stand for the last pass.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from nirsat.engine.interpreter.open_results import promises
from nirsat.engine.ir.cfg import first_block
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Block, Instr, Kind, Loop, blocks
from nirsat.engine.smt.formulas import FALSE, wrap
from nirsat.engine.smt.logic import differs, equal, every, implies, negated
from nirsat.engine.whole.carrying import (
    Cargo,
    Carried,
    PhiLane,
    lane_of,
    left_out,
    phi_lanes,
    widened,
    with_lanes,
)
from nirsat.engine.whole.events import is_same_path, require_all_had
from nirsat.engine.whole.facts import Need, Unproved, first_of
from nirsat.engine.whole.flow import Flow
from nirsat.engine.whole.invariants import add_invariants
from nirsat.engine.whole.memory import Space
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.record import SourceLoop
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.state import State, Way
from nirsat.engine.whole.values import Lane, token

_RETRIES = 3  # of a loop of B's, each without the guesses that failed
_LOW_BITS = 8  # of a counter, that may be found to stay as they are


class Induction(Flow):
    def _lane(self, state: State, cargo: Cargo) -> Lane:
        return lane_of(state, cargo, self.run.world.loads)

    def _fresh(self, cargo: Cargo, low_bits: int = 0) -> Lane:
        """It ends in so many zeros."""
        fresh = self.run.fresh
        if isinstance(cargo, Space):
            return Lane(token("in a loop", fresh(0, mask(64))))
        may_wrap = isinstance(cargo, PhiLane) and cargo.phi in self._may_wrap
        return Lane(fresh(0, mask(cargo.bits - low_bits)) << low_bits, fresh(0, 1) if may_wrap else FALSE)

    @cached_property
    def _may_wrap(self) -> set[Instr]:
        users = defaultdict(list)
        for instr in self.homes:
            for source in instr.srcs if instr.kind in (Kind.ALU, Kind.PHI) else ():
                users[source].append(instr)
        return closure(filter(promises, self.homes) if self.run.world.minds_wraps else (), users.__getitem__)

    def _joined(self, ways: list[Way]) -> Way:
        values = self.run.resume(ways)
        return self.run.state({instr: self.merged(value) for instr, value in values.items()})

    def _go_on(self, entry: Path, following: Block, ends: int) -> None:
        """A ends, so all who entered the loop come out of it, unless the invocation can end inside."""
        if self.arriving[following]:
            path, state = self._joined(self.arriving.pop(following))
            self.arriving[following] = [(entry if len(self.run.ends) == ends else path, state)]

    def _undo_pass(self, loop: Loop, following: Block, ends: int) -> None:
        del self.run.ends[ends:]
        for block in (*blocks(loop.body + loop.continuing), following):
            self.arriving.pop(block, None)


class SourceFlow(Induction):
    """What a loop stores to, and which low bits it keeps, is found by trying: a pass is run again until both hold."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._stored: defaultdict[Loop, list[Cargo]] = defaultdict(list)
        self._low_bits: dict[Cargo, int] = {}

    def loop(self, loop: Loop, following: Block) -> None:
        run, (entry, first) = self.run, self._joined(self.arriving.pop(first_block(loop.body)))
        outer, ends, facts, then = run.loops, len(run.ends), len(run.facts.known), run.record.now()
        while True:
            record = SourceLoop(1 << next(run.world.loop_numbers), outer, entry)
            run.record.loops.append(record)
            run.loops = (*outer, record)
            is_settled = self._try_pass(loop, first, record)
            run.loops = outer
            if (repeats := self._repeats(record)) and is_settled:
                break
            self._undo_pass(loop, following, ends)
            run.facts.forget_from(facts)
            run.record.go_back(then)
            if not repeats:
                run.resume(self.one_pass(loop, [(entry, first)]))
                run.require(FALSE, "repeat")
                return
        add_invariants(run, record)
        record.facts, record.clock = len(run.facts.known), run.record.clock
        run.facts.add(FALSE, record.repeats)
        self._go_on(entry, following, ends)

    def _try_pass(self, loop: Loop, first: State, record: SourceLoop) -> bool:
        """Whether it was run from a start that stands for every pass."""
        before = {cargo: self._lane(first, cargo) for cargo in (*phi_lanes(first), *self._stored[loop])}
        lanes = {cargo: self._any(cargo, lane) for cargo, lane in before.items()}
        start = with_lanes(first, lanes)
        record.repeats, last = self._joined(self.one_pass(loop, [(record.entry, start)]))
        if not self.run.is_live:
            return True
        record.carried = {x: Carried(before[x], lanes[x], self._lane(last, x)) for x in lanes}
        more, low_bits = left_out(start, last, lanes), dict(self._low_bits)
        self._stored[loop] = widened(self._stored[loop], more)
        for cargo, carried in record.carried.items():
            if isinstance(cargo, PhiLane):
                step = carried.following.number - carried.any.number
                most = low_bits.get(cargo, min(_LOW_BITS, cargo.bits - 1))
                self._low_bits[cargo] = next(k for k in range(most, -1, -1) if wrap(step, k) is FALSE)
        return not more and all(low_bits.get(cargo, 0) == self._low_bits.get(cargo, 0) for cargo in lanes)

    def _any(self, cargo: Cargo, first: Lane) -> Lane:
        low_bits = self._low_bits.get(cargo, 0)
        number, has_wrapped = self._fresh(cargo, low_bits)
        return Lane(number + wrap(first.number, low_bits) if low_bits else number, has_wrapped)

    def _repeats(self, record: SourceLoop) -> bool:
        """Unless the first pass is shown to be the last."""
        phis = (carried for cargo, carried in record.carried.items() if isinstance(cargo, PhiLane))
        on_first = record.entry.then(every(*(equal(x.any.number, x.first.number) for x in phis)))
        return not self.run.facts.holds(negated(record.repeats.formula), on_first, Need.GUESS)


class FollowingFlow(Induction):
    def loop(self, loop: Loop, following: Block) -> None:
        run, (entry, first) = self.run, self._joined(self.arriving.pop(first_block(loop.body)))
        run.instr = next((instr for block in blocks(loop.body) for instr in block.instrs), run.instr)
        failures, lonely = list[Unproved](), run.unproved("have a loop that keeps step with none of A's")
        for theirs in run.record.loops:
            run.path = entry
            if self._may_follow(theirs) and self._keeps_step(
                loop, following, (entry, first), theirs, failures
            ):
                return
        try:  # it may be no loop at all
            run.resume(self.one_pass(loop, [(entry, first)]))
            if not run.facts.holds(FALSE, run.path):
                raise lonely
        except Unproved:
            raise (*failures, lonely)[0] from None

    def _may_follow(self, theirs: SourceLoop) -> bool:
        run = self.run
        if theirs.outer != run.loops or not theirs.bit & run.matcher.ahead:
            return False
        return run.path.decides(theirs.entry.formula) is not False and is_same_path(
            run, theirs.entry, Need.WISH
        )

    def _keeps_step(
        self, loop: Loop, following: Block, start: Way, theirs: SourceLoop, failures: list[Unproved]
    ) -> bool:
        run, wrong = self.run, set[tuple[Cargo, Cargo]]()
        saved, ends = (
            (run.loops, run.facts.horizon, run.matcher.ahead, run.paired, run.matched),
            len(run.ends),
        )
        doubts = len(run.doubts)
        for _ in range(1 + _RETRIES):
            run.path, run.paired, run.matched, known = start[0], set(run.paired), set(run.matched), len(wrong)
            guesses = self._guesses(start[1], theirs, wrong)
            run.loops, run.facts.horizon = (*run.loops, theirs), theirs.facts
            run.matcher.ahead &= ~theirs.bit
            try:
                self._prove_pass(loop, start, theirs, guesses, wrong)
            except Unproved as failure:
                failures.append(first_of([*run.doubts[doubts:], failure]))
                del run.doubts[doubts:]
                run.loops, run.facts.horizon, run.matcher.ahead, run.paired, run.matched = saved
                self._undo_pass(loop, following, ends)
                if len(wrong) == known:
                    break
            else:
                run.loops, run.facts.horizon = saved[:2]
                run.setbacks += failures[:1]
                self._go_on(start[0], following, ends)
                return True
        return False

    def _guesses(
        self, first: State, theirs: SourceLoop, wrong: set[tuple[Cargo, Cargo]]
    ) -> dict[Cargo, Cargo | None]:
        """For each thing that B carries, one of A's that starts equal. Of several, they go in order."""
        guesses, taken = dict[Cargo, Cargo | None](), set[Cargo | None]()
        for cargo in (*phi_lanes(first), *(x for x in theirs.carried if not isinstance(x, PhiLane))):
            lane = self._lane(first, cargo)
            others = (
                sorted(self._alike(cargo, lane, theirs), key=taken.__contains__)
                if isinstance(cargo, PhiLane)
                else [cargo]
            )
            need = Need.MUST if isinstance(cargo, Space) else Need.WISH
            fitting = (
                other for other in others
                if (cargo, other) not in wrong and self._refines(lane, theirs.carried[other].first, self.run.path, need)
            )  # fmt: skip
            guesses[cargo] = next(fitting, None)
            taken.add(guesses[cargo])
        return guesses

    def _alike(self, ours: PhiLane, lane: Lane, theirs: SourceLoop) -> list[Cargo]:
        """The likeliest first. A lowering keeps each phi's line."""
        matcher, is_lowering = self.run.matcher, self.run.program.source is self.run.world.a.source

        def rank(other: Cargo) -> tuple[bool, int, bool]:
            phi = other if isinstance(other, PhiLane) else None
            is_twin = is_lowering and phi and (phi.phi.line, phi.lane) == (ours.phi.line, ours.lane)
            start = matcher.likeness(lane.number, theirs.carried[other].first.number)
            return not is_twin, -start, not phi or _steps_of(phi.phi) != _steps_of(ours.phi)

        fitting: list[Cargo] = [x for x in theirs.carried if not isinstance(x, Space) and x.bits == ours.bits]
        fitting.sort(key=rank)
        tame = matcher.samples.tame
        return fitting[:1] + [
            x for x in fitting[1:] if tame(theirs.carried[x].first.number) == tame(lane.number)
        ]

    def _refines(self, ours: Lane, theirs: Lane, path: Path, need: Need = Need.MUST) -> bool:
        run, is_as_defined = self.run, implies(ours.has_wrapped, theirs.has_wrapped)
        return run.matcher.same(ours.number, theirs.number, path, need) and run.facts.holds(
            is_as_defined, path, need
        )

    def _prove_pass(
        self,
        loop: Loop,
        start: Way,
        theirs: SourceLoop,
        guesses: Mapping[Cargo, Cargo | None],
        wrong: set[tuple[Cargo, Cargo]],
    ) -> None:
        run, (entry, first) = self.run, start
        state = with_lanes(
            first, {x: theirs.carried[y].any if y else self._fresh(x) for x, y in guesses.items()}
        )
        repeats, last = self._joined(self.one_pass(loop, [(entry, state)]))
        run.matcher.suspects.clear()
        if run.is_live:
            pairs = ((cargo, other) for cargo, other in guesses.items() if other)
            ends = (((x, y), self._lane(last, x), theirs.carried[y].following) for x, y in pairs)
            if broken := {pair for pair, ours, other in ends if not self._refines(ours, other, repeats)}:
                wrong |= broken
                raise run.unproved("carry other values than A into its loop's next pass")
            if left_out(state, last, guesses):
                raise run.unproved("store in its loop to a memory that A's leaves alone")
        require_all_had(run, (k for k, event in enumerate(run.record.events) if theirs in event.loops))
        if not is_same_path(run, theirs.repeats, Need.MUST):
            suspect = differs(repeats.formula, theirs.repeats.formula)
            raise run.unproved("leave its loop on another pass than A", suspect)


def _steps_of(phi: Instr) -> set[object]:
    """What a counter is told by: the operations that give the phi its values, with their constants."""
    return {(source.op, *(x.values for x in source.srcs if x.kind is Kind.CONST)) for source in phi.srcs}
