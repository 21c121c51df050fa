"""Proves one rule: every instance of it, and every case of each."""

from __future__ import annotations

import copy
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import Effect, Op
from nirsat.engine.language.choices import EveryCase
from nirsat.engine.language.claims import swapping
from nirsat.engine.language.instances import Instance, expand
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import Fork, leaves
from nirsat.engine.language.state import Answers, Clash
from nirsat.engine.language.statics import arith, unknowns
from nirsat.engine.language.terms import Arith, Node, Query, Sequence, Static
from nirsat.engine.prove import counterexample
from nirsat.engine.prove.case import Choices, FormatOf, Impossible, Obligation, Open, Unsupported, each_case
from nirsat.engine.prove.deciding import Decider
from nirsat.engine.prove.execution import OPAQUE, World
from nirsat.engine.prove.lengths import MAX_LENGTH, is_length, longer_lengths, may_be_longer
from nirsat.engine.prove.loops import limit_of_loops
from nirsat.engine.prove.matching import answered
from nirsat.engine.prove.memory import UNPAIRED
from nirsat.engine.prove.obligations import obligations
from nirsat.engine.prove.opaque import STAGE_IO
from nirsat.engine.prove.placed import PLACED, leaves_slots
from nirsat.engine.prove.report import Proof
from nirsat.engine.prove.task import Task
from nirsat.engine.prove.theory import Theory
from nirsat.engine.smt import formulas
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import TRUE, Formula, below, unknowns_in
from nirsat.engine.smt.logic import conjuncts, equal, every, negated
from nirsat.engine.smt.solver import Answer, Solver

MAX_CASES = 50_000
MAX_STEPS = 1_000_000_000  # of the solver, for one rule: about six minutes, and four seconds for `lower`
_LEAST_SAMPLES = 10  # inputs that must meet the guards for a case to count as tested
_THOROUGH_WIDTHS = 8  # combinations of widths on which a rule gets the longer tests
_LOOK_INTO_DEREFS = frozenset({"addr", "origin", "io_offset"})

_one_at_a_time = threading.Lock()  # all proofs share one table of formulas


def prove_rule(task: Task) -> Proof:
    with _one_at_a_time, closing(Solver(task.effort)) as solver:
        formulas.forget()
        claims = (_claim(task, op, solver) for op in task.commutative)
        doubt = next((proof for proof in claims if proof.status != "proved"), None)
        if doubt and doubt.status == "refuted":
            return doubt
        proof = _Prover(task, solver).proof()
        return doubt if doubt and proof.status == "proved" else proof


def _claim(task: Task, op: Op, solver: Solver) -> Proof:
    """The graph swaps the operands of a commutative operation, so a rule that has one is no better than that word."""
    proof = _Prover(replace(task, rule=swapping(op), formats=frozenset()), solver).proof()
    claim = f"{op.name} is declared commutative"
    reason = (
        f"{claim}, and swapping its operands changes its result"
        if proof.status == "refuted"
        else f"{claim}, which is not proved: {proof.reason}"
    )
    return replace(proof, rule=task.rule.name, reason=reason, never_applies=False)


@dataclass(frozen=True)
class _Chooser(EveryCase):
    settings: Mapping[str, int | str]
    only: frozenset[str]  # formats; none: all
    stages: tuple[str, ...]
    longer: Mapping[Static, list[int]]  # what to try past MAX_LENGTH, for each length that may get there

    def formats(self, modes: int) -> list[str]:
        return [name for name in super().formats(modes) if not self.only or name in self.only]

    def __call__(self, subject: Static, choices: tuple[int, ...] | None) -> Iterable[int | str] | None:
        if isinstance(subject, Query) and subject.name == "param":
            return [self.settings[str(subject.args[0])]]
        if subject == Query("stage", ()):
            return self.stages
        if is_length(subject):
            return [*range(MAX_LENGTH + 1), *self.longer.get(subject, ())]
        return super().__call__(subject, choices)


class _NeedsMemory(Exception):
    """The sides differ while derefs are opaque, which need not mean that they differ."""


class _Refuted(Exception):
    def __init__(self, proof: Proof) -> None:
        self.proof = proof


class _Prover:
    def __init__(self, task: Task, solver: Solver) -> None:
        self.task, self.rule, self.solver = task, task.rule, solver
        self.decider = Decider(solver)
        self.cases = 0
        self.gave_up = False  # from then on the rule is at best tested, and gets less of the solver's time
        self.can_apply = False  # an input was found that meets its guards
        self.may_apply = False  # the solver did not rule one out
        self.tested = self.unchecked = ""  # the reason, if that is the verdict
        self._wants_witness = True
        self._samples: dict[tuple[Formula, Formula], Model | int] = {}
        self._lead: dict[str, int] = {}  # by name, the inputs of a difference that testing found
        self._sampled = Counter[frozenset[int]]()
        self._guessed: dict[object, Formula] = {}

    def proof(self) -> Proof:
        try:
            for library in self._libraries():
                self._sampled.clear()  # a parameter may change any guard
                self._prove_all(library)
        except _Refuted as refuted:
            return replace(refuted.proof, cases=self.cases)
        name = self.rule.name
        if self.unchecked:
            return Proof(name, "unchecked", reason=self.unchecked, cases=self.cases)
        if not self.may_apply:
            reason = "no program meets its guards where its left side is defined"
            return Proof(name, "unchecked", reason=reason, never_applies=True)
        if not self.can_apply:
            return Proof(
                name, "unchecked", reason="no input was found that meets its guards", cases=self.cases
            )
        return Proof(name, "tested" if self.tested else "proved", reason=self.tested, cases=self.cases)

    def _libraries(self) -> Iterator[Library]:
        library = self.task.library
        for combination in self.task.combinations:
            view = copy.copy(library)
            view.settings = {**library.settings, **combination}
            yield view

    def _prove_all(self, library: Library) -> None:
        theory = Theory(library, self.task.descriptors, guessed=self._guessed)
        # What is remembered here holds under these settings only: they may change an operation's meaning.
        in_any_memory: dict[object, bool] = {}
        for instance in self._instances(theory):
            try:
                holds = self._holds_in_any_memory(theory, instance, in_any_memory)
                asks_modes = any(_in_any_memory(guard) != guard for guard, _ in instance.guards)
                if not holds or (asks_modes and not self.can_apply):
                    given: Choices = {PLACED: 1} if leaves_slots(instance, library) else {}
                    self._explore(theory, instance, given, only_for_witness=holds)
            except Unsupported as gap:
                self.unchecked = self.unchecked or str(gap)
            except RecursionError:
                self.unchecked = self.unchecked or "its terms are nested too deeply"

    def _instances(self, theory: Theory) -> Iterator[Instance]:
        task, library, longer = self.task, theory.library, dict[Static, list[int]]()
        chooser = _Chooser(library.declarations, library.settings, task.formats, task.stages, longer)

        def under(answers: Answers) -> Fork[Instance | Clash] | Instance | Clash:
            found = expand(self.rule, library.declarations, answers)
            if isinstance(found, Fork) and is_length(found.subject) and found.subject not in longer:
                longer.update(self._past_the_limit(theory, answers, found.subject))
            return found

        return (x for x in leaves(under({}), under, chooser, self.rule.place) if isinstance(x, Instance))

    def _past_the_limit(self, theory: Theory, answers: Answers, length: Static) -> dict[Static, list[int]]:
        """What else to try for a length that may pass MAX_LENGTH. The rule is then at best tested."""
        if not may_be_longer(theory, self.rule, answers, length, self.solver):
            return {}
        self.tested = (
            self.tested or f"it is proved for up to {MAX_LENGTH} elements or fields, and applies to more"
        )
        return {length: longer_lengths(self.rule)}

    def _holds_in_any_memory(self, theory: Theory, instance: Instance, known: dict[object, bool]) -> bool:
        """A rule that only renames or regroups accesses through derefs needs no case for each mode and format."""
        pattern = instance.pattern
        if not isinstance(instance.result, Sequence) or not isinstance(pattern, Node):
            return False
        takes_derefs = any(operand.shape is None for operand in pattern.operands)
        if not takes_derefs or instance.rule.is_group or _LOOK_INTO_DEREFS & instance.makes:
            return False
        guards = tuple((_in_any_memory(guard), place) for guard, place in instance.guards)
        answers = {
            key: answer for key, answer in instance.answers.items() if getattr(key, "name", "") != "format"
        }
        key = pattern, instance.result, tuple(guard for guard, _ in guards), *instance.domains.items()
        if (holds := known.get(key)) is None:
            self._wants_witness = guards == instance.guards
            try:
                self._explore(theory, replace(instance, guards=guards, answers=answers), {OPAQUE: 1})
                holds = True
            except _NeedsMemory:
                holds = False
            finally:
                self._wants_witness = True
            known[key] = holds
        return holds

    def _explore(
        self, theory: Theory, instance: Instance, given: Choices, *, only_for_witness: bool = False
    ) -> None:
        def run(choices: Choices) -> None:
            if OPAQUE in choices and any(isinstance(key, FormatOf) for key in choices):
                raise _NeedsMemory
            share = min(max(self.task.effort, 0.1), 1)
            if self.cases >= (most := round(MAX_CASES * share)):
                raise Unsupported(f"it has more than {most:,} cases")
            if self.solver.steps > MAX_STEPS * max(self.task.effort, 0.1) * share:
                raise Unsupported(
                    "its cases take the solver too many steps in all; a higher --effort allows more"
                )
            world = obligations(theory, instance, choices)
            if only_for_witness:
                self.cases += 1
                self._look_for_witness(world)
            else:
                self._settle(world)

        with suppress(Impossible):
            for _ in each_case({**answered(theory, instance), **given}, run):
                if only_for_witness and self.can_apply:
                    return

    def _settle(self, world: World) -> None:
        """Decides the obligations of one case, those with the same failure together."""
        case = world.case
        for guess, is_right in world.guesses.items():
            if not self.decider.follows(case, is_right):
                raise Open(guess, [int(case.choices.get(guess, 0)) + 1])
        self.cases += 1
        groups: dict[str, list[Obligation]] = {}
        for obligation in case.obligations:
            if not case.assumptions.keys() >= set(conjuncts(obligation.condition)):
                groups.setdefault(obligation.failure, []).append(obligation)
        one_by_one = ([obligation] for group in groups.values() for obligation in group)
        # Each place's sums are work enough, and so is each component that has a constant of its own.
        for group in one_by_one if world.guesses or world.has_components else groups.values():
            if world.guesses or world.left.neighbours:
                self.solver.expect_sums()
            if model := self._counterexample(world, every(*(obligation.condition for obligation in group))):
                for count in case.open_counts:
                    case.concrete(count)
                self._report(world, next(o for o in group if not model(o.condition)), model)
        if world.textures.caveats and not self.tested and self.decider.witness(case) != "impossible":
            self.tested = ", and ".join(world.textures.caveats)
        self._look_for_witness(world)

    def _look_for_witness(self, world: World) -> None:
        if not self.can_apply and self._wants_witness:
            witness = self.decider.witness(world.case)
            self.can_apply |= isinstance(witness, Model)
            self.may_apply |= witness != "impossible"

    def _counterexample(self, world: World, claim: Formula) -> Model | None:
        """Where the case took a short cut, a failure only means that it must be run again without it."""
        case, is_tentative = world.case, world.derefs_are_opaque and not world.splits_copies
        has_guessed = world.right.guesses or world.right.neighbours
        is_rough = bool(case.open_shapes or has_guessed) or is_tentative
        answer: Answer = "unknown"
        is_hopeless = self.gave_up and any(part.op == "builtin" for part in below(claim))
        if not world.tolerance and not is_hopeless:
            answer = self.decider.refute(
                case, claim, quick=is_rough or self.gave_up, needs_model=not is_rough
            )
        if answer == "impossible":
            return None
        if is_tentative:
            raise _NeedsMemory
        for shape in case.open_shapes:
            case.concrete(shape)
        if has_guessed:
            raise Open(UNPAIRED, [1])
        return answer if isinstance(answer, Model) else self._sample(world, claim)

    def _sample(self, world: World, claim: Formula) -> Model | None:
        from nirsat.engine.prove.sampling import sample

        self.gave_up = True
        key = claim, every(*world.case.assumptions)
        if (found := self._samples.get(key)) is None:
            # The cases of one width are much alike, so the first two stand for the rest.
            widths = frozenset(unknown.high for unknown in unknowns_in(claim) if unknown.high > 0xF0)
            self._sampled[widths] += 1
            is_first = self._sampled[widths] <= 2 and len(self._sampled) <= _THOROUGH_WIDTHS
            found = sample(
                world.case, claim, self.solver, is_thorough=is_first or bool(self._lead), lead=self._lead
            )
            self._samples[key] = found
        if isinstance(found, Model):
            # To be reported, it must be found again with its component count fixed.
            self._lead = {part.detail.name: found(part) for part in unknowns_in(claim)}
            self.unchecked = self.unchecked or "testing found a difference that it could not show"
            return found
        if not found and self.decider.witness(world.case) == "impossible":
            return None
        if found < _LEAST_SAMPLES:
            self.unchecked = "the solver gave up, and too few inputs were found that meet its guards"
        self.can_apply = self.may_apply = self.can_apply or found > 0
        self.tested = self.tested or (
            f"it is an approximation, and stayed within {world.tolerance} ulps on the inputs tried"
            if world.tolerance
            else "the solver gave up on a case, and testing found no difference"
        )
        return None

    def _report(self, world: World, failed: Obligation, model: Model) -> None:
        """A difference that may only come from an operation without a meaning refutes nothing."""
        if world.textures.doubt:
            raise Unsupported(world.textures.doubt)
        if limit := limit_of_loops(world.case):
            raise Unsupported(limit)
        if names := self._to_blame(world, failed, model):
            raise Unsupported(
                f"{' and '.join(names)} {'has' if len(names) == 1 else 'have'} no declared meaning"
            )
        if world.left.grain.cell is not TRUE:
            world.left.grain.need_bytes()
        model = counterexample.shrunk(model, every(*world.case.assumptions, negated(failed.condition)))
        inputs, sides = counterexample.inputs(world, failed, model), counterexample.sides(failed, model)
        settings = world.theory.library.settings
        inputs |= {name: str(settings[name]) for name in self.task.parameters}
        reason = failed.failure + world.textures.remark(failed, model)
        floats = counterexample.floats(world.case, failed, model)
        raise _Refuted(
            Proof(self.rule.name, "refuted", reason=reason, counterexample=inputs, sides=sides, floats=floats)
        )

    def _to_blame(self, world: World, failed: Obligation, model: Model) -> list[str]:
        """The operations whose meaning, if it were known, might make the counterexample go away."""
        left, right = world.left, world.right
        # To drop an effect that is known in outline is wrong whatever else there is to know of it.
        is_dropped = not right.outlined - left.outlined and all(
            world.ops[op].effect is Effect.WRITES for op in left.outlined - right.outlined
        )
        if not is_dropped and right.outlined:
            return sorted(left.outlined ^ right.outlined)
        names = sorted(left.meaningless | right.meaningless)
        events = {event.op for side in (left, right) for event in (*side.events, *side.questions)}
        if not names or events.intersection(names):
            return names
        results = left.unexplained_results | right.unexplained_results
        whole = every(*world.case.assumptions, failed.condition)
        inputs = (u for u in unknowns_in(whole) if not any(part.detail in results for part in unknowns_in(u)))
        with_any_meaning = [whole, *(equal(unknown, model(unknown)) for unknown in inputs)]
        return [] if self.solver.solve(with_any_meaning, quick=True) == "impossible" else names


def _in_any_memory(guard: Static) -> Static:
    """Less what it says of modes, but that they are private or a stage's: that tells something in any format."""
    match guard:
        case Arith("==", (Query("deref.modes") as asked, int(modes))):
            kind = next((kind for kind in (flags.TEMP, STAGE_IO) if not modes & ~kind), None)
            return arith("==", arith("&", asked, ~kind), 0) if kind else 1
    return 1 if all(part.name == "deref.modes" for part in unknowns(guard)) else guard
