"""Tests that B refines A: wherever A is defined, B is too, and has the same visible effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from nirsat.engine.cases.case_files import parse_cases, print_cases
from nirsat.engine.cases.limits import DEFAULT_STEPS, SLOWDOWN
from nirsat.engine.check.approximations import Approximations
from nirsat.engine.check.arbitrary import has_undefined_values
from nirsat.engine.check.blame import blame
from nirsat.engine.check.coverage import Coverage, has_effects
from nirsat.engine.check.expectations import with_expectations
from nirsat.engine.check.headers import moves_parameters, other_declaration, require_alike
from nirsat.engine.check.inputs import Inputs, Subject, Trial
from nirsat.engine.check.judge import Finding, Grade, Judge
from nirsat.engine.check.left_open import undefined_results
from nirsat.engine.check.lenient import LenientJudge
from nirsat.engine.check.liberties import wider_liberty
from nirsat.engine.check.notes import (
    RELAXED_ACCEPTS,
    default_constants,
    global_offset,
    other_numbering,
    unbounded_floats,
)
from nirsat.engine.check.pair import Pair, hides_layout, shares_layout
from nirsat.engine.check.precision import has_low_precision, lost_precision
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.check.sampling import caveats, moved_derivative
from nirsat.engine.check.search import Search
from nirsat.engine.check.sharpening import Sharpening
from nirsat.engine.check.shrink import shrink
from nirsat.engine.interpreter import Case, Interpreter, Outcome
from nirsat.engine.ir.freedoms import EXACT
from nirsat.engine.ir.interface import reads_descriptor_offsets
from nirsat.engine.ir.program import Instr, Program
from nirsat.engine.language.library import Library
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.support.errors import Source
from nirsat.engine.support.progress import activity

# Each half of a check ends early once its inputs have executed this many instructions of A, on average, each.
_WORK_PER_INPUT = 1_000
_CHEAPER_IF_UNDEFINED = 3  # B does not run then
_PATIENCE = 6  # times as much is tried while nothing has been compared, or something new is in reach
_FEW = 10  # a yes needs one input that counts for each so many on which floats may be anything
_LAST_RESORTS = 8  # inputs
_MOST_NARROWED = 400  # inputs that run again with low precision
_MOST_OPENED = 30  # and with other undefined values
_VARYING_PER_INPUT = 5_000  # the work for the latter, unless the tests took more


class _Check:
    """The search is the same for both settings of `floats`, so an exact one knows what a relaxed one says."""

    def __init__(
        self, a: Program, b: Program, library: Library, seed: int, sees_shared: bool, floats: str
    ) -> None:
        self.a, self.b = Inputs(a, library, whole=not sees_shared), Subject(b, library, a)
        self.a.scenes.displaces = reads_descriptor_offsets(b)
        self.a.scenes.programs.append(b)
        self.pair = Pair(self.a.interpreter, self.b.interpreter, sees_shared)
        self.judge, self.search, self.seed = LenientJudge(self.pair), Search(self.a, seed), seed
        self.exact_judge = Judge(self.pair) if floats == EXACT else None
        self.coverage = {"A": Coverage(self.a), "B": Coverage(self.b)}
        self.report, self.moves_parameters = Report(), moves_parameters(a, b)
        self.compared = not has_effects(a, library.ops)
        self.stops: Counter[str] = Counter()
        self.found: tuple[Finding, Trial] | None = None  # the most telling so far
        self.found_exactly: tuple[Finding, Trial] | None = None  # likewise, where floats were excused
        self.unbounded = 0  # inputs
        self.arbitrary: list[Trial] = []  # the first on which no difference would have counted
        self.samples: list[Trial] = []  # defined ones, which together run all of B that has run
        self.opening: dict[frozenset[Instr], Trial] = {}  # defined ones, by the results that B left open
        self.narrowed: list[Trial] | None = [] if has_low_precision(b) else None  # the defined ones
        self.work = 0

    @activity("testing")
    def run(self, inputs: int, effort: float) -> Report:
        """The first half of the inputs depend on A alone, so `executed` compares any two lowerings of A."""
        report, search, half = self.report, self.search, (inputs + 1) // 2

        def is_reaching() -> bool:
            is_fruitful = report.inputs - search.last_gain < min(inputs, report.inputs) // 3
            return is_fruitful or not (self.compared and report.defined)

        for trial in self._limited(search.trials(), half, is_reaching, lambda: search.steering.work):
            if trial.second:
                by_a, by_b = report.executed
                report.executed = by_a + trial.outcome.instructions, by_b + trial.second.outcome.instructions
        if not _is_plain(self.found):
            self._sharpen(inputs - half or 1)
        if not report.defined:  # a long signed sum may overflow on any other data
            for trial in [self.a.with_zero_data(x, search.steps) for x in self.arbitrary]:
                self._compare(trial)
        if effort and not (self.found or self.found_exactly):
            from nirsat.engine.check.proving import prove

            prove(self.a, self.b, effort, report, self._differs)
        return self._concluded(inputs)

    def _differs(self, trial: Trial) -> bool:
        self._compare(trial)
        return _is_plain(self.found) or _is_plain(self.found_exactly)

    def _sharpen(self, inputs: int) -> None:
        scenes = self.a.scenes
        scenes.serve(self.b.roles.instrs, fills=has_undefined_values(self.b.interpreter))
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
            if _is_plain(self.found) or done >= inputs * (_PATIENCE if is_fruitful() else 1):
                return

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
        is_suspect = (
            self.moves_parameters or contents.has_strayed() or any(self.pair.differences(left, right))
        )
        finding = self.judge.finding(trial.case(), _steps_for(trial)) if is_suspect else None
        if finding and Grade.ARBITRARY < finding.grade < Grade.PLAIN:
            self._compare_bits(trial)
        if finding and finding.grade is Grade.UNBOUNDED:
            self.unbounded += 1
            self.a.is_taming = self.unbounded > report.defined
            return
        if finding:
            is_arbitrary = finding.grade is Grade.ARBITRARY
        else:  # code has not been tested by an input on which a difference would have been excused
            is_new = self.coverage["A"].gains_by(left) or self.coverage["B"].gains_by(right)
            is_arbitrary = is_new and self.judge.is_arbitrary(trial.case, _steps_for(trial))
        if is_arbitrary:
            self.stops["what it does depends on an undefined value, or it breaks a promise such as nsw"] += 1
            self.arbitrary += [trial] * (len(self.arbitrary) < _LAST_RESORTS)
            return
        report.defined += 1
        self._keep(trial, left, right)
        self.a.is_taming = self.unbounded > report.defined
        self.coverage["A"].add(left)
        self.coverage["B"].add(right)
        self.compared = self.compared or self.pair.shows_something(left)
        self.found = _more_telling(self.found, finding, trial)

    def _keep(self, trial: Trial, left: Outcome, right: Outcome) -> None:
        if (
            len(self.samples) < _FEW
            or self.coverage["B"].gains_by(right)
            or self.coverage["A"].gains_by(left)
        ):
            self.samples.append(trial)
        if right.opened and len(self.opening) < _MOST_OPENED:
            self.opening.setdefault(frozenset(right.opened), trial)
        if self.narrowed is not None and len(self.narrowed) < _MOST_NARROWED:
            self.narrowed.append(trial)

    def _compare_bits(self, trial: Trial) -> None:
        if self.exact_judge and not _is_plain(self.found_exactly):
            finding = self.exact_judge.finding(trial.case(), _steps_for(trial))
            self.found_exactly = _more_telling(self.found_exactly, finding, trial)

    def _concluded(self, inputs: int) -> Report:
        report, a, b = self.report, self.pair.a.program, self.pair.b.program
        report.ran = {name: coverage.extent() for name, coverage in self.coverage.items()}
        report.accesses, report.accesses_run = report.ran["A"].accesses, report.ran["A"].accesses_run
        if self.found and self.found[0].grade > Grade.OPEN:
            self._refute(self.judge, *self.found)
        elif self.found:
            report.reason = self.found[0].text
        elif self.unbounded > _FEW * report.defined:
            report.reason = unbounded_floats(self.unbounded)
        elif not report.defined:
            report.reason = f"A was defined on no input. For example:\n{self.stops.most_common(1)[0][0]}"
        elif not (self.compared or report.proved):
            report.reason = "no defined input made A do anything visible"
        elif (
            unseen := moved_derivative(a, b, self.coverage["B"].blocks())
            or self._wider_liberty()
            or self._undefined_use(inputs)
        ):
            report.verdict, report.reason = "no", unseen
        else:
            report.verdict = "yes"
            report.notes += caveats(a, b, self.pair.samples) + default_constants(a)
            report.notes += [unbounded_floats(self.unbounded)] * bool(self.unbounded and not self.exact_judge)
        if report.verdict != "no" and self.exact_judge and self.found_exactly:
            self._conclude_exactly(self.exact_judge, *self.found_exactly)
        if not report:
            report.proved, report.passes, report.unproved = False, None, ""
        return report

    def _wider_liberty(self) -> str | None:
        """NIR text may leave out its float controls, so only modules are held to them."""
        if any(side.program.source.text is not None for side in (self.pair.a, self.pair.b)):
            return None
        narrowed = dict.fromkeys([*self.samples, *self.narrowed] if self.narrowed else ())
        return wider_liberty(self.pair, _cases(self.samples)) or lost_precision(self.pair, _cases(narrowed))

    def _undefined_use(self, inputs: int) -> str | None:
        """A proof holds for any undefined values, and the tests had one byte for all."""
        if self.report.proved or not has_undefined_values(self.pair.b):
            return None
        most = self.judge.work + max(self.work, inputs * _VARYING_PER_INPUT)
        for case, steps in _cases(dict.fromkeys([*self.opening.values(), *self.samples])):
            if finding := self.judge.with_other_undefined_values(case, steps):
                return f"B computes this from an undefined value, and for one such value: {finding.text}"
            if self.judge.work > most:
                break
        return None

    def _conclude_exactly(self, judge: Judge, finding: Finding, trial: Trial) -> None:
        report, is_accepted = self.report, bool(self.report)
        if finding.grade is Grade.PLAIN:
            self._refute(judge, finding, trial)
            report.notes += [RELAXED_ACCEPTS] * is_accepted
        else:
            report.verdict, report.reason = "undecided", finding.text

    def _refute(self, judge: Judge, finding: Finding, trial: Trial) -> None:
        report, pair, steps = self.report, self.pair, _steps_for(trial)
        judge.is_patient = False
        finding = shrink(self.a, self.b, judge, trial, finding, steps)
        report.verdict, report.reason, report.endless_after = "no", finding.text, finding.endless_after
        offset = global_offset(pair.a.program, pair.b.program, finding.case)
        report.notes = [offset] if offset else []
        report.notes += undefined_results(pair.b, finding.case, SLOWDOWN * steps)
        report.case = print_cases([with_expectations(finding.case, pair, steps)])


def _more_telling(
    best: tuple[Finding, Trial] | None, finding: Finding | None, trial: Trial
) -> tuple[Finding, Trial] | None:
    """What is excused is no finding."""
    is_better = finding and finding.grade > (best[0].grade if best else Grade.UNBOUNDED)
    return (finding, trial) if finding and is_better else best


def _is_plain(found: tuple[Finding, Trial] | None) -> bool:
    return found is not None and found[0].grade is Grade.PLAIN


def _cases(trials: Iterable[Trial]) -> Iterator[tuple[Case, int]]:
    return ((trial.case(), _steps_for(trial)) for trial in trials)


def _steps_for(trial: Trial) -> int:
    """Enough for A, on the trial's input or one like it."""
    return 2 * trial.outcome.steps + 1_000


def check_refinement(
    a: Program,
    b: Program,
    library: Library,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    floats: str = EXACT,
    effort: float = 0,
) -> Report:
    require_alike(a, b)
    if declared := other_declaration(a, b, library.ops):
        return Report("no", declared)
    report = _Check(a, b, library, seed, shares_layout(a, b), floats).run(inputs, effort)
    if report.verdict == "no" and hides_layout(a, b):
        first, report = report, _Check(a, b, library, seed, sees_shared=False, floats=floats).run(inputs, 0)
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


def check_approximation(
    source: Program, lowered: Program, lowerer: Lowerer, *, inputs: int, seed: int, effort: float
) -> tuple[Report, Program]:
    """As `check_refinement`, within the tolerances of the lowerer's rules. Also gives the A that was compared."""
    library, floats = lowerer.library, lowerer.options.floats
    check = partial(check_refinement, library=library, inputs=inputs, seed=seed, floats=floats)
    report, expected = check(source, lowered, effort=effort), source
    if report.case:
        approximations = Approximations(lowerer, source)
        taken = approximations.taken_by(source)
        if approximations.ulps:
            report, expected = check(taken, lowered), taken
            # A function whose operands turn out to be constants is folded, and so exact.
            if report.case and check(source, folded := _folded(lowerer, source)):
                report = check(approximations.taken_by(folded), lowered) or report
            report.notes += [approximations.note()] * bool(report)
    return report, expected


def check_lowering(
    source: Program,
    lowered: Program,
    lowerer: Lowerer,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    effort: float = 0,
) -> Report:
    """As `check_approximation`, and names the rule at fault."""
    library, floats = lowerer.library, lowerer.options.floats
    report, expected = check_approximation(source, lowered, lowerer, inputs=inputs, seed=seed, effort=effort)
    if report.case:
        case, a = parse_cases(Source("the difference", report.case))[0], Interpreter(expected, library)

        def differs(b: Program) -> bool:
            judge = (Judge if floats == EXACT else LenientJudge)(Pair(a, Interpreter(b, library, source)))
            judge.is_patient = False
            finding = judge.finding(case, DEFAULT_STEPS)
            return finding is not None and finding.grade > Grade.OPEN

        report.rules = {rule.name: str(rule.place) for rule in blame(lowerer, source, differs)}
        if report.rules:  # other notes are guesses at the cause, which is now known
            report.notes = [note for note in report.notes if note == RELAXED_ACCEPTS]
    return report


def _folded(lowerer: Lowerer, source: Program) -> Program:
    program = lowerer.passes.repeat(lowerer.start(source).program, "fold", "ssa", "promote", "unroll")
    return lowerer.passes.run(program, "place")
