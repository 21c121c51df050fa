"""Where in the function each term of the graph can be computed.

A rule may find a value equal to a term that needs a load from another branch. Extraction must not take that term
where the load has not run.

A term's *home* is the last statement or phi that it needs, as an even number in program order; 0 is the function's
start. The odd number before a statement's stands for the steps that a rule has put in its place.
"""

from __future__ import annotations

from collections import defaultdict

from nirsat.engine.egraph.load import Loaded
from nirsat.engine.egraph.snapshot import Snapshot
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.program import DEREF, Instr, blocks


class Scopes:
    def __init__(self, loaded: Loaded, snapshot: Snapshot) -> None:
        self.loaded, self.snapshot, body = loaded, snapshot, loaded.contents.body
        self._graph = FlowGraph(body) if len(body) > 1 else None
        self._blocks = {2 * loaded.numbers[i] + 2: block for block in blocks(body) for i in block.instrs}
        self._homes: dict[Instr, int] = {}
        for number, instr in enumerate(loaded.instrs):
            needs = (2 * number + 2,) if instr in loaded.pinned else map(self._homes.__getitem__, instr.srcs)
            self._homes[instr] = max(needs, default=0)
        # For each class, the places from which the program needs it.
        self.needed: defaultdict[int, set[int]] = defaultdict(set)
        for instr, eclass in self._loaded_values():
            self.needed[eclass].add(self._homes[instr])

    def _loaded_values(self) -> list[tuple[Instr, int]]:
        loaded, snapshot = self.loaded, self.snapshot
        classes = {True: snapshot.derefs, False: snapshot.values}
        found = [(instr, classes[instr.kind is DEREF][loaded.numbers[instr]]) for instr in loaded.nodes]
        return found + [(deref, snapshot.values[number]) for deref, number in loaded.addresses.items()]

    def of_result(self, site: int) -> int:
        if site in self.snapshot.sites:
            return self._homes[self.loaded.instrs[self.snapshot.sites[site]]]
        return self.of_statement(site)

    def of_statement(self, site: int) -> int:
        return 2 * self.snapshot.origin(site) + 1

    def reaches(self, home: int, place: int) -> bool:
        """Whether a term with this home can be computed at that place."""
        if home in (0, place):
            return True
        if home > place or home & 1:
            return False
        graph, block = self._graph, self._blocks[place + 1 & ~1]
        return not graph or graph.dominates(self._blocks[home], block) or block not in graph.reachable

    def strays(self, homes: list[int | None]) -> set[tuple[Instr, int]]:
        """The loaded instructions, each with a class of theirs, for which that class's choice will not do."""
        statements = self.loaded.statements
        classes = ((instr, self.snapshot.statements[self.loaded.numbers[instr]]) for instr in statements)
        return {(instr, eclass) for instr, eclass in classes if homes[eclass] is None} | {
            (instr, eclass)
            for instr, eclass in self._loaded_values()
            if (home := homes[eclass]) is None or not self.reaches(home, self._homes[instr])
        }
