"""The second half of a check: inputs that take each choice of both programs to its sides and its edge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from random import Random

from nirsat.engine.cases.limits import SLOWDOWN
from nirsat.engine.check.contents import PALETTES, Cell, Style
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.lazy import Key
from nirsat.engine.check.steering import Goal, Steering
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.floats import decoder, encoder

_INPUTS_PER_RECORDING = 12
_CANDIDATES = 8  # from which the next input to build on is chosen
_LARGEST_BATCH = 12  # goals in one input
_MOST_STEPS = 400_000  # for an input that has reached new code and run out of them
_NEW_CODE = -2  # as a goal's rank
_LATER_PASS = -1
_ATTEMPTS = {
    _NEW_CODE: 4,
    _LATER_PASS: 2,
    0: 3,
    1: 2,
    2: 2,
    4: 1,
}  # by rank. The last is made only if there is time
_SHAKEN = 0.15  # the share of inputs that get edgy numbers at random
_ZEROINGS = 3  # inputs whose data is all zero
_SPOILINGS = 10  # inputs that fail just one of a shader's own tests


def _loop_entries(graph: FlowGraph) -> dict[int, int]:
    """For each block in a loop, the block before its innermost one."""
    before: dict[object, int] = {}
    for position, block in enumerate(graph.blocks):
        for loop in graph.loops[block]:
            before.setdefault(loop, position - 1)
    return {k: before[graph.loops[x][-1]] for k, x in enumerate(graph.blocks) if graph.loops[x]}


class Sharpening:
    """The caller runs B on each trial before it asks for the next."""

    def __init__(
        self, inputs: Inputs, other: Subject | None, bases: list[Trial], seed: int, steps: int
    ) -> None:
        self.inputs, self.random, self.steps = inputs, Random(seed), steps
        self.steering = Steering(inputs, self.random, other)
        self._repeatable = {k: _loop_entries(side.subject.graph) for k, side in self.steering.sides.items()}
        self.remaining = 1  # how many more inputs there is time for
        self._patience = 4  # inputs that may still get more steps
        self._spoilt: list[tuple[Trial, Key]] = []
        self._turn = 0  # with time to spare, the bases take turns, from the last
        self._bases: list[Trial] = []
        self._features: set[object] = set()
        self._met: set[Goal] = set()
        self._kinds: Counter[object] = Counter()  # of the goals that have been tried
        self._open: dict[tuple[int, int], int] = {}  # by side and block: its goals that were never tried
        for trial in bases:
            self._learn(trial)

    @property
    def is_fruitful(self) -> bool:
        """Whether a comparison, a select, a clamp or a branch that was reached still has an untried side."""
        return any(self._open.values())

    def build_on(self, trial: Trial, matched: set[Key]) -> None:
        """Even if it runs no code of its own: only where all of a shader's own tests pass does each one show."""
        if trial not in self._bases and not (trial.second and trial.second.outcome.stop):
            self._bases.append(trial)
        keys = [key for key in trial.cells if key in matched]
        self._spoilt = [(trial, key) for key in self.random.sample(keys, min(len(keys) // 2, _SPOILINGS))]

    def trials(self) -> Iterator[Trial]:
        yield from (self._spoiling(trial, key) for trial, key in self._spoilt)
        yield from self._zeroings()
        while self._bases:
            base = self._base()
            count = 0
            for count, trial in enumerate(self._steered(base), 1):  # noqa: B007
                yield trial
                self._learn(trial)
            for _ in range(1 + int(count * _SHAKEN) if count else _INPUTS_PER_RECORDING // 2):
                yield (trial := self._shaken(self.random.choice((base, self.random.choice(self._bases)))))
                self._learn(trial)

    def _blocks(self, trial: Trial) -> set[tuple[int, int]]:
        return {(side, block) for side, outcome in enumerate(trial.outcomes, 1) for block in outcome.reached}

    def _repeated(self, trial: Trial) -> set[tuple[int, int, str]]:
        """The blocks that ran more often than their loop was entered."""
        return {
            (side, block, "again")
            for (side, entries), outcome in zip(self._repeatable.items(), trial.outcomes, strict=False)
            for block, entry in entries.items()
            if outcome.hits[block] > outcome.hits[entry]
        }

    def _learn(self, trial: Trial) -> None:
        if any(outcome.stop for outcome in trial.outcomes):
            return
        blocks = self._blocks(trial)
        features = set[object]().union(blocks, self._repeated(trial), *(x.decided for x in trial.outcomes))
        if not features <= self._features:
            self._bases.append(trial)
            self._features |= features
            for block in blocks:
                self._open.setdefault(block, 1)

    def _base(self) -> Trial:
        """A cheap one that passes many open goals."""
        candidates = self.random.sample(self._bases, min(_CANDIDATES, len(self._bases)))
        if not self.is_fruitful:
            self._turn -= 1
            return self._bases[self._turn % len(self._bases)]

        def worth(trial: Trial) -> float:
            goals = sum(self._open.get(block, 0) for block in self._blocks(trial))
            return float(goals / (200 + trial.outcome.instructions) ** 0.5)

        best = max([*self._bases[-2:], *candidates], key=worth)
        return best if worth(best) else max(self._bases, key=worth)

    def _steered(self, base: Trial) -> Iterator[Trial]:
        steering, attempts = self.steering, self.steering.attempts
        recording = steering.record(base, SLOWDOWN * max(self.steps, base.outcome.steps))
        ranks = {
            goal: rank if steering.entered_by(goal) in self._features else _NEW_CODE
            for goal, rank in steering.goals(recording)
        }
        ranks |= {
            goal: _LATER_PASS
            for goal in steering.later_goals(recording)
            if (*steering.entered_by(goal), "again") not in self._features
        }
        steering.work += len(ranks)
        pending = [
            goal for goal in ranks if goal not in self._met and attempts[goal] < _ATTEMPTS[ranks[goal]]
        ]
        # With time to spare, where the programs part is tried again, from other inputs.
        pending += (
            []
            if self.is_fruitful
            else [goal for goal in ranks if self._is_worth_repeating(goal, ranks[goal])]
        )
        self.random.shuffle(pending)
        kinds = {goal: (recording.uses[goal.spot][0].node.op, goal.aim) for goal in pending}
        turns: dict[Goal, float] = {}
        seen = self._kinds.copy()
        for goal in sorted(pending, key=ranks.__getitem__):
            # The first of each kind comes early, since a wrong rule goes wrong wherever it fires.
            turns[goal] = ranks[goal] + 1.5 * attempts[goal] + min(seen[kinds[goal]], 4) / 2
            seen[kinds[goal]] += 1

        def untried(goals: list[Goal]) -> Counter[tuple[int, int]]:
            return Counter(
                (goal.spot.side, steering.block_of(goal.spot))
                for goal in goals
                if attempts[goal] < _ATTEMPTS[ranks[goal]] - 1 and goal not in self._met
            )

        drawn: list[Goal] = []
        waiting = untried(pending)

        def in_turn() -> Iterator[Goal]:
            for goal in sorted(pending, key=turns.__getitem__):
                waiting.subtract(untried([goal]))
                drawn.append(goal)
                yield goal

        queue = in_turn()
        for number in range(_INPUTS_PER_RECORDING):
            crowding = len(pending) // max(1, self.remaining)
            size = self.random.randint(1, min(_LARGEST_BATCH, 1 + 2 * crowding, 1 + number))
            plan, met = steering.plan(base, recording, queue, size)
            self._kinds.update(kinds[goal] for goal in met)
            unmet = untried([*{*drawn} - {*met}])
            self._open |= {block: waiting[block] + unmet[block] for block in self._blocks(base)}
            if plan is None:
                self._met.update(met)
                return
            style, plan = Style(base.contents.style.palette), plan._replace(cells=self._completed(plan.cells))
            yield (trial := self.inputs.trial(plan.scene, self.random, style, plan.cells, self.steps))
            if self._is_promising(trial):
                self._patience -= 1
                steps = max(self.steps, min(8 * self.steps, _MOST_STEPS))
                yield (trial := self.inputs.trial(plan.scene, self.random, style, trial.cells, steps))
            if not trial.outcome.stop:
                blocks = self._blocks(trial)
                self._met.update(goal for goal in met if steering.entered_by(goal) in blocks)

    def _completed(self, cells: dict[Key, Cell]) -> dict[Key, Cell]:
        """Loads that an input has not reached so far get what has taken another input furthest."""
        other, readers = (
            max(self.random.choices(self._bases, k=3), key=self._bases.index),
            {x.reader for x in cells.values()},
        )
        return cells | {
            key: x for key, x in other.cells.items() if x.reader not in readers and key not in cells
        }

    def _is_worth_repeating(self, goal: Goal, rank: int) -> bool:
        if goal in self._met:
            return rank < 2
        if goal in self.steering.crowded and rank in (1, 2):
            return _ATTEMPTS[rank] <= self.steering.attempts[goal] < 3 * _ATTEMPTS[rank]
        return rank <= 0 and _ATTEMPTS[rank] <= self.steering.attempts[goal] < 3 * _ATTEMPTS[rank]

    def _is_promising(self, trial: Trial) -> bool:
        stop = trial.outcome.stop
        return bool(
            self._patience and stop and stop.reason == "runaway" and self._blocks(trial) - self._features
        )

    def _spoiling(self, base: Trial, key: Key) -> Trial:
        cell = base.cells[key]
        bits, value = 8 * cell.size, cell.value
        if isinstance(value, int):
            value = encoder(bits)(decoder(bits)(value) + 1) if cell.is_float else value ^ 1
        cells = base.cells | {key: cell._replace(value=value)}
        return self.inputs.trial(base.scene, self.random, base.contents.style, cells, self.steps)

    def _zeroings(self) -> Iterator[Trial]:
        """Only zeros show how a long sum starts, and only if no parameter then scales it away."""
        bases = [base for base in self._bases if any(cell.is_float for cell in base.cells.values())]
        zeroed: set[int] = set()
        for _ in range(_ZEROINGS if bases else 0):
            base = max(bases, key=lambda trial: len(trial.outcome.reached - zeroed))
            if base.outcome.reached <= zeroed:
                return
            zeroed |= base.outcome.reached
            parameters = base.contents.parameters
            cells = base.cells | {
                key: cell._replace(value=encoder(8 * cell.size)(float(key.object in parameters)))
                for key, cell in base.cells.items()
                if cell.is_float
            }
            yield self.inputs.trial(base.scene, self.random, Style(plain=True), cells, self.steps)

    def _shaken(self, base: Trial) -> Trial:
        """Draws some of an input's numbers again, at edges, and mostly leaves its path as it is."""
        random, steering = self.random, self.inputs.roles.steering
        share, keeps_path = random.choice((0.1, 0.5, 1)), random.random() < 0.7
        cells = {
            key: cell
            for key, cell in base.cells.items()
            if not isinstance(cell.value, int)
            or (keeps_path and cell.reader in steering)
            or random.random() > share
        }
        scene = (
            base.scene if random.random() < 0.6 else self.inputs.scenes.draw(random, random.choice((1, 2, 8)))
        )
        style = Style(random.choice(PALETTES), edgy=random.choice((0, 0.3, 1)))
        return self.inputs.trial(scene, random, style, cells, self.steps)
