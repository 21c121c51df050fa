"""Edits that put a simpler value in the place of another."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

from nirsat.engine.ir.builder import float_bits
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.counting import is_counted
from nirsat.engine.ir.floats import FRACTION_BITS
from nirsat.engine.ir.program import ALU, CONST, DEREF, PHI, Body, Instr, swizzle
from nirsat.engine.passes.floating import pinned
from nirsat.engine.reduce.draft import Change, Draft, become, filled, move

# Their results are no numbers to compute with.
_HANDLES = ("vulkan_resource_index", "vulkan_resource_reindex", "load_vulkan_descriptor", "decl_reg")


def make_constant(draft: Draft, *, number: int) -> Iterator[Change]:
    """A pointer is spared, since nothing lies at 0 or 1."""
    pointers = {instr.srcs[0] for instr in draft.program.instrs() if instr.op == "deref_cast"}
    for value in filter(_is_data, draft.program.instrs()):
        if value not in pointers:
            op = draft.ops.get(value.op)
            is_float = op and op.gives_float and value.bits in FRACTION_BITS
            pattern = float_bits(number, value.bits) if is_float else number
            yield partial(become, value, filled(value, pattern))


def zero_operands(draft: Draft) -> Iterator[Change]:
    """For a value that only some of its users need."""

    def zero(user: Instr, position: int) -> None:
        user.srcs[position] = draft.add(filled(user.srcs[position], 0))

    for user in draft.program.instrs():
        if user.kind is not PHI and user.op not in ("deref_cast", "swizzle"):
            yield from (partial(zero, user, k) for k, operand in enumerate(user.srcs) if _is_data(operand))


def bypass(draft: Draft, *, operand: int) -> Iterator[Change]:
    """An instruction gives way to one of its operands, counting only those that vary."""
    for body in draft.program.bodies():
        scope = _Scope(body)
        for value in pinned(body):
            if value.kind is DEREF:
                if not operand and value.srcs and value.srcs[0].type == value.type:
                    yield partial(become, value, move(value.srcs[0]))
            elif _is_data(value):
                for source in [x for x in value.srcs if scope.can_replace(value, x)][operand : operand + 1]:
                    yield partial(_replace, draft, value, source)


def reuse(draft: Draft, *, rank: int) -> Iterator[Change]:
    """A value gives way to one that takes less to compute. Unlike a constant, that cannot be folded."""

    def change(scope: _Scope, value: Instr) -> None:
        fitting = (x for x in scope.cheapest_first if scope.can_replace(value, x))
        cheaper = [x for x in fitting if scope.costs[x] <= scope.costs[value]]
        for source in islice(sorted(cheaper, key=lambda x: x.bits != value.bits), rank, rank + 1):
            _replace(draft, value, source)

    for body in draft.program.bodies():
        scope = _Scope(body)
        yield from (partial(change, scope, value) for value in pinned(body) if _is_data(value))


def store_earlier(draft: Draft) -> Iterator[Change]:
    """The last store shows an earlier value, so that all between the two can go. Of several changes, the last holds."""

    def change(store: Instr, position: int, source: Instr) -> None:
        store.srcs[position] = draft.add(_fitted(draft, source, store.srcs[position]))

    body = draft.program.entry.body or []
    scope = _Scope(body)
    for store in reversed(pinned(body)):
        if (op := draft.ops.get(store.op)) and (position := op.value_source) is not None:
            for source in scope.cheapest_first:
                if _fits(source, store.srcs[position]) and scope.precedes(source, store):
                    yield partial(change, store, position, source)
            return


class _Scope:
    """Which values of a function can stand where."""

    def __init__(self, body: Body) -> None:
        self.graph = FlowGraph(body)
        self.homes = {instr: block for block in self.graph.blocks for instr in block.instrs}
        self.positions = {instr: position for position, instr in enumerate(self.homes)}

    @cached_property
    def costs(self) -> dict[Instr, int]:
        """The instructions that each needs, in one pass through any loop."""
        needs: dict[Instr, int] = {}
        for instr, position in self.positions.items():
            needs[instr] = is_counted(instr) << position
            for source in instr.srcs:
                needs[instr] |= needs.get(source, 0)
        return {instr: bits.bit_count() for instr, bits in needs.items()}

    @cached_property
    def cheapest_first(self) -> list[Instr]:
        return sorted((x for x in self.homes if _is_data(x) and self.costs[x]), key=self.costs.__getitem__)

    def precedes(self, value: Instr, user: Instr) -> bool:
        is_earlier = self.positions[value] < self.positions[user]
        return is_earlier and self.graph.dominates(self.homes[value], self.homes[user])

    def can_replace(self, value: Instr, source: Instr) -> bool:
        return _is_data(source) and _fits(source, value) and self.precedes(source, value)


def _is_data(value: Instr) -> bool:
    return bool(value.bits) and value.kind not in (CONST, DEREF) and value.op not in _HANDLES


def _fits(source: Instr, like: Instr) -> bool:
    return like.bits > 1 or source.bits == 1


def _replace(draft: Draft, value: Instr, source: Instr) -> None:
    become(value, _fitted(draft, source, value))


def _fitted(draft: Draft, source: Instr, like: Instr) -> Instr:
    """A new instruction that gives the source in the other's shape."""
    value = move(source)
    if source.components != like.components:
        value = swizzle(source, *(lane % source.components for lane in range(like.components)))
    if source.bits != like.bits:
        op = f"{'b2i' if source.bits == 1 else 'u2u'}{like.bits}"
        value = Instr(ALU, op, [draft.add(value)], like.bits, like.components)
    return value
