"""Makes inputs for the choices that programs make, by solving the expressions of an earlier input's runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from nirsat.engine.check.contents import Cell, Style
from nirsat.engine.check.dials import Dial, Dials, Who
from nirsat.engine.check.edges import (
    BOTH_WAYS,
    Aim,
    Wrapping,
    by_far,
    choices,
    extremes,
    in_addresses,
    to_show,
)
from nirsat.engine.check.expressions import Expressions, Leaf, Node, value_of
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.lazy import Key
from nirsat.engine.check.recorder import Recorder, Recording, Spot, Use
from nirsat.engine.check.solver import Demand, Solver
from nirsat.engine.interpreter import Case, Interpreter
from nirsat.engine.interpreter.footprints import may_end
from nirsat.engine.interpreter.open_results import promises
from nirsat.engine.interpreter.regions import Regions
from nirsat.engine.ir.program import Block, Instr

_RECORDING = 5  # times as costly as a plain run
_STEPS_PER_INSTRUCTION = 2  # of the solver, in the time that a plain run takes for one
_EFFORT = (150, 600, 3_000)  # the solver's steps for a goal, by how often it has failed
_MOST_EFFORT = 200_000  # for the goals of one input
_NEAREST_TURNS = 64  # of those before a use, that are kept as they were
_PROLONGINGS = 4  # for each block behind a loop's constant bound


class Goal(NamedTuple):
    spot: Spot
    aim: Aim
    is_later: bool = False  # whether it is to be met on a later pass of a loop, and if possible on the others


class Plan(NamedTuple):
    scene: Case
    cells: dict[Key, Cell]


@dataclass
class _Side:
    subject: Subject
    recorder: Recorder

    @cached_property
    def interpreter(self) -> Interpreter:
        return self.subject.interpreter.varied(tracer=self.recorder)

    @cached_property
    def regions(self) -> Regions:
        ops = self.subject.roles.ops
        return Regions(self.subject.graph, lambda instr: may_end(instr, ops))


class Steering:
    """`work` is what its recordings and its solving have cost, in instructions of a plain run."""

    def __init__(self, inputs: Inputs, random: Random, other: Subject | None = None) -> None:
        self.inputs, self.random = inputs, random
        subjects = [inputs, other] if other else [inputs]
        self.sides = {k: _Side(subject, Recorder(k)) for k, subject in enumerate(subjects, 1)}
        self.attempts: Counter[Goal] = Counter()
        self.failures: Counter[Goal] = Counter()
        self.crowded: set[Goal] = set()  # whose last attempt failed with other goals in its way
        self._prolonged: Counter[int] = Counter()
        self.work = 0
        self._last: tuple[Trial, Recording] | None = None

    def record(self, trial: Trial, steps: int) -> Recording:
        """Runs the trial again, in each program."""
        if self._last and self._last[0] is trial:
            return self._last[1]
        expressions, scene = Expressions(), replace(trial.scene, undefined=0)
        recording = Recording(expressions, Dials(self.inputs.scenes, scene, expressions))
        cells, first = self.cells_of(trial), None
        for side in self.sides.values():
            contents = self.inputs.contents(side.subject, Random(0), Style(plain=True), cells, first)
            side.recorder.recording, side.recorder.cells = recording, cells
            contents.binding = side.interpreter.bind(scene, contents.make_object)
            self.work += _RECORDING * side.interpreter.resume(contents.binding, steps).instructions
            first = first or contents
        self._last = trial, recording
        return recording

    def cells_of(self, trial: Trial) -> dict[Key, Cell]:
        return trial.cells if len(self.sides) > 1 else trial.contents.cells

    def block_of(self, spot: Spot) -> int:
        subject = self.sides[spot.side].subject
        return subject.graph.order[spot.at] if isinstance(spot.at, Block) else subject.homes[spot.at]

    def entered_by(self, goal: Goal) -> tuple[int, int]:
        """The side and the block that run if the goal is met."""
        (side, at, _), graph = goal.spot, self.sides[goal.spot.side].subject.graph
        if isinstance(at, Block):
            return side, graph.order[graph.succs[at][BOTH_WAYS.index(goal.aim)]]
        return side, self.block_of(goal.spot)

    def later_goals(self, recording: Recording) -> Iterator[Goal]:
        """Both ways of each branch that an invocation came back to, unless the way leaves the loop."""
        for spot, uses in recording.uses.items():
            if (
                isinstance(spot.at, Block)
                and _later(uses)
                and (spot.side == 1 or self.is_foreign(uses[-1].node))
            ):
                yield from (Goal(spot, BOTH_WAYS[way], True) for way in self._ways_on(spot))

    def _ways_on(self, spot: Spot) -> list[int]:
        """Those successors of a branch that can lead to another pass of its loop."""
        side, block = self.sides[spot.side], spot.at
        graph = side.subject.graph
        assert isinstance(block, Block)
        if not graph.loops[block]:
            return []
        inside = side.regions.of_loop(graph.loops[block][-1])
        return [
            way
            for way, arm in enumerate(graph.succs[block])
            if any(graph.order[following] in inside for following in graph.succs[arm])
        ]

    def is_foreign(self, node: Node) -> bool:
        """Whether only one of two programs computes it."""
        return len(self.sides) > 1 and node.sides != 3

    def goals(self, recording: Recording) -> Iterator[tuple[Goal, int]]:
        """Each with its rank: 0 where the programs part, 1 downstream of that, and 2 for what both compute.

        The extremes of an operation's operands rank below its choices.
        """
        ops, tame, listed = self.inputs.roles.ops, self.inputs.scenes.is_tame, set[object]()
        for spot, uses in recording.uses.items():
            node = next((use.node for use in uses if self.is_foreign(use.node)), uses[0].node)
            is_branch = isinstance(spot.step, tuple) and spot.step[0] == "if"
            if isinstance(spot.at, Instr) and promises(spot.at) and node.op == spot.at.op:
                claim = node, *promises(spot.at)
                if spot.side == 2 and claim not in listed:  # A's spots come first
                    yield Goal(spot, Wrapping(spot.at)), 1
                listed.add(claim)
            if (node, is_branch) in listed:
                continue
            listed.add((node, is_branch))
            is_first = not any(isinstance(x, Node) and x.args and self.is_foreign(x) for x in node.args)
            rank = 2 if not self.is_foreign(node) else 0 if is_first else 1
            aims = BOTH_WAYS if is_branch else choices(node.op, node.bits, tame)
            yield from ((Goal(spot, aim), rank) for aim in aims)
            if rank < 2 and not is_branch and _shows(node):
                op = ops.get(node.op.partition(".")[0])
                aims = (
                    extremes(node.op, len(node.args), bool(op and op.float_sources)) if node.bits > 1 else ()
                )
                yield from ((Goal(spot, aim), 4 if rank else 1) for aim in aims)
            elif rank == 0 and not is_branch:
                yield from ((Goal(spot, aim), 2) for aim in in_addresses(node.op))

    def toward(self, trial: Trial, goal: int, steps: int) -> Plan | None:
        """Turns the branch at which the trial last could have made for a block."""
        graph, hits = self.inputs.graph, trial.outcome.hits
        block = side = graph.blocks[goal]
        while not hits[graph.order[block]] and block in graph.idom:
            block, side = graph.idom[block], block
        if block not in graph.branch or side not in graph.succs[block]:
            return None
        recording, aim = self.record(trial, steps), BOTH_WAYS[graph.succs[block].index(side)]
        goals = [Goal(spot, aim) for spot in recording.uses if spot.at is block]
        if not goals and graph.loops[block] and self._prolonged[goal] < _PROLONGINGS:
            self._prolonged[goal] += 1
            goals = self._prolonging(recording, block)
        plan, _ = self.plan(trial, recording, iter(goals * 2), 1)
        return plan

    def _prolonging(self, recording: Recording, block: Block) -> list[Goal]:
        """No input decides this branch of a loop, but it may turn if the loop's other exits come later."""
        loops = self.inputs.graph.loops
        goals = [
            Goal(spot, by_far(1 - ways[0]))
            for spot in recording.uses
            if isinstance(spot.at, Block) and loops[spot.at] == loops[block]
            if len(ways := self._ways_on(spot)) == 1
        ]
        return self.random.sample(goals, len(goals))

    def matching(self, trial: Trial, steps: int, settled: set[Key]) -> Plan | None:
        """Makes each test for equality pass, as a self-checking shader needs. No load settles twice."""
        recording, cells = self.record(trial, steps), self.cells_of(trial)
        changes: dict[Key, Cell] = {}
        nodes = (use.node for uses in recording.uses.values() for use in uses)
        tests = [node for node in nodes if node.op in ("ieq", "ine", "feq", "fneu")]
        for test in tests:
            for load, other in test.args, test.args[::-1]:
                if isinstance(load, Leaf) and isinstance(load.key, Key) and load.key not in settled:
                    settled.add(load.key)
                    if load.value != value_of(other):
                        changes[load.key] = cells[load.key]._replace(value=value_of(other))
                    break
        computed = (x for x in tests if x.op[0] == "f" and len({*map(value_of, x.args)}) > 1)
        for node in () if changes else computed:  # those changes may yet move what is expected
            found = self._blended(recording, node, settled)
            changes |= {key: cells[key]._replace(value=x) for key, x in found.items()}
            settled.update(found)
        return Plan(trial.scene, cells | changes) if changes else None

    def _blended(self, recording: Recording, test: Node, settled: set[Key]) -> dict[Key, int]:
        """Loads that make a float equal to the constant that it is tested against, as where it interpolates them."""
        loads = {
            leaf: leaf.key
            for leaf in recording.expressions.leaves.values()
            if leaf.leaves & test.leaves and isinstance(leaf.key, Key) and leaf.key not in settled
            if leaf.is_float and leaf.width == test.bits
        }
        wanted = next((x for x in test.args if not isinstance(x, Node)), None)
        if not loads or wanted is None:
            return {}
        solver = Solver(recording.expressions, self.random, self.inputs.scenes.is_tame)
        demand = test, int(test.op == "feq")
        is_met = solver.meet_with(demand, dict.fromkeys(loads, wanted), _EFFORT[1])
        self.work += solver.steps // _STEPS_PER_INSTRUCTION
        return {key: solver.value(leaf) for leaf, key in loads.items()} if is_met else {}

    def plan(
        self, trial: Trial, recording: Recording, goals: Iterator[Goal], size: int
    ) -> tuple[Plan | None, list[Goal]]:
        """An input that meets up to `size` of the next goals, and those that it or the trial meets."""
        solver = Solver(recording.expressions, self.random, self.inputs.scenes.is_tame)
        met: list[Goal] = []
        who: set[Who] = set()
        moved = 0
        for goal in goals:
            self.attempts[goal] += 1
            uses = _later(recording.uses[goal.spot]) if goal.is_later else recording.uses[goal.spot]
            uses = [use for use in uses if not who or use.who in who] or uses
            use = self.random.choice([use for use in uses if self.is_foreign(use.node)] or uses)
            before, is_crowded = dict(solver.changes), bool(solver.held)
            self.crowded.discard(goal)
            if not self._meet(solver, goal, use, _EFFORT[self.failures[goal] % len(_EFFORT)]):
                self.failures[goal] += 1
                self.crowded.update([goal] * is_crowded)
            else:
                met.append(goal)
                for other in recording.uses[goal.spot] if goal.is_later else ():
                    if other.who == use.who and other is not use:
                        self._meet(solver, goal, other, _EFFORT[0])
                if solver.changes != before:
                    who.add(use.who)
                    moved += 1
                elif not solver.changes:
                    solver.held.clear()  # the trial itself has shown it
            if moved == size or solver.steps > _MOST_EFFORT:
                break
        self.work += solver.steps // _STEPS_PER_INSTRUCTION
        return self._planned(trial, recording, solver, who) if solver.changes else None, met

    def _meet(self, solver: Solver, goal: Goal, use: Use, steps: int) -> bool:
        truths = goal.aim(solver.expressions, use.node, self.random)
        if any(truth == 0 for truth in truths):
            return False
        regions, block = self.sides[goal.spot.side].regions, self.block_of(goal.spot)
        demands: list[Demand] = [(truth, 1) for truth in truths if isinstance(truth, Node)]
        wishes = to_show(solver.expressions, use.node, self.random)
        for condition, value, turned in reversed(use.turns[max(0, use.before - _NEAREST_TURNS) : use.before]):
            is_needed = turned is not None and block in regions.of_branch(turned)
            (demands if is_needed else wishes).append((condition, value))
        solver.steps += use.before // 8 + 8
        return solver.meet(demands or [(use.node, solver.value(use.node))], wishes, steps)

    def _planned(self, trial: Trial, recording: Recording, solver: Solver, who: set[Who]) -> Plan:
        cells, dials = dict(self.cells_of(trial)), {}
        for leaf, value in solver.changes.items():
            if isinstance(leaf.key, Dial):
                dials[leaf.key] = value
            elif isinstance(leaf.key, Key):
                cells[leaf.key] = cells[leaf.key]._replace(value=value)
        is_alone = not (self.inputs.scenes.needs_company or self.inputs.scenes.runs_whole)
        scene = recording.dials.turned(dials, who if is_alone else None)
        return Plan(replace(scene, undefined=self.inputs.scenes.fill(self.random)), cells)


def _later(uses: list[Use]) -> list[Use]:
    """Those that are not their invocation's first."""
    return [use for k, use in enumerate(uses) if any(earlier.who == use.who for earlier in uses[:k])]


def _shows(node: Node) -> bool:
    """Whether it reaches a stored value or a branch."""
    pending: Sequence[Node] = [node]
    for _ in range(12):
        if any(each.is_seen for each in pending):
            return True
        pending = [user for each in pending for user in each.users if user.sides][:8]
    return bool(pending)
