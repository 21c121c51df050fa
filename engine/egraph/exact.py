"""The cheapest choice of nodes, shared values counted once, as an integer program for HiGHS."""

from __future__ import annotations

import graphlib
import itertools
import time
from collections.abc import Iterator, Sequence

from nirsat.engine.egraph.extract import Choice
from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.ir.closure import closure
from nirsat.engine.support.errors import missing_extra

SECONDS = 60


def require_solver() -> None:
    try:
        import highspy  # noqa: F401
    except ImportError:
        raise missing_extra("--extract exact", "exact") from None


def solve(choice: Choice, roots: Sequence[int]) -> bool:
    """False if the time ran out, which leaves the choice as it was."""
    require_solver()
    import highspy

    classes = _reached(choice, roots)
    model = highspy.Highs()  # type: ignore[no-untyped-call]
    model.silent()
    model.setOptionValue("threads", 1)
    model.setOptionValue("mip_rel_gap", 0.0)
    model.setOptionValue("mip_abs_gap", 1e-3)
    taken = {node: model.addBinary(obj=node.cost) for eclass in classes for node in choice.options[eclass]}
    used = {eclass: model.qsum(taken[node] for node in choice.options[eclass]) for eclass in classes}

    def leading(eclass: int, child: int) -> highspy.highs_linear_expression:
        return model.qsum(taken[node] for node in choice.options[eclass] if child in node.children)

    needed = set(roots)
    for eclass in classes:
        model.addConstr(used[eclass] == 1 if eclass in needed else used[eclass] <= 1)
        for child in dict.fromkeys(c for option in choice.options[eclass] for c in option.children):
            model.addConstr(leading(eclass, child) <= (0 if child == eclass else used[child]))
    deadline = time.monotonic() + SECONDS
    while (left := deadline - time.monotonic()) > 0:
        model.setOptionValue("time_limit", left)
        model.run()
        if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            break
        values = model.getSolution().col_value
        picks = {node.eclass: node for node, variable in taken.items() if values[variable.index] > 0.5}
        cycles = list(_disjoint_cycles(picks))
        if not cycles:
            for eclass, node in picks.items():
                choice.node[eclass] = node
            return True
        for cycle in cycles:
            edges = [leading(user, child) for child, user in itertools.pairwise(cycle)]
            model.addConstr(model.qsum(edges) <= len(edges) - 1)
    return False


def _reached(choice: Choice, roots: Sequence[int]) -> list[int]:
    found = closure(roots, lambda eclass: (c for option in choice.options[eclass] for c in option.children))
    return sorted(found, key=choice.rank.__getitem__)


def _disjoint_cycles(picks: dict[int, ENode]) -> Iterator[list[int]]:
    """In each, a class is followed by its user, and the first comes again at the end."""
    graph = {eclass: node.children for eclass, node in picks.items()}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            yield error.args[1]
            graph |= dict.fromkeys(error.args[1], ())
