"""Reads a function whose blocks end in `goto` as a graph, and gives it a structure."""

from __future__ import annotations

import re
from typing import Any

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.cfg import first_block, jump_of
from nirsat.engine.ir.dominators import Flow
from nirsat.engine.ir.program import Block, Body, Instr, Kind
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.validate import require_phi_edges, require_phi_shape
from nirsat.engine.passes.floating import everything, pinned
from nirsat.engine.passes.structure import structured
from nirsat.engine.read.text.body import BodyReader
from nirsat.engine.read.text.syntax import Node
from nirsat.engine.support.errors import NirsatError

_GOTO = re.compile(r"^[ \t]*goto\b", re.MULTILINE)


def is_unstructured(tree: Node) -> bool:
    return len(tree.children) == 1 and isinstance(code := tree.children[0], str) and bool(_GOTO.search(code))


class GotoReader(BodyReader):
    """Gives a body with registers in place of phis."""

    def _function(self, tree: Node) -> Body:
        builder = Builder(self.ops)
        gotos, graph = self._blocks(tree.children[0], builder), builder.graph
        for block, goto in gotos.items():
            self.line = goto.line
            graph.succs[block] = [*dict.fromkeys(map(self._labelled, goto.names))]
        self._link_phis()
        for block, preds in Flow([*graph.succs], graph.succs).preds.items():
            for phi in block.phis:
                self._through_register(phi, preds, builder)
        for deref, _, key, _ in self.subscripts:
            deref.srcs.append(builder.constant(*key))
        try:
            for builder.block, goto in gotos.items():
                builder.line = goto.line
                if goto.srcs:
                    builder.branch(goto.srcs[0], *map(self._labelled, goto.names))
            body = structured(builder)
        except Refusal as refusal:
            raise NirsatError(refusal.message, self.shader.source.at(builder.line)) from None
        first_block(body).instrs[:0] = everything(body)[len(pinned(body)) :]  # new registers and constants
        return body

    def _blocks(self, code: Any, builder: Builder) -> dict[Block, Instr]:
        """Gives the gotos. They and the returns stay out of the blocks, since the graph's edges say as much."""
        self.block, lines, gotos, end = builder.new_block(), self.shader.lines(code), {}, None
        builder.jump(self.block)
        for self.line, form, names, comment in lines:
            if form.production == "label":
                if end:
                    self.block, end = builder.new_block(), None
                elif self.labels or self.block.instrs:
                    raise NirsatError("the block above this one must end in 'goto', 'return' or 'halt'")
                self._label(form.word)
                continue
            if end:
                raise NirsatError(f"nothing can follow '{end}' in its block")
            self._instruction(form, names, comment)
            if (end := jump_of(self.block)) == "goto":
                gotos[self.block] = self.block.instrs.pop()
            elif end == "return":
                self.block.instrs.pop()
            elif end in ("break", "continue"):
                raise NirsatError(f"'{end}' is not inside a loop")
            elif form.op == "decl_reg":  # it must still dominate its uses when edges have moved
                builder.graph.entry.instrs.append(self.block.instrs.pop())
        return gotos

    def _through_register(self, phi: Instr, preds: list[Block], builder: Builder) -> None:
        self.line = builder.line = phi.line
        place = self.shader.source.at(phi.line)
        require_phi_edges(phi, preds, self._label_of, place)
        register = builder.register(phi.bits, phi.components)
        for builder.block, source in zip(phi.preds or (), phi.srcs, strict=True):
            require_phi_shape(phi, source, place)
            builder.write(register, source)
        phi.kind, phi.op, phi.srcs, phi.preds = Kind.INTRINSIC, "load_reg", [register], None

    def _label_of(self, block: Block) -> str:
        return next((label for label, each in self.labels.items() if each is block), "the function's start")
