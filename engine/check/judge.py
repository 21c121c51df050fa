"""Decides what a difference between two runs shows: it may rest on a value that nobody knows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from itertools import chain, islice

from nirsat.engine.check.arbitrary import FILLS, Changes, Variations
from nirsat.engine.check.compare import Difference
from nirsat.engine.check.endless import never_ends, strays
from nirsat.engine.check.pair import Pair
from nirsat.engine.check.promises import false_promises
from nirsat.engine.check.races import Races
from nirsat.engine.check.wraps import Wraps
from nirsat.engine.interpreter import Case, Interpreter, Outcome
from nirsat.engine.interpreter.dependence import Dependence, Sources
from nirsat.engine.interpreter.effects import Invention, Origin
from nirsat.engine.interpreter.lookups import QUESTIONS, form_of
from nirsat.engine.interpreter.open_results import promises
from nirsat.engine.interpreter.reliance import named
from nirsat.engine.ir.program import Kind

_PATIENT_STEPS = 8_000_000  # for a B that may be merely slow
_TRACING = 8  # times as costly as a plain run


class Grade(IntEnum):
    """From the least to the most telling."""

    ARBITRARY = 0  # what A does depends on undefined values, so the input does not count
    ROUNDED = 1  # floats differ by no more than A's float controls permit
    UNBOUNDED = 2  # those controls leave open what differs, so the input does not count
    OPEN = 3  # it cannot be told whether the programs differ
    PLAIN = 4


@dataclass(frozen=True, slots=True)
class Finding:
    grade: Grade
    case: Case
    text: str = ""
    endless_after: int | None = None


class Side:
    def __init__(self, plain: Interpreter, dependence: Dependence) -> None:
        self.plain, self.dependence = plain, dependence
        self.is_traced = False  # on the input that is being graded
        instrs = list(plain.program.instrs())
        self.ops = {instr.op for instr in instrs}
        self.forms = {form_of(instr) for instr in instrs if instr.kind is Kind.TEX}

    @cached_property
    def tracing(self) -> Interpreter:
        return self.plain.varied(tracer=self.dependence)

    def needs_tracing(self, outcome: Outcome) -> bool:
        return any(map(self.dependence.counts, outcome.invented))

    def doubts(self, outcome: Outcome) -> Callable[[Invention], bool]:
        """Which of the other program's inventions may be tied to this one's in a way that is not known.

        The rest are as free as any input, so a difference that they lead to is a real one.
        """
        calls = {invention.call for invention in outcome.invented}

        def is_doubtful(invention: Invention) -> bool:
            if invention.origin is Origin.TEXTURE:
                return bool(self.forms) and invention.form not in self.forms
            if invention.origin is Origin.UNKNOWN:
                return bool(invention.instr.bits) or invention.name not in self.ops
            return invention.origin is Origin.UNMODELLED and invention.call not in calls

        return is_doubtful

    def sources(self, outcome: Outcome, difference: Difference, side: int) -> Sources:
        return sources_at(self.dependence, outcome, difference, side) if self.is_traced else frozenset()


def sources_at(dependence: Dependence, outcome: Outcome, difference: Difference, side: int) -> Sources:
    if outcome.stop:
        return dependence.of_stop()
    if difference.byte:
        return dependence.of_byte_at(*difference.byte, difference.ends[side])
    return dependence.of_order(difference.ends[side])


class Judge:
    most_differences: int | None = 2_000  # bytes that are looked at

    def __init__(self, pair: Pair) -> None:
        self.pair, self.sides = pair, (Side(pair.a, Dependence()), Side(pair.b, Dependence()))
        self.sides[0].forms.update(QUESTIONS if self.sides[0].forms else ())
        self.work = 0  # instructions executed
        self.is_patient = True
        self._of_a, self._of_b = Variations(pair.a, self._run), Variations(pair.b, self._run)

    def finding(self, case: Case, steps: int) -> Finding | None:
        """The most telling difference. None if there is none, or if A is not defined on the case."""
        left = self._run(self.pair.a, case, steps)
        if left.stop:
            return None
        right = self._run(self.pair.b, case, self.pair.steps_of_b(left))
        if right.stop and right.stop.reason == "runaway":
            return self._overdue(left, right, steps)
        return self._graded(left, right, steps)

    def with_other_undefined_values(self, case: Case, steps: int) -> Finding | None:
        """A plain difference for undefined values in B that no case can state."""
        if not self._of_b.exist or (left := self._run(self.pair.a, case, steps)).stop:
            return None
        for right in self._of_b.chosen(case, self.pair.steps_of_b(left)):
            is_overdue = right.stop and right.stop.reason == "runaway"
            found = None if is_overdue else self._graded(left, right, steps)
            if found and found.grade in (Grade.PLAIN, Grade.ARBITRARY):
                return found if found.grade is Grade.PLAIN else None
            left = self._run(self.pair.a, case, steps)  # B takes its texels from A's last run
        return None

    def is_arbitrary(self, case: Callable[[], Case], steps: int) -> bool:
        """Whether no difference on the case would count."""
        if not self._of_a.exist:
            return False
        left = self._run(self.pair.a, case(), steps)
        return not left.stop and self._arbitrary(left, steps) is None

    def _run(self, interpreter: Interpreter, case: Case, steps: int) -> Outcome:
        outcome = interpreter.run(case, steps)
        self.work += outcome.instructions * (_TRACING if interpreter.tracer else 1)
        return outcome

    def _overdue(self, left: Outcome, right: Outcome, steps: int) -> Finding | None:
        """Running out of steps shows nothing by itself."""
        assert right.stop is not None
        if self._arbitrary(left, steps) is None:
            return Finding(Grade.ARBITRARY, left.case)
        group, invocation = right.stop.invocation
        alone = replace(left.case, only_groups=[group], only_invocations=[invocation])
        if len(left.ends) > 1 and self.pair.sees_shared and not self.pair.a.placed:
            single = self._run(self.pair.a, alone, steps)
            other = None if single.stop else self._run(self.pair.b, alone, self.pair.steps_of_b(single))
            if other and other.stop and other.stop.reason == "runaway":
                return self._overdue(single, other, steps)
        allowed, place = self.pair.steps_of_b(left), right.stop.place
        self.work += 3 * right.instructions
        if len(left.ends) == 1 and never_ends(self.pair.b, right, allowed):
            text = f"A ends, but B never leaves the loop at {place}"
        elif stray := strays(left, right, self.pair.sees_shared):
            text = f"A ends, but B is still in the loop at {place} after {allowed} steps, and {stray}"
        else:
            return self._awaited(left, right, steps)
        found = self._graded(left, right, steps)
        is_plain = found and found.grade > Grade.OPEN
        return replace(found, text=text, endless_after=allowed) if found and is_plain else found

    def _awaited(self, left: Outcome, right: Outcome, steps: int) -> Finding | None:
        left = self._run(self.pair.a, left.case, steps)
        if self.is_patient and right.steps < _PATIENT_STEPS:
            right = self._run(self.pair.b, left.case, _PATIENT_STEPS)
        if right.stop and right.stop.reason == "runaway":
            self.is_patient = False
            text = f"A ends after {left.steps} steps, but B was still running after {right.steps}, at"
            return Finding(
                Grade.OPEN, left.case, f"{text} {right.stop.place}; it may be endless or only slow"
            )
        self.pair.spare_steps = max(self.pair.spare_steps, min(2 * right.steps, _PATIENT_STEPS))
        return self._graded(left, right, steps)

    def _graded(self, left: Outcome, right: Outcome, steps: int) -> Finding | None:
        case, found = left.case, self._differences(left, right)
        if not found:
            return None
        changes = self._arbitrary(left, steps)
        if changes is None:
            return Finding(Grade.ARBITRARY, case)
        if all(map(changes.cover, found)):
            return None
        a, b = self.sides
        a.dependence.counts, b.dependence.counts = b.doubts(right), a.doubts(left)
        a.is_traced, b.is_traced = a.needs_tracing(left), b.needs_tracing(right)
        if a.is_traced or b.is_traced:
            left = self._run(a.tracing, case, steps) if a.is_traced else left
            self.pair.a.run(case, steps)  # a control shader's outputs are read from its machine
            right = self._run(b.tracing, case, self.pair.steps_of_b(left)) if b.is_traced else right
            found = self._differences(left, right)
        best, doubted = None, cache(lambda: self._doubted(changes, right, steps))
        for each in (each for each in found if not changes.cover(each)):
            finding = self._grade_of(left, right, each)
            if finding.grade is Grade.PLAIN and self._of_a.exist and each.value in doubted():
                if changes.is_boundless:
                    return Finding(Grade.ARBITRARY, case)
                if changes.cover(each):
                    continue
                text = f"this may come from an undefined value in A, but none was found that explains it: {each.text}"
                finding = Finding(Grade.OPEN, case, text)
            if finding.grade is Grade.PLAIN:
                return finding
            best = finding if best is None or finding.grade > best.grade else best
        return best

    def _differences(self, left: Outcome, right: Outcome) -> list[Difference]:
        return list(islice(self.pair.differences(left, right), self.most_differences))

    def _arbitrary(self, left: Outcome, steps: int) -> Changes | None:
        """What A fills from undefined values, at first sight. None if more than bytes and operands depends on them."""
        # B waits for its subgroup where A does not, so a race may come out differently.
        if self.pair.by_turns and Races(self.pair.a, fixes_atomics=True).run(left.case, steps).stop:
            return None
        if false_promises(left.accesses):
            return None
        changes = Changes(left)
        for fill in [x for x in FILLS if x != left.case.undefined] if self._of_a.exist else ():
            other = self._run(self.pair.a, replace(left.case, undefined=fill), steps)
            if any(map(promises, other.opened)) and self._wrap_matters(other.case, steps):
                return None
            changes.add(other)
        return None if changes.is_boundless else changes

    def _doubted(self, changes: Changes, right: Outcome, steps: int) -> set[object]:
        """The differences that undefined values of A may explain. It adds to the changes, for those that they do."""
        case, variations = changes.usual.case, self._of_a
        left = variations.followed(case, steps)
        self.pair.a.run(case, steps)  # a control shader's outputs are read from its machine
        doubted = [
            each
            for each in self._differences(left, right)
            if sources_at(variations.values, left, each, 0)
            or (variations.values.steers and (right.stop or each.is_of_flags))
        ]
        of_flags = [each for each in doubted if each.is_of_flags]
        others = chain(variations.chosen(case, steps), variations.refilled(case, steps))
        while not all(map(changes.cover, doubted)) and (other := next(others, None)):
            changes.add(other)
            for each in self._explained_flags(of_flags, left, other, right):
                changes.excuse(each)
        return {each.value for each in doubted} | {*changes.bits}

    def _explained_flags(
        self, found: list[Difference], left: Outcome, other: Outcome, right: Outcome
    ) -> list[Difference]:
        """By both of A's runs together: the other alone would excuse any flag on bytes that it does not touch."""
        if not found:
            return []
        both = replace(left, accesses=left.accesses + other.accesses)
        remaining = {each.value for each in self.pair.flag_differences(both, right)}
        return [each for each in found if each.value not in remaining]

    @cached_property
    def _wrapping(self) -> tuple[Wraps, Interpreter]:
        wraps = Wraps(self.pair.a.program)
        return wraps, self.pair.a.varied(tracer=wraps)

    def _wrap_matters(self, case: Case, steps: int) -> bool:
        """If so, no value in its place will do, since a compiler may have computed on with more bits."""
        wraps, interpreter = self._wrapping
        self._run(interpreter, case, steps)
        return wraps.matters

    def _grade_of(self, left: Outcome, right: Outcome, difference: Difference) -> Finding:
        a, b = self.sides
        # That A is defined is what B's stop contradicts, and nothing in A has to be looked up for it.
        in_a, in_b = (
            frozenset() if right.stop else a.sources(left, difference, 0),
            b.sources(right, difference, 1),
        )
        names = [
            name
            for side, sources in ((a, in_a), (b, in_b))
            for name in named(sources, side.plain.program, side.plain.library)
        ]
        if names:
            text = f"the interpreter cannot compute {', '.join(names)}, and with invented values: {difference.text}"
            return Finding(Grade.OPEN, left.case, text)
        return Finding(Grade.PLAIN, left.case, difference.text)
