"""Takes a failing guard apart."""

from __future__ import annotations

from collections.abc import Iterator

from nirsat.engine.egraph import schema
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.matching import Match, operand_orders
from nirsat.engine.explain.notation import Notation
from nirsat.engine.explain.wording import number_text
from nirsat.engine.language import vocabulary
from nirsat.engine.language.components import components, in_every_component
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.state import Clash
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Const, Term, Var, is_term
from nirsat.engine.language.unparse import unparse
from nirsat.engine.language.values import Handle, Scope, as_static
from nirsat.engine.support.errors import NirsatError

_HELPER_DEPTH = 4


class GuardReader:
    def __init__(self, expander: Expander, graph: Graph, match: Match) -> None:
        self.expander, self.match, self.notation = expander, match, Notation(graph)

    def failure(self, guard: Syntax, scope: Scope) -> list[str]:
        """Nothing if the guard holds. Later lines go into the helpers that the first one calls."""
        written = unparse(guard, scope.context)
        try:
            if self._holds(guard, scope):
                absent = [text for eclass, text in map(self._find, self.expander.wanted) if eclass is None]
                return [f"the guard {written} is false: the graph has no {term}" for term in absent]
            first, *rest = self._why(guard, scope, _HELPER_DEPTH)
        except Clash as clash:
            return [f"the guard {written} fails: {clash.message}"]
        return [f"the guard {first}", *rest]

    def _holds(self, test: Syntax, scope: Scope) -> bool:
        return bool(in_every_component(self.expander.number(test, scope)))

    def value(self, node: Syntax, scope: Scope) -> str | None:
        try:
            value = self.expander.expand(node, scope)
            if is_term(value) and not isinstance(value, Const):
                return self.notation.value(self.match.classes[value]) if value in self.match.classes else None
            number = self.expander.state.resolve(as_static(value, scope.place(node)))
        except NirsatError:
            return None
        if not isinstance(number, int | str):
            lanes = [number_text(lane, "") for lane in components(number) if isinstance(lane, int)]
            return f"({', '.join(lanes)})" if lanes else None
        if isinstance(value, Handle):
            return str(number) if value.sort == "format" else self.notation.index(value.sort, number)
        return number_text(number, unparse(node.parts[0] if node.kind == "call" else node, scope.context))

    def _find(self, term: Term) -> tuple[int | None, str]:
        """The class of a term that `exists` asks for, and the term as text."""
        if term in self.match.classes:
            return self.match.classes[term], self.notation.value(self.match.classes[term])
        graph, resolve = self.notation.graph, self.expander.state.resolve
        assert term.shape
        assert not isinstance(term, Var)
        bits, count = resolve(term.shape.bits), resolve(term.shape.components)
        if isinstance(term, Const):
            value = resolve(term.value)
            name, children, text = "Const", [], str(value)
            indices = [value % (1 << bits) if isinstance(value, int) and isinstance(bits, int) else value]
        else:
            found = [*map(self._find, term.operands)]
            name, children, indices = term.op, [c for c, _ in found], [resolve(v) for _, v in term.indices]
            text = f"{name}({', '.join(operand for _, operand in found)})"
        for node in graph.users.get(children[0] or 0, ()) if children else graph.snapshot.nodes:
            if (node.op, node.bits, node.components) == (name, bits, count):
                own = node.indices if name == "Const" else map(schema.decode, node.indices)
                if tuple(children) in operand_orders(node) and list(own) == indices:
                    return node.eclass, text
        return None, text

    def _why(self, node: Syntax, scope: Scope, depth: int) -> list[str]:
        """The test's outcome with its values, and below it whichever parts decided that."""
        holds = self._holds(node, scope)
        line = f"{unparse(node, scope.context)} is {'true' if holds else 'false'}"
        parts = list(self._deciding(node, scope, holds, depth))
        values = {unparse(atom, scope.context): self.value(atom, scope) for atom in _atoms(node, scope)}
        shown = ", ".join(f"{text} = {value}" for text, value in values.items() if value not in (None, text))
        if not parts:
            return [f"{line}, with {shown}" if shown else line]
        return [f"{line}, as", *(f"  {below}" for part in parts for below in self._why(*part))]

    def _deciding(
        self, node: Syntax, scope: Scope, holds: bool, depth: int
    ) -> Iterator[tuple[Syntax, Scope, int]]:
        """The parts that gave a test its outcome, each with how many more helpers may be opened."""
        if node.kind == "prefix" and node.parts[0].text == "!":
            if _is_compound(node.parts[1]) or self._body(node.parts[1], scope):
                yield node.parts[1], scope, depth
        elif _is_compound(node):
            for part in _chain(node, node.parts[1].text):
                if self._holds(part, scope) == holds:
                    yield part, scope, depth
                    if holds == (node.parts[1].text == "||"):
                        return
        elif depth and (called := self._body(node, scope)):
            body, inner = called
            if _is_compound(body):
                yield from self._deciding(body, inner, holds, depth - 1)
            else:
                yield body, inner, depth - 1

    def _body(self, node: Syntax, scope: Scope) -> tuple[Syntax, Scope] | None:
        if node.kind != "call" or node.parts[0].kind != "name":
            return None
        helper = self.expander.declarations.helper(self.expander.callee(node.parts[0], scope), scope.context)
        if helper is None:
            return None
        arguments = [self.expander.expand(argument, scope) for argument in node.parts[1].parts]
        return helper.body, Scope(helper.context, dict(zip(helper.parameters or (), arguments, strict=True)))


def _is_compound(node: Syntax) -> bool:
    return node.kind == "binary" and node.parts[1].text in ("&&", "||")


def _chain(node: Syntax, operator: str) -> list[Syntax]:
    if node.kind == "binary" and node.parts[1].text == operator:
        return [*_chain(node.parts[0], operator), *_chain(node.parts[2], operator)]
    return [node]


def _atoms(node: Syntax, scope: Scope, *, top: bool = True) -> Iterator[Syntax]:
    """The parts of a test whose values a reader cannot see."""
    if node.kind == "name":
        name = scope.context.text(node)
        if name in scope.names or (name not in vocabulary.CONSTANTS and name not in scope.context.family):
            yield node
    elif node.kind in ("attribute", "call") and not top:
        yield node
    elif node.kind != "attribute":
        for part in node.parts[1:] if node.kind == "call" else node.parts:
            yield from _atoms(part, scope, top=False)
