"""Turns the term that was chosen for a group into statements, and puts those in the group's place."""

from __future__ import annotations

from nirsat.engine.egraph.extract import Choice
from nirsat.engine.egraph.handles import Handles
from nirsat.engine.egraph.rebuild import Rebuilder
from nirsat.engine.groups.excerpt import Excerpt
from nirsat.engine.groups.finding import Group
from nirsat.engine.groups.rows import Meetings
from nirsat.engine.ir.ops import GIVES
from nirsat.engine.ir.program import DEREF, Block, Instr


class Replacer(Rebuilder):
    """It builds on the program's own values, and not on the excerpt's copies."""

    def __init__(self, handles: Handles, choice: Choice, excerpt: Excerpt, meetings: Meetings) -> None:
        super().__init__(handles, choice)
        self.excerpt, self.meetings = excerpt, meetings
        self.replaced: dict[Instr, Instr] = {}  # for `number_values`

    def replace(self, group: Group, eclass: int) -> str:
        """Gives the reason if that cannot be done."""
        row, members = group.row, group.members
        if not all(map(row.holds, members)):
            return "another group took one of the statements first"
        steps = self._steps(group, eclass)
        twins = {x: twin for x in members if (twin := self._twin(x, steps, members.index(x) + 1))}
        reasons = []
        # A statement that stays as it is and where it is can serve further groups in this round.
        for at in sorted((members[0], members[-1]), key=lambda x: not members[0].bits and x not in twins):
            reasons.append(self.meetings.obstacle(row, members, group.outline.gaps, at))
            reasons[-1] = reasons[-1] or self.meetings.lack(steps, members, at)
            if not reasons[-1]:
                self._put(group, steps, at, twins.get(at))
                return ""
        return reasons[0] if members[0].bits else "; ".join(dict.fromkeys(reasons))

    def _steps(self, group: Group, eclass: int) -> list[Instr]:
        originals = self.excerpt.originals[group]
        self.done = dict(originals.items())
        for twin, original in originals.items():
            if twin in self.loaded.nodes:
                classes = self.snapshot.derefs if twin.kind is DEREF else self.snapshot.values
                self.done[classes[self.loaded.numbers[twin]]] = original
        self.line, block = group.members[0].line, Block()
        self._statement(eclass, [block], group.members[0])
        return block.instrs

    def _twin(self, member: Instr, steps: list[Instr], turn: int) -> Instr | None:
        """The step that does just the same, and whose result takes the place of its own."""
        given = [step.srcs[0] for step in steps if step.op == GIVES and step.number("turn") == turn]
        alike = (step for step in steps if step.op == member.op and given in ([], [step]))
        return next((step for step in alike if self._spelling(step) == self._spelling(member)), None)

    def _spelling(self, instr: Instr) -> object:
        indices = {**self.loaded.table[instr.op].indices, **instr.indices}
        return instr.op, instr.bits, instr.components, instr.srcs, indices

    def _put(self, group: Group, steps: list[Instr], at: Instr, twin: Instr | None) -> None:
        if twin:
            self.replaced[twin] = at
        for step in (step for step in steps if step.op == GIVES):
            member = group.members[step.number("turn") - 1]
            if member is not at or not twin:
                self.replaced[member] = step.srcs[0]
        group.row.replace(group.members, at, [at if x is twin else x for x in steps if x.op != GIVES])
