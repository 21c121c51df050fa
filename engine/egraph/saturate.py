"""Runs rules on one function until nothing changes or the budget is spent."""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nirsat.engine.egraph import first_match, precedence, schema, upkeep
from nirsat.engine.egraph.backend import Egglog, is_panic
from nirsat.engine.egraph.backoff import Backoff
from nirsat.engine.egraph.budget import Account, Budget, Saturation
from nirsat.engine.egraph.candidates import Candidate
from nirsat.engine.egraph.contents import Contents
from nirsat.engine.egraph.facts import Facts
from nirsat.engine.egraph.load import Loaded
from nirsat.engine.egraph.rulebook import Rulebook
from nirsat.engine.egraph.select import Request, Selection, Selector
from nirsat.engine.egraph.snapshot import Snapshot
from nirsat.engine.egraph.waiting import Graph, Waiting
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library
from nirsat.engine.language.vocabulary import ANALYSES

_members = functools.lru_cache(64)(frozenset[Rule])


@dataclass(frozen=True)
class Plan:
    """`stages` saturate one after another, in one graph. Where `spends` says so, a rule's matches are
    marked as replaced."""

    stages: tuple[tuple[Rule, ...], ...]
    budget: Budget
    spends: Callable[[Rule, str], bool]
    followers: Collection[Rule] = ()  # rules for which nothing is loaded: they tidy what the others make
    yielding: Collection[Rule] = ()  # rules that leave a node to a user's `lower` rule
    first_match: bool = False  # a node goes only to the earliest rule of the one stage that matches it
    turns: Mapping[Rule, int] = field(default_factory=dict)  # the iterations after which each of these stops


class Saturated(NamedTuple):
    loaded: Loaded
    snapshot: Snapshot
    outcome: Saturation


class Saturator:
    """Keeps one egglog instance, so that a rule is compiled once however many programs it runs on.

    engine/explain extends it to see what happens inside.
    """

    backend: type[Egglog] = Egglog
    rulebook: type[Rulebook] = Rulebook
    thorough = False  # loads every operation and works out every analysis, whether or not a rule needs it
    explains_groups = False  # also loads groups of statements that cannot work out
    inspects_notes = False  # whether `_inspect` reads more than the terms
    watches_facts = False  # notes which facts found something, even if all are shipped ones

    def __init__(self, library: Library) -> None:
        self.library = library
        self.selector = Selector(library)
        self._waiting = functools.lru_cache(64)(functools.partial(Waiting, library.declarations))

    @functools.cached_property
    def book(self) -> Rulebook:
        return self.rulebook(self.backend(), self.library.ops)

    @property
    def compiled(self) -> int:
        """How many rules egglog has been given so far."""
        return len(self.book.origins)

    def without(self, names: Collection[str]) -> Saturator:
        """One on the same egglog instance that leaves out these facts of the user's."""
        other = copy.copy(self)
        other.book, other.selector = self.book, copy.copy(self.selector)
        other.selector.without = names
        return other

    def saturate(self, contents: Contents, plan: Plan) -> Saturated | None:
        """None if no rule can match."""
        is_reused = "book" in vars(self)
        try:
            return self._saturate(contents, plan)
        except BaseException as error:
            if not is_panic(error):
                raise
            vars(self).pop("book", None)  # its graph is broken
            if not is_reused:
                raise
        # egglog 13.2 can trip over a row that was deleted for an earlier program. A new instance has none.
        return self.saturate(contents, plan)

    def _saturate(self, contents: Contents, plan: Plan) -> Saturated | None:
        asks = (*ANALYSES, *schema.ATTRIBUTES) if self.thorough else ()
        waiting = None if self.thorough else self._waiting(plan.stages, frozenset(plan.followers))
        if waiting and waiting.rules:
            return self._admitting(contents, plan, waiting)
        chosen = self.selector.select(Request(plan.stages, plan.followers, asks), contents)
        return self._with_rules(contents, plan, chosen) if chosen.rewrites or self.thorough else None

    def _admitting(self, contents: Contents, plan: Plan, waiting: Waiting) -> Saturated:
        """Starts again whenever the graph has come to hold what another rule could match."""
        admitted, saturated, ran = waiting.ready(Graph.before(contents)), None, list[Candidate]()
        if not plan.budget.modest and not plan.first_match:  # then no rule has to take effect
            plan = replace(plan, turns=waiting.turns)
        while True:
            chosen = self.selector.select(Request(waiting.rest, plan.followers, also=admitted), contents)
            if saturated and chosen.rewrites == ran:
                return saturated
            chosen.matched |= waiting.ops & {op for op, _, _, _ in contents.forms}
            saturated, ran = self._with_rules(contents, plan, chosen), chosen.rewrites
            ready = {r for r in waiting.ready(Graph.after(saturated.snapshot)) if plan.turns.get(r) != 1}
            if ready <= admitted:
                return saturated
            admitted |= ready

    def _with_rules(self, contents: Contents, plan: Plan, chosen: Selection) -> Saturated:
        book, table, chains = self.book, self.library.ops, upkeep.chains_for(chosen.made)
        book.egglog.clear(schema.is_note)
        book.egglog.clear(schema.is_term)  # an interrupted run leaves its own
        loaded = self._load(contents, chosen, chains)
        book.declare_ops({*chosen.matched, *chosen.made, *chains, *loaded.used})
        spending = {c for c in chosen.rewrites if c.root and plan.spends(c.rule, c.root)}
        facts = Facts(book, chosen, chains, self.watches_facts)
        stages = (
            self._bid_and_rewrite(plan.stages[0], chosen.rewrites, loaded)
            if plan.first_match
            else [self._stage(members, chosen.rewrites, spending, plan.yielding) for members in plan.stages]
        )
        outcome = self._run(loaded, facts, [stage for stage in stages if stage], plan)
        ops = (table[name] for name in sorted({*chosen.made, *loaded.used}))
        if not self.inspects_notes:
            book.egglog.clear(schema.is_note)  # egglog hands over all of its tables or none
        rows = book.egglog.tables()
        book.egglog.clear(schema.is_term)  # quicker now, while the processor's cache still has them
        snapshot = Snapshot(book.egglog, rows, ops, {c.root for c in spending if c.root})
        outcome.nodes = snapshot.size
        self._inspect(plan, loaded, snapshot)
        return Saturated(loaded, snapshot, outcome)

    def _inspect(self, plan: Plan, loaded: Loaded, snapshot: Snapshot) -> None:
        """The last moment at which egglog holds its notes on the graph."""

    def _load(self, contents: Contents, chosen: Selection, chains: Sequence[str]) -> Loaded:
        table = self.library.ops
        asks = chosen.asks | upkeep.CHAINS_ASK if chains else chosen.asks
        loaded = Loaded(contents, table, table if self.thorough else chosen.matched, asks)
        if "points_to" in asks:
            pointers = (fact for fact in chosen.facts if fact.rule.analysis == "points_to")
            loaded.seed_pointers({form[0] for fact in pointers for form in fact.needs})
        return loaded

    def _stage(
        self,
        rules: tuple[Rule, ...],
        rewrites: list[Candidate],
        spending: set[Candidate],
        yielding: Collection[Rule],
    ) -> str | None:
        book, members = self.book, _members(rules)
        own = [c for c in rewrites if c.rule in members]
        rivals, names = list[Candidate](), list[str]()
        # A user's rule also joins an earlier stage, in which a shipped one would take its match away.
        for op, claimants in precedence.claimants(rewrites, yielding).items():
            if shipped := [c for c in own if c.root == op and c.rule in yielding]:
                rivals += claimants + shipped
                names.append(book.contest(op))
        names += [name for c in rivals for name in book.rival(c, spend=c in spending)]
        names += [book.rule(c, spend=c in spending) for c in own if c not in rivals]
        return book.egglog.combined("stage", names) if names else None

    def _bid_and_rewrite(
        self, rules: tuple[Rule, ...], rewrites: list[Candidate], loaded: Loaded
    ) -> Sequence[str | None]:
        used = {candidate.rule for candidate in rewrites}
        priorities = [(schema.encode(rule.name), k) for k, rule in enumerate(rules) if rule in used]
        loaded.rows[first_match.PRIORITIES] += priorities
        stages = zip(*map(self.book.greedy, rewrites), strict=True)
        return [self.book.egglog.combined("stage", names) for names in stages]

    def _run(self, loaded: Loaded, facts: Facts, stages: list[str], plan: Plan) -> Saturation:
        book, egglog, started = self.book, self.book.egglog, time.perf_counter()
        load = egglog.combined("load", map(book.loader, sorted(loaded.kinds)))
        egglog.insert({relation: rows for relation, rows in loaded.rows.items() if rows})
        egglog.run(load, 1)
        account = Account(book, plan.budget, 2 * sum(map(len, loaded.rows.values())))
        for stage in stages:
            backoff = Backoff(book, stage, plan.budget.backoff, plan.turns)
            while account.outcome.stopped == "saturated":
                facts.complete(account.outcome)
                progress = egglog.run(backoff.ruleset(), 1)
                if progress.may_go_on():
                    account.enter(matches := progress.matches())
                    backoff.enter(matches)
                elif not backoff.wake():
                    break
        account.outcome.seconds = time.perf_counter() - started
        return account.outcome
