"""Finds the groups of statements that fit an outline, in time proportional to their number."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from nirsat.engine.groups.outlines import Outline, Tie
from nirsat.engine.groups.rows import WINDOW, Row, rows_of
from nirsat.engine.groups.spans import Relation, Span, Spans
from nirsat.engine.groups.sums import Sum, Sums
from nirsat.engine.ir.program import DEREF, Instr, Program
from nirsat.engine.language.library import Library

BREADTH = 8  # groups that end in one statement, for each outline


class Group(NamedTuple):
    row: Row
    outline: Outline
    members: tuple[Instr, ...]


class Finder:
    def __init__(self, spans: Spans) -> None:
        self.spans = spans
        self._sums = functools.cache(Sums)

    def sum_of(self, value: Instr) -> Sum:
        if value.kind is DEREF or value.components > 1:
            return Sum(frozenset({(value, 1)}), 0)
        return self._sums(value.bits).of(value)

    def groups(self, row: Row, outline: Outline) -> Iterator[Group]:
        """Their operands agree where the pattern ties one to the last statement's."""
        ops, last = outline.ops, len(outline.ops) - 1
        statements = [instr for instr in row.slot_of if instr.op in ops]
        if len(statements) <= last:
            return
        ties = [
            [t for t in outline.ties if {t.anchor.member, t.other.member} == {k, last}] for k in range(last)
        ]
        earlier: defaultdict[Hashable, list[Instr]] = defaultdict(list)
        for instr in statements:
            if instr.op == ops[last]:
                pools = [earlier[turn, self._key(instr, last, ties[turn])] for turn in range(last)]
                pools = [self._best_first(pool[-WINDOW:], instr, outline) for pool in pools]
                for members in islice(_ending_in((instr,), pools, row, outline.gaps), BREADTH):
                    yield Group(row, outline, members)
            for turn in (turn for turn in range(last) if ops[turn] == instr.op):
                earlier[turn, self._key(instr, turn, ties[turn])].append(instr)

    def _key(self, instr: Instr, turn: int, ties: list[Tie]) -> Hashable:
        operands = (instr.srcs[(t.anchor if t.anchor.member == turn else t.other).position] for t in ties)
        return tuple(
            (value.bits, self.sum_of(value).terms if tie.is_shifted else self.sum_of(value))
            for tie, value in zip(ties, operands, strict=True)
        )

    def _best_first(self, pool: list[Instr], last: Instr, outline: Outline) -> list[Instr]:
        """Those whose bytes meet the last statement's, then the others. The nearest of each come first."""
        wanted = (outline.relation,) if outline.relation else ("overlap", "abut")
        meeting = [instr for instr in reversed(pool) if self._relation(instr, last) in wanted]
        return meeting if outline.relation else list(dict.fromkeys([*meeting, *reversed(pool)]))

    def _relation(self, first: Instr, last: Instr) -> Relation | None:
        ours, theirs = self.spans.of(first), self.spans.of(last)
        return ours[0].relation(theirs[0]) if ours and theirs else None

    def urgency(self, group: Group) -> tuple[bool, int]:
        """Accesses that overlap go first. Then the lowest, so that a run of them is cut from its start."""
        spans = (span for member in group.members for span in self.spans.of(member)[:1])
        lowest = min((span.start.constant for span in spans if span.start), default=0)
        return self._relation(group.members[0], group.members[-1]) != "overlap", lowest


def _ending_in(
    tail: tuple[Instr, ...], pools: list[list[Instr]], row: Row, gaps: int
) -> Iterator[tuple[Instr, ...]]:
    if not pools:
        yield tail
        return
    end = row.slot_of[tail[0]]
    start = row.slot_of[tail[-1]] - WINDOW - 1 if gaps >> len(pools) - 1 & 1 else end - 1
    for instr in islice((instr for instr in pools[-1] if start <= row.slot_of[instr] < end), BREADTH):
        yield from _ending_in((instr, *tail), pools[:-1], row, gaps)


def near_misses(row: Row, outline: Outline) -> Iterator[Group]:
    """The nearest statements with the right operations, whatever else is wrong with them."""
    pools: list[list[Instr]] = [[] for _ in outline.ops[:-1]]
    for instr in row.slot_of:
        if instr.op == outline.ops[-1]:
            nearest = [pool[: -BREADTH - 1 : -1] for pool in pools]
            for members in islice(_ending_in((instr,), nearest, row, gaps=-1), 1):
                yield Group(row, outline, members)
        for op, pool in zip(outline.ops, pools, strict=False):
            pool += [instr] * (instr.op == op)


def has_neighbours(program: Program, library: Library, relations: Container[Relation | None]) -> bool:
    """Whether some two accesses lie in one of these relations."""
    spans = Spans(program, library)
    for row in (row for body in program.bodies() for row in rows_of(body)):
        earlier: defaultdict[Hashable, list[Span]] = defaultdict(list)
        for span in (span for instr in row.slot_of for span in spans.of(instr)):
            if span.start:
                alike = earlier[span.base, span.start.terms]
                if any(other.relation(span) in relations for other in alike[-WINDOW:]):
                    return True
                alike.append(span)
    return False
