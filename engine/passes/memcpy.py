"""Spells `memcpy_deref` out as loads and stores through derefs, which the rules then lower.

It is not a rule itself, because a rule can make neither a loop nor a type to cast to.
"""

from __future__ import annotations

import math

from nirsat.engine.ir.program import Block, Body, If, Index, Instr, Kind, Loop, constant
from nirsat.engine.ir.types import Vector, size_of
from nirsat.engine.passes.floating import arms, pairs

_MOST_UNROLLED = 16  # pieces; more are copied in a loop
_WIDEST_SCALAR, _WIDEST_PIECE = 8, 16  # bytes
_MOST_COMPONENTS = 4


def expand_memcpys(body: Body) -> None:
    for node, _ in pairs(body):
        for inner in arms(node):
            expand_memcpys(inner)
    body[:] = [new for node in body for new in (_expanded(node) if isinstance(node, Block) else [node])]


def _expanded(block: Block) -> Body:
    """The block itself comes last, since phis may name it."""
    body: Body = []
    current = Block()
    for instr in block.instrs:
        if instr.op != "memcpy_deref":
            current.instrs.append(instr)
        elif loop := _Copy(instr, current).expand():
            body += [current, loop]
            current = Block()
    block.instrs = current.instrs
    return [*body, block]


class _Copy:
    """One memcpy, as a number of equal pieces."""

    def __init__(self, memcpy: Instr, block: Block) -> None:
        self.memcpy, self.block = memcpy, block
        target, source, self.size = memcpy.srcs
        self.index_bits = max(32, self.size.bits, target.bits, source.bits)
        self.piece = Vector("uint", 8)
        if self.size.kind is Kind.CONST:
            size = self.size.values[0]
            scalar = math.gcd(size, _WIDEST_SCALAR, _alignment(target), _alignment(source))
            components = math.gcd(size // scalar, _WIDEST_PIECE // scalar, _MOST_COMPONENTS)
            self.piece = Vector("uint", 8 * scalar, components)
        self.target, self.source = self._cast(target), self._cast(source)

    def expand(self) -> Loop | None:
        """Adds to the block, and gives the loop that must follow it, if one must."""
        if self.size.kind is not Kind.CONST:
            return self._loop(self._alu(f"u2u{self.index_bits}", self.index_bits, self.size))
        count = self.size.values[0] // size_of(self.piece)
        if count > _MOST_UNROLLED:
            return self._loop(self._index(count))
        for number in range(count):
            self._move(self._index(number))
        return None

    def _loop(self, count: Instr) -> Loop:
        start, entry = self._index(0), self.block
        self.block = header = Block()
        index = self._add(Instr(Kind.PHI, "phi", [], self.index_bits, 1))
        is_done = self._alu("uge", 1, index, count)
        self.block = Block()
        self._add(Instr(Kind.JUMP, "break", []))
        leave = If(is_done, [self.block], [Block()], line=self.memcpy.line)
        self.block = latch = Block()
        self._move(index)
        index.srcs = [start, self._alu("iadd", self.index_bits, index, self._index(1))]
        index.preds = [entry, latch]
        return Loop([header, leave, latch])

    def _move(self, index: Instr) -> None:
        piece, memcpy = self.piece, self.memcpy
        reading: dict[str, Index] = {"access": memcpy.number("src_access")}
        writing: dict[str, Index] = {
            "wrmask": (1 << piece.components) - 1,
            "access": memcpy.number("dst_access"),
        }
        source, target = self._step(self.source, index), self._step(self.target, index)
        value = self._add(
            Instr(Kind.INTRINSIC, "load_deref", [source], piece.bits, piece.components, reading)
        )
        self._add(Instr(Kind.INTRINSIC, "store_deref", [target, value], indices=writing))

    def _cast(self, deref: Instr) -> Instr:
        scalar = self.piece.scalar_size
        alignment = scalar if scalar > 1 else 0  # 0 keeps whatever is known of the deref
        return self._deref(
            "deref_cast", [deref], ptr_stride=size_of(self.piece), align_mul=alignment, align_offset=0
        )

    def _step(self, pieces: Instr, index: Instr) -> Instr:
        return self._deref("deref_ptr_as_array", [pieces, index], in_bounds=0)

    def _deref(self, op: str, srcs: list[Instr], **indices: Index) -> Instr:
        parent = srcs[0]
        indices = {"modes": parent.number("modes"), **indices}
        return self._add(
            Instr(Kind.DEREF, op, srcs, parent.bits, parent.components, indices, type=self.piece)
        )

    def _alu(self, op: str, bits: int, *srcs: Instr) -> Instr:
        return self._add(Instr(Kind.ALU, op, list(srcs), bits, 1))

    def _index(self, number: int) -> Instr:
        return self._add(constant(self.index_bits, number))

    def _add(self, instr: Instr) -> Instr:
        instr.line = self.memcpy.line
        self.block.instrs.append(instr)
        return instr


def _alignment(deref: Instr) -> int:
    """What a cast promises. A pointer of several components may be checked against its bounds byte by byte."""
    while deref.op == "deref_cast" and deref.components == 1:
        if deref.number("align_mul"):
            return math.gcd(deref.number("align_mul"), deref.number("align_offset"))
        deref = deref.srcs[0]
    return 1
