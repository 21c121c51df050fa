"""A floating function as rows for egglog. What no rule can match stays out, as an opaque leaf."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.attributes import Rows, attribute_rows
from nirsat.engine.egraph.contents import Contents, op_name, wants_deref
from nirsat.engine.ir import types
from nirsat.engine.ir.flags import ADDRESSED, GENERIC
from nirsat.engine.ir.freedoms import as_mask, freedoms_for_rules
from nirsat.engine.ir.ops import AS_OPERAND, COUNTER, EITHER, NO_OPERAND, PURE, STEPPED, Op, OpTable
from nirsat.engine.ir.program import CONST, DEREF, PHI, TEX, Block, If, Instr, Kind, nodes
from nirsat.engine.ir.textures import hidden_from_rules
from nirsat.engine.passes.counters import counters
from nirsat.engine.passes.floating import operands_of_skeleton, pinned, postorder


class Loaded:
    """`ops` are loaded as nodes. `asks` are the analyses and attribute tables that rules read."""

    def __init__(
        self, contents: Contents, table: OpTable, ops: Collection[str], asks: Collection[str]
    ) -> None:
        self.contents, self.table, self.ops = contents, table, ops
        self.rows: defaultdict[str, Rows] = defaultdict(list)
        self.numbers: dict[Instr, int] = {}  # in an order where definitions come before uses
        self.instrs: list[Instr] = []
        self.nodes: dict[Instr, Op | None] = {}  # the values and derefs that are nodes; None: a constant
        self.statements: dict[Instr, Op] = {}
        self.addresses: dict[Instr, int] = {}  # for a deref, the number of its `addr`
        self.stand_ins: dict[Instr | None, int] = {}  # for a texture instruction's derefs, and for no operand
        self.pinned = set(pinned(contents.body))
        self._leaves: set[Instr] = set()
        self._joins: list[int] = []  # the numbers of the inner nodes of phis
        self._chains: dict[Instr, tuple[int, int]] = {}
        # For each kind of row: its code, where it goes, and its padding.
        self.kinds: dict[str, tuple[int, Rows, tuple[int, ...]]] = {}
        self._walk()
        self.rows.update(attribute_rows(contents, asks))
        self._phis(asks)
        if "freedoms" in asks:
            self._freedoms()
        if "use_count" in asks:
            self._count_uses()

    @property
    def used(self) -> set[str]:
        """The operations that have nodes."""
        return self.kinds.keys() - schema.LOADERS.keys()

    def wants_deref(self, user: Instr, position: int) -> bool:
        return wants_deref(user, position, self.contents.program, self.table)

    def value(self, instr: Instr) -> int:
        """The number under which the instruction is a value in the graph."""
        if instr.kind is DEREF:
            if instr not in self.addresses:
                self.addresses[instr] = number = self._spare_number()
                self._row("addr", [number, instr.bits, instr.components, self.numbers[instr]])
            return self.addresses[instr]
        if instr not in self.nodes and instr not in self._leaves:
            self._leaves.add(instr)
            self._row("<leaf>", (self.numbers[instr], instr.bits, instr.components))
        return self.numbers[instr]

    def _spare_number(self) -> int:
        """For a node that no instruction stands for."""
        return -1 - len(self.addresses) - len(self.stand_ins)

    def operands(self, instr: Instr, op: Op) -> list[int]:
        """The numbers of its node's operands."""
        if op.optional:
            return [self._texture_operand(instr, name) for name in op.optional]
        pairs = zip(instr.srcs, op.operands, strict=True)
        return [self.numbers[src] if operand.shape.is_deref else self.value(src) for src, operand in pairs]

    def _texture_operand(self, instr: Instr, name: str) -> int:
        src = instr.named.get(name)
        if src and not (src.kind is DEREF and self.wants_deref(instr, instr.names.index(name))):
            return self.value(src)
        if src not in self.stand_ins:
            self.stand_ins[src] = number = self._spare_number()
            if src:
                self._row(AS_OPERAND, (number, 32, 1, self.numbers[src]))
            else:
                self._row(NO_OPERAND, (number, 1, 1))
        return self.stand_ins[src]

    def _open_sizes(self, instr: Instr, op: Op) -> list[int]:
        if not op.optional:
            return [getattr(instr.srcs[position], axis) for position, axis in op.open_sizes]
        sources = map(instr.named.get, op.optional)
        shapes = [
            (1, 1) if x is None else (32, 1) if x in self.stand_ins else (x.bits, x.components)
            for x in sources
        ]
        return [shapes[position][axis == "components"] for position, axis in op.open_sizes]

    def _walk(self) -> None:
        numbers, phis = self.numbers, []
        for node in nodes(self.contents.body):
            if isinstance(node, If):
                self._reach(node.condition)
            elif isinstance(node, Block):
                for instr in node.instrs:
                    if instr.kind is PHI:
                        numbers[instr] = len(self.instrs)
                        self.instrs.append(instr)
                        phis.append(instr)
                    else:
                        self._reach(instr)
        for phi in phis:
            for src in phi.srcs:
                self._reach(src)
                if src.kind is DEREF:
                    self.value(src)

    def _reach(self, root: Instr) -> None:
        for instr in postorder(root, self.numbers):
            self.numbers[instr] = number = len(self.instrs)
            self.instrs.append(instr)
            self._add(instr, number)

    def _add(self, instr: Instr, number: int) -> None:
        if instr.kind is CONST:
            self.nodes[instr] = None
            value = instr.values[0]
            self._row("<constant>", (number, instr.bits, instr.components, value >> 32, value & 0xFFFFFFFF))
            return
        name = op_name(instr)
        op = self.table.get(name) if name in self.ops or instr.kind is DEREF else None
        indices = self._indices(instr, op) if op else None
        if op is None or indices is None or (op.kind is TEX and hidden_from_rules(instr, op)):
            for position, src in enumerate(instr.srcs):
                if src.kind is DEREF and not self.wants_deref(instr, position):
                    self.value(src)
            return
        is_deref = instr.kind is DEREF
        row = [number] if is_deref else [number, instr.bits, instr.components]
        row += self.operands(instr, op)
        row += indices
        if op.open_sizes:
            row += self._open_sizes(instr, op)
        if is_deref:
            row += self._chain(instr, name)
        self._row(name, row)
        if is_deref and "addr" in self.ops and instr.number("modes") & ADDRESSED:
            self.value(instr)  # a whole chain then gets its addresses in one iteration
        if op.effect is PURE:
            self.nodes[instr] = op
        else:
            self.statements[instr] = op

    def _indices(self, instr: Instr, op: Op) -> list[int] | None:
        """None if the instruction says more than its node could hold."""
        if instr.op == "swizzle":
            return list(instr.values)
        if op.kind is not instr.kind or "sat" in instr.flags:
            return None
        given, found = instr.indices, []
        if instr.kind is DEREF:
            for name in op.indices:
                if name == "type" and instr.type:
                    found.append(self.contents.types[instr.type])
                elif name == "var" and instr.var:
                    found.append(self.contents.variables[instr.var])
                else:
                    found.append(instr.number(name))
            return found
        for name, value in given.items():
            if name not in op.indices or not schema.is_encodable(value):
                return None
        for name, default in op.indices.items():
            found.append(schema.encode(given.get(name, default)))
        return found

    def _chain(self, deref: Instr, name: str) -> tuple[int, ...]:
        assert deref.type is not None
        variable, stride = (-1, 0) if name in ("deref_var", "deref_at") else self._chains[deref.srcs[0]]
        if deref.var:
            variable = self.contents.variables[deref.var]
        elif name == "deref_array" and deref.srcs[0].type:
            stride = types.stride_of(deref.srcs[0].type)
        elif name != "deref_ptr_as_array":
            stride = deref.number("ptr_stride")
        self._chains[deref] = variable, stride
        return deref.number("modes"), self.contents.types[deref.type], variable, stride, name == "deref_var"

    def _row(self, kind: str, columns: Sequence[int]) -> None:
        """`kind` is an operation, or one of schema.LOADERS."""
        if kind not in self.kinds:
            width = schema.padded(1 + len(columns))
            self.kinds[kind] = schema.encode(kind), self.rows[f"In{width}"], (0,) * (width - 1 - len(columns))
        code, rows, padding = self.kinds[kind]
        rows.append((code, *columns, *padding))

    def _freedoms(self) -> None:
        for instr, op in self.nodes.items():
            if op and op.kind is Kind.ALU:
                free = freedoms_for_rules(instr, self.contents.program)
                self._row("<freedoms>", (self.numbers[instr], as_mask(free)))

    def _phis(self, asks: Collection[str]) -> None:
        """A phi is a leaf, and what is known of it joins that leaf's class."""
        for phi in (
            instr for instr in self.instrs if instr.kind is PHI and instr.srcs and EITHER in self.ops
        ):
            if phi in self._leaves or "points_to" in asks:
                self._either(self.value(phi), phi, list(map(self.value, phi.srcs)))
        for counter in counters(self.contents.body) if STEPPED in self.ops or COUNTER in self.ops else ():
            own, start, step = map(self.value, (counter.phi, counter.start, counter.step))
            shared = own, counter.phi.bits, 1, own, start, step
            self._row(STEPPED, (*shared, 0))
            for limit, passes, is_signed in counter.limits:
                self._row(COUNTER, (*shared, self.value(limit), passes, is_signed))

    def _either(self, number: int, phi: Instr, sources: list[int]) -> int:
        """More than two sources become a tree."""
        halves = []
        for half in (sources[: len(sources) // 2] or sources, sources[len(sources) // 2 :]):
            if len(half) > 1:
                self._joins.append(len(self.instrs) + len(self._joins))
            halves.append(self._either(self._joins[-1], phi, half) if len(half) > 1 else half[0])
        self._row(
            EITHER, (number, phi.bits, phi.components, *halves, number)
        )  # the index keeps phis of equal sources apart
        return number

    def _count_uses(self) -> None:
        operands = (src for instr in self.instrs if instr not in self.pinned for src in instr.srcs)
        for instr, count in Counter([*operands, *operands_of_skeleton(self.contents.body)]).items():
            if instr in self._leaves or (instr in self.nodes and instr.kind is not DEREF):
                self._row("<uses>", (self.numbers[instr], count))

    def seed_pointers(self, explained: Collection[str]) -> None:
        """A pointer may be in any memory, unless facts about its operation say where it is."""
        starts_empty = (Kind.UNDEF, PHI) if EITHER in explained else (Kind.UNDEF,)
        for instr, number in self.numbers.items():
            is_node = instr in self.nodes and instr.kind is not DEREF
            if instr in self._leaves or (is_node and op_name(instr) not in explained):
                self._row("<seed>", (number, 0 if instr.kind in starts_empty else GENERIC))
        for number in self._joins:
            self._row("<seed>", (number, 0))
        if "addr" not in explained:
            for number in self.addresses.values():
                self._row("<seed>", (number, GENERIC))
