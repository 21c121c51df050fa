"""Which rules run when: a target's rule sets, with the user's added and dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from nirsat.engine.groups.outlines import statement_ops
from nirsat.engine.ir.program import DEREF
from nirsat.engine.language.declarations import Rule, ruleset_of
from nirsat.engine.language.library import Library, is_ruleset, shipped_sources
from nirsat.engine.language.used_bits import asks_for_used
from nirsat.engine.support.errors import unknown
from nirsat.engine.target.description import Target


@dataclass(frozen=True)
class Schedule:
    sets: dict[str, tuple[Rule, ...]]  # every pass, less what was dropped
    early: tuple[tuple[Rule, ...], ...]  # each runs alone, before the rest
    lower: tuple[Rule, ...]
    tidy: frozenset[Rule]  # those of `lower` that legalise nothing
    optimise: tuple[Rule, ...]
    finishing: tuple[tuple[Rule, ...], ...]  # the stages that make any program legal, and do no more
    relax: tuple[Rule, ...] = ()  # those that assume something of floats. The other stages have none.
    first: tuple[Rule, ...] = ()  # in a round before all others, whatever they cost
    branches: tuple[Rule, ...] = ()  # they optimise in a round of their own
    on_used_bits: frozenset[Rule] = frozenset()  # those of all sets that ask for `used`
    midway: tuple[Rule, ...] = ()  # about several accesses that lowering makes, and then replaces
    amid: tuple[Rule, ...] = ()  # as `midway`, but they lower one access
    on_derefs: tuple[Rule, ...] = ()  # those of `lower` that come before these
    withheld: frozenset[Rule] = frozenset()  # shipped ones that might undo a user's lowering

    @cached_property
    def users_operations(self) -> frozenset[str]:
        """The names in the patterns of users' rules."""
        rules = (rule for rules in self.sets.values() for rule in rules if not rule.context.source.shipped)
        return frozenset(name for rule in rules for name in rule.mentions)

    @cached_property
    def has_own_optimisation(self) -> bool:
        """Whether a user's rule about one value or statement runs only when optimising."""
        rules = set(self.optimise).difference(self.lower)
        return any(not rule.context.source.shipped and not rule.is_group for rule in rules)

    @cached_property
    def yielding(self) -> frozenset[Rule]:
        """The shipped rules that lower. Each leaves an instruction to a user's `lower` rule that matches it."""
        rules = (rule for stage in (*self.early, self.lower) for rule in stage)
        return frozenset(rule for rule in rules if rule.context.source.shipped) - self.tidy

    @cached_property
    def legalising(self) -> frozenset[Rule]:
        return (
            frozenset(rule for stage in (self.first, *self.early, self.lower) for rule in stage) - self.tidy
        )


def make_schedule(
    library: Library, target: Target, without: Iterable[str], is_forbidden: Callable[[str], bool]
) -> Schedule:
    """A file that the target does not list runs by its rules' kinds: those that lower, or that match what
    the target forbids, run with the lowering, and the others with the optimising."""
    rulesets: dict[str, list[Rule]] = {
        ruleset_of(source): [] for source in library.sources if is_ruleset(source)
    }
    rulesets |= library.rulesets()
    dropped = {*target.without, *without}
    known = {*rulesets, *(rule.name for rules in rulesets.values() for rule in rules)}
    known |= {name for name, rule in library.rules.items() if not rule.context.source.shipped}  # facts too
    staged = (*target.first, *target.early, *target.midway, *target.lower, *target.tidy, *target.optimise)
    for name in (*sorted(dropped), *staged):
        if name not in known:
            raise unknown("rule or rule set", name, known)
    sets = {
        name: tuple(rule for rule in rules if not {name, rule.ruleset, rule.name} & dropped)
        for name, rules in rulesets.items()
    }
    listed = set(staged)
    common = {ruleset_of(source) for source in shipped_sources()}
    shipped = {ruleset_of(source) for source in library.sources if source.shipped}

    def is_loose(rule: Rule) -> bool:
        """A user's file may happen to have the name of a shipped one."""
        if rule.context.source.shipped:
            return rule.ruleset not in listed | common
        return rule.ruleset not in listed - shipped

    loose = [
        rule for name, rules in sets.items() for rule in rules if rule.ruleset == name and is_loose(rule)
    ]

    used = (*(rule for name in sets if name in listed for rule in sets[name]), *loose)
    relax = tuple(dict.fromkeys(rule for rule in used if rule.assumes))
    loose = [rule for rule in loose if not rule.assumes]

    def lowers(rule: Rule) -> bool:
        return rule.kind == "lower" or any(
            name in library.ops and is_forbidden(name) for name in rule.mentions
        )

    def joined(names: Iterable[str]) -> list[Rule]:
        return [rule for name in names for rule in sets[name] if not rule.assumes]

    tidy = joined(target.tidy)
    lower = (*joined(target.lower), *tidy, *filter(lowers, loose))
    optimise = (
        *(rule for rule in lower if not rule.once),
        *joined(target.optimise),
        *(r for r in loose if not lowers(r)),
    )
    needed = [tuple(r for r in joined([name]) if any(map(is_forbidden, r.mentions))) for name in target.early]
    early = tuple(tuple(joined([name])) for name in target.early)
    branches = tuple(rule for rule in optimise if rule.is_about_branches)
    optimise = tuple(rule for rule in optimise if not rule.is_about_branches)
    asking = frozenset(
        rule for rules in sets.values() for rule in rules if asks_for_used(rule, library.declarations)
    )
    withheld = _might_undo(lower, (*optimise, *joined(target.midway)), library, is_forbidden)
    optimise = tuple(rule for rule in optimise if rule not in withheld)
    midway = tuple(
        rule
        for rule in dict.fromkeys((*joined(target.midway), *lower))
        if rule.is_group and rule not in withheld and not _takes_derefs(rule, library)
        if any(map(is_forbidden, statement_ops(rule, library)))
    )
    amid = (rule for rule in joined(target.midway) if rule.kind == "lower" and not rule.is_group)
    return Schedule(
        sets,
        early,
        lower,
        frozenset(tidy),
        optimise,
        (*needed, lower),
        relax=relax,
        first=tuple(joined(target.first)),
        branches=branches,
        on_used_bits=asking,
        midway=midway,
        on_derefs=tuple(r for r in lower if midway and r not in tidy and _takes_derefs(r, library)),
        amid=tuple(rule for rule in amid if any(map(is_forbidden, statement_ops(rule, library)))),
        withheld=withheld,
    )


def _might_undo(
    lower: Iterable[Rule], later: Iterable[Rule], library: Library, is_forbidden: Callable[[str], bool]
) -> frozenset[Rule]:
    """The shipped rules about several statements that would get accesses after a user's `lower` rule has had them."""
    own = {name for rule in lower if not rule.context.source.shipped for name in statement_ops(rule, library)}
    has_all = any(library.ops[name].deref_sources and library.ops[name].summary.touches for name in own)
    left = {name for name in own if not is_forbidden(name)}
    shipped = (rule for rule in later if rule.is_group and rule.context.source.shipped)
    return frozenset(rule for rule in shipped if has_all or not left.isdisjoint(rule.mentions))


def _takes_derefs(rule: Rule, library: Library) -> bool:
    ops = (library.ops[name] for name in rule.mentions if name in library.ops)
    return any(op.deref_sources or op.kind is DEREF for op in ops)
