"""A whole lowering, watched: every graph, and the origin of every instruction of the result."""

from __future__ import annotations

import copy
import re
from dataclasses import replace

from nirsat.engine.explain.graph import Graph, Origin
from nirsat.engine.explain.recorder import Recorder
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.rounds import Round
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.passes.floating import pinned
from nirsat.engine.read.text import parse_nir, print_nir
from nirsat.engine.support.errors import NirsatError, Source

_DEFINITION = re.compile(r"(%\w+|\bssa_\d+) *=")


class History:
    """`thorough` puts the whole program and all analyses in each graph, which is slower. With `groups`,
    it also shows the statements that a rule about several of them nearly matches, which is slower still.

    A lowering that fails still has its graphs. Origins travel in the instructions' notes, because
    passes copy those.
    """

    def __init__(self, lowerer: Lowerer, source: Program, *, thorough: bool, groups: bool = True) -> None:
        self.lowerer = copy.copy(lowerer)
        self.lowerer.saturator = self._recorder = Recorder(
            lowerer.library, thorough=thorough, explains_groups=thorough and groups
        )
        self.source = copy_program(source) if source.source.text is not None else self._as_text(source)
        self._line_word = "line" if source.source.text is not None else "printed line"
        self.lines = ["", *(self.source.source.text or "").split("\n")]
        self.graphs: list[Graph] = []
        self._origins: dict[str, Origin] = {}
        for instr in self.source.instrs():
            self._mark(instr, Origin(instr.line, name=self._name_in_source(instr)))
        self.outcome: Program | NirsatError
        try:
            self.outcome = self.lowerer.lower(self.source, self._observe).program
        except NirsatError as error:
            self.outcome = error

    @property
    def program(self) -> Program:
        if isinstance(self.outcome, NirsatError):
            raise self.outcome
        return self.outcome

    def origin(self, instr: Instr) -> Origin:
        return self._origins.get(instr.note) or Origin(instr.line)

    def explained(self) -> Program:
        """The result, with each instruction's source line and rules as its comment."""
        program = copy_program(self.program)
        for instr in program.instrs():
            origin = self.origin(instr)
            line = f"{self._line_word} {origin.line}" if origin.line and instr.kind is not Kind.CONST else ""
            instr.note = ": ".join(filter(None, (line, ", ".join(origin.rules))))
            instr.note += f" (in place of {', '.join(origin.overruled)})" if origin.overruled else ""
        return program

    def _as_text(self, binary: Program) -> Program:
        """SPIR-V has no lines to point at, so those of `nirsat print` stand in."""
        ops = self.lowerer.library.ops
        program = parse_nir(Source(f"{binary.source.name} (as printed)", print_nir(binary, ops)), ops)
        program.warnings = list(binary.warnings)
        return program

    def _name_in_source(self, instr: Instr) -> str:
        if not instr.line:
            return instr.note  # an input of an example
        found = _DEFINITION.search(self.lines[instr.line])
        return found[1] if found and instr.bits and instr.op != "swizzle" else ""

    def _mark(self, instr: Instr, origin: Origin) -> None:
        instr.note = f"origin {len(self._origins)}"
        self._origins[instr.note] = origin

    def _observe(self, round_: Round) -> None:
        graph = Graph(round_, self._recorder.last, self.origin)
        program = round_.loaded.contents.program  # a lowering that starts afresh leaves no trace
        self.graphs = [*(g for g in self.graphs if g.round.loaded.contents.program is program), graph]
        results = {n.site: n.eclass for n in graph.snapshot.nodes if n.op == "Result"}
        for instr, node in round_.made.items():
            name = graph.names.get(results.get(node.site, node.eclass), "")
            self._mark(instr, replace(graph.origins[node], name=name))
        self._mark_phis(graph, results)

    def _mark_phis(self, graph: Graph, results: dict[int | None, int]) -> None:
        """No node stands for the phi after a branch that a rule made, so it takes that branch's origin."""
        origins: dict[int, Origin] = {}  # both by line
        names: dict[int, str] = {}
        for node in graph.live.values():
            if node.op == "If":
                origin = graph.origins[node]
                origins.setdefault(origin.line, origin)
                if node.site in graph.snapshot.sites:
                    names[origin.line] = graph.names.get(results.get(node.site, -1), "")
        for instr in pinned(graph.loaded.contents.body):
            if instr.kind is Kind.PHI and not instr.note and instr.line in origins:
                self._mark(instr, replace(origins[instr.line], name=names.get(instr.line, "")))
