"""Finds the rule behind a wrong lowering, by lowering again without some of the rules that fired.

The interpreter runs half-lowered programs, so even a rule that the target needs can be left out.
Leaving out a rule cures the program if the rule is wrong, but also if it only prepares the ground
for the wrong one. The wrong one is the last in that chain: without it, the others still fire.
Shipped rules are proved, so added ones are suspected first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

from nirsat.engine.ir.program import Kind, Program
from nirsat.engine.language.declarations import Rule
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.rounds import Lowering
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.legality import Lenient

_Names = tuple[str, ...]


class _Attempt(NamedTuple):
    """What came of lowering without some rules."""

    result: Literal["cured", "still wrong", "refused"]
    fired: frozenset[str] = frozenset()


_Without = Callable[[_Names], _Attempt]


def _lower_without(lowerer: Lowerer, source: Program, names: _Names) -> Lowering:
    """An access is lowered even if its address cannot be, so that the two can be told apart."""
    other = lowerer.without(*names)
    other.prices = Lenient(lowerer.target, lowerer.library.ops, [Kind.ALU])
    return other.lower(source)


def blame(lowerer: Lowerer, source: Program, differs: Callable[[Program], bool]) -> list[Rule]:
    """Usually one rule. Several if they cannot be told apart or each is wrong, and none if no rule is."""

    @functools.cache
    def without(names: _Names) -> _Attempt:
        try:
            lowering = _lower_without(lowerer, source, names)
            return _Attempt(
                "still wrong" if differs(lowering.program) else "cured", frozenset(lowering.matches)
            )
        except NirsatError:
            return _Attempt("refused")

    rules, fired = lowerer.library.rules, lowerer.lower(source).matches
    suspects = tuple(name for name in rules if name in fired)
    added = tuple(  # a fact's matches are not counted
        name
        for name, rule in rules.items()
        if not rule.place.source.shipped and (name in fired or rule.kind == "fact")
    )
    if added and without(added).result == "cured":
        return [rules[name] for name in _alone(added, without) or _together(added, without)]
    return [rules[name] for name in _alone(suspects, without)]


def _alone(suspects: _Names, without: _Without) -> list[str]:
    """Bisects for the rules that cure one by one, and keeps those without which most of the others fire."""
    cures: dict[str, frozenset[str]] = {}
    groups = [suspects]
    for group in groups:
        attempt = without(group)
        if len(group) > 1 and attempt.result != "still wrong":
            groups += group[: len(group) // 2], group[len(group) // 2 :]
        elif group and attempt.result == "cured":
            cures[group[0]] = attempt.fired
    survivors = {name: len(fired.intersection(cures)) for name, fired in cures.items()}
    return [name for name, count in survivors.items() if count == max(survivors.values())]


def _together(suspects: _Names, without: _Without) -> list[str]:
    """The rules that must all be left out."""
    needed = suspects
    for name in suspects:
        rest = tuple(other for other in needed if other != name)
        if without(rest).result == "cured":
            needed = rest
    return list(needed)
