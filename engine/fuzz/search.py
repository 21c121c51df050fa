"""Lets Hypothesis draw programs for each rule, and shrink the first that shows a difference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies

from nirsat.engine.explain.wording import line_of
from nirsat.engine.fuzz.report import Fuzzed
from nirsat.engine.fuzz.trials import Trial, Trials, attempt
from nirsat.engine.generate.goals import Unfit
from nirsat.engine.generate.matching import Matching
from nirsat.engine.ir.counting import count_instructions
from nirsat.engine.ir.freedoms import flags_allowing
from nirsat.engine.ir.program import Program
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.instances import Instance, outcomes
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.text import print_nir

_SHRINKS = 30  # programs that are checked once one has failed
_DRAWS_PER_PROGRAM = 4  # many draws give a program that has been tried
_CASES_SEEN = 50  # of a rule, to learn what it makes
_HOPELESS = 5  # draws that give no program at all, before one has


class _Differs(Exception):
    pass


class _Enough(BaseException):
    """Hypothesis lets only this kind through untouched."""


class Fuzzer:
    def __init__(
        self,
        lowerer: Lowerer,
        read: Callable[[str], Program],
        formats: dict[str, str],
        programs: int,
        seed: int,
    ) -> None:
        self.lowerer, self.read, self.formats, self.programs, self.seed = (
            lowerer,
            read,
            formats,
            programs,
            seed,
        )

    def run(self, rules: Sequence[Rule]) -> Iterator[Fuzzed]:
        """Facts come first, so that no rule is blamed for resting on one that is known to be wrong."""
        wrong: list[str] = []
        postponed: list[tuple[Rule, Fuzzed, int]] = []
        for rule in sorted(rules, key=lambda rule: not rule.analysis):
            found = self._fuzzed(rule, wrong)
            if found.status == "wrong" and not rule.context.source.shipped and not rule.replaces:
                wrong.append(rule.name)
            if found.status == "suspect":
                postponed.append((rule, found, len(wrong)))
            else:
                yield found
        for rule, found, known in postponed:
            yield self._fuzzed(rule, wrong) if len(wrong) > known else found

    def _matching(self, rule: Rule) -> Matching:
        return Matching(rule, self.lowerer.library, self.lowerer.target, formats=self.formats)

    def allowing_only(self, rule: Rule, text: str) -> str:
        """The program's floats get no freedom beyond what the rule assumes, so that a missing word shows."""
        if not rule.assumes:
            return text
        program, ops = self.read(text), self.lowerer.library.ops
        for instr in program.instrs():
            if instr.op in ops and ops[instr.op].is_about_floats:
                instr.flags |= flags_allowing(rule.assumes)
        return print_nir(program, ops)

    def _fuzzed(self, rule: Rule, wrong: list[str]) -> Fuzzed:
        trials, found = Trials(rule, self.lowerer, wrong, self.seed), Fuzzed(rule.name, line_of(rule.place))
        _Search(self, found, trials.alone if trials.stands_alone else trials.in_lowering).run(
            [self._matching(rule)]
        )
        if not found.fired and (feeders := [each for each in self._feeders(rule) if each.name not in wrong]):
            _Search(self, found, trials.in_lowering).run([*map(self._matching, feeders)])
        return found

    def _feeders(self, rule: Rule) -> Iterator[Rule]:
        """The rules of its file that make its operations. Some patterns, as an empty store, only a rule can make."""
        library = self.lowerer.library
        for other in library.rules.values():
            if other is not rule and other.context.source is rule.context.source and not other.analysis:
                found = islice(outcomes(other, library.declarations, library.every_case), _CASES_SEEN)
                if any(isinstance(x, Instance) and x.makes & rule.mentions for x in found):
                    yield other


class _Search:
    def __init__(self, fuzzer: Fuzzer, found: Fuzzed, trial: Callable[[Program], Trial]) -> None:
        self.fuzzer, self.found, self.trial = fuzzer, found, trial
        self.rule = fuzzer.lowerer.library.rules[found.rule]
        self.tried: dict[str, Trial] = {}
        self.failures: list[str] = []
        self.obstacle = ""
        self._unfit = self._shrinks = 0

    def run(self, sources: list[Matching]) -> None:
        @hypothesis.seed(self.fuzzer.seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=self.fuzzer.programs * _DRAWS_PER_PROGRAM,
            phases=[Phase.generate, Phase.shrink],
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        @hypothesis.given(strategies.randoms(use_true_random=False))
        def search(random: Random) -> None:
            self._try(random.choice(sources), random, len(sources))

        with suppress(_Differs, _Enough):
            search()
        self._conclude()

    def _try(self, source: Matching, random: Random, sources: int) -> None:
        try:
            text = self.fuzzer.allowing_only(self.rule, source.text(random))
        except Unfit as unfit:
            self._unfit, self.obstacle = self._unfit + 1, f"no program was found for it: {unfit}"
            if not self.tried and self._unfit >= _HOPELESS * sources:
                raise _Enough from None
            return
        if text not in self.tried:
            if self.failures and self._size(text) >= min(map(self._size, self.failures)):
                return
            if self._shrinks >= _SHRINKS or (not self.failures and len(self.tried) >= self.fuzzer.programs):
                raise _Enough
            self._shrinks += bool(self.failures)
            self.tried[text] = attempt(self.trial, lambda: self.fuzzer.read(text))
            if self.tried[text].outcome == "wrong":
                self.failures.append(text)
            elif self.tried[text].outcome == "excused":
                raise _Enough
        if self.tried[text].outcome == "wrong":
            raise _Differs

    @staticmethod
    def _size(text: str) -> tuple[int, int]:
        return text.count("\n"), len(text)

    def _conclude(self) -> None:
        found, trials = self.found, self.tried.values()
        found.programs += len(trials)
        found.fired += sum(trial.outcome != "idle" for trial in trials)
        found.passed += sum(trial.outcome == "passed" for trial in trials)
        unjudged = [trial.reason for trial in trials if trial.outcome == "unjudged"]
        if differing := self.failures or [text for text, x in self.tried.items() if x.outcome == "suspect"]:
            text = min(differing, key=self._size)
            trial = self.tried[text]
            assert trial.rewritten
            found.status, found.reason = "wrong" if self.failures else "suspect", trial.reason
            found.program, found.instructions = text, count_instructions(self.fuzzer.read(text))
            found.rewritten, found.case = (
                print_nir(trial.rewritten, self.fuzzer.lowerer.library.ops),
                trial.case,
            )
        elif excused := [trial.reason for trial in trials if trial.outcome == "excused"]:
            found.status, found.reason = "undecided", excused[0]
        elif found.passed:
            found.status, found.reason = "passed", ""
        elif unjudged:
            found.status, found.reason = "undecided", unjudged[0]
        else:
            refusals = (f"a program was refused: {trial.reason}" for trial in trials if trial.reason)
            found.reason = found.reason or next(refusals, "" if trials else self.obstacle)
