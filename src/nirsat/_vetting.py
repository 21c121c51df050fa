"""Keeps `lower` from writing a program that a wrong rule had a hand in."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nirsat._setup import Setup
from nirsat.engine.language.declarations import Rule
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.rounds import Lowering
from nirsat.engine.lower.runaways import contradiction
from nirsat.engine.support.errors import WrongRule

if TYPE_CHECKING:
    from nirsat.engine.prove.report import Proof
    from nirsat.engine.prove.task import Tasks

QUICK_EFFORT = 0.1
_ANYWAY = "--no-prove lowers with it all the same"


def refuse_wrong_rules(lowering: Lowering, setup: Setup) -> None:
    """Proves the user's rules that fired, and the shipped ones that fired under a format of the user's."""
    if all(source.shipped for source in setup.library.sources):
        return
    name = lowering.program.source.name
    if refuted := [proof for proof in _proofs(lowering, setup.lowerer) if proof.status == "refuted"]:
        told = "\n".join(map(str, refuted))
        raise WrongRule(f"{name} is not lowered, because a wrong rule fires on it; {_ANYWAY}\n{told}")
    for round_, outcome in lowering.rounds:
        if outcome.contradictions:
            raise WrongRule(
                f"{name} is not lowered: {contradiction(round_, outcome, setup.library)}; {_ANYWAY}"
            )


def _proofs(lowering: Lowering, lowerer: Lowerer) -> Iterator[Proof]:
    library = lowerer.library
    fired = lowering.fired | {rule.name for rule in lowering.runaways}
    places = library.declarations.format_places
    formats = frozenset(
        name
        for name in lowering.program.formats.values()
        if name in places and not places[name].source.shipped
    )
    for rule in library.rules.values():
        is_shipped = rule.context.source.shipped
        if rule.name not in fired or (is_shipped and not formats):
            continue
        if proof := _proof(lowerer, rule, formats if is_shipped else frozenset()):
            yield proof


def _proof(lowerer: Lowerer, rule: Rule, formats: frozenset[str]) -> Proof | None:
    """`nirsat prove` may have looked harder already."""
    from nirsat.engine.prove.verdicts import known_proof, proof_of

    thorough, quick = (tasks.of(rule, formats) for tasks in _tasks(lowerer))
    return None if formats and not quick.asks_for_formats else known_proof(thorough) or proof_of(quick)


@functools.lru_cache(1)
def _tasks(lowerer: Lowerer) -> list[Tasks]:
    from nirsat.engine.prove.task import Tasks

    return [Tasks(lowerer.library, lowerer.target.formats[64], effort) for effort in (1, QUICK_EFFORT)]
