"""The round of the rules that ask which bits of a value are used.

Equal values share a class, and a class gains users, so the graph cannot know that. The facts are worked out on
the program instead, and a value that such a rule may match goes under a marker, which may give anything in the
unused bits. Only the marker's class is rewritten. Before and after, the program is right whatever the markers
give, so they can then go.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import USED_BITS
from nirsat.engine.ir.program import ALU, CONST, Body, Instr, constant
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.instances import Instance, expand
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import leaves
from nirsat.engine.language.state import parameter_answers
from nirsat.engine.language.terms import Node
from nirsat.engine.language.used_bits import MASK, cleared_in, unmarked
from nirsat.engine.lower.matching import Match, matches
from nirsat.engine.lower.rounds import Rounds
from nirsat.engine.passes.fingerprint import fingerprint
from nirsat.engine.passes.floating import everything, operands_of_skeleton, pinned
from nirsat.engine.passes.numbering import number_values
from nirsat.engine.target.legality import Prices

_MOST_ROUNDS = 4  # a marker hides what lies below it from the rules until the next
_ON_ALL_BITS = frozenset({"nsw", "nuw", "sat"})


class _Finding(NamedTuple):
    fact: Rule
    position: int  # of an operand
    bits: int  # no others of it are used here


class UsedBits:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._facts: defaultdict[str, list[Rule]] = defaultdict(list)  # by operation
        for fact in (rule for rule in library.rules.values() if rule.operand):
            for name in fact.mentions:
                self._facts[name].append(fact)
        self._instances = cache(self._expanded)
        self._findings: dict[object, list[_Finding]] = {}

    def run(self, rounds: Rounds, rules: Sequence[Rule], *, forced: bool = False) -> None:
        lowering, without = rounds.lowering, rounds.saturator.selector.without
        for _ in range(_MOST_ROUNDS if rules else 0):
            markings = [_Marking(self, body, rules, without) for body in lowering.program.bodies()]
            if not any(marking.wanted for marking in markings):
                return
            before, earlier = fingerprint(lowering.program), len(lowering.rounds)
            for marking in markings:
                marking.mark()
            _with_free_markers(rounds).run("used bits", [rules], forced=forced, optimising=True)
            for _, outcome in lowering.rounds[earlier : earlier + 1]:
                outcome.used_bits = [found for marking in markings for found in marking.found]
                outcome.facts.update(fact.name for fact, _, _ in outcome.used_bits)
            for body in lowering.program.bodies():
                markers = {instr: instr.srcs[0] for instr in everything(body) if instr.op == USED_BITS}
                number_values(body, self.library.ops, markers)
            if fingerprint(lowering.program) == before:
                return

    def findings(self, instr: Instr, used: int) -> list[_Finding]:
        """What the facts say of its operands."""
        if instr.op not in self._facts or not _ON_ALL_BITS.isdisjoint(instr.flags):
            return []
        operands = ((x.bits, x.components, x.kind is CONST and x.values) for x in instr.srcs)
        key = instr.op, instr.bits, instr.components, used, *operands, *instr.indices.items()
        if key not in self._findings:
            self._findings[key] = list(self._found(instr, used))
        return self._findings[key]

    def _found(self, instr: Instr, used: int) -> Iterator[_Finding]:
        for instance, match in self.matching(self._facts[instr.op], instr, used):
            operand, bits = cleared_in(instance.result)
            position, found = match.positions[operand], match.value_of(bits)
            is_sure = all(match.value_of(guard) for guard, _ in instance.guards)
            if is_sure and isinstance(found, int) and ~found & mask(instr.srcs[position].bits):
                yield _Finding(instance.rule, position, found & mask(instr.srcs[position].bits))

    def matching(self, rules: Iterable[Rule], instr: Instr, used: int) -> Iterator[tuple[Instance, Match]]:
        """Where no guard is known to fail."""
        for rule in (rule for rule in rules if not rule.mentions or instr.op in rule.mentions):
            for instance in self._instances(rule):
                for match in matches(
                    unmarked(instance.pattern), instr, self.library.ops, Match({MASK: used}, {})
                ):
                    if all(match.value_of(guard) != 0 for guard, _ in instance.guards):
                        yield instance, match

    def _expanded(self, rule: Rule) -> list[Instance]:
        library = self.library
        under = partial(expand, rule, library.declarations)
        found = leaves(under(parameter_answers(library.settings)), under, library.every_case, rule.place)
        return [each for each in found if isinstance(each, Instance)]


class _Marking:
    """`wanted` has the values of one function that a rule may match, each with its used bits."""

    def __init__(self, owner: UsedBits, body: Body, rules: Sequence[Rule], without: Collection[str]) -> None:
        self.wanted: dict[Instr, int] = {}
        self.found: list[tuple[Rule, int, int]] = []  # a fact, the line where it holds, and its bits
        self._within: set[tuple[Instr, Instr]] = set()  # a user and its operand, both in one match
        self._floating = everything(body)[len(pinned(body)) :]
        used = defaultdict(int, {value: mask(value.bits) for value in operands_of_skeleton(body)})
        for instr in reversed(self._floating):
            needed = [mask(src.bits) for src in instr.srcs]
            for fact, position, bits in owner.findings(instr, used[instr]):
                if fact.context.source.shipped or fact.name not in without:
                    needed[position] &= bits
                    self.found.append((fact, instr.line, bits))
            for src, bits in zip(instr.srcs, needed, strict=True):
                used[src] |= bits
            if instr.srcs and used[instr] != mask(instr.bits):
                for _, match in owner.matching(rules, instr, used[instr]):
                    self.wanted[instr] = used[instr]
                    self._within.update(_inner_edges(match))

    def mark(self) -> None:
        markers = {value: _marker(value, used) for value, used in self.wanted.items()}
        for user in self._floating:
            user.srcs = [src if (user, src) in self._within else markers.get(src, src) for src in user.srcs]


def _with_free_markers(rounds: Rounds) -> Rounds:
    target = rounds.prices.target
    target = replace(
        target, allowed=(*target.allowed, (USED_BITS, True)), costs=(*target.costs, (USED_BITS, 0))
    )
    return replace(rounds, prices=Prices(target, rounds.prices.ops))


def _marker(value: Instr, used: int) -> Instr:
    bits = constant(value.bits, *[used] * value.components)
    return Instr(
        ALU, USED_BITS, [value, bits], value.bits, value.components, line=value.line, note=value.note
    )


def _inner_edges(match: Match) -> Iterator[tuple[Instr, Instr]]:
    for term, user in match.values.items():
        for operand in term.operands if isinstance(term, Node) else ():
            if isinstance(operand, Node):
                yield user, match.values[operand]
