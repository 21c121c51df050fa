"""What `is_uniform` claims: every invocation of the workgroup that computes the value gets the same."""

from __future__ import annotations

from nirsat.engine.ir import flags
from nirsat.engine.prove.case import Case, Vector
from nirsat.engine.prove.memory import NEVER_CHANGES, Trace
from nirsat.engine.prove.others import is_same_for_all
from nirsat.engine.smt.formulas import TRUE, Formula, lift
from nirsat.engine.smt.logic import equal, every, implies, negated

_OF_ALL = flags.UBO | flags.PUSH_CONST | flags.UNIFORM | flags.CONSTANT | flags.SSBO | flags.GLOBAL


def found_uniform(case: Case, subject: Vector, label: str, *, is_variable: bool) -> Formula:
    """Splits the case, so that a uniform variable can simply be the same unknown in every invocation."""
    if not case.decide(case.number(label, 0, 1)):
        return lift(0)
    if is_variable:
        case.uniform.add(subject[0].detail)
    else:
        for k, lane in enumerate(case.all_lanes(subject)):
            case.assume_everywhere(equal(lane, case.number(f"?{label}", 0, lane.high, k)))
    return TRUE


def oblige_uniform(trace: Trace, subject: Vector, found: Formula) -> None:
    """`trace` has the loads behind the value."""
    case, failure = trace.case, "the fact about is_uniform is false"
    trace.share_memory()
    for cell in trace.reads:
        is_common = every(cell.labels[NEVER_CHANGES], negated(cell.spot.memory & ~_OF_ALL))
        reason = f"{failure}: this memory can change, or each invocation has its own"
        case.oblige(reason, implies(every(found, cell.spot.present), is_common), ("memory", cell.spot.memory))
    for lane, exists in case.lanes(subject.count):
        case.oblige(
            failure, implies(every(found, exists), is_same_for_all(case, subject[lane])), ("here", subject)
        )
