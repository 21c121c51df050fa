"""Answers what a rule asks about the program, at one match and with real numbers."""

from __future__ import annotations

from nirsat.engine.egraph.answers import option
from nirsat.engine.egraph.attributes import subjects
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.matching import Match
from nirsat.engine.explain.notation import Notation
from nirsat.engine.ir.program import Index
from nirsat.engine.language import vocabulary
from nirsat.engine.language.library import Library
from nirsat.engine.language.state import Answers, Clash, State
from nirsat.engine.language.terms import Query, Static, is_term


class AtMatch(State):
    """Once `bind` has been called, every question about the program has its answer."""

    def __init__(self, answers: Answers, graph: Graph, library: Library) -> None:
        super().__init__(answers)
        self.graph, self.library = graph, library
        self.match: Match | None = None

    def bind(self, match: Match) -> None:
        self.known = {name: value for name, value in self.known.items() if not isinstance(name, Query)}
        self.known.update(match.symbols.items())
        self.match = match

    def resolve(self, value: Static) -> Static:
        value = super().resolve(value)
        return self._answer(value, self.match) if self.match and isinstance(value, Query) else value

    def _answer(self, query: Query, match: Match) -> Index:
        if query.args and is_term(query.args[0]):
            return self._fact(query.name, match.classes[query.args[0]])
        program = self.graph.loaded.contents.program
        arguments = [self.resolve(argument) for argument in query.args if not is_term(argument)]  # type: ignore[arg-type]
        if query.name in vocabulary.OPTIONS:
            return option(Query(query.name, tuple(arguments)), program, self.library)
        table, _, name = query.name.partition(".")
        return self._attribute(table, name, [argument for argument in arguments if isinstance(argument, int)])

    def _fact(self, name: str, eclass: int) -> int:
        found = self.graph.recording.facts[name].get(eclass)
        if found is None or (name == "deref.var" and found < 0):
            raise Clash(f"{name} is not known of {Notation(self.graph).value(eclass)}")
        return found

    def _attribute(self, table: str, name: str, numbers: list[int]) -> Index:
        """`numbers` say which variable, type or field is meant."""
        contents, attribute = self.graph.loaded.contents, vocabulary.TABLES[table][name]
        subject = dict(subjects(table, contents)).get(tuple(numbers))
        if subject is None:
            raise Clash(f"the type has no field {numbers[-1]}")
        value = attribute.read(*subject)
        if value is None:
            raise Clash(f"there is no {name} here")
        if attribute.sort == "type":
            return contents.types[value]
        return value if isinstance(value, str) else int(value)
