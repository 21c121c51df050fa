"""One invocation may do an integer atomic for all of its subgroup that name the same place.

Their atomics may follow each other at once, the lowest lane first. The operations here are associative and commutative,
so memory then gains the reduction of their data, and each lane finds the first value joined with an exclusive scan.
"""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.egraph.schema import decode
from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.prove import accesses
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import Open, Vector, name
from nirsat.engine.prove.memory import ACCESS, Access, Trace
from nirsat.engine.prove.others import Subgroup, asks_other_lanes, served_together, without_serving
from nirsat.engine.prove.subgroups import COLLECTIVES, count_running
from nirsat.engine.smt import alu
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, unknown
from nirsat.engine.smt.logic import differs, equal, every, implies, negated

GATHERED = "one invocation does the atomic for several"  # a choice
_ORDER_FREE = ("iadd", "imin", "umin", "imax", "umax", "iand", "ior", "ixor")


def gathered_atomic(group: Subgroup, trace: Trace, call: Call, access: Access, ops: OpTable) -> Vector:
    """The left side's atomic, as the lanes that name one place may run it."""
    case, outer, op = trace.case, trace.path, call.indices["atomic_op"]
    joining, bits = str(decode(case.concrete(op))), case.concrete(access.bits)
    if joining not in _ORDER_FREE:
        return accesses.atomic(trace, call, access)
    trace.path = every(outer, served_together(case, access.locate(FALSE, FALSE)[:3]))
    total, earlier = (
        COLLECTIVES[how](
            group, trace, Call(ops[how], {"src0": call.value("data")}, {"reduction_op": op}, call.shape)
        )
        for how in ("reduce", "exclusive_scan")
    )
    trace.gathered, trace.path = trace.path, every(outer, _leads())
    first = accesses.atomic(trace, replace(call, operands={**call.operands, "data": total}), access)
    trace.path = outer
    trace.share_memory()
    return Vector(*call.result, lambda k: alu.lane(joining, bits, bits, first[k], earlier[k]))


def _leads() -> Formula:
    return unknown("?leads", 0, 1)


def oblige_one_leader(group: Subgroup, left: Trace, right: Trace, ops: OpTable) -> None:
    """Where each side is one atomic, and which lanes run the right one depends on the others."""
    case = left.case
    if not (
        _is_one_atomic(left) and _is_one_atomic(right) and asks_other_lanes(leading := right.stores[0][0])
    ):
        return
    if GATHERED not in case.choices:
        raise Open(GATHERED, [1])
    if left.gathered is None:
        return
    case.assume(equal(_leads(), leading))
    cell, together = left.writes[0], left.gathered
    for failure, holds in (
        (
            "in a fragment shader, the invocation that acts for all may be a helper",
            differs(attribute(case, "shader.stage"), name("FRAGMENT")),
        ),
        ("each invocation has its own private memory", differs(cell.spot.memory, flags.TEMP)),
        ("volatile atomics cannot be joined", negated(cell.labels[ACCESS] & flags.VOLATILE)),
    ):
        case.oblige(failure, implies(together, holds))
    lowest = COLLECTIVES["elect"](
        group, replace(left, path=together), Call(ops["elect"], {}, {}, (TRUE, TRUE))
    )[0]
    if without_serving(leading) is not without_serving(every(together, lowest)):
        count = count_running(group, together, leading)
        failure = "of the invocations that name one place, not just one runs the atomic"
        case.oblige(failure, implies(together, equal(count, 1)), ("invocations that run it", count))


def _is_one_atomic(trace: Trace) -> bool:
    turns = {cell.scalar.turn for cell in trace.reads}
    return len(trace.stores) == len(turns) == 1 and all(cell.before is not None for cell in trace.writes)
