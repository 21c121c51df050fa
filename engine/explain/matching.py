"""Matches a pattern against a graph in Python, so as to say how far it gets where egglog only says no."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.notation import Notation
from nirsat.engine.ir.ops import AS_OPERAND, GROUP_OPS, MATCHED_IFS, PHI_NOTES
from nirsat.engine.ir.program import Index
from nirsat.engine.language.state import State
from nirsat.engine.language.terms import Const, Node, Shape, Static, Sym, Term, Var
from nirsat.engine.language.textures import ABSENT, is_carried

_FORMS_SHOWN = 3


class Comparison(NamedTuple):
    """A number of the pattern that is only known once all names are bound."""

    wanted: Static
    found: Index
    bits: int  # if not 0, they are compared modulo 2^bits
    what: str


@dataclass(frozen=True)
class Match:
    """`failure` is empty if the whole pattern matched."""

    nodes: tuple[ENode, ...] = ()
    classes: Mapping[Term, int] = field(default_factory=dict)
    symbols: Mapping[Sym, Index] = field(default_factory=dict)
    pending: tuple[Comparison, ...] = ()
    failure: str = ""


class _Goal(NamedTuple):
    term: Term
    eclass: int  # that it must match
    where: str


def operand_orders(node: ENode) -> list[tuple[int, ...]]:
    if node.commutative and node.children[0] != node.children[1]:
        return [node.children, (node.children[1], node.children[0], *node.children[2:])]
    return [node.children]


def pattern_text(term: Term) -> str:
    if isinstance(term, Var):
        return "_" if "." in term.name else term.name
    if isinstance(term, Const):
        return f"#{term.value.name}" if isinstance(term.value, Sym) else _literal(term.value)
    if term.op == AS_OPERAND:
        return pattern_text(term.operands[0])
    if term.op in MATCHED_IFS:
        return "the branch"
    return f"{term.op}({', '.join(map(pattern_text, term.operands))})"


def _literal(value: Static) -> str:
    return str(value) if isinstance(value, int) else "a constant"


class Matcher:
    def __init__(self, graph: Graph, state: State) -> None:
        self.graph, self.state = graph, state

    def at(self, pattern: Term, root: ENode) -> Iterator[Match]:
        """Every way of matching, each up to its first failure."""
        return self._node(pattern, root, Match(classes={pattern: root.eclass}), ())

    def _solve(self, match: Match, goals: tuple[_Goal, ...]) -> Iterator[Match]:
        if match.failure or not goals:
            yield match
            return
        (term, eclass, where), rest = goals[0], goals[1:]
        if term in match.classes:
            if match.classes[term] != eclass:
                first, second = (Notation(self.graph).value(c) for c in (match.classes[term], eclass))
                match = replace(match, failure=f"{pattern_text(term)} is {first}, but {where} is {second}")
            yield from self._solve(match, rest)
            return
        bound = replace(match, classes={**match.classes, term: eclass})
        if isinstance(term, Var):
            yield from self._solve(self._shape(term.shape, self.graph.members[eclass][0], bound, term), rest)
            return
        name = "Const" if isinstance(term, Const) else term.op
        nodes = [node for node in self._forms(eclass) if node.op == name]
        if not nodes:
            wanted = f"the constant {pattern_text(term)}" if isinstance(term, Const) else pattern_text(term)
            yield replace(match, failure=f"{where} should be {wanted}, but is {self._described(eclass)}")
        for node in nodes:
            yield from self._node(term, node, bound, rest)

    def _node(self, term: Term, node: ENode, match: Match, rest: tuple[_Goal, ...]) -> Iterator[Match]:
        match = self._shape(term.shape, node, replace(match, nodes=(*match.nodes, node)), term)
        if not isinstance(term, Node):
            assert isinstance(term, Const)
            yield from self._solve(
                self._number(term.value, node.indices[0], match, "the constant", node.bits), rest
            )
            return
        if node.op in GROUP_OPS and term.indices[0][1] != node.indices[0]:
            match = replace(match, failure="the pattern has its '..' elsewhere")
        for (name, wanted), found in zip(term.indices, node.indices, strict=True):
            match = self._number(wanted, schema.decode(found), match, f"{node.op}'s {name}")
        if not match.failure and self.graph.ops[node.op].optional:
            match = replace(match, failure=self._other_operands(term, node))
        places = [self._place(node, position) for position in range(len(node.children))]
        for children in operand_orders(node):
            yield from self._solve(match, (*map(_Goal, term.operands, children, places), *rest))

    def _other_operands(self, term: Node, node: ENode) -> str:
        """Of a texture operation: the first that only one of the two has."""
        for name, wanted, found in zip(
            self.graph.ops[node.op].optional, term.operands, node.children, strict=True
        ):
            if not is_carried(wanted) and (wanted == ABSENT) != self.graph.is_absent(found):
                has = "has the operand" if wanted == ABSENT else "lacks the operand"
                return f"this {node.op} {has} {name}, and the pattern {'does not' if wanted == ABSENT else 'has it'}"
        return ""

    def _place(self, node: ENode, position: int) -> str:
        if node.commutative and position < 2:
            return f"an operand of {node.op}"
        if node.op in MATCHED_IFS:
            return ("the condition", "the first arm", "the second arm")[position]
        name = self.graph.ops[node.op].operands[position].name
        return f"operand {position + 1} of {node.op}" if name.startswith("src") else f"{node.op}'s {name}"

    def _shape(self, shape: Shape | None, node: ENode, match: Match, term: Term) -> Match:
        if shape is None:
            return match
        match = self._number(shape.bits, node.bits, match, f"the width of {pattern_text(term)}")
        return self._number(
            shape.components, node.components, match, f"the component count of {pattern_text(term)}"
        )

    def _number(self, wanted: Static, found: Index, match: Match, what: str, bits: int = 0) -> Match:
        if match.failure:
            return match
        wanted = self.state.resolve(wanted)
        if isinstance(wanted, Sym):
            if wanted not in match.symbols:
                allowed = self.state.domains.get(wanted)
                if allowed and found not in allowed:
                    return replace(
                        match, failure=f"{what} should be {' or '.join(map(str, allowed))}, but is {found}"
                    )
                return replace(match, symbols={**match.symbols, wanted: found})
            wanted = match.symbols[wanted]
        if not isinstance(wanted, int | str):
            return replace(match, pending=(*match.pending, Comparison(wanted, found, bits, what)))
        return replace(match, failure=self.mismatch(wanted, found, bits, what))

    def mismatch(self, wanted: Index, found: Index, bits: int, what: str) -> str:
        if found == (wanted % (1 << bits) if bits and isinstance(wanted, int) else wanted):
            return ""
        expected, actual = (Notation(self.graph).index(what.rpartition("'s ")[2], v) for v in (wanted, found))
        return f"{what} should be {expected}, but is {actual}"

    def _forms(self, eclass: int) -> list[ENode]:
        """The result of a statement of the program also has that statement's forms."""
        graph, snapshot = self.graph, self.graph.snapshot
        nodes = list(graph.members[eclass])
        for node in graph.members[eclass]:
            if node.op == "Result" and node.site in snapshot.sites:
                number = snapshot.sites[node.site]
                nodes += graph.members[snapshot.statements[number]] if number in snapshot.statements else ()
        return nodes

    def _described(self, eclass: int) -> str:
        notation, forms = Notation(self.graph), self._forms(eclass)
        name = self.graph.names.get(eclass)
        texts = [notation.node(node) for node in forms if node.op not in ("Result", *PHI_NOTES)]
        texts = [text for text in dict.fromkeys(texts) if text != name]
        if not texts:
            result = f"the result of {notation.result(self.graph.chosen(eclass)).strip('<>')}"
            return f"{name}, {result}" if name else result
        more = f" ({len(texts) - _FORMS_SHOWN} more forms)" if len(texts) > _FORMS_SHOWN else ""
        return " = ".join([*filter(None, [name]), *texts[:_FORMS_SHOWN]]) + more
