"""`lower --stats`: what each round and each rule cost."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from nirsat.engine.explain.graph import Graph
from nirsat.engine.support.counts import counted

_STOPS = {
    "saturated": "saturated",
    "nodes": "stopped at its budget of nodes",
    "iterations": "stopped at its limit of iterations",
}


@dataclass(frozen=True)
class RuleStatistics:
    rule: str
    matches: int
    new_nodes: int  # those that it was the first to build
    seconds: float  # searching and applying


@dataclass(frozen=True)
class RoundStatistics:
    round: str
    stopped: str  # saturated, nodes or iterations
    iterations: int
    nodes: int
    classes: int
    seconds: float
    rules: list[RuleStatistics]  # those that ran, the most productive first

    def __str__(self) -> str:
        iterations = counted(self.iterations, "iteration")
        lines = [
            f"round {self.round}: {_STOPS[self.stopped]} after {iterations}, "
            f"with {self.nodes:,} nodes in {self.classes:,} classes ({1000 * self.seconds:.1f} ms)"
        ]
        rows = [rule for rule in self.rules if rule.matches]
        if idle := [rule.seconds for rule in self.rules if not rule.matches]:
            rows.append(RuleStatistics(f"({len(idle)} without a match)", 0, 0, sum(idle)))
        if rows:
            width = max(len(row.rule) for row in rows)
            lines.append(f"  {'rule':{width}}  matches  new nodes       ms")
            lines += [
                f"  {row.rule:{width}} {row.matches:8,} {row.new_nodes:10,} {1000 * row.seconds:8.2f}"
                for row in rows
            ]
        return "\n".join(lines)


def statistics(graph: Graph) -> RoundStatistics:
    saturation, recording = graph.round.saturation, graph.recording
    new = Counter(firing.rule.name for firing in graph.makers.values())
    matches = Counter(firing.rule.name for firing in recording.firings) | saturation.matches
    rules = [RuleStatistics(name, matches[name], new[name], time) for name, time in recording.seconds.items()]
    rules.sort(key=lambda rule: (-rule.new_nodes, -rule.matches, rule.rule))
    classes = len({node.eclass for node in graph.snapshot.nodes})
    return RoundStatistics(
        graph.round.name if graph.round.kept else f"{graph.round.name} (given up)",
        saturation.stopped,
        saturation.iterations,
        len(graph.snapshot.nodes),
        classes,
        saturation.seconds,
        rules,
    )
