"""Which rules to blame when a graph does not saturate, and what to tell the user."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.egraph.budget import Budget, Saturation
from nirsat.engine.egraph.saturate import Plan
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library

_SUSPECTS = 3


def own_suspects(outcome: Saturation) -> list[Rule]:
    """The user's rules that kept a graph from saturating, first those whose result holds their pattern."""
    suspects = [] if outcome.stopped == "saturated" else outcome.suspects()
    own = (rule for rule in suspects if not rule.context.source.shipped)
    return sorted(own, key=lambda rule: not rule.mentions & rule.context.callees(rule.result))


def culprits_to_try(suspects: Sequence[Rule], plan: Plan) -> list[tuple[Rule, ...]]:
    """Each suspect in turn, then all of them, then every rule of the user's."""
    own = dict.fromkeys(rule for stage in plan.stages for rule in stage if not rule.context.source.shipped)
    return list(dict.fromkeys([*zip(suspects[:_SUSPECTS]), tuple(suspects), tuple(own)]))


def warning_about(name: str, outcome: Saturation, budget: Budget, library: Library) -> str | None:
    """For a round whose result is kept."""
    if outcome.contradictions:
        return contradiction(name, outcome, library)
    own = own_suspects(outcome)
    if outcome.stopped != "nodes" and not own:
        return _unsettled(name, outcome.unsettled) if outcome.unsettled else None
    suspects = own[:_SUSPECTS] or outcome.suspects()[:1]
    return f"{stop(name, outcome, budget)}; {rule_names(suspects)} grew the graph most"


def _unsettled(name: str, facts: Sequence[Rule]) -> str:
    return f"round {name} stopped working out bounds, which kept tightening; prove {rule_names(facts)}"


def contradiction(name: str, outcome: Saturation, library: Library) -> str:
    fired = (library.rules[rule] for rule in sorted(outcome.matches))
    own = [rule for rule in fired if not rule.context.source.shipped]
    return f"round {name} made two different constants equal, so a rule is wrong; prove {rule_names(own)}"


def stop(name: str, outcome: Saturation, budget: Budget) -> str:
    if outcome.contradictions:
        return f"round {name} stopped"
    if outcome.stopped == "nodes":
        nodes = (own_suspects(outcome) and budget.modest) or budget.nodes
        return f"round {name} stopped at its budget of {nodes:,} nodes"
    return f"round {name} stopped at its limit of {outcome.iterations} iterations"


def rule_names(rules: Sequence[Rule]) -> str:
    names = (f"{rule.name} ({rule.place.source.name}:{rule.place.line})" for rule in rules)
    return f"the rule{'s' * (len(rules) > 1)} {', '.join(names)}"
