"""Asks z3 whether conditions can hold together, in one encoding after another.

Effort is counted in z3's own steps and not in seconds, so a busy machine gives the same verdicts.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import z3  # type: ignore[import-untyped]

from nirsat.engine.smt.arguments import arguments_against
from nirsat.engine.smt.encodings import (
    BitVectors,
    Encoding,
    Integers,
    OpenBits,
    OpenShifts,
    Polynomials,
    is_barrel_shift,
    is_hard,
)
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import FALSE, Formula, below, width
from nirsat.engine.smt.logic import conjuncts, equal, every
from nirsat.engine.smt.rewriting import simplified, with_products_joined, with_quotients_reduced

Answer: TypeAlias = Model | Literal["impossible", "unknown"]

QUICK_STEPS = 300_000
FULL_STEPS = 3_000_000
_MILLISECONDS_PER_STEP = 0.02  # a backstop, far above the usual rate, for where z3 does not count its steps
_MAX_WIDTH = 2048  # bits of any part of a query
_MAX_GATES = 40_000  # in multipliers and dividers, past which no attempt to solve them exactly has a chance


class _Way(NamedTuple):
    encoding: type[BitVectors] | type[Integers]
    rough: bool


_LINEAR = _Way(OpenBits, rough=True)

_impossible: set[bytes] = set()  # digests of queries; many rules ask the same


class Solver:
    """`effort` multiplies the steps that a query may take.

    Unless it `remembers` what other solvers have shown, its count of steps depends on its own queries alone.
    """

    def __init__(self, effort: float, *, remembers: bool = True) -> None:
        self.effort = effort
        self._impossible = _impossible if remembers else set()
        self._answers: dict[tuple[Formula, bool, float], Answer] = {}
        self._last_way: _Way | None = None
        self._ran_out = 0  # queries; if the others only had false models, more steps will not help
        self.steps = 0  # that z3 has taken for this rule so far
        self._thread = ThreadPoolExecutor(1)

    @cached_property
    def _context(self) -> z3.Context:
        return z3.Context()

    @cached_property
    def _bit_blaster(self) -> z3.Tactic:
        """A quarter of the start-up time of z3's own tactic for bit vectors."""
        return z3.Then(
            "simplify", "propagate-values", "solve-eqs", "simplify", "bit-blast", "sat", ctx=self._context
        )

    def close(self) -> None:
        self._thread.shutdown()

    def expect_sums(self) -> None:
        """The next queries are likely to need nothing but linear arithmetic."""
        self._last_way = _LINEAR

    def expect_quotients(self, *, expected: bool) -> None:
        """Whether the next query divides by constants, which is easy in integers and hard in bits."""
        self._last_way = _Way(Integers, rough=False) if expected else None

    def solve(self, conditions: Sequence[Formula], *, quick: bool = False) -> Answer:
        whole = every(*conditions)
        if (key := (whole, quick, self.effort)) not in self._answers:
            self._answers[key] = self._solve(whole, quick)
        return self._answers[key]

    def _solve(self, whole: Formula, quick: bool) -> Answer:
        if any(width(part)[0] > _MAX_WIDTH for part in below(whole)):
            return "unknown"
        simple, before = simplified(whole), self._ran_out
        answer = self._attempt(whole, simple, QUICK_STEPS)
        if answer != "unknown" or quick or self._ran_out == before or self._is_huge(simple):
            return answer
        answer = self._by_cases(whole, simple)
        return self._attempt(whole, simple, FULL_STEPS) if answer == "unknown" else answer

    def _is_huge(self, formula: Formula) -> bool:
        hard = (part for part in below(formula) if is_hard(part))
        return (
            sum(width(part.args[0])[0] * width(part.args[-1])[0] for part in hard) > _MAX_GATES * self.effort
        )

    def _attempt(self, whole: Formula, simple: Formula, steps: int) -> Answer:
        """Solves `simple` in each way that suits it. A model counts only if `whole` holds in it."""
        if simple is FALSE:
            return "impossible"
        hard = {part.op for part in below(simple) if is_hard(part)}
        shifted = Counter(part.args[0] for part in below(simple) if is_barrel_shift(part))
        is_quick, is_huge = steps == QUICK_STEPS, self._is_huge(simple)
        if is_quick and hard and "builtin" not in hard and self._follows_by_lemmas(simple):
            return "impossible"
        suits = {
            _Way(OpenShifts, rough=True): is_quick and max(shifted.values(), default=0) > 1,
            _Way(BitVectors, rough=True): bool(hard),
            _Way(Integers, rough=True): is_quick and bool(hard) and "builtin" not in hard,
            _Way(BitVectors, rough=False): not is_huge,
            _Way(Integers, rough=False): is_quick and not is_huge and "builtin" not in hard,
            _LINEAR: is_quick and self._last_way == _LINEAR,
        }
        for way in sorted(filter(suits.get, suits), key=lambda way: way != self._last_way):
            conditions = conjuncts(
                with_quotients_reduced(with_products_joined(simple)) if way.rough else simple
            )
            found = self.check(way.encoding(conditions, rough=way.rough), steps)
            if found == "impossible":
                self._last_way = way  # the rule's next case is likely to be alike
                return "impossible"
            if found != "unknown" and (model := Model(found, below(simple)))(whole):
                return model
        return "unknown"

    def _follows_by_lemmas(self, simple: Formula) -> bool:
        def is_impossible(formula: Formula) -> bool:
            return self.check(Polynomials(conjuncts(formula)), FULL_STEPS) == "impossible"

        return any(
            all(any(map(is_impossible, step)) for step in steps) for steps in arguments_against(simple)
        )

    def _by_cases(self, whole: Formula, simple: Formula) -> Answer:
        """Tries each value of a shift count or a power of two. With that fixed, a shift is only wiring."""
        parts = list(below(simple))
        counts = [part.args[1] for part in parts if part.op in ("<<", ">>") and part.args[1].op != "const"]
        cases: dict[Formula, Sequence[int]] = {count: range(count.low, count.high + 1) for count in counts}
        for part in parts:
            if part.op == "unknown" and part.low >= 0 and equal(part & part - 1, 0) in conjuncts(whole):
                cases[part] = [0, *(1 << k for k in range(part.high.bit_length()))]
        if not cases:
            return "unknown"
        subject = min(cases, key=lambda part: (len(list(below(part))), -counts.count(part)))
        for value in cases[subject]:
            start = whole if subject.op == "unknown" else simple
            answer = self._attempt(whole, simplified(every(start, equal(subject, value))), QUICK_STEPS)
            if answer != "impossible":
                return answer
        return "impossible"

    def check(self, encoding: Encoding, steps: int) -> dict[Formula, int] | Literal["impossible", "unknown"]:
        digest = hashlib.sha256(encoding.text.encode()).digest()
        if digest in self._impossible:
            return "impossible"
        if encoding.logic == "QF_BV" and steps == QUICK_STEPS:
            solver = self._bit_blaster.solver()
        elif encoding.logic:
            solver = z3.SolverFor(encoding.logic, self._context)
        else:
            solver = z3.SimpleSolver(self._context)
        steps = max(round(steps * self.effort), 1)
        solver.set(rlimit=steps, timeout=1000 + round(steps * _MILLISECONDS_PER_STEP), ctrl_c=False)
        solver.from_string(encoding.text)
        # Python handles a signal only in the main thread and between calls, so z3 works in another.
        running = self._thread.submit(solver.check)
        try:
            verdict = running.result()
        finally:
            while not running.done():
                self._context.interrupt()
        self.steps = solver.statistics().get_key_value("rlimit count")
        if verdict == z3.unsat:
            self._impossible.add(digest)
            return "impossible"
        if verdict != z3.sat:
            self._ran_out += 1
            return "unknown"
        model = solver.model()
        values = {declared.name(): model[declared] for declared in model.decls()}
        return {f: _read(f, values[name]) for f, name in encoding.names.items() if name in values}


def _read(formula: Formula, value: z3.ExprRef) -> int:
    return int(value.as_signed_long() if formula.low < 0 and z3.is_bv(value) else value.as_long())
