"""Tests that B refines A: wherever A is defined, B is too, and has the same visible effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from nirsat.engine.cases.case_files import parse_cases, print_cases
from nirsat.engine.cases.limits import DEFAULT_STEPS, SLOWDOWN
from nirsat.engine.check.blame import blame
from nirsat.engine.check.coverage import Coverage, has_effects
from nirsat.engine.check.expectations import with_expectations
from nirsat.engine.check.headers import other_declaration, require_alike
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.judge import Finding, Grade, Judge, has_undefined_values
from nirsat.engine.check.notes import global_offset, other_numbering
from nirsat.engine.check.pair import Pair, hides_layout, shares_layout
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.check.search import Search
from nirsat.engine.check.sharpening import Sharpening
from nirsat.engine.check.shrink import shrink
from nirsat.engine.interpreter import Interpreter
from nirsat.engine.ir.program import Program
from nirsat.engine.language.library import Library
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.support.errors import Source

# Each half of a check ends early once its inputs have executed this many instructions of A, on average, each.
_WORK_PER_INPUT = 1_000
_CHEAPER_IF_UNDEFINED = 3  # B does not run then
_PATIENCE = (
    6  # times as much is tried while nothing has been compared, or something new is still within reach
)


class _Check:
    def __init__(self, a: Program, b: Program, library: Library, seed: int, sees_shared: bool) -> None:
        self.a, self.b = Inputs(a, library, whole=not sees_shared), Subject(b, library, a)
        self.a.scenes.displaces = _reads_descriptor_offsets(b)
        self.a.scenes.programs.append(b)
        self.pair = Pair(self.a.interpreter, self.b.interpreter, sees_shared)
        self.judge, self.search, self.seed = Judge(self.pair), Search(self.a, seed), seed
        self.coverage = {"A": Coverage(self.a), "B": Coverage(self.b)}
        self.report = Report()
        self.compared = not has_effects(a, library.ops)
        self.stops: Counter[str] = Counter()
        self.found: tuple[Finding, Trial] | None = None  # the most telling so far
        self.work = 0

    def run(self, inputs: int) -> Report:
        """The first half of the inputs depend on A alone, so `executed` compares any two lowerings of A."""
        report, search, half = self.report, self.search, (inputs + 1) // 2

        def is_reaching() -> bool:
            is_fruitful = report.inputs - search.last_gain < min(inputs, report.inputs) // 3
            return is_fruitful or not (self.compared and report.defined)

        for trial in self._limited(search.trials(), half, is_reaching, lambda: search.steering.work):
            if trial.second:
                by_a, by_b = report.executed
                report.executed = by_a + trial.outcome.instructions, by_b + trial.second.outcome.instructions
        if not self._is_settled():
            self._sharpen(inputs - half or 1)
        return self._concluded()

    def _sharpen(self, inputs: int) -> None:
        scenes = self.a.scenes
        scenes.serve(self.b.roles.instrs, fills=has_undefined_values(self.b.interpreter.program))
        sharpening = Sharpening(self.a, self.b, self.search.defined, self.seed, self.search.steps)
        if self.search.matched:
            sharpening.build_on(*self.search.matched)
        sharpening.remaining, start = inputs, self.judge.work

        def more_work() -> int:
            return sharpening.steering.work + (self.judge.work - start) // 2

        for _ in self._limited(sharpening.trials(), inputs, lambda: sharpening.is_fruitful, more_work):
            sharpening.remaining = max(inputs // 2, sharpening.remaining - 1)

    def _limited(
        self,
        trials: Iterator[Trial],
        inputs: int,
        is_fruitful: Callable[[], bool],
        more_work: Callable[[], int],
    ) -> Iterator[Trial]:
        """Compares the programs on each trial, for as long as it pays."""
        work = self.work
        for count, trial in enumerate(trials, 1):
            self._compare(trial)
            yield trial
            done = max(count, (self.work - work + more_work()) // _WORK_PER_INPUT)
            if self._is_settled() or done >= inputs * (_PATIENCE if is_fruitful() else 1):
                return

    def _is_settled(self) -> bool:
        return self.found is not None and self.found[0].grade is Grade.PLAIN

    def _compare(self, trial: Trial) -> None:
        left, report = trial.outcome, self.report
        report.inputs += 1
        if left.stop:
            self.work += left.instructions // _CHEAPER_IF_UNDEFINED
            self.stops[str(left.stop)] += 1
            return
        contents, right = self.a.repeat(trial, self.b, self.pair.steps_of_b(left))
        self.work += max(
            left.instructions, right.instructions // SLOWDOWN * 8 * (right.steps > SLOWDOWN * left.steps)
        )
        # Only the written case decides, since it leaves out the parts of buffers that A does not use.
        is_suspect = contents.has_strayed() or any(self.pair.differences(left, right))
        finding = self.judge.finding(trial.case(), _steps_for(trial)) if is_suspect else None
        if finding:
            is_arbitrary = finding.grade is Grade.ARBITRARY
        else:  # code has not been tested by an input on which a difference would have been excused
            is_new = self.coverage["A"].gains_by(left) or self.coverage["B"].gains_by(right)
            is_arbitrary = is_new and self.judge.is_arbitrary(trial.case, _steps_for(trial))
        if is_arbitrary:
            self.stops[
                "what it does depends on an undefined value, or it wraps where it promises not to"
            ] += 1
            return
        report.defined += 1
        self.coverage["A"].add(left)
        self.coverage["B"].add(right)
        self.compared = self.compared or self.pair.shows_something(left)
        if finding and (self.found is None or finding.grade > self.found[0].grade):
            self.found = finding, trial

    def _concluded(self) -> Report:
        report = self.report
        report.ran = {name: coverage.extent() for name, coverage in self.coverage.items()}
        report.accesses, report.accesses_run = report.ran["A"].accesses, report.ran["A"].accesses_run
        if self.found and self.found[0].grade > Grade.OPEN:
            self._refute(*self.found)
        elif self.found:
            report.reason = self.found[0].text
        elif not report.defined:
            report.reason = f"A was defined on no input. For example:\n{self.stops.most_common(1)[0][0]}"
        elif not self.compared:
            report.reason = "no defined input made A do anything visible"
        else:
            report.verdict = "yes"
        return report

    def _refute(self, finding: Finding, trial: Trial) -> None:
        report, pair, steps = self.report, self.pair, _steps_for(trial)
        self.judge.is_patient = False
        finding = shrink(self.a, self.b, self.judge, trial, finding, steps)
        report.verdict, report.reason, report.endless_after = "no", finding.text, finding.endless_after
        # An offset may send the two down different paths, and so through different float operations.
        offset = global_offset(pair.a.program, pair.b.program, finding.case)
        report.notes = [offset] if offset else finding.notes
        report.case = print_cases([with_expectations(finding.case, pair, steps)])


def _steps_for(trial: Trial) -> int:
    """Enough for A, on the trial's input or one like it."""
    return 2 * trial.outcome.steps + 1_000


def check_refinement(
    a: Program, b: Program, library: Library, *, inputs: int = DEFAULT_INPUTS, seed: int = 0
) -> Report:
    require_alike(a, b)
    if declared := other_declaration(a, b):
        return Report("no", declared)
    report = _Check(a, b, library, seed, shares_layout(a, b)).run(inputs)
    if report.verdict == "no" and hides_layout(a, b):
        first, report = report, _Check(a, b, library, seed, sees_shared=False).run(inputs)
        if report.verdict != "no":
            report.verdict = "undecided"
            report.reason = (
                f"B does not declare its shared variables, and if they lie where A's do: {first.reason}"
            )
    if report.verdict == "no" and (moved := other_numbering(a, b)):
        return replace(
            report, verdict="undecided", reason=f"{moved}, so that {report.reason}", case=None, notes=[]
        )
    return report


def _reads_descriptor_offsets(program: Program) -> bool:
    """A program that never does was lowered for a target whose descriptors have none."""
    return any(
        instr.op == "swizzle"
        and instr.srcs[0].op == "load_vulkan_descriptor"
        and instr.values == (instr.srcs[0].components - 1,)
        for instr in program.instrs()
    )


def check_lowering(
    source: Program, lowered: Program, lowerer: Lowerer, *, inputs: int = DEFAULT_INPUTS, seed: int = 0
) -> Report:
    """As `check_refinement`, and names the rule at fault."""
    library = lowerer.library
    report = check_refinement(source, lowered, library, inputs=inputs, seed=seed)
    if report.case:
        case, a = parse_cases(Source("the difference", report.case))[0], Interpreter(source, library)

        def differs(b: Program) -> bool:
            judge = Judge(Pair(a, Interpreter(b, library, source)))
            judge.is_patient = False
            finding = judge.finding(case, DEFAULT_STEPS)
            return finding is not None and finding.grade > Grade.OPEN

        report.rules = {rule.name: str(rule.place) for rule in blame(lowerer, source, differs)}
        if report.rules:
            report.notes = []  # they are guesses at the cause, which is now known
    return report
