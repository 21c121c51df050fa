"""The statements that run one after another, and bringing some of them together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, pairwise

from nirsat.engine.groups.aliasing import Aliasing
from nirsat.engine.ir.closure import leaves_first
from nirsat.engine.ir.program import PHI, Block, Body, If, Instr, Kind, Loop, blocks
from nirsat.engine.passes.floating import arms, pairs, pinned

WINDOW = 64  # statements, those of branches included, that one may move past
_LATE = "its result may be needed before"


class Row:
    """One level of a function. Each statement has a slot, which a rule may empty or fill anew."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.slots: list[list[Instr]] = []
        self.slot_of: dict[Instr, int] = {}  # not of those within branches and loops
        for node in body:
            if isinstance(node, Block):
                statements = [instr for instr in node.instrs if instr.kind is not PHI]
                self.slot_of.update((instr, slot) for slot, instr in enumerate(statements, len(self.slots)))
                self.slots += [[instr] for instr in statements]
                continue
            inside = _statements_in(node)
            self.slots += [[_stand_in(node, inside is None)], *([instr] for instr in inside or ())]

    def between(self, members: Sequence[Instr]) -> list[list[Instr]]:
        """What stands between each of them and the next."""
        first, last = self.slot_of[members[0]], self.slot_of[members[-1]]
        run = [instr for slot in self.slots[first : last + 1] for instr in slot]
        return [run[start + 1 : end] for start, end in pairwise(map(run.index, members))]

    def replace(self, members: Sequence[Instr], at: Instr, statements: list[Instr]) -> None:
        for member in members:
            slot = self.slots[self.slot_of[member]]
            position = slot.index(member)
            slot[position : position + 1] = statements if member is at else []

    def holds(self, member: Instr) -> bool:
        return member in self.slots[self.slot_of[member]]

    def write_back(self) -> None:
        for block in self.body[::2]:
            assert isinstance(block, Block)
            slots = (self.slots[self.slot_of[x]] if x in self.slot_of else [x] for x in block.instrs)
            block.instrs = [instr for slot in slots for instr in slot]


def _statements_in(construct: If | Loop) -> list[Instr] | None:
    """None for a loop, or a branch that is too long to move past."""
    found: list[Instr] = []
    pending: Body = [construct]
    while pending:
        node = pending.pop()
        if isinstance(node, Block):
            found += [instr for instr in node.instrs if instr.kind is not PHI]
        elif isinstance(node, If):
            pending += reversed(node.then + node.otherwise)
        if isinstance(node, Loop) or len(found) >= WINDOW:
            return None
    return found


def _stand_in(construct: If | Loop, is_wall: bool) -> Instr:
    """No table has such an operation, so as an intrinsic it may do anything, and as a phi it does nothing."""
    if not is_wall:
        return Instr(PHI, "a branch", [])
    return Instr(Kind.INTRINSIC, "a loop or a long branch", [], line=getattr(construct, "line", 0))


def rows_of(body: Body) -> Iterator[Row]:
    """Those with more than one statement."""
    if sum(len(block.instrs) for block in blocks(body[::2])) > 1:
        yield Row(body)
    for construct, _ in pairs(body):
        for arm in arms(construct):
            yield from rows_of(arm)


class Meetings:
    """Statements meet where the first stands, or where the last does."""

    def __init__(self, body: Body, aliasing: Aliasing) -> None:
        self.aliasing = aliasing
        self._order = dict(zip(pinned(body), count()))
        self._latest = dict(self._order)  # of each value, the last statement or phi that it needs

    def obstacle(self, row: Row, members: Sequence[Instr], gaps: int, at: Instr) -> str:
        """Why the others cannot move to `at`. Empty if they can."""
        for turn, passed in enumerate(row.between(members)):
            if passed and not gaps >> turn & 1:
                return f"the pattern has no '..' for {_title(passed[0])}"
            moved = members[turn + 1 :] if at is members[0] else members[: turn + 1]
            for member in moved:
                is_late = at is not members[0] and member.bits
                for other in passed:
                    if why := _LATE if is_late else self.aliasing.interference(member, other):
                        return f"{_title(member)} cannot move past {_title(other)}: {why}"
        return ""

    def lack(self, steps: list[Instr], members: Sequence[Instr], at: Instr) -> str:
        """Why the steps cannot stand at `at`, in place of the members. Empty if they can."""
        first = min([at, *(member for member in members if member.bits)], key=self._order.__getitem__)
        latest = self._latest
        for part in leaves_first(steps, lambda instr: () if instr in latest else instr.srcs):
            if part not in latest:
                latest[part] = max((latest[src] for src in part.srcs), default=-1)
        is_late = any(latest[step] >= self._order[first] for step in steps)
        return f"the result needs a value that is not there before {_title(first)}" * is_late


def _title(instr: Instr) -> str:
    return f"{instr.op} at line {instr.line}" if instr.line else instr.op
