"""Runs the `example` declarations of rule files."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nirsat.engine.explain.history import History
from nirsat.engine.explain.sketches import sketch, sketch_text
from nirsat.engine.explain.why import why
from nirsat.engine.explain.wording import line_of
from nirsat.engine.ir.program import Program
from nirsat.engine.language.declarations import Example, Rule
from nirsat.engine.language.syntax import literal
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.text import print_nir
from nirsat.engine.support.errors import NirsatError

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


def run_example(example: Example, lowerer: Lowerer, read: Callable[[Path], Program]) -> Tested:
    rule = lowerer.library.rules[example.rule]
    if example.given.kind == "string":
        path = Path(example.context.source.name).parent / str(literal(example.given))
        try:
            source = read(path)
        except NirsatError as error:
            raise NirsatError(error.message, error.place or example.context.place(example.given)) from None
        failure = _on_program(example, rule, lowerer, source)
    else:
        failure = _on_term(example, rule, lowerer)
    return Tested(example.rule, line_of(example.place), failure)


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


def _on_program(example: Example, rule: Rule, lowerer: Lowerer, source: Program) -> str:
    from nirsat.engine.check.refinement import check_lowering

    history = History(lowerer, source, thorough=True)
    report = why(rule, history, None, _SITES)
    if isinstance(history.outcome, NirsatError):
        return str(history.outcome)
    if example.stays:
        return str(report) if report.fired else ""
    if not (report.fired if rule.kind == "fact" else report.extracted):
        return str(report)
    lowered = lowerer.lower(source).program
    if example.result.present:
        wanted = str(literal(example.result))
        if wanted not in print_nir(lowered, lowerer.library.ops):
            return f"the lowered program does not have '{wanted}'"
    checked = check_lowering(source, lowered, lowerer, inputs=_INPUTS)
    return "" if checked else f"checking the lowered program against its source gives {checked}"
