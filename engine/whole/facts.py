"""What is known because A is defined, and whether a claim follows from it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from nirsat.engine.smt.encodings import is_hard
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, below
from nirsat.engine.smt.logic import conjuncts, every, implies, negated
from nirsat.engine.smt.solver import Answer, Solver
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.pieces import Piece, is_opaque, own_parts, top_of
from nirsat.engine.whole.samples import Samples

_INDEXED = 24  # parts of a fact by which it is found
_CROWD = 32  # of the facts that mention one part, the first and the latest that are looked at
_STEPS_PER_QUERY, _STEPS_PER_PART = 10_000, 100  # for building it, in z3's steps of about the same time
_STEPS_PER_OPERAND = 4  # of a formula that is made and sampled, as a sum may have thousands
_EFFORT_PER_GUESS, _EFFORT_PER_QUERY = 0.1, 0.5


class Unproved(Exception):
    """`suspects` are conditions under which the programs may really differ."""

    def __init__(self, reason: str, suspects: Sequence[Formula] = ()) -> None:
        self.reason, self.suspects = reason, suspects


def first_of(failures: Sequence[Unproved]) -> Unproved:
    """With the suspects of all. The last failure's come first, since it is the nearest to an output."""
    return Unproved(failures[0].reason, [suspect for each in failures[::-1] for suspect in each.suspects])


class Unmodelled(Exception):
    """Another attempt would end in the same way. The argument says why."""


class OutOfSteps(Exception):
    pass


class Need(IntEnum):
    """How much hangs on a claim, and so how many of the sizes below are tried."""

    GUESS = 2
    WISH = 3
    MUST = 4


class _Size(NamedTuple):
    parts: int  # of the claim, beyond those that its two sides do not share
    facts: int
    parts_per_fact: int


_SIZES = (_Size(0, 0, 0), _Size(40, 5, 24), _Size(150, 14, 60), _Size(600, 48, 120))
_MOST_OWN = 300


class _Fact(NamedTuple):
    condition: Formula
    path: Formula
    parts: list[Formula]  # by which it is found


class Facts:
    """`horizon` hides the later facts: inside a loop, those that hold only on its last pass."""

    def __init__(self, steps: int) -> None:
        self.allowed, self._spent = steps, 0
        self.solver = Solver(_EFFORT_PER_QUERY, remembers=False)
        self.samples = Samples()
        self.known: list[_Fact] = []
        self.horizon: int | None = None
        self._mentions: defaultdict[Formula, list[int]] = defaultdict(list)
        self._proved: defaultdict[Formula, list[tuple[Formula, int]]] = defaultdict(list)
        self._resting: defaultdict[int, set[Formula]] = defaultdict(set)  # claims, by how many facts they use
        self._failed: dict[tuple[Formula, Formula, int], int] = {}

    @property
    def steps(self) -> int:
        return self._spent + self.solver.steps + _STEPS_PER_OPERAND * self.samples.operands

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self.steps > self.allowed:
            raise OutOfSteps

    @property
    def visible(self) -> int:
        return len(self.known) if self.horizon is None else self.horizon

    def add(self, condition: Formula, path: Path) -> None:
        for part in conjuncts(condition) if path.formula is not FALSE else ():
            if not self.is_proved(part, path):
                parts = top_of(path.formula if part is FALSE else part, _INDEXED)
                self.known.append(_Fact(part, path.formula, parts))
                self.note_proved(part, path.formula, len(self.known))
                for mentioned in parts:
                    self._mentions[mentioned].append(len(self.known) - 1)

    def forget_from(self, count: int) -> None:
        """Takes back the later facts, and all that may rest on them."""
        self._failed.clear()
        while len(self.known) > count:
            for claim in self._resting.pop(len(self.known), ()):
                self._proved[claim] = [proof for proof in self._proved[claim] if proof[1] <= count]
            for part in self.known.pop().parts:
                self._mentions[part].pop()

    def note_proved(self, claim: Formula, path: Formula, facts: int) -> None:
        self._proved[claim].append((path, facts))
        self._resting[facts].add(claim)

    def is_proved(self, claim: Formula, path: Path) -> bool:
        proofs = self._proved.get(claim, ())
        self._spent += len(proofs)
        return any(facts <= self.visible and path.follows(where) for where, facts in proofs)

    def holds(self, claim: Formula, path: Path, need: Need = Need.MUST) -> bool:
        return all(self._holds(part, path, need) for part in conjuncts(claim))

    def _holds(self, claim: Formula, path: Path, need: Need) -> bool:
        if path.formula is FALSE or path.decides(claim) or self.is_proved(claim, path):
            return True
        if claim is FALSE:  # the path itself must be impossible
            return bool(path.steps) and self._holds(negated(path.steps[-1]), _before_last(path), need)
        key = claim, path.formula, self.visible
        tried = self._failed.get(key, 0)
        # Leaving products open is quick and mostly enough, so all sizes are tried in that way first.
        for size, is_exact in [(size, False) for size in _SIZES[tried:need]] + [
            (x, True) for x in _SIZES[: need - 1]
        ]:
            if tried < need and self._follows(claim, path, size, is_exact, need):
                return True
        self._failed[key] = max(tried, need)
        return False

    def _follows(self, claim: Formula, path: Path, size: _Size, is_exact: bool, need: Need) -> bool:
        hypotheses, kept = self.around(claim, path, size)
        easy = [part for part in kept if not _is_nonlinear(part)]
        if is_exact and (len(easy) == len(kept) or need is Need.GUESS):
            return False
        whole = every(*Piece([negated(claim), *hypotheses], kept if is_exact else easy).conditions)
        self.spend(_STEPS_PER_PART * len(kept))
        if any(self.samples[whole].column):
            return False
        answer = self._solved(whole, need is Need.GUESS, quick=True)
        if answer == "unknown" and need is Need.MUST and size.facts:
            answer = self._solved(whole, False, quick=False)
        if answer == "impossible":
            self.note_proved(claim, *((path.formula, self.visible) if hypotheses else (TRUE, 0)))
        return answer == "impossible"

    def _solved(self, whole: Formula, is_guess: bool, *, quick: bool) -> Answer:
        self.spend(_STEPS_PER_QUERY)
        self.solver.effort = _EFFORT_PER_GUESS if is_guess else _EFFORT_PER_QUERY
        self.solver.expect_quotients(
            expected=any(x.op in ("/", "%") and not _is_nonlinear(x) for x in below(whole))
        )
        return self.solver.solve([whole], quick=quick)

    def around(
        self, claim: Formula, path: Path, size: _Size = _SIZES[-1]
    ) -> tuple[list[Formula], list[Formula]]:
        """The hypotheses that seem to bear on the claim, and the parts of all these that a query keeps."""
        parts = [negated(claim), *top_of(claim, size.parts or 1)]
        if claim.op == "==":
            parts += (part for own in own_parts(claim.args[0], claim.args[1], _MOST_OWN) for part in own)
        elif not size.parts:
            parts += top_of(claim, _INDEXED)
        hypotheses: list[Formula] = []
        if size.facts:
            reach = {*parts, *(arg for part in parts if not is_opaque(part) for arg in part.args)}
            steps = conjuncts(path.formula)
            hypotheses = [step for step in steps if not reach.isdisjoint(top_of(step, size.parts_per_fact))]
            hypotheses += self._related(reach, path, size.facts)
            if size.facts > _SIZES[1].facts:  # also what bears on those
                further = {part for each in (*hypotheses, *steps) for part in top_of(each, _INDEXED)}
                hypotheses += [*steps[-size.facts :], *self._related(further - reach, path, size.facts // 2)]
            parts += (part for each in hypotheses for part in top_of(each, size.parts_per_fact))
        return hypotheses, [part for part in parts if not is_opaque(part)]

    def _related(self, parts: Iterable[Formula], path: Path, count: int) -> list[Formula]:
        """A part counts for more, the fewer facts mention it and the smaller the fact is."""
        scores: defaultdict[int, int] = defaultdict(int)
        for part in parts:
            positions = [position for position in self._mentions.get(part, ()) if position < self.visible]
            for position in {*positions[:_CROWD], *positions[-_CROWD:]}:
                scores[position] += (10_000 // len(positions) + 100) // (len(self.known[position].parts) + 2)
        found = []
        for position in heapq.nlargest(4 * count, scores, key=lambda k: (scores[k], k)):
            condition, where, _ = self.known[position]
            if path.follows(where):
                found.append((0, condition))
            elif every(path.formula, where) is not FALSE:
                found.append(
                    (1, implies(every(*(x for x in conjuncts(where) if not path.follows(x))), condition))
                )
        return [fact for _, fact in sorted(found, key=lambda each: each[0])[:count]]

    def piece_for(self, suspect: Formula, more: Sequence[Formula]) -> Piece:
        """Its first condition is the suspect, with the facts that bear on it. Those of `more` that do follow."""
        *steps, last = conjuncts(suspect) or [TRUE]
        hypotheses, kept = self.around(negated(last), Path(tuple(steps), every(*steps)))
        whole = every(suspect, *hypotheses)
        kept += (part for step in conjuncts(suspect) for part in top_of(step, _SIZES[-1].parts))
        mentioned = {*kept, *(arg for part in kept if not is_opaque(part) for arg in part.args)}
        more = [each for each in more if not mentioned.isdisjoint(top_of(each, _INDEXED))]
        kept += (part for each in more for part in top_of(each, _SIZES[1].parts))
        return Piece([whole, *more], [part for part in (whole, *kept) if not is_opaque(part)])

    def model_of(self, whole: Formula) -> Model | None:
        answer = self._solved(whole, False, quick=True)
        return answer if isinstance(answer, Model) else None


def _before_last(path: Path) -> Path:
    return Path(path.steps[:-1], every(*path.steps[:-1]))


def _is_nonlinear(part: Formula) -> bool:
    return is_hard(part) and part.args[-1].op != "const"
