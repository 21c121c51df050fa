"""Applies one rule to one program, checks the result, and makes sure whose fault a difference is."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from nirsat.engine.cases.case_files import parse_cases
from nirsat.engine.check.refinement import check_lowering, check_refinement
from nirsat.engine.check.report import Report
from nirsat.engine.egraph.budget import Budget
from nirsat.engine.egraph.contents import Contents
from nirsat.engine.egraph.saturate import Plan, Saturated
from nirsat.engine.interpreter import Interpreter
from nirsat.engine.interpreter.effects import Ordered
from nirsat.engine.ir.flags import ATOMIC
from nirsat.engine.ir.program import Kind, Program
from nirsat.engine.language.declarations import GRANULE, TOLERANCE, Rule
from nirsat.engine.language.instances import Instance, outcomes
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.relaxing import relax_once
from nirsat.engine.lower.rounds import LEAST_NODE_BUDGET, Rounds
from nirsat.engine.passes.fingerprint import fingerprint
from nirsat.engine.passes.floating import everything
from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.target.legality import Lenient

# A fact about a value changes nothing by itself. This holds each stored value to what the facts say of it.
PROBE = Source(
    "fuzz_probe.rules",
    """lower once fuzz_probe: store_deref(d, v, ...) => {
        let x = if is_uniform(v) { read_first_invocation(v) } else { v };
        store_deref(d, iand(~zeros(v) & mask(v.bits), if v.bits == 1 {
            ior(iand(x, min(highest(v), 1)), min(lowest(v), 1))
        } else {
            umax(umin(x, min(highest(v), mask(v.bits))), min(lowest(v), mask(v.bits)))
        }), ...)
    }""",
)
_PROBE_RULE = "fuzz_probe"
_PROBED = ("highest", "lowest", "zeros", "is_constant", "is_uniform")
_INPUTS = 24


@dataclass(frozen=True)
class Trial:
    """`suspect`: the programs differ, and the fault is this rule's or that of another which the reason names."""

    outcome: Literal["idle", "unjudged", "passed", "excused", "suspect", "wrong"]
    reason: str = ""
    rewritten: Program | None = None
    case: str | None = None


class _OneStep(Rounds):
    """Results are not rewritten again, so a rule can neither undo its own work nor run away."""

    most_joins = 1

    def _budget(self, instructions: int, optimising: bool) -> Budget:
        return Budget(10 * LEAST_NODE_BUDGET, 1)

    def _saturate(self, name: str, contents: Contents, plan: Plan, binding: bool) -> Saturated | None:
        return self.saturator.saturate(contents, plan)


class Trials:
    """`left_out` names the user's rules and facts that are known to be wrong."""

    def __init__(self, rule: Rule, lowerer: Lowerer, left_out: Collection[str], seed: int) -> None:
        self.rule, self.library, self.seed = rule, lowerer.library, seed
        self._lowerer, self._left_out = lowerer.suiting(rule), (*left_out,)
        self._lowerers: dict[tuple[str, ...], Lowerer] = {}
        rules = (each for each in lowerer.schedule.lower if each.name not in left_out)
        self._addressing = [each for each in rules if self._asks_about_derefs(each.mentions)]
        self.stands_alone = (
            rule.analysis in _PROBED if rule.analysis else not self._asks_about_derefs(rule.mentions)
        )

    def _asks_about_derefs(self, names: Iterable[str]) -> bool:
        return any(name in self.library.ops and self.library.ops[name].asks_about_deref for name in names)

    def _is_unfinished(self, program: Program) -> bool:
        return self._asks_about_derefs(instr.op for body in program.bodies() for instr in everything(body))

    def _without(self, *names: str) -> Lowerer:
        if names not in self._lowerers:
            lowerer = self._lowerers[names] = self._lowerer.without(*self._left_out, *names)
            lowerer.saturator = copy.copy(lowerer.saturator)
            lowerer.saturator.watches_facts = lowerer.only_rules = True
            lowerer.prices = Lenient(lowerer.target, self.library.ops, list(Kind))
        return self._lowerers[names]

    def alone(self, source: Program) -> Trial:
        """The rule takes one step, whatever that costs. Others only work out the offsets that it asks for."""
        trial, others = self._step(source, self._without())
        if (
            trial.outcome == "wrong"
            and others
            and self._step(source, self._without(*others))[0].outcome != "wrong"
        ):
            return _shared(trial, others)
        return trial

    def _step(self, source: Program, lowerer: Lowerer) -> tuple[Trial, list[str]]:
        """With the user's other rules and facts that had a hand in it."""
        rule, rules = self.rule, self.library.rules
        lowering = lowerer.start(source)
        before, setting = (
            fingerprint(lowering.program),
            (lowering, lowerer.saturator, lowerer.prices, "tree", None),
        )
        if rule.assumes:
            relax_once(Rounds(*setting), rule.name, [rule], forced=True)
        elif rule.is_group:
            _OneStep(*setting).join(rule.name, [rule], forced=True)
        else:
            _OneStep(*setting).run(rule.name, [[rules[_PROBE_RULE] if rule.analysis else rule]], forced=True)
        if rule.name not in lowering.fired:
            return Trial("idle"), []
        if fingerprint(lowering.program) == before and self._holds_its_pattern:
            return Trial(
                "unjudged", "its result holds the value that it would replace, so it is never chosen"
            ), []
        if self._is_unfinished(lowering.program):
            Rounds(*setting).run("addresses", [self._addressing], forced=True)
        if self._is_unfinished(lowering.program):
            return Trial("unjudged", "no rule works out the address or the offset that it asks for"), []
        others = lowering.fired - {rule.name, _PROBE_RULE}
        rewritten = lowerer.passes.run(lowering.program, "place")
        report = check_refinement(
            source, rewritten, self.library, inputs=_INPUTS, seed=self.seed, floats=lowerer.options.floats
        )
        return self._judged(report, source, rewritten), sorted(
            x for x in others if not rules[x].context.source.shipped
        )

    @cached_property
    def _holds_its_pattern(self) -> bool:
        found = outcomes(self.rule, self.library.declarations, self.library.every_case)
        return any(isinstance(x, Instance) and x.pattern in x.built[1:] for x in found)

    def in_lowering(self, source: Program) -> Trial:
        """For a rule whose pattern only others make. Its rivals are left out if they can be, or they might win."""
        name = self.rule.name
        rivals = (x.name for x in self._addressing if x.mentions == self.rule.mentions and x.name != name)
        try:
            lowerer = self._without(_PROBE_RULE, *rivals)
            lowering = lowerer.lower(source)
        except NirsatError:
            lowerer = self._without(_PROBE_RULE)
            lowering = lowerer.lower(source)
        if name not in lowering.fired:
            return Trial("idle")
        report = check_lowering(source, lowering.program, lowerer, inputs=_INPUTS, seed=self.seed)
        trial = self._judged(report, source, lowering.program)
        if trial.outcome != "wrong" or [*report.rules] == [name]:
            return trial
        if report.rules and name not in report.rules:
            return Trial("unjudged", f"the lowering is wrong through {', '.join(report.rules)}")
        return _shared(trial, [other for other in report.rules if other != name] or ["another that fired"])

    def _judged(self, report: Report, source: Program, rewritten: Program) -> Trial:
        if report.verdict != "no":
            return Trial("passed" if report else "unjudged", report.reason)
        if report.case and self._has_misaligned_atomic(source, report.case):
            return Trial(
                "unjudged", "the only difference found is at a misaligned atomic, which is undefined"
            )
        for latitude in (TOLERANCE, GRANULE):
            if self.library.declarations.own_helper(latitude, self.rule.context) and self._may_use(latitude):
                return Trial("excused", f"its file sets {latitude}, which only `prove` allows for")
        return Trial("wrong", report.reason, rewritten, report.case)

    def _has_misaligned_atomic(self, source: Program, case: str) -> bool:
        """The interpreter carries one out, but a rule need not."""
        outcome = Interpreter(source, self.library).run(parse_cases(Source("the difference", case))[0])
        ordered = (effect for effect in outcome.effects if isinstance(effect, Ordered))
        return any(access.flags & ATOMIC and access.offset % access.size for access in ordered)

    def _may_use(self, latitude: str) -> bool:
        ops = [self.library.ops[name] for name in self.rule.mentions & self.library.ops.keys()]
        return any(op.gives_float if latitude == TOLERANCE else op.summary.touches for op in ops)


def _shared(trial: Trial, others: list[str]) -> Trial:
    return replace(
        trial, outcome="suspect", reason=f"it is wrong, or else {', '.join(others)}\n{trial.reason}"
    )


def attempt(trial: Callable[[Program], Trial], read: Callable[[], Program]) -> Trial:
    """A program that is refused shows nothing about the rule."""
    try:
        return trial(read())
    except NirsatError as error:
        return Trial("idle", error.message)
