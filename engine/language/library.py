"""A set of rule files, read together: the operation table, the formats, the rules and the facts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Many
from importlib.resources import files
from pathlib import Path, PurePath
from types import MappingProxyType

from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Index
from nirsat.engine.ir.summary import Summary
from nirsat.engine.language.choices import EveryCase
from nirsat.engine.language.declarations import Declarations, Rule
from nirsat.engine.language.declare import declare
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.places import SlotPlace, places_in
from nirsat.engine.language.state import Answers, Question, State, parameter_answers
from nirsat.engine.language.terms import Query, Sequence, Shape, Static, Term
from nirsat.engine.language.values import Scope
from nirsat.engine.support.errors import NirsatError, Place, Source


class Library:
    """`settings` are values for parameters; the rest keep their defaults."""

    def __init__(self, sources: Iterable[Source], settings: Mapping[str, int | str] | None = None) -> None:
        self.sources = tuple(sources)
        self.declarations = Declarations(_summary_of)
        for source in self.sources:
            declare(source, self.declarations)
        self.ops = self.declarations.ops
        self.formats = self.declarations.formats
        self.rules = self.declarations.rules
        self.every_case = EveryCase(self.declarations)
        defaults = {name: parameter.default for name, parameter in self.declarations.parameters.items()}
        self.settings = self.declarations.settings = {**defaults, **(settings or {})}
        self._places: dict[tuple[Index, ...], list[SlotPlace]] = {}

    def rulesets(self) -> dict[str, list[Rule]]:
        """The rewrites of each file that has some. Facts serve whichever rules ask for them."""
        sets: dict[str, list[Rule]] = {}
        for rule in self.rules.values():
            if rule.kind != "fact":
                first = rule
                while first.replaces:  # it also runs wherever the rule that it replaces would
                    first = first.replaces
                for name in dict.fromkeys((first.ruleset, rule.ruleset)):
                    sets.setdefault(name, []).append(rule)
        return sets

    def check_settings(self) -> None:
        for name, place, holds in self._parameter_guards(self.settings):
            if not isinstance(holds, int):
                raise NirsatError("a parameter's guard may only depend on parameters", place)
            if not holds:
                raise NirsatError(f"{name} cannot be {self.settings[name]}", place)

    def combinations(self, names: Many[str]) -> list[dict[str, int | str]]:
        """Each way to set these parameters together. One that lists no values keeps the value in force."""
        values = (self.declarations.parameters[name].options or [self.settings[name]] for name in names)
        every = (dict(zip(names, chosen, strict=True)) for chosen in itertools.product(*values))
        return list(filter(self._may_allow, every))

    def _may_allow(self, settings: Mapping[str, int | str]) -> bool:
        """False only if a guard fails however the other parameters are set."""
        outcomes = [holds for _, _, holds in self._parameter_guards(settings)]
        if 0 in outcomes:
            return False
        for asked in outcomes:
            if isinstance(asked, Query) and asked.name == "param":
                name = str(asked.args[0])
                if options := self.declarations.parameters[name].options:
                    return any(self._may_allow({**settings, name: value}) for value in options)
        return True

    def _parameter_guards(self, settings: Mapping[str, int | str]) -> Iterator[tuple[str, Place, Static]]:
        """Each guard's parameter, its place, and its value or else the first thing that it needs to know."""
        answers = parameter_answers(settings)
        for name, parameter in self.declarations.parameters.items():
            for guard in parameter.guards:
                scope = Scope(parameter.context)
                try:
                    holds = Expander(self.declarations, State(answers)).number(guard, scope)
                except Question as question:
                    holds = question.subject
                yield name, scope.place(guard), holds

    def places(self, stage: str) -> list[SlotPlace]:
        """Where the stage's slots lie in memory. A mode that has no place keeps ordinary slots."""
        key = stage, *self.settings.values()
        if key not in self._places:
            self._places[key] = places_in(self.declarations, stage, self.settings)
        return self._places[key]

    def check(self, source: Source) -> None:
        """Expands everything that a file declares, so that its mistakes show before any program is read."""
        from nirsat.engine.language.mistakes import check_file

        check_file(source, self.declarations, self.settings)

    def meaning(
        self,
        op: str,
        operands: Many[Shape | None],
        result: Shape | None,
        indices: Mapping[str, Static],
        tests: Answers = MappingProxyType({}),
    ) -> Sequence:
        """What a declared operation does at these shapes. Its operands are variables with their own names."""
        from nirsat.engine.language.meanings import meaning_at

        return meaning_at(
            self.ops[op],
            [*operands, result],
            indices,
            self.declarations,
            {**parameter_answers(self.settings), **tests},
        )

    def format_member(self, format: str, member: str, mode: int = 0) -> Term:
        """A format's member over the variables p, bytes, base, offset and size."""
        from nirsat.engine.language.meanings import member_of

        return member_of(format, member, mode, self.declarations, self.settings)


def _summary_of(declarations: Declarations, op: Op) -> Summary:
    from nirsat.engine.language.summaries import summary_of

    return summary_of(declarations, op)


@functools.cache
def shipped_sources() -> tuple[Source, ...]:
    """The operation table's files and the helpers', then the rule sets, each in the order of their names."""
    paths = Path(str(files("nirsat.rules"))).glob("*/*.rules")
    sources = (
        Source(f"rules/{p.parent.name}/{p.name}", p.read_text(encoding="utf-8"), shipped=True) for p in paths
    )
    return tuple(
        sorted(sources, key=lambda source: (is_ruleset(source), PurePath(source.name).name, source.name))
    )


def path_of(source: Source) -> Path:
    """Where a rule file lies. A shipped one's name starts at the package, wherever that is installed."""
    if not source.shipped:
        return Path(source.name)
    package, _, rest = source.name.partition("/")
    return Path(str(files(f"nirsat.{package}")), rest)


def is_ruleset(source: Source) -> bool:
    return not (source.shipped and source.name.startswith(("rules/ops/", "rules/lib/")))


@functools.cache
def shipped_library() -> Library:
    return Library(shipped_sources())
