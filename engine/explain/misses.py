"""Where a rule came nearest to firing in one graph, and what stopped it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from nirsat.engine.egraph.answers import InProgram
from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.explain.answers import AtMatch
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.guards import GuardReader
from nirsat.engine.explain.matching import Match, Matcher
from nirsat.engine.explain.notation import Notation
from nirsat.engine.ir.freedoms import freedoms, freedoms_for_rules
from nirsat.engine.ir.ops import GROUP_OPS
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.groups import members_of, read_pattern
from nirsat.engine.language.instances import replacement
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import under_all_answers
from nirsat.engine.language.state import Answers
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Node, Term
from nirsat.engine.language.values import Scope
from nirsat.engine.support.errors import NirsatError, Place

_WAYS = 64  # of matching at one node
_WHOLE = 1 << 20  # the progress of a pattern that matched completely


@dataclass(frozen=True)
class Miss:
    """Without `reasons`, the pattern matches and all guards hold."""

    root: ENode
    progress: tuple[int, int]  # through the pattern, then through the guards
    matched: str
    bindings: str
    reasons: list[str]


@dataclass(frozen=True)
class _Reading:
    state: AtMatch
    expander: Expander
    scope: Scope
    pattern: Term


class Misses:
    def __init__(self, rule: Rule, graph: Graph, library: Library) -> None:
        self.rule, self.graph, self.library = rule, graph, library
        choose = InProgram(graph.loaded.contents, library)
        self.readings = list(under_all_answers(self._read, {}, choose, rule.place))
        patterns = (reading.pattern for reading in self.readings)
        self.root_ops = {pattern.op if isinstance(pattern, Node) else "Const" for pattern in patterns}

    def fits(self, root: ENode) -> bool:
        """Whether it has the pattern's operation, and as a group, those of the pattern's statements."""
        if root.op not in GROUP_OPS or root.op not in self.root_ops:
            return root.op in self.root_ops
        ops = [statement.op for statement in self.graph.statements_of(root)]
        return any([x.op for x in members_of(reading.pattern)] == ops for reading in self.readings)

    def nearest(self, root: ENode) -> Miss:
        misses = (
            self._judge(match, reading)
            for reading in self.readings
            for match in itertools.islice(Matcher(self.graph, reading.state).at(reading.pattern, root), _WAYS)
        )
        return max(misses, key=lambda miss: (miss.progress, miss.reasons))

    def _read(self, answers: Answers) -> _Reading:
        state, scope = AtMatch(answers, self.graph, self.library), Scope(self.rule.context)
        expander = Expander(self.library.declarations, state)
        return _Reading(state, expander, scope, read_pattern(self.rule, expander, scope))

    def _judge(self, match: Match, first: _Reading) -> Miss:
        root = match.nodes[0]
        matched = Notation(self.graph, match.nodes[1:]).node(root)
        if match.failure:
            return Miss(root, (len(match.nodes) + len(match.classes), 0), matched, "", [match.failure])
        reading = self._read(first.state.answers)
        reading.state.bind(match)
        guards = GuardReader(reading.expander, self.graph, match)
        values = {
            name: guards.value(Syntax("name", name, (), 0, 0), reading.scope) for name in reading.scope.names
        }
        bindings = ", ".join(f"{name} = {value}" for name, value in values.items() if value)
        progress = 0
        try:
            for reasons in self._steps(match, reading, guards):
                if reasons:
                    return Miss(root, (_WHOLE, progress), matched, bindings, reasons)
                progress += 1
        except NirsatError as error:
            where = f" ({error.place})" if error.place else ""
            reason = (
                "the right side needs a component or width that is not there"
                if "never holds" in error.message
                else error.message
            )
            return Miss(root, (_WHOLE, progress), matched, bindings, [reason + where])
        return Miss(root, (_WHOLE, progress), matched, bindings, [])

    def _steps(self, match: Match, reading: _Reading, guards: GuardReader) -> Iterator[list[str]]:
        """The reasons for failing each step after the pattern; none if it passes."""
        rule, state, root = self.rule, reading.state, match.nodes[0]

        def broken_guards() -> list[Place]:
            return [place for test, place in state.guards if state.resolve(test) == 0]

        matcher = Matcher(self.graph, state)
        for wanted, found, bits, what in match.pending:
            mismatch = matcher.mismatch(state.concrete(wanted, rule.place), found, bits, what)
            yield [mismatch] if mismatch else []
        yield [f"the shape at {place} does not fit" for place in broken_guards()]
        if rule.widths and root.bits not in rule.widths:
            yield [f"the rule is for {' or '.join(map(str, rule.widths))} bits, and this has {root.bits}"]
        else:
            yield []
        yield list(self._forbidding(match))
        for guard in rule.guards:
            yield guards.failure(guard, reading.scope)
        if rule.kind != "fact":
            replacement(rule, reading.pattern, reading.expander, reading.scope)
        yield [f"the right side does not fit at {place}" for place in broken_guards()]

    def _forbidding(self, match: Match) -> Iterator[str]:
        """Each matched instruction that does not allow what the rule assumes."""
        graph, loaded = self.graph, self.graph.loaded
        classes = {node.eclass for node in match.nodes} if self.rule.assumes else ()
        for instr, op in loaded.nodes.items() if classes else ():
            if (
                op
                and op.is_about_floats
                and (eclass := graph.snapshot.values[loaded.numbers[instr]]) in classes
            ):
                program = loaded.contents.program
                if lacking := self.rule.assumes - freedoms_for_rules(instr, program):
                    is_own = lacking <= freedoms(instr, program)
                    cause = ", because the shader has an invariant output" if is_own else ""
                    name = f"{instr.op} {graph.names.get(eclass, '')}".strip()
                    yield f"the rule assumes {', '.join(sorted(lacking))}, which the {name} does not allow{cause}"
