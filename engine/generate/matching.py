"""Small random programs on which a given rule fires, or that hold a given operation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from random import Random

from nirsat.engine.generate.formats import STAGES, draw_formats
from nirsat.engine.generate.frames import Frame
from nirsat.engine.generate.goals import Goal, Unfit, Unsolved, any_use, goal_of
from nirsat.engine.generate.instances import Instantiation
from nirsat.engine.generate.roles import stages_for
from nirsat.engine.generate.types import chance
from nirsat.engine.generate.unknowns import Unknowns
from nirsat.engine.ir import flags
from nirsat.engine.ir.formats import default_formats, format_keys
from nirsat.engine.ir.header import Workgroup
from nirsat.engine.ir.ops import STEPS, Op
from nirsat.engine.ir.program import Kind, Program
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.validate import validate
from nirsat.engine.language.choices import EveryCase, is_generic, lengths_named_in
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.instances import Instance, expand
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import leaves
from nirsat.engine.language.state import parameter_answers
from nirsat.engine.language.terms import Arith, Node, Query, Static, Sym, Term, Var, before_steps
from nirsat.engine.read.text import print_nir
from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.target.description import Target

_ATTEMPTS = 150
_SEARCHES = 6  # of them may fail at the guards on numbers, which takes far longer
_WRITABLE = (flags.SSBO, flags.SHARED, flags.GLOBAL, flags.FUNCTION_TEMP, flags.SHADER_OUT, flags.GENERIC)
_READABLE = (*_WRITABLE, flags.UBO, flags.SHADER_IN, flags.PUSH_CONST)
_MODES_BY_NAME = {
    "image": (flags.IMAGE,),
    "as_operand": (flags.UNIFORM,),
    "flat_index": (flags.IMAGE,),
    "counter": (flags.UNIFORM,),
    "interp": (flags.SHADER_IN,),
    "io_": (flags.SHADER_IN, flags.SHADER_OUT),
    "array_length": (flags.SSBO,),
    "payload": (flags.TASK_PAYLOAD,),
    "origin": (flags.GENERIC,),
    "mode_is": (flags.GENERIC, flags.SHARED, flags.GLOBAL),
    "atomic": (flags.SSBO, flags.SHARED, flags.GLOBAL, flags.FUNCTION_TEMP),
    "memcpy": (flags.SSBO, flags.SHARED, flags.FUNCTION_TEMP),
    "addr": (flags.SSBO, flags.SHARED, flags.GLOBAL, flags.UBO),
}


class Matching:
    """The stage and the formats that are not given are drawn, of those that the target takes."""

    def __init__(
        self,
        subject: Rule | Op,
        library: Library,
        target: Target,
        stage: str | None = None,
        formats: Mapping[str, str] | None = None,
    ) -> None:
        self.subject, self.library, self.target = subject, library, target
        self.stages = [each for each in STAGES if each in target.stages and stage in (None, each)]
        self.formats = dict(formats or {})
        self._goals: dict[Instance, Goal] = {}
        if isinstance(subject, Rule):
            self._expand = partial(expand, subject, library.declarations)
            self._questions = self._expand(parameter_answers(library.settings))
            self._every_case = EveryCase(library.declarations, more_lengths=lengths_named_in(subject))

    def text(self, random: Random) -> str:
        """NIR text. Raises Unfit, with the last obstacle, if no program is found.

        Only the first attempt draws from `random`, which keeps what Hypothesis must shrink short.
        """
        patient, obstacle = Random(random.randrange(1 << 16)), ""
        unsolved = 0
        for attempt in range(_ATTEMPTS):
            try:
                program = self._program(patient if attempt else random, patient)
                validate(program, self.library.ops)
                return print_nir(program, self.library.ops)
            except NirsatError as error:
                obstacle = error.message
            except (Unfit, Refusal) as error:
                obstacle, unsolved = str(error), unsolved + isinstance(error, Unsolved)
                if unsolved == _SEARCHES:
                    break
        raise Unfit(obstacle)

    def _goal(self, random: Random) -> Goal:
        if isinstance(self.subject, Op):
            return any_use(self.subject)

        def choose(asked: Static, choices: tuple[int, ...] | None) -> Iterable[int | str] | None:
            options = list(self._options(asked, choices))
            first = random.randrange(len(options)) if len(options) > 1 else 0
            return options[first:] + options[:first]

        for outcome in leaves(self._questions, self._expand, choose, self.subject.place):
            if isinstance(outcome, Instance):
                if outcome not in self._goals:
                    self._goals[outcome] = goal_of(outcome)
                return self._goals[outcome]
        raise Unfit("its guards hold in no case, with this target and these parameters")

    def _options(self, asked: Static, choices: tuple[int, ...] | None) -> Iterable[int | str]:
        options = list(self._every_case(asked, choices) or ())
        if isinstance(asked, Sym) and asked.name.startswith("bits"):
            return sorted(options, key=lambda bits: bits != 32)
        if not isinstance(asked, Query) or choices:
            return options
        if asked.name == "stage":
            return self.stages
        if asked.name == "deref.modes":
            return sorted(options, key=lambda modes: modes != flags.SSBO)
        if asked.name == "format" and isinstance(modes := asked.args[0], int):
            return [name for name in options if self._may_have(format_keys(modes), str(name))]
        return options

    def _may_have(self, keys: list[str], name: str) -> bool:
        if name == "none":
            return True
        for stage in self.stages:
            try:
                self._formats(Random(0), stage, dict.fromkeys(keys, name))
            except NirsatError:
                continue
            return True
        return False

    def _formats(self, random: Random, stage: str, asked: Mapping[str, str]) -> dict[str, str]:
        """The usual ones, but for those that are given or asked for. A user's own is taken on trust."""
        given = {**self.target.formats[max(self.target.address_bits)], **self.formats}
        if any(given.get(mode, name) != name for mode, name in asked.items()):
            raise NirsatError("it asks for other address formats than those in force")
        given |= asked
        places = self.library.declarations.format_places
        own = {
            mode: name for mode, name in given.items() if name in places and not places[name].source.shipped
        }
        drawn = draw_formats(random, stage, {mode: name for mode, name in given.items() if mode not in own})
        return drawn | own if stage == "KERNEL" else default_formats(stage, 32, has_generic=False) | given

    def _modes(self, goal: Goal, random: Random) -> dict[Term, int]:
        """Of the start of each chain of derefs."""
        modes: dict[Term, int] = {}
        for guard in goal.guards:  # unlike the answers, they have each deref with its final shapes
            match guard:
                case Arith("==", (Query("deref.modes", (Var() | Node() as start,)), int(answer))):
                    modes[start] = answer
        uses = [
            (node.op, k, term)
            for node in goal.nodes
            for k, term in enumerate(node.operands)
            if not term.shape
        ]
        if isinstance(goal.pattern, Node) and self.library.ops[goal.pattern.op].kind is Kind.DEREF:
            analysis = self.subject.analysis if isinstance(self.subject, Rule) else None
            uses.insert(
                0, ("io_" if analysis in ("io_component", "out_of_range") else "addr", 0, goal.pattern)
            )
        for name, position, term in uses:
            writes = name in self.library.ops and self.library.ops[name].summary.writes and not position
            options = next((each for word, each in _MODES_BY_NAME.items() if word in name), None)
            root = before_steps(term)
            stated = dict(root.indices).get("modes") if isinstance(root, Node) else None
            if root not in modes and name not in STEPS:
                drawn = random.choice(options or (_WRITABLE if writes else _READABLE))
                modes[root] = stated if isinstance(stated, int) else drawn
            if writes and modes[root] & flags.READ_ONLY and "counter" not in name:
                raise Unfit("nothing can be written there")
            if isinstance(root, Node) and root.op == "deref_cast":
                modes.setdefault(before_steps(root.operands[0]), modes[root])
        return modes

    def _program(self, random: Random, patient: Random) -> Program:
        goal, library = self._goal(random), self.library
        ops, modes = [library.ops[node.op] for node in goal.nodes], self._modes(goal, random)
        asked = {
            key: str(name)
            for query, name in goal.answers.items()
            if isinstance(query, Query) and query.name == "format" and name != "none"
            for key in format_keys(int(query.args[0]))  # type: ignore[arg-type]
        }
        if images := goal.answer("images"):
            asked["image"] = str(images)
        if any(map(is_generic, modes.values())):
            generic = asked.get("global") or asked.get("shared") or self.formats.get("global")
            generic = generic or self.target.formats[64].get("global", "62bit_generic")
            asked = dict.fromkeys(("global", "shared", "temp"), generic) | asked
        stage = self._stage(goal, ops, modes.values(), asked, random)
        program = Program(stage, Source("generated"), formats=self._formats(random, stage, asked))
        unknowns = Unknowns(goal, library.ops, stage)
        unknowns.draw(random, patient)
        is_divergent = any(op.summary.convergent for op in (*ops, *(library.ops[name] for name in goal.made)))
        is_divergent |= isinstance(self.subject, Rule) and self.subject.analysis == "is_uniform"
        frame = Frame(random, program, library, is_divergent)
        if stage == "COMPUTE":
            program.header.workgroup_size = _workgroup(goal, ops, is_divergent, random)
        return Instantiation(frame, goal, unknowns, modes).program()

    def _stage(
        self, goal: Goal, ops: list[Op], modes: Iterable[int], asked: Mapping[str, str], random: Random
    ) -> str:
        stages = [stage for stage in stages_for(ops, modes, self.library) if stage in self.stages]
        if stage := goal.answer("stage"):
            stages = [str(stage)] * (stage in stages)
        if "uniform" in asked:
            stages = [each for each in stages if each == "KERNEL"]
        if not stages:
            raise Unfit("no stage that is allowed here has all of its operations")
        is_plain = stages[0] == "COMPUTE" and not (asked and "KERNEL" in stages and chance(random, 40))
        return stages[0] if is_plain else random.choice(stages[:2] if stages[0] == "COMPUTE" else stages)


def _workgroup(goal: Goal, ops: list[Op], is_divergent: bool, random: Random) -> Workgroup:
    asks = any(isinstance(part, Query) and part.name.startswith("shader.") for part in goal.parts)
    if not (asks or is_divergent or any(op.summary.varies and not op.operands for op in ops)):
        return Workgroup((1, 1, 1))
    named = [(n + more, 1, 1) for n in goal.numbers for more in (0, 1) if 1 < n < 1024]
    return Workgroup(random.choice([(8, 1, 1), (4, 3, 2), (64, 1, 1), (2, 5, 1), (256, 2, 1), *named]))
