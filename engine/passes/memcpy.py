"""Spells `memcpy_deref` out as loads and stores through derefs, which the rules then lower.

It is not a rule itself, because a rule can make no type to cast to, and promotion must see the pieces.
"""

from __future__ import annotations

import math

from nirsat.engine.ir import derefs
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.cfg import last_block
from nirsat.engine.ir.loops import OpenLoop
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import CONST, Block, Body, Instr
from nirsat.engine.ir.types import Vector, size_of
from nirsat.engine.passes.floating import arms, pairs, pinned
from nirsat.engine.passes.pointers import fold_pointer

_MOST_UNROLLED = 64  # pieces; more are copied in a loop
_WIDEST_SCALAR, _WIDEST_PIECE = 8, 16  # bytes
_BYTE = Vector("uint", 8)


def expand_memcpys(body: Body, ops: OpTable) -> bool:
    """Whether there were any."""
    if found := any(instr.op == "memcpy_deref" for instr in pinned(body)):
        _expand(Builder(ops, fold_pointer), body)
    return found


def _expand(builder: Builder, body: Body) -> None:
    for inner in (inner for node, _ in pairs(body) for inner in arms(node)):
        _expand(builder, inner)
    nodes, body[:] = body[:], []
    for node in nodes:
        if isinstance(node, Block):
            builder.block = Block()
            for instr in node.instrs:
                if instr.op == "memcpy_deref":
                    _copy(builder, instr, body)
                else:
                    builder.block.instrs.append(instr)
            node.instrs = builder.block.instrs  # the block itself comes last, since phis may name it
        body.append(node)


def _copy(b: Builder, memcpy: Instr, body: Body) -> None:
    """In the widest pieces that the alignment allows, or byte by byte if the size is not constant."""
    target, source, size = memcpy.srcs
    b.line, bits = memcpy.line, max(32, size.bits, target.bits, source.bits)

    def at(deref: Instr, piece: Vector, offset: int, index: Instr) -> Instr:
        modes = deref.number("modes")
        start = derefs.step(b, derefs.cast(b, deref, modes, _BYTE), b.constant(bits, offset), 1)
        return derefs.step(
            b, derefs.cast(b, start, modes, piece, 0, piece.scalar_size), index, size_of(piece)
        )

    def move(piece: Vector, offset: int, index: Instr) -> None:
        to, from_ = at(target, piece, offset, index), at(source, piece, offset, index)
        shape, mask = (piece.bits, piece.components), (1 << piece.components) - 1
        value = b.intrinsic("load_deref", from_, shape=shape, access=memcpy.number("src_access"))
        b.intrinsic("store_deref", to, value, wrmask=mask, access=memcpy.number("dst_access"))

    def loop(piece: Vector, offset: int, count: Instr) -> None:
        body.append(b.block)
        made = OpenLoop(b.line)
        index, b.block = made.carry(b.constant(bits, 0)), last_block(made.body)
        made.leave_if(b.uge(index, count))
        b.block = last_block(made.body)
        move(piece, offset, index)
        made.close([b.iadd(index, 1)], body)
        b.block = last_block([body.pop()])

    if size.kind is not CONST:
        loop(_BYTE, 0, b.resize(size, bits))
        return
    # A pointer of several components may be checked against its bounds byte by byte.
    known = (
        n
        for side in (target, source)
        for n in (derefs.known_alignment(side) if side.components == 1 else (1,))
    )
    unit, done = math.gcd(_WIDEST_SCALAR, *known), 0
    while left := size.values[0] - done:
        while unit > left:
            unit //= 2
        piece = Vector("uint", 8 * unit, min(4, _WIDEST_PIECE // unit, left // unit))
        if (count := left // size_of(piece)) > _MOST_UNROLLED:
            loop(piece, done, b.constant(bits, count))
        else:
            for number in range(count):
                move(piece, done + number * size_of(piece), b.constant(bits, 0))
        done += count * size_of(piece)
