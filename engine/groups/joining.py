"""One round of rules about several statements. egglog says what may replace each group; the groups that can
be brought together, and that gain by it, are then replaced."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from nirsat.engine.egraph.budget import Budget
from nirsat.engine.egraph.contents import Contents
from nirsat.engine.egraph.extract import Choice, cheapest_trees
from nirsat.engine.egraph.handles import Handles
from nirsat.engine.egraph.saturate import Plan, Saturated, Saturator
from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.groups.aliasing import Aliasing
from nirsat.engine.groups.excerpt import Excerpt
from nirsat.engine.groups.finding import Finder, Group, near_misses
from nirsat.engine.groups.outlines import Outline, outlines_of, statement_ops, takes_shapes
from nirsat.engine.groups.replacing import Replacer
from nirsat.engine.groups.rows import Meetings, rows_of
from nirsat.engine.ir.ops import GIVES, GROUP_OPS
from nirsat.engine.ir.program import Body, Instr, Program
from nirsat.engine.language.declarations import Rule
from nirsat.engine.passes.floating import pinned
from nirsat.engine.target.legality import Prices

_ONE_STEP = Budget(1 << 30, 1)  # no result is a group, so nothing matches later
_UNLOWERED = 1000.0  # the cost of what later rounds have yet to make legal
_DEAREST = 1e15


@dataclass
class Joined:
    saturated: Saturated
    choice: Choice
    made: dict[Instr, ENode]
    refusals: dict[int, str]  # by class, why a group stays as it is
    replaced: dict[Instr, Instr]  # the results of statements that went, each with its new value
    has_changed: bool


@dataclass
class Joiner:
    """With `forced`, any rule takes effect whatever it costs. With `is_final`, no lowering follows."""

    program: Program
    body: Body
    rules: tuple[Rule, ...]
    saturator: Saturator
    prices: Prices
    forced: bool
    is_final: bool
    _idle: set[Hashable] = field(default_factory=set)  # the groups for which no rule had anything
    _is_hopeful: bool = True  # until a group is refused, only those that share no statement are tried

    def round(self) -> Joined | None:
        """None if there is no group to try."""
        if not (outlines := self._outlines()):
            return None
        aliasing, explains = Aliasing(self.program, self.saturator.library), self.saturator.explains_groups
        finder, meetings = Finder(aliasing.spans), Meetings(self.body, aliasing)
        found = self._groups(outlines, finder, meetings)
        groups = sorted(_distinct(found), key=finder.urgency)
        if self._is_hopeful and not explains and len(first := _first_takers(groups)) < len(groups):
            joined = self._offer(first, found, finder, meetings)
            self._is_hopeful = bool(joined and not joined.refusals)
            if joined and joined.has_changed:
                return joined
        return self._offer(groups, found, finder, meetings) if groups else None

    def _offer(
        self, groups: list[Group], rules_of: dict[Group, list[Rule]], finder: Finder, meetings: Meetings
    ) -> Joined | None:
        offered, explains = {group.members for group in groups}, self.saturator.explains_groups
        wanted = {rule for group, rules in rules_of.items() if group.members in offered for rule in rules}
        rules = tuple(rule for rule in self.rules if explains or rule in wanted)
        excerpt = Excerpt(groups, finder, self.prices.ops, shows_all=explains)
        plan = Plan((rules,), _ONE_STEP, self._is_binding)
        saturated = self.saturator.saturate(Contents(self.program, [excerpt.block], self.prices.ops), plan)
        if saturated is None:
            return None
        saturated.outcome.stopped = "saturated"
        return self._replace(excerpt, saturated, meetings)

    def _is_binding(self, rule: Rule, _: str) -> bool:
        return self.forced or rule.kind == "lower"

    def _outlines(self) -> dict[Outline, list[Rule]]:
        library, present = self.saturator.library, {instr.op for instr in pinned(self.body)}
        found = defaultdict[Outline, list[Rule]](list)
        for rule in self.rules:
            for outline in outlines_of(rule, library) if statement_ops(rule, library) <= present else ():
                found[outline].append(rule)
        return found

    def _groups(
        self, outlines: dict[Outline, list[Rule]], finder: Finder, meetings: Meetings
    ) -> dict[Group, list[Rule]]:
        """Each with the rules that may match it. To explain a rule, also the nearest that cannot work out."""
        explains, candidates, found = self.saturator.explains_groups, self.saturator.selector.candidates, {}
        alike = defaultdict[Outline, list[Outline]](list)
        for outline in outlines:
            alike[outline._replace(relation=None)].append(outline)
        for row in rows_of(self.body):
            ops = {instr.op for instr in row.slot_of}
            fitting = (some for outline, some in alike.items() if ops.issuperset(outline.ops))
            groups = [group for some in fitting for group in finder.groups(row, some)]
            groups += [group for outline in outlines if explains for group in near_misses(row, outline)]
            shown = set[tuple[Outline, Instr]]()  # each with the last statement of a hopeless group
            for group in (group for group in groups if _identity(group) not in self._idle):
                members, gaps = group.members, group.outline.gaps
                shapes = tuple((x.bits, x.components) for member in members for x in (*member.srcs, member))
                rules = [rule for rule in outlines[group.outline] if takes_shapes(rule, shapes, candidates)]
                obstacles = (meetings.obstacle(row, members, gaps, at) for at in (members[0], members[-1]))
                if rules and not all(obstacles):
                    found[group] = rules
                elif explains and (group.outline, members[-1]) not in shown:
                    shown.add((group.outline, members[-1]))
                    found[group] = rules
        return found

    def _replace(self, excerpt: Excerpt, saturated: Saturated, meetings: Meetings) -> Joined:
        loaded, snapshot, _ = saturated
        wholes = (whole for whole in excerpt.groups if whole in loaded.statements)
        groups = {snapshot.statements[loaded.numbers[whole]]: excerpt.groups[whole] for whole in wholes}
        unchanged = {node.eclass: node for node in snapshot.nodes if node.op in GROUP_OPS}
        at_hand = {*snapshot.values.values(), *snapshot.derefs.values()}

        bound = {eclass for eclass, node in unchanged.items() if node.spent}
        for node in unchanged.values():
            node.spent = False  # or else it would lose even to what the target lacks

        def cost(node: ENode, first_operand: ENode | None) -> float | None:
            if node.op in GROUP_OPS:
                prices = map(self.prices.of_instr, groups[node.eclass].members)
                return (
                    _DEAREST if node.eclass in bound else sum(_UNLOWERED if x is None else x for x in prices)
                )
            return 0 if node.op == GIVES or node.eclass in at_hand else self._price(node, first_operand)

        choice = cheapest_trees(loaded, snapshot, cost)
        replacer, refusals = Replacer(Handles(loaded, snapshot, ()), choice, excerpt, meetings), {}
        for eclass, group in groups.items():
            if choice.node[eclass] is unchanged[eclass]:
                self._idle.add(_identity(group))
                refusals[eclass] = "the result costs no less than the statements, or the target lacks it"
            elif refusal := replacer.replace(group, eclass):
                refusals[eclass], choice.node[eclass] = refusal, unchanged[eclass]
        if has_changed := len(refusals) < len(groups):
            for row in dict.fromkeys(group.row for group in groups.values()):
                row.write_back()
        return Joined(saturated, choice, replacer.made, refusals, replacer.replaced, has_changed)

    def _price(self, node: ENode, first_operand: ENode | None) -> float | None:
        price = self.prices.of_node(node, first_operand)
        return _UNLOWERED if price is None and not self.is_final else price


def _distinct(groups: Iterable[Group]) -> Iterable[Group]:
    """Every rule sees every group, so of outlines that differ only in their relation one will do: a user's, if any."""
    found: dict[Hashable, Group] = {}
    for group in groups:
        key = group.outline._replace(relation=None), group.members
        if key not in found or not group.outline.relation:
            found[key] = group
    return found.values()


def _first_takers(groups: Iterable[Group]) -> list[Group]:
    """Without those that would lose a statement to an earlier join. In a run of neighbours, that is every other."""
    taken, found = set[Instr](), []
    for group in groups:
        if taken.isdisjoint(group.members):
            found.append(group)
            taken.update(group.members if group.outline.relation == "abut" else ())
    return found


def _identity(group: Group) -> Hashable:
    return group.outline, *((member, *member.srcs) for member in group.members)
