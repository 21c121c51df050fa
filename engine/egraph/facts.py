"""Brings the analyses of one graph up to date, and stops those that would go on for ever."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.egraph import upkeep
from nirsat.engine.egraph.backend import Progress
from nirsat.engine.egraph.budget import Saturation
from nirsat.engine.egraph.candidates import Candidate
from nirsat.engine.egraph.rulebook import Rulebook
from nirsat.engine.egraph.schema import WIDE_ANALYSES
from nirsat.engine.egraph.select import Selection
from nirsat.engine.ir.ops import COUNTER
from nirsat.engine.language.declarations import Rule
from nirsat.engine.support.errors import NirsatError

_BATCH = 64  # iterations between chances for a signal to get through


def _own(facts: list[Rule]) -> list[Rule]:
    return [rule for rule in facts if not rule.context.source.shipped]


class Facts:
    def __init__(
        self, book: Rulebook, chosen: Selection, chains: Sequence[str], watched: bool = False
    ) -> None:
        self.book, self.chosen, self.chains = book, chosen, chains
        self._ruleset = self._combined(chosen.facts)
        self._is_watched = watched or bool(_own([fact.rule for fact in chosen.facts]))  # a report takes time

    def complete(self, outcome: Saturation) -> None:
        """Some analyses are only right once they are complete. A bound holds at every step, so it can be left."""
        if self._settle(outcome) is None:
            return
        # Where a loop's limit depends on its counter, the bounds of both fall by one in each iteration.
        self._ruleset = self._combined([fact for fact in self.chosen.facts if fact.root != COUNTER])
        if (restless := self._settle(outcome)) is None:
            return
        outcome.unsettled += _own(restless)
        others = [fact for fact in self.chosen.facts if fact.rule.analysis not in WIDE_ANALYSES]
        self._ruleset = self._combined(others)
        if (restless := self._settle(outcome)) is not None:
            own = _own(restless) or restless
            names = ", ".join(rule.name for rule in own)
            raise NirsatError(
                f"an analysis keeps changing, through the fact{'s' * (len(own) > 1)} {names}", own[0].place
            )

    def _settle(self, outcome: Saturation) -> list[Rule] | None:
        """The facts still at work once a finding has had time to pass every node, or None if all ended."""
        if self._ruleset is None:
            return None
        for _ in range(2 + outcome.nodes // _BATCH):
            progress = self.book.egglog.run(self._ruleset, _BATCH)
            if self._is_watched:
                outcome.facts.update(rule.name for rule in self._at_work(progress))
            if not progress.may_go_on():
                return None
        return sorted(self._at_work(progress), key=lambda rule: rule.name)

    def _at_work(self, progress: Progress) -> set[Rule]:
        origins = self.book.origins
        return {origins[name].rule for name, count in progress.matches().items() if count and name in origins}

    def _combined(self, facts: Sequence[Candidate]) -> str | None:
        book, chosen = self.book, self.chosen
        texts = upkeep.rules_for(self.chains, chosen.asks)
        members = [*map(book.egglog.ruleset, texts), *map(book.rule, facts)]
        for rule in dict.fromkeys(c.rule for c in chosen.rewrites if c.rule.once):
            members += book.marking_once(rule)
        return book.egglog.combined("facts", members) if members else None
