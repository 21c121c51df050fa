"""The obligations that make the right side's trace a refinement of the left side's."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from nirsat.engine.egraph.schema import encode
from nirsat.engine.ir import flags
from nirsat.engine.ir.scopes import SCOPES
from nirsat.engine.language.implied import DEMANDS
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.case import Case, Shown, Vector
from nirsat.engine.prove.memory import (
    ACCESS,
    ATOMIC_SIZE,
    BUFFER,
    HARMLESS,
    HAS_ACCESS,
    NEVER_CHANGES,
    ORDER,
    PADDED,
    SIZE_ADDRESS,
    Cell,
    Event,
    Spot,
    Trace,
    where,
)
from nirsat.engine.prove.others import in_a_stranger, is_same_for_all
from nirsat.engine.smt.arithmetic import minimum
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, total
from nirsat.engine.smt.logic import at_most, differs, equal, every, implies, less, negated, select, some

_MAY_CHANGE = "the right side's operation may be reordered, and this memory can change"


def _access(*names: str) -> int:
    return sum(flags.ACCESS[name] for name in names)


_MAY_BE_ADDED = _access("atomic", "coherent", "volatile", "non-uniform", "non-temporal")
_UNCHANGING = _access("readonly", "reorderable")
_MAY_BE_DROPPED = _UNCHANGING | _access("restrict", "writeonly", "speculatable", "in-bounds")


def is_read_only(modes: Formula) -> Formula:
    return negated(modes & ~flags.READ_ONLY)


def keeps_access(left: Formula, right: Formula, never_changes: Formula = FALSE) -> Formula:
    """A demand may be added and a promise dropped, but not the reverse."""
    if left is right:
        return TRUE
    addable = select(never_changes, _MAY_BE_ADDED | _UNCHANGING, _MAY_BE_ADDED)
    return negated(some(left & ~right & ~_MAY_BE_DROPPED, right & ~left & ~addable))


def same_vectors(case: Case, a: Vector, b: Vector) -> Formula:
    lanes = (implies(exists, equal(a[lane], b[lane])) for lane, exists in case.lanes(a.count))
    return every(equal(a.bits, b.bits), equal(a.count, b.count), *lanes)


def compare(left: Trace, right: Trace, granule: int) -> None:
    """With a `granule`, the right side may touch the whole aligned words of that many bytes."""
    _compare_events(left.case, left.events, right.events)
    _compare_reads(left, right, granule)
    if [(c.spot, c.value) for c in left.writes] != [(c.spot, c.value) for c in right.writes]:
        _compare_writes(left, right, granule)
    _compare_atomics(left, right, granule)
    _compare_questions(left, right)
    for ours, theirs in ((left.writes, right.writes), (left.reads, right.reads)):
        _compare_labels(left.case, ours, theirs)


def _near(spot: Spot, cells: Sequence[Cell], granule: int, size: Formula) -> Formula:
    """Whether a cell lies wholly in the words that these cells touch. All have this size."""
    if granule <= 1:
        return spot.is_among(cells)
    shift = granule.bit_length() - 1

    def is_touched(word: Formula) -> Formula:
        spans = (
            every(
                at.present,
                *map(equal, at[:2], spot[:2]),
                at_most(at.address >> shift, word),
                at_most(word, at.address + size - 1 >> shift),
            )
            for at in (cell.spot for cell in cells)
        )
        return some(*spans)

    steps = (minimum(step, size - 1) for step in (*range(0, size.high, granule), size.high))
    return some(spot.is_among(cells), every(*(is_touched(spot.address + step >> shift) for step in steps)))


def _counterpart(title: str, cells: Sequence[Cell], position: int) -> list[tuple[str, Shown]]:
    return where(title, cells[min(position, len(cells) - 1)].spot) if cells else []


def _compare_reads(left: Trace, right: Trace, granule: int) -> None:
    case, touched, size = left.case, [*left.reads, *left.writes], left.grain.cell
    for cell in (
        left.own_reads if left.is_group else ()
    ):  # such a load promises that no statement writes there
        case.assume(
            implies(
                every(cell.spot.present, cell.labels[NEVER_CHANGES]), negated(cell.spot.is_among(left.writes))
            )
        )
    for k, cell in enumerate(right.reads):
        spot = cell.spot
        if spot.address is lift(SIZE_ADDRESS):
            is_bound = some(*(every(*map(equal, other.spot[:2], spot[:2])) for other in touched))
            failure = "the right side asks about a buffer that the left side does not use"
            case.oblige(failure, implies(spot.present, is_bound), ("right buffer", spot.buffer))
        elif HARMLESS not in cell.labels:  # reading another component of a slot does no harm
            case.oblige(
                "the right side reads bytes that the left side does not touch",
                implies(spot.present, _near(spot, touched, granule, size)),
                *_counterpart("left", touched, k),
                *where("right", spot),
            )
        if left.writes and (counts_on_it := every(spot.present, cell.labels[NEVER_CHANGES])) is not FALSE:
            case.oblige(
                _MAY_CHANGE, implies(counts_on_it, negated(spot.is_among(left.writes))), *where("right", spot)
            )


def _compare_questions(left: Trace, right: Trace) -> None:
    for asked in right.questions:
        same = (
            every(
                other.happens,
                *(
                    _same_operand(left.case, asked.op, name, other.operands[name], operand)
                    for name, operand in asked.operands.items()
                ),
            )
            for other in left.questions
            if other.op == asked.op
        )
        failure = f"the right side runs {asked.op}, which may fault, on operands that the left side does not"
        left.case.oblige(failure, implies(asked.happens, some(*same)))


def _compare_writes(left: Trace, right: Trace, granule: int) -> None:
    case = left.case
    for k, cell in enumerate(right.writes):
        allowed = cell.spot.is_among(left.writes)
        if granule:
            before = cell.before
            if before is None:
                found = right.content(cell.spot, right.writes[:k], cell.labels[ORDER])
                before = select(equal(cell.spot.memory, flags.TEMP), found, -1)
            assert cell.value is not None
            allowed = some(
                allowed,
                every(equal(cell.value, before), _near(cell.spot, left.writes, granule, left.grain.cell)),
            )
        case.oblige(
            "the right side writes bytes that the left side does not",
            implies(cell.spot.present, allowed),
            *_counterpart("left", left.writes, k),
            *where("right", cell.spot),
        )
    for k, cell in enumerate(left.writes):
        case.oblige(
            "the right side leaves out bytes that the left side writes",
            implies(cell.spot.present, cell.spot.is_among(right.writes)),
            *where("left", cell.spot),
            *_counterpart("right", right.writes, k),
        )
    for cell in right.writes:
        # The one lane that stands for any cannot be hidden by another, so it must be right by itself.
        is_generic = any(count.op != "const" for _, count in [*left.stores, *right.stores])
        theirs = cell.value if is_generic else _final(cell, right)
        ours = _final(cell, left)
        assert theirs is not None
        case.oblige(
            "the two sides store different values",
            implies(every(cell.spot.present, cell.spot.is_among(left.writes)), equal(ours, theirs)),
            *where("both:", cell.spot),
            ("left", ours),
            ("right", theirs),
        )


def _final(at: Cell, side: Trace) -> Formula:
    """What the last write to the cell leaves there before the next event. Without one, -1."""
    return side.last_written(at.spot, side.writes, at.labels[ORDER], lift(-1))


def _compare_atomics(left: Trace, right: Trace, granule: int) -> None:
    """Unless no other invocation can see the memory, an atomic stays one access, and is not cut up."""
    for cell in left.writes:
        if cell.before is not None:
            reads, writes = map(cell.spot.count_among, (right.reads, right.writes))
            whole = [c for c in right.writes if _holds_atomic(c, cell.labels[ATOMIC_SIZE], granule)]
            is_shared = every(cell.spot.present, differs(cell.spot.memory, flags.TEMP))
            is_one = every(equal(reads, 1), equal(writes, 1), cell.spot.is_among(whole))
            if left.is_group:  # each stays one, and other accesses may go to the same bytes
                ours = [c for c in left.writes if c.labels.get(ATOMIC_SIZE) is cell.labels[ATOMIC_SIZE]]
                is_one = equal(cell.spot.count_among(ours), cell.spot.count_among(whole))
            failure = "the right side is not one atomic access, in memory that other invocations can see"
            left.case.oblige(failure, implies(is_shared, is_one), *where("left", cell.spot))


def _holds_atomic(cell: Cell, bits: Formula, granule: int) -> bool:
    """Where memory is made of words, an atomic on one holds a narrower one."""
    own = cell.labels.get(ATOMIC_SIZE)
    return own is bits or bool(granule and own is not None and own.low > bits.high)


class _Check(NamedTuple):
    failure: str
    holds: Formula
    left: Formula
    right: Formula


def _compare_labels(case: Case, left: Sequence[Cell], right: Sequence[Cell]) -> None:
    verdicts: dict[object, list[_Check]] = {}
    if all(len({(cell.spot.memory, *cell.labels.items()) for cell in side}) == 1 for side in (left, right)):
        # Each side labels all its cells alike, so it does not matter which of them meet.
        meet = every(*(some(*(cell.spot.present for cell in side)) for side in (left, right)))
        for failure, holds, a, b in _label_checks(case, left[0], right[0]):
            case.oblige(failure, implies(meet, holds), ("left", a), ("right", b))
        return
    # Two accesses that both sides have may meet, and need not be alike.
    kept = {_access_of(cell) for cell in left} & {_access_of(cell) for cell in right}
    for ours in left:
        for theirs in right:
            if len(pair := {_access_of(ours), _access_of(theirs)}) == 2 and pair <= kept:
                continue
            key = ours.spot.memory, *ours.labels.items(), None, *theirs.labels.items()
            if key not in verdicts:
                verdicts[key] = [
                    check for check in _label_checks(case, ours, theirs) if check.holds is not TRUE
                ]
            for failure, holds, a, b in verdicts[key]:
                meet = every(ours.spot.present, theirs.spot.present, ours.spot.is_at(theirs.spot))
                case.oblige(failure, implies(meet, holds), ("left", a), ("right", b))


def _access_of(cell: Cell) -> tuple[object, ...]:
    return cell.spot, cell.labels.get(ACCESS), cell.labels.get(ORDER)


def _label_checks(case: Case, ours: Cell, theirs: Cell) -> list[_Check]:
    checks = []
    never_changes = ours.labels.get(NEVER_CHANGES, FALSE)
    for label, b in theirs.labels.items():
        if (a := ours.labels.get(label)) is None or label in (HARMLESS, ATOMIC_SIZE, HAS_ACCESS, BUFFER):
            continue
        if label == NEVER_CHANGES:
            checks.append(_Check(_MAY_CHANGE, implies(b, a), a, b))
        elif label == PADDED:
            failure = "the left side may reach into the padding after an object, and the right side may not"
            checks.append(_Check(failure, implies(every(a, less(1, ours.scalar.size)), b), a, b))
        elif label == ACCESS:
            is_private = every(ATOMIC_SIZE in ours.labels, equal(ours.spot.memory, flags.TEMP))
            demands = (every(a & demand, ours.spot.memory & modes) for demand, modes in DEMANDS.items())
            is_demanded = every(some(*demands), ATOMIC_SIZE not in theirs.labels)
            may_go = every(negated(theirs.labels[HAS_ACCESS]), negated(is_demanded))
            kept = b if a is b else b | select(_is_one_buffer(case, theirs), a & _access("non-uniform"), 0)
            holds = some(may_go, is_private, keeps_access(a, kept, never_changes))
            checks.append(_Check("the access flags are not kept", holds, a, b))
        else:
            checks.append(_Check(f"the {label} is not kept", equal(a, b), a, b))
    return checks


def _is_one_buffer(case: Case, cell: Cell) -> Formula:
    """Whether all invocations name the same one."""
    if BUFFER not in cell.labels or (is_indexed := cell.spot.memory & (flags.UBO | flags.SSBO)) is FALSE:
        return FALSE
    return every(is_indexed, is_same_for_all(case, cell.labels[BUFFER], cell.spot.present))


def _compare_events(case: Case, left: Sequence[Event], right: Sequence[Event]) -> None:
    if left == right:
        return
    for i, ours in enumerate(left):
        for k, theirs in enumerate(right):
            earlier = (total(event.happens for event in side) for side in (left[:i], right[:k]))
            paired = every(ours.happens, theirs.happens, equal(*earlier))
            if paired is FALSE:
                continue
            if ours.op != theirs.op:
                case.oblige(f"the right side runs {theirs.op} in place of {ours.op}", negated(paired))
                continue
            if ours.is_convergent:
                together = equal(*(in_a_stranger(case, event.happens) for event in (ours, theirs)))
                failure = (
                    f"the invocations that run {ours.op} together on the left may not do so on the right"
                )
                case.oblige(failure, implies(paired, together))
            for name in ours.operands:
                a, b = ours.operands[name], theirs.operands.get(name, ours.operands[name])
                holds = implies(paired, _same_operand(case, ours.op, name, a, b))
                failure = _MAY_CHANGE if name == NEVER_CHANGES else f"the {name} of {ours.op} is not kept"
                case.oblige(failure, holds, ("left", a), ("right", b))
    counts = [total(event.happens for event in side) for side in (left, right)]
    names = " or ".join(dict.fromkeys(event.op for event in [*left, *right]))
    failure = f"the two sides do not run {names} equally often"
    case.oblige(failure, equal(*counts), ("left", counts[0]), ("right", counts[1]))


def _same_operand(case: Case, op: str, name: str, a: Formula | Vector, b: Formula | Vector) -> Formula:
    if isinstance(a, Vector) or isinstance(b, Vector):
        return same_vectors(case, a, b) if isinstance(a, Vector) and isinstance(b, Vector) else FALSE
    if (op, name) == ("barrier", "mem_modes"):
        return negated(a & ~b)
    if (op, name) == ("barrier", "execution_scope"):
        is_one_subgroup = at_most(
            *(attribute(case, f"shader.{n}") for n in ("max_invocations", "min_subgroup_size"))
        )
        return some(
            equal(a, b), every(equal(a, encode("WORKGROUP")), equal(b, encode("SUBGROUP")), is_one_subgroup)
        )
    if (op, name) == ("barrier", "memory_scope"):
        wider = (
            every(equal(a, encode(low)), equal(b, encode(high))) for low, high in combinations(SCOPES, 2)
        )
        return some(equal(a, b), *wider)
    if name == NEVER_CHANGES:
        return implies(b, a)
    return keeps_access(a, b) if name.endswith("access") else equal(a, b)
