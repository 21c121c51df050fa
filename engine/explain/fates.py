"""What became of a firing's result: extracted, rewritten further, or beaten, and then by what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.notation import Notation
from nirsat.engine.explain.recorder import Firing
from nirsat.engine.target.legality import Prices

Standing = Literal["extracted", "rewritten", "lost", "unused"]
STANDINGS: tuple[Standing, ...] = ("extracted", "rewritten", "lost", "unused")


@dataclass(frozen=True)
class Fate:
    text: str
    winner: str | None = None
    margin: float | None = None  # what the whole function would cost more with this result


def standing(firing: Firing, graph: Graph) -> Standing:
    result, chosen = firing.result, graph.live.get(firing.root.eclass)
    if chosen and (chosen is result or (result is None and chosen is not firing.root)):
        return "extracted"
    if result in graph.stepping_stones and graph.stepping_stones[result].result is not firing.root:
        return "rewritten"
    return "lost" if chosen else "unused"


def fate(firing: Firing, graph: Graph, prices: Prices) -> Fate:
    result, outcome = firing.result, standing(firing, graph)
    if not graph.round.kept:
        return Fate("not extracted: the graph grew without end, and the round ran again")
    if outcome == "extracted":
        was_there = result and result.op != "Const" and result not in graph.makers
        return Fate("extracted, but the program had it already" if was_there else "extracted")
    if refusal := graph.round.refusals.get(firing.root.eclass):
        return Fate(f"not extracted: {refusal}")
    if outcome == "rewritten" and result:
        return _rewritten(result, graph)
    path = _way_to_use(result, graph) if result else None
    if not path:
        return Fate("not extracted: the result of this round has no use for the value")
    return _lost(path, firing, graph, prices)


def _rewritten(node: ENode, graph: Graph) -> Fate:
    steps: list[Firing] = []
    current: ENode | None = node
    while current in graph.stepping_stones and graph.live.get(current.eclass) is not current:
        if (step := graph.stepping_stones[current]) in steps:
            break
        steps.append(step)
        current = step.result
    last = graph.chosen(steps[-1].root.eclass)
    winner = Notation(graph, steps[-1].built if last is steps[-1].result else ()).node(last)
    names = ", then ".join(dict.fromkeys(step.rule.name for step in steps))
    return Fate(f"taken further by {names}, and extracted as {winner}", winner)


def _way_to_use(node: ENode, graph: Graph) -> list[ENode] | None:
    """The fewest nodes from this one up to a class that the program needs."""
    paths, seen = [[node]], {node.eclass}
    for path in paths:
        if path[-1].eclass in graph.live:
            return path
        for user in graph.users.get(path[-1].eclass, ()):
            if user.eclass not in seen:
                seen.add(user.eclass)
                paths.append([*path, user])
    return None


def _lost(path: list[ENode], firing: Firing, graph: Graph, prices: Prices) -> Fate:
    """`path` leads from the firing's result up to the class in which another node was chosen."""
    best = graph.live[path[-1].eclass]
    maker = graph.makers.get(best)
    winner = Notation(graph, maker.built if maker else ()).node(best)
    if maker:
        opening = f"not extracted: {winner} from {maker.rule.name} won"
    elif graph.origins[best].line:
        opening = f"not extracted: {winner}, as it was, won"
    else:
        opening = f"not extracted: {winner} won"
    if len(path) > 1:
        opening += f" over {Notation(graph, [*firing.built, *path]).node(path[-1])}"
    needed = graph.reached({node.eclass: node for node in path})
    if needed is None:
        return Fate(f"{opening}; the result is computed from the value itself", winner)
    if obstacle := _obstacle(path, needed, graph, prices):
        return Fate(f"{opening}; {obstacle}", winner)
    own, other = _cost(needed, graph.live, graph, prices), _cost(graph.live, needed, graph, prices)
    margin = round(own - other, 2)
    if margin > 0:
        return Fate(f"{opening} by {margin:g} (cost {other:g} against {own:g})", winner, margin)
    if margin == 0:
        return Fate(f"{opening} a tie at cost {own:g}, where fewer and narrower nodes decide", winner, 0)
    return Fate(f"{opening} though it costs {-margin:g} more; try --extract exact", winner, margin)


def _obstacle(path: list[ENode], needed: Mapping[int, ENode], graph: Graph, prices: Prices) -> str | None:
    """What rules a result out, whatever it costs."""
    added = [node for eclass, node in needed.items() if graph.live.get(eclass) is not node]
    for node in reversed(added):
        if _price(node, graph, prices) is None:
            return _illegality(node, graph, prices)
        if node.spent:
            rules = (f.rule.name for f in graph.recording.firings if f.root is node and f.rule.kind != "fact")
            return f"{min(rules, default='a rule')} always replaces this {node.op}"
    if any(node not in graph.choice.options[node.eclass] for node in path):
        return "the result needs a value that is defined later"
    return None


def _price(node: ENode, graph: Graph, prices: Prices) -> float | None:
    return prices.of_node(node, graph.chosen(node.children[0]) if node.children else None)


def _cost(nodes: Mapping[int, ENode], shared: Mapping[int, ENode], graph: Graph, prices: Prices) -> float:
    """Of the nodes that the other choice does without."""
    own = (node for eclass, node in nodes.items() if shared.get(eclass) is not node)
    return round(sum(round(_price(node, graph, prices) or 0, 2) for node in own), 2)


def _illegality(node: ENode, graph: Graph, prices: Prices) -> str:
    target = prices.target
    indices = node.named_indices(graph.ops[node.op])
    if name := target.misfit(node.op, indices):
        low, high = target.immediates[node.op][name]
        return (
            f"{name}={indices[name]} of {node.op} is outside the range {low}..{high} of target {target.name}"
        )
    shape = f" at {node.bits}x{node.components}" if node.bits and not prices.is_forbidden(node.op) else ""
    return f"target {target.name} does not allow {node.op}{shape}"
