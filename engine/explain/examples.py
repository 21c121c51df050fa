"""Runs the `example` declarations of rule files."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nirsat.engine.explain.history import History
from nirsat.engine.explain.sketches import sketch, sketch_text
from nirsat.engine.explain.why import why
from nirsat.engine.explain.wording import line_of
from nirsat.engine.ir.program import Program
from nirsat.engine.language.declarations import Example, Rule
from nirsat.engine.language.library import path_of
from nirsat.engine.language.syntax import literal
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.text import print_nir
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import real

_INPUTS = 50  # on which a lowered example is compared with its source
_SITES = 2  # that a failure shows


@dataclass(frozen=True)
class Tested:
    """One example. It is true if it passed."""

    rule: str
    place: str
    failure: str = ""

    def __bool__(self) -> bool:
        return not self.failure

    def __str__(self) -> str:
        below = "".join(f"\n    {line}".rstrip(" ") for line in self.failure.splitlines())
        return f"{'ok    ' if self else 'FAILED'} {self.rule} ({self.place}){below}"


class Tester:
    """Runs examples with one lowerer. Those that share a file share its lowering and its check."""

    def __init__(self, lowerer: Lowerer, read: Callable[[Path], Program]) -> None:
        self._lowerer, self._read = lowerer, read
        self._trials: dict[tuple[Path, str], _Trial] = {}

    def run(self, example: Example) -> Tested:
        rule = self._lowerer.library.rules[example.rule]
        lowerer = self._lowerer.suiting(rule)
        if example.given.kind == "string":
            failure = _on_program(example, rule, self._trial(example, lowerer))
        else:
            failure = _on_term(example, rule, lowerer)
        return Tested(example.rule, line_of(example.place), failure)

    def _trial(self, example: Example, lowerer: Lowerer) -> _Trial:
        path = path_of(example.context.source).parent / str(literal(example.given))
        if (key := (real(path), lowerer.options.floats)) not in self._trials:
            try:
                source = self._read(path)
            except NirsatError as error:
                place = error.place or example.context.place(example.given)
                raise NirsatError(error.message, place) from None
            self._trials[key] = _Trial(lowerer, source)
        return self._trials[key]


class _Trial:
    """What becomes of one example's file."""

    def __init__(self, lowerer: Lowerer, source: Program) -> None:
        self.lowerer, self.source = copy.copy(lowerer), source
        self.lowerer.only_rules = True
        self.history = History(self.lowerer, source, thorough=True)

    @cached_property
    def lowered(self) -> Program:
        return self.lowerer.lower(self.source).program

    @cached_property
    def difference(self) -> str:
        from nirsat.engine.check.refinement import check_lowering

        checked = check_lowering(self.source, self.lowered, self.lowerer, inputs=_INPUTS)
        return "" if checked else f"checking the lowered program against its source gives {checked}"


def _on_term(example: Example, rule: Rule, lowerer: Lowerer) -> str:
    """The rule runs alone, and takes effect whatever it costs."""
    given, wanted = sketch(example, lowerer.library)
    alone = copy.copy(lowerer)
    alone.schedule = dataclasses.replace(lowerer.schedule, sets={rule.ruleset: (rule,)})
    lowering = alone.start(given)
    before = sketch_text(lowering.program, lowerer.library.ops)
    alone.run_pass(lowering, rule.ruleset)
    after = sketch_text(lowering.program, lowerer.library.ops)
    expected = sketch_text(alone.start(wanted).program, lowerer.library.ops)
    if after == expected:
        return ""
    if after != before:
        return f"expected {expected}\nbut got  {after}"
    alone.options = dataclasses.replace(alone.options, passes=(rule.ruleset,))
    alone.schedule = dataclasses.replace(alone.schedule, finishing=())
    history = History(alone, given, thorough=True)
    sites = why(rule, history, None, _SITES).sites
    missed = sites and sites[0].outcome == "missed"
    reasons = [sites[0].explanation] if missed else lowering.program.warnings
    return "\n".join([f"{before} stays as it is", *reasons])


def _on_program(example: Example, rule: Rule, trial: _Trial) -> str:
    report = why(rule, trial.history, None, _SITES)
    if isinstance(trial.history.outcome, NirsatError):
        return str(trial.history.outcome)
    if example.stays:
        return str(report) if report.fired else ""
    if not (report.fired if rule.kind == "fact" else report.extracted):
        return str(report)
    if example.result.present:
        wanted = str(literal(example.result))
        if wanted not in print_nir(trial.lowered, trial.lowerer.library.ops):
            return f"the lowered program does not have '{wanted}'"
    return trial.difference
