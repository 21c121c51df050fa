"""Writes the chosen nodes back into the floating function that was loaded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from nirsat.engine.egraph.extract import Choice
from nirsat.engine.egraph.handles import Handle, Handles
from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.ir.cfg import last_block, phi_after
from nirsat.engine.ir.derefs import derived_type
from nirsat.engine.ir.freedoms import FLOAT_FLAGS
from nirsat.engine.ir.loops import OpenLoop
from nirsat.engine.ir.ops import AS_OPERAND, MARKERS, Op
from nirsat.engine.ir.program import (
    ALU,
    CONST,
    DEREF,
    PHI,
    Block,
    Body,
    If,
    Instr,
    Loop,
    constant,
    swizzle,
)
from nirsat.engine.language.instructions import applied

_LONGEST_FORMULA = 200  # nodes


class Rebuilder:
    def __init__(self, handles: Handles, choice: Choice, of_new: frozenset[str] = frozenset()) -> None:
        """`of_new` are flags for each float operation that a rule made."""
        self.handles, self.choice = handles, choice
        self.loaded, self.snapshot = loaded, snapshot = handles.loaded, handles.snapshot
        self.types, self.variables = list(loaded.contents.types), list(loaded.contents.variables)
        self.done: dict[Handle, Instr] = {}  # what stands for each in the new function
        self.results: dict[int, Instr] = {}  # by site
        self.made: dict[Instr, ENode] = {}
        self.sources: dict[int, Instr] = {}  # by class
        self.flags: defaultdict[int, frozenset[str]] = defaultdict(frozenset)
        for instr in loaded.nodes:
            if instr.kind is ALU:
                eclass = snapshot.values[loaded.numbers[instr]]
                self.sources.setdefault(eclass, instr)
                if instr.flags:
                    self.flags[eclass] |= instr.flags & FLOAT_FLAGS
        # A float operation that a rule made must be as strict as any that it may stand for.
        self.strictest = of_new.union(*self.flags.values())
        self.spelt_out: set[int] = set()  # the classes that only stand for operations whose flags they have
        for instr, op in loaded.nodes.items():
            if op and op.has_meaning and op.is_extended:
                self._hand_down(instr)
        self.phis: list[Instr] = []
        self._loops: list[tuple[OpenLoop, list[Instr]]] = []  # each with the values for its next trip
        self.line = 0

    def _hand_down(self, instr: Instr) -> None:
        """Gives an operation's flags and line to the formula that was chosen in its place."""
        operands, inside = set(map(self._class_of, instr.srcs)), [self._class_of(instr)]
        for vector in [self.choice.node[operand] for operand in operands]:
            operands.update(vector.children if vector and vector.op == f"vec{vector.components}" else ())
        for eclass in inside:
            self.flags[eclass] |= instr.flags & FLOAT_FLAGS
            node = self.choice.node[eclass]
            if node is None or node.site is not None or len(inside) > _LONGEST_FORMULA:
                return  # other rules have mixed it with what lies around it
            inside += set(node.children).difference(operands, inside)
        self.spelt_out.update(inside)
        for eclass in inside:
            self.sources.setdefault(eclass, instr)

    def run(self) -> dict[Instr, ENode]:
        """Gives the node behind each new instruction."""
        body = self.loaded.contents.body
        self._body(body)
        for phi in self.phis:
            self.line = phi.line
            self._update(phi)
        return self.made

    def _body(self, body: Body) -> None:
        rebuilt: Body = []
        for node in body:
            if isinstance(node, Block):
                rebuilt += self._block(node)
                continue
            if isinstance(node, Loop):
                self._body(node.body)
                self._body(node.continuing)
            else:
                node.condition = self._resolve(self.handles.value(node.condition))
                self._body(node.then)
                self._body(node.otherwise)
            rebuilt.append(node)
        body[:] = rebuilt

    def _block(self, block: Block) -> Body:
        if not block.instrs:
            return [block]
        pieces: Body = [Block()]
        for instr in block.instrs:
            self.line = instr.line
            if instr in self.handles.statements:
                self.done[instr] = self._statement(self.handles.statements[instr], pieces, instr) or instr
                continue
            if instr.kind is PHI:
                self.phis.append(instr)
            else:
                self._update(instr)
            self.done[instr] = instr
            last_block(pieces).instrs.append(instr)
        # Phis further on name this block as a predecessor, so it must be the last piece.
        block.instrs = last_block(pieces).instrs
        return [*pieces[:-1], block]

    def _statement(self, eclass: int, into: Body, source: Instr) -> Instr | None:
        node = self._chosen(eclass)
        result = None
        if node.op == "Then":
            self._statement(node.children[0], into, source)
            result = self._statement(node.children[1], into, source)
        elif node.op == "Yield":
            result = self._resolve(node.children[0])
        elif node.op == "If":
            branch = If(self._resolve(node.children[0]), [Block()], [Block()], line=source.line)
            a = self._statement(node.children[1], branch.then, source)
            b = self._statement(node.children[2], branch.otherwise, source)
            into += [branch, Block()]
            if a and b:
                result = phi_after(branch, a, b)
                last_block(into).instrs.append(result)
        elif node.op == "Loop":
            self._loop(node, into, source)
        elif node.op == "Carry":
            result = self._loops[-1][0].carry(self._resolve(node.children[0]))
        elif node.op == "Next":
            self._loops[-1][1].append(self._resolve(node.children[0]))
        elif node.op != "Skip":
            instr = self._instr(node, list(map(self._resolve, node.children)))
            instr.note = source.note
            last_block(into).instrs.append(instr)
            result = instr if instr.bits else None
        if result and node.site is not None:
            self.results[node.site] = result
        return result

    def _loop(self, node: ENode, into: Body, source: Instr) -> None:
        (setup, head, tail), loop, following = node.children, OpenLoop(source.line), list[Instr]()
        self._loops.append((loop, following))
        self._statement(setup, into, source)
        done = self._statement(head, loop.body, source)
        assert done is not None
        loop.leave_if(done)
        self._statement(tail, loop.body, source)
        loop.close(following, into)
        self._loops.pop()

    def _chosen(self, eclass: int) -> ENode:
        node = self.choice.node[eclass]
        assert node is not None
        return node

    def _update(self, instr: Instr) -> None:
        instr.srcs = list(map(self._resolve, self.handles.operands(instr)))

    def _resolve(self, root: Handle) -> Instr:
        done = self.done
        if root in done:
            return done[root]
        path = [(root, self._needs(root))]
        while path:
            handle, needs = path[-1]
            srcs = []
            for need in needs:
                if need not in done:
                    path.append((need, self._needs(need)))
                    break
                srcs.append(done[need])
            else:
                path.pop()
                if isinstance(handle, Instr):
                    handle.srcs = srcs
                    done[handle] = handle
                else:
                    done[handle] = self._value(self._chosen(handle), srcs)
        return done[root]

    def _needs(self, handle: Handle) -> Sequence[Handle]:
        if isinstance(handle, Instr):
            assert handle not in self.loaded.pinned  # it would have been rebuilt before its uses
            return self.handles.operands(handle)
        node = self._chosen(handle)
        if node.site in self.snapshot.sites:
            return [self.loaded.instrs[self.snapshot.sites[node.site]]]
        return node.children

    def _value(self, node: ENode, srcs: list[Instr]) -> Instr:
        if node.op == "Const":
            return constant(node.bits, *node.indices * node.components)
        if node.op == "Result":
            return srcs[0] if srcs else self.results[node.site or 0]
        if node.op in ("addr", AS_OPERAND) or node.op in MARKERS:
            return srcs[0]
        if node.op == "lane":
            return swizzle(srcs[0], *node.indices)
        op = self.loaded.table[node.op]
        if op.kind is DEREF:
            return self._deref(op, node, srcs)
        source = self.sources.get(node.eclass)
        if op.commutative:
            self._order_operands(node, srcs, source)
        instr = self._instr(node, srcs)
        if source:
            instr.line = source.line
        if op.float_sources or op.gives_float:
            is_known = node.eclass in self.spelt_out or (source and source.op == op.name)
            instr.flags = self.flags[node.eclass] if is_known else self.strictest
        return instr

    def _order_operands(self, node: ENode, srcs: list[Instr], source: Instr | None) -> None:
        """A constant comes second; otherwise the order is the source's, or failing that a fixed one."""
        (a, b), rank = node.children[:2], self.choice.rank
        leader = self._class_of(source.srcs[0]) if source and source.op == node.op else None
        if (srcs[0].kind is CONST, a != leader, -rank[a]) > (srcs[1].kind is CONST, b != leader, -rank[b]):
            srcs[0], srcs[1] = srcs[1], srcs[0]

    def _class_of(self, operand: Instr) -> int:
        return self.snapshot.values[self.loaded.addresses.get(operand, self.loaded.numbers[operand])]

    def _instr(self, node: ENode, srcs: list[Instr]) -> Instr:
        op = self.loaded.table[node.op]
        indices = node.named_indices(op) if node.indices else {}
        instr = applied(op, srcs, (node.bits, node.components), indices)
        instr.line, self.made[instr] = self.line, node
        return instr

    def _deref(self, op: Op, node: ENode, srcs: list[Instr]) -> Instr:
        instr = self._instr(node, srcs)
        if op.name == "deref_var":
            instr.var = self.variables[int(instr.indices.pop("var"))]
            instr.type, instr.indices["modes"] = instr.var.type, instr.var.mode
            instr.bits, instr.components = self.loaded.contents.pointer_shape(instr.var)
            return instr
        parent = srcs[0]
        instr.bits, instr.components = parent.bits, parent.components
        if "type" in op.indices:
            instr.op, instr.type = "deref_cast", self.types[int(instr.indices.pop("type"))]
            return instr
        instr.indices["modes"], instr.type = parent.indices["modes"], derived_type(instr)
        return instr
