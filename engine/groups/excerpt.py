"""Copies of some groups, as a function of their own. Only this goes into the graph."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from nirsat.engine.groups.finding import Finder, Group
from nirsat.engine.ir.ops import GROUPS, INVARIANT, PURE, REORDERABLE, OpTable
from nirsat.engine.ir.program import ALU, CONST, DEREF, Block, Instr, Kind, constant
from nirsat.engine.passes.effects import effect_of
from nirsat.engine.passes.floating import postorder

_MOST_VALUES = 48  # behind one group's operands, that a pattern or a guard can look into


class Excerpt:
    def __init__(self, groups: Iterable[Group], finder: Finder, ops: OpTable, *, shows_all: bool) -> None:
        self.finder, self.ops, self.shows_all = finder, ops, shows_all
        self.block = Block()
        self.groups: dict[Instr, Group] = {}  # by the statement that stands for each
        self.originals: dict[Group, dict[Instr, Instr]] = {}  # by their copies
        for group in groups:
            self._add(group)

    def _add(self, group: Group) -> None:
        copies = self._copies(group)
        members = [copies[member] for member in group.members]
        originals = self.originals[group] = {twin: instr for instr, twin in copies.items()}
        for tie in group.outline.ties:
            anchor, other = (group.members[at.member].srcs[at.position] for at in (tie.anchor, tie.other))
            if spelt := self._in_terms_of(anchor, copies[anchor], other, tie.is_shifted):
                members[tie.other.member].srcs[tie.other.position] = spelt
                originals.setdefault(spelt, other)
        last, gaps = group.members[-1], group.outline.gaps
        whole = Instr(Kind.INTRINSIC, GROUPS[len(members)], members, indices={"gaps": gaps}, line=last.line)
        whole.note = last.note
        self.block.instrs.append(whole)
        self.groups[whole] = group

    def _in_terms_of(self, anchor: Instr, twin: Instr, other: Instr, is_shifted: bool) -> Instr | None:
        """`other` as the pattern spells it, if it is that. So `x + 8` is `(x + 4) + 4`, and `x` is `x + 0`."""
        ours, theirs = self.finder.sum_of(anchor), self.finder.sum_of(other)
        distance = theirs.constant - ours.constant
        if anchor.bits != other.bits or ours.terms != theirs.terms or (distance and not is_shifted):
            return None
        if not is_shifted:
            return twin
        shift = constant(other.bits, *[distance] * other.components)
        return Instr(
            ALU, "iadd", [twin, shift], other.bits, other.components, line=other.line, note=other.note
        )

    def _copies(self, group: Group) -> dict[Instr, Instr]:
        inside = self._inside(group)
        outside = dict.fromkeys(src for instr in inside for src in instr.srcs if src not in inside)
        copies = {instr: self._leaf(instr) for instr in outside}
        for member in group.members:
            for instr in postorder(member, copies):
                twin = copies[instr] = copy.copy(instr)
                twin.srcs = [copies[src] for src in instr.srcs]
                if effect_of(instr, self.ops) is not PURE:
                    self.block.instrs.append(twin)
        return copies

    def _inside(self, group: Group) -> dict[Instr, None]:
        """The statements, and the values nearest to them."""
        most = _MOST_VALUES if self.shows_all or not group.outline.relation else 0
        found, inside = list(group.members), dict.fromkeys(group.members)
        for instr in found:  # it grows
            for src in instr.srcs:
                can_nest = len(found) < most and effect_of(src, self.ops) in (PURE, INVARIANT, REORDERABLE)
                if src not in inside and (can_nest or src.kind in (CONST, DEREF)):
                    found.append(src)
                    inside[src] = None
        return inside

    def _leaf(self, value: Instr) -> Instr:
        """Each group has its own. egglog would try all pairs of the statements that share one."""
        leaf = Instr(
            Kind.INTRINSIC, "a value", [], value.bits, value.components, line=value.line, note=value.note
        )
        self.block.instrs.append(leaf)
        return leaf
