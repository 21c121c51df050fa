"""Guards that every rule has without saying so. Each keeps it from firing where its proof does not reach."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import Effect, Op, OpTable
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Node, Sequence, Static, Term, nodes_in

_OF_DEVICE = flags.SSBO | flags.GLOBAL | flags.IMAGE
# The access flags that an access must keep, and the memories in which they matter.
DEMANDS = {
    flags.ORDERED: _OF_DEVICE | flags.SHARED | flags.TASK_PAYLOAD,
    flags.ACCESS["coherent"]: _OF_DEVICE,
    flags.ACCESS["non-uniform"]: flags.SSBO | flags.UBO | flags.IMAGE,
}
_SAYS_WHERE_A_SLOT_GOES = ("gs_streams", "io_flags", "xfb")


def of_pattern(pattern: Term, ops: OpTable) -> Iterator[Static]:
    """A negative base would let an offset wrap and still be in bounds."""
    for node in nodes_in(pattern):
        if ops[node.op].has_unsigned_base:
            yield arith("==", arith(">>", dict(node.indices)["base"], 32), 0)


def of_replacement(pattern: Node, result: Sequence, ops: OpTable) -> Iterator[Static]:
    """A statement stays as it is if what would replace it has no index for something that it says."""
    made = [ops[node.op] for node in nodes_in(result)]
    for name, value in pattern.indices:
        if name in ("access", "src_access", "dst_access") and (
            lost := reduce(or_, map(_lost_flags, made), 0)
        ):
            yield arith("==", arith("&", value, lost), 0)
        elif name in _SAYS_WHERE_A_SLOT_GOES and any(_loses_index(op, name) for op in made):
            yield arith("==", value, ops[pattern.op].indices[name])


def _lost_flags(op: Op) -> int:
    """The demands that an operation without an `access` index cannot meet."""
    if (
        op.effect is Effect.PURE
        or "access" in op.indices
        or not (op.has_meaning or op.effect is Effect.READS)
    ):
        return 0
    lost = 0
    for touch in (touch for touch in op.summary.touches if not touch.takes_flags):
        met = touch.flags | (flags.ORDERED | flags.ACCESS["coherent"] if touch.is_atomic else 0)
        lost |= sum(demand for demand, modes in DEMANDS.items() if touch.modes & modes) & ~met
    return lost


def _loses_index(op: Op, name: str) -> bool:
    if op.place.source.shipped or not op.has_meaning or name in op.indices:
        return False
    return any(
        touch.deref is None and not touch.modes & ~(flags.SHADER_IN | flags.SHADER_OUT)
        for touch in op.summary.touches
    )
