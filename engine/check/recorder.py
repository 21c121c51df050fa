"""Runs a program while building the expressions of its values, and notes where it computed and branched."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from nirsat.engine.check.contents import Cell
from nirsat.engine.check.dials import Dials, Who
from nirsat.engine.check.expressions import Expressions, Node, Term, value_of
from nirsat.engine.check.lazy import Key
from nirsat.engine.interpreter import alu
from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.memory import Object, Transfer
from nirsat.engine.interpreter.tracing import COPIES, PLAIN_STORES, Tracer, stored_lanes
from nirsat.engine.ir.program import Block, Instr, Kind
from nirsat.engine.ir.types import scalar_size

_USES_KEPT = 6  # of each spot
_ACROSS = {
    "ball_fequal": ("feq", "iand"), "ball_iequal": ("ieq", "iand"), "bany_fnequal": ("fneu", "ior"),
    "bany_inequal": ("ine", "ior"), "fdot": ("fmul", "fadd"),
}  # fmt: skip
_ATOMIC_TESTS = {"cmpxchg": "ieq", "fcmpxchg": "feq", "inc_wrap": "uge", "dec_wrap": "ult"}


class _Traced(int):
    node: Node


class Spot(NamedTuple):
    """One lane of one step of an instruction, or the `if` after a block."""

    side: int  # 1 in A, 2 in B
    at: Instr | Block
    step: Hashable = None


class Turn(NamedTuple):
    """A branch that an invocation took."""

    condition: Node
    value: int
    block: Block | None  # None inside an instruction


class Use(NamedTuple):
    node: Node
    who: Who
    turns: list[Turn]  # all of that invocation's
    before: int  # how many of them came first


@dataclass(slots=True)
class Recording:
    expressions: Expressions
    dials: Dials
    uses: defaultdict[Spot, list[Use]] = field(default_factory=lambda: defaultdict(list))


_Byte = tuple[Term, int, int]  # a value, its size, and which of its bytes this is


def _term(lane: int) -> Term:
    return lane.node if type(lane) is _Traced else int(lane)


class Recorder(Tracer):
    recording: Recording
    cells: Mapping[Key, Cell]  # of the run's input, as they come to be

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self._steps = itertools.count()
        self._turns: defaultdict[Who, list[Turn]] = defaultdict(list)

    def reset(self) -> None:
        super().reset()
        self._turns = defaultdict(list)

    def _lane(self, term: Term) -> int:
        if not isinstance(term, Node):
            return term
        lane = _Traced(term.value)
        lane.node = term
        term.sides |= self.side
        return lane

    def _note(self, spot: Spot, term: Term) -> Term:
        if isinstance(term, Node):
            uses, who = self.recording.uses[spot], (self.machine.group, self.machine.invocation.index)
            turns = self._turns[who]
            # The first uses stay, and the last place goes to each later one.
            uses[_USES_KEPT - 1 :] = [Use(term, who, turns, len(turns))]
            term.sides |= self.side
        return term

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        spot, op, (bits, _) = Spot(self.side, site.instr, next(self._steps)), site.op, site.width(0)

        def traced(*lanes: int) -> int:
            value = function(*lanes)
            if _Traced not in map(type, lanes):
                return value
            args = tuple(map(_term, lanes))
            if op == "bcsel" and not isinstance(args[0], Node):
                return value
            node = self.recording.expressions.node(op, function, args, int(value), bits, site.bits)
            return self._lane(self._note(spot, node))

        return traced

    def branch(self, site: Site | Block) -> Callable[[int], int]:
        block = site if isinstance(site, Block) else None
        spot = Spot(self.side, site if isinstance(site, Block) else site.instr, ("if", next(self._steps)))

        def traced(condition: int) -> int:
            if type(condition) is _Traced:
                term = self.recording.expressions.resized(condition.node, condition.node.width, 1)
                if isinstance(self._note(spot, term), Node) and isinstance(term, Node):
                    term.is_seen = True
                    who = self.machine.group, self.machine.invocation.index
                    self._turns[who].append(Turn(term, term.value, block))
            return condition

        return traced

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        if site.op in alu.HORIZONTAL:
            return self._horizontal(site, function)
        spot, stored = Spot(self.side, site.instr, next(self._steps)), PLAIN_STORES.get(site.op)
        is_system = site.op.startswith("load_") and not site.operands
        is_placing = site.instr.kind is not Kind.TEX and not site.op.startswith(("image_", "bindless_", "dd"))

        def traced(*arguments: Any) -> Any:
            self.transfers.clear()
            result = function(*arguments)
            if is_system and not self.transfers:
                return tuple(map(self._lane, self.recording.dials.value(site, result, self.machine)))
            for position, argument in enumerate(arguments):
                for lane in argument if type(argument) is tuple else (argument,):
                    if type(lane) is _Traced:
                        is_data = position == stored or (
                            position and "atomic" in site.op and lane is arguments[-1][0]
                        )
                        if is_placing and not is_data:
                            self.recording.expressions.addressing |= lane.node.leaves
                        elif position != stored or not all(x.object.private for x in self.transfers):
                            lane.node.is_seen = True
            return self._moved(spot, site, arguments, result) if self.transfers else result

        return traced

    def _horizontal(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        (bits, _), step, across = site.width(0), next(self._steps), _ACROSS.get(site.op.rstrip("0123456789"))

        def traced(*vectors: Any) -> Any:
            result, expressions = function(*vectors), self.recording.expressions
            if site.operands != tuple((bits, len(vector)) for vector in vectors):
                return result  # this call turns a pointer into an operand
            if across:
                each, combine = across
                parts = [
                    self._note(
                        Spot(self.side, site.instr, (step, k)), expressions.apply(each, bits, *map(_term, x))
                    )
                    for k, x in enumerate(zip(*vectors, strict=True))
                ]
                return (self._lane(reduce(lambda x, y: expressions.apply(combine, site.bits, x, y), parts)),)
            args = tuple(_term(lane) for vector in vectors for lane in vector)
            nodes = (
                expressions.node(
                    f"{site.op}.{k}", _one_lane(function, vectors, k), args, int(x), bits, site.bits
                )
                for k, x in enumerate(result)
            )
            return tuple(
                self._lane(self._note(Spot(self.side, site.instr, (step, k)), x)) for k, x in enumerate(nodes)
            )

        return traced

    # Memory

    def _moved(self, spot: Spot, site: Site, arguments: tuple[Any, ...], result: Any) -> Any:
        transfers = list(self.transfers)
        if transfers[-1].object is self.machine.results:
            del transfers[:-1]  # a lookup invents its size and its level before its result
        read: list[_Byte | None] = []
        stored: list[_Byte | None] = []
        if site.op in PLAIN_STORES:
            bits, _ = site.width(PLAIN_STORES[site.op])
            size = scalar_size(bits)
            terms = (
                self.recording.expressions.resized(_term(x), bits, 8 * size)
                for x in stored_lanes(site, arguments)
            )
            stored = [(term, size, k) for term in terms for k in range(size)]
        for transfer in transfers:
            if transfer.old is None:
                read = (read if site.op not in COPIES else []) + list(self._bytes_at(transfer))
                continue
            stored = read if site.op in COPIES else stored
            shadow, offsets = (
                self.shadow(transfer.object),
                range(transfer.offset, transfer.offset + transfer.size),
            )
            shadow.update(itertools.zip_longest(offsets, stored[: transfer.size]))
            stored = stored[transfer.size :]
        if not site.bits or type(result) is not tuple:
            return result
        size = scalar_size(site.bits)
        lanes = [
            self._loaded(read[k * size : (k + 1) * size], size, site.bits, x) for k, x in enumerate(result)
        ]
        if "atomic_op" in site.indices and len(lanes) == 1:
            self._updated(spot, site, lanes[0], arguments)
        return tuple(map(self._lane, lanes))

    def _updated(self, spot: Spot, site: Site, old: Term, arguments: tuple[Any, ...]) -> None:
        name = str(site.indices["atomic_op"])
        op, operand = _ATOMIC_TESTS.get(name, name), arguments[-2 if name.endswith("cmpxchg") else -1]
        if op in alu.LANEWISE:
            term = self._note(spot, self.recording.expressions.apply(op, site.bits, old, _term(operand[0])))
            if isinstance(term, Node):
                term.is_seen = True

    def _bytes_at(self, transfer: Transfer) -> Iterator[_Byte | None]:
        shadow, offset, end = self.shadow(transfer.object), transfer.offset, transfer.offset + transfer.size
        for at in range(offset, end):
            if at not in shadow:
                self._find_cell(transfer.object, at, shadow)
            yield shadow[at]

    def _find_cell(self, of: Object, offset: int, shadow: dict[int, _Byte | None]) -> None:
        for start in range(offset, offset - 8, -1):
            cell = self.cells.get(key := Key(of.name, start))
            if cell and start + cell.size > offset and isinstance(cell.value, int):
                leaf = self.recording.expressions.leaf(key, cell.value, 8 * cell.size, is_float=cell.is_float)
                leaf.sides |= self.side
                for k in range(cell.size):
                    shadow.setdefault(start + k, (leaf, cell.size, k))
                return
        shadow[offset] = None

    def _loaded(self, parts: Sequence[_Byte | None], size: int, bits: int, value: int) -> Term:
        """The expression of a scalar, from those of its bytes."""
        expressions, width = self.recording.expressions, 8 * size
        whole: Term = 0
        position = 0
        while position < len(parts):
            part, count = parts[position], 1
            if part and isinstance(part[0], Node):
                term, own_size, first = part
                while parts[position + count : position + count + 1] == [(term, own_size, first + count)]:
                    count += 1
                if first:
                    term = expressions.apply("ushr", 8 * own_size, term, 8 * first)
                term = expressions.resized(term, 8 * own_size, width)
                if count < min(size, own_size - first):
                    term = expressions.apply("iand", width, term, (1 << 8 * count) - 1)
                term = expressions.apply("ishl", width, term, 8 * position) if position else term
                whole = expressions.apply("ior", width, whole, term) if isinstance(whole, Node) else term
            position += count
        whole = expressions.resized(whole, width, bits)
        # Bytes that no expression stands for, and what interpolation or a texel's format has changed.
        rest = value_of(whole) ^ value
        return expressions.apply("ixor", bits, whole, rest) if rest else whole


def _one_lane(function: Callable[..., Any], like: Sequence[Sequence[int]], lane: int) -> Scalar:
    ends = list(itertools.pairwise(itertools.accumulate(map(len, like), initial=0)))
    return lambda *lanes: int(function(*(lanes[start:end] for start, end in ends))[lane])
