"""The obligations about atomic and volatile loads and stores, which others can watch while they happen.

The unit is one aligned component: no device moves a vector, or a misaligned scalar, in one step.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from nirsat.engine.ir import flags
from nirsat.engine.prove.memory import ACCESS, ATOMIC_SIZE, HARMLESS, NEVER_CHANGES, Cell, Spot, Trace, where
from nirsat.engine.smt.arithmetic import minimum
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, total
from nirsat.engine.smt.logic import at_most, differs, equal, every, implies, less, negated, select, some

_HINT = "; the guard `access & (atomic | volatile) == 0` leaves such accesses alone"
_GROUP_HINT = "; the guard `access & (atomic | coherent | volatile) == 0` leaves such accesses alone"
_WORD = 4  # bytes that every device can move at once


def compare_ordered(left: Trace, right: Trace, granule: int) -> None:
    reads, writes = (_plain(cells) for cells in (left.own_reads, left.writes))
    is_watched = not left.is_group or any(_may_be_watched(left, cell) for cell in (*reads, *writes))
    for cell in reads if is_watched else ():
        is_volatile = every(cell.spot.present, cell.labels[ACCESS] & flags.VOLATILE)
        is_kept = implies(is_volatile, cell.spot.is_among(right.reads))
        left.case.oblige("a volatile read is lost", is_kept, *where("left", cell.spot))
    _compare_sizes(left, reads, right.reads, granule)
    _compare_sizes(left, writes, right.writes, granule)
    if not is_watched:
        return
    if left.is_group:
        _compare_watched(left, right)
    if (reads or writes) and _course(left.own_reads, left.writes) != _course(right.reads, right.writes):
        _compare_numbers(left, right, granule)
        _compare_order(left, right, granule)


def _compare_watched(left: Trace, right: Trace) -> None:
    """Of several statements. Others may write between two accesses, or look, so one does not stand for both."""
    sides = [(_plain(side.own_reads), _plain(side.writes)) for side in (left, right)]
    for verb, ours, theirs in zip(("read", "write"), *sides, strict=True):
        for cell in ours:
            counts = [
                total(every(_is_watched(x), x.spot.is_at(cell.spot)) for x in cells)
                for cells in (ours, theirs)
            ]
            left.case.oblige(
                f"the right side does not {verb} volatile, coherent or atomic memory as often{_GROUP_HINT}",
                implies(_is_watched(cell), at_most(*counts)),
                *where("left", cell.spot),
            )
    accesses = (_by_access([*reads, *writes]) for reads, writes in sides)
    counts = [
        total(some(*(_is_watched(x, flags.VOLATILE) for x in cells)) for cells in side) for side in accesses
    ]
    left.case.oblige(f"the right side joins volatile accesses{_GROUP_HINT}", at_most(*counts))


def _may_be_watched(left: Trace, cell: Cell) -> bool:
    """False if a guard says just that it is not."""
    is_plain = equal(cell.labels[ACCESS] & flags.WATCHED, 0)
    return is_plain is not TRUE and is_plain not in left.case.assumptions


def _is_watched(cell: Cell, demands: int = flags.WATCHED) -> Formula:
    return every(cell.spot.present, cell.labels[ACCESS] & demands)


def _plain(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if HARMLESS not in cell.labels and ATOMIC_SIZE not in cell.labels]


def _course(reads: Sequence[Cell], writes: Sequence[Cell]) -> list[tuple[Spot, bool]]:
    cells = sorted([*reads, *writes], key=lambda cell: cell.scalar.turn)
    return [(cell.spot, cell.value is None) for cell in cells if HARMLESS not in cell.labels]


def _is(cell: Cell, wanted: int, granule: int) -> Formula:
    """Where memory is made of words, an access can only be watched if others can reach and change it."""
    is_watched = every(differs(cell.spot.memory, flags.TEMP), negated(cell.labels[NEVER_CHANGES]))
    return every(cell.labels[ACCESS] & wanted, is_watched if granule else TRUE)


def _compare_sizes(left: Trace, ours: Sequence[Cell], theirs: Sequence[Cell], granule: int) -> None:
    for a, b, meet in _meetings(ours, theirs, is_alone=len(left.paths) == 1):
        size, other = a.scalar.size, b.scalar.size
        sides = ("left bytes", size), ("right bytes", other)
        holds_it = every(at_most(size, other), b.scalar.is_aligned) if granule else equal(size, other)
        left.case.oblige(
            f"the right side tears an atomic access{_HINT}",
            implies(every(meet, _is(a, flags.ATOMIC, granule)), holds_it),
            *sides,
        )
        is_volatile = every(_is(a, flags.VOLATILE, granule), a.scalar.is_stated_aligned)
        keeps = at_most(minimum(size, _WORD), other) if granule else equal(size, other)
        left.case.oblige(
            f"a volatile access does not keep its size{_HINT}",
            implies(every(meet, is_volatile), keeps),
            *sides,
        )
        is_new = every(meet, b.labels[ACCESS] & flags.ATOMIC, negated(a.labels[ACCESS] & flags.ATOMIC))
        left.case.oblige(
            "the right side's atomic access may be misaligned", implies(is_new, b.scalar.is_aligned)
        )


def _meetings(
    ours: Sequence[Cell], theirs: Sequence[Cell], *, is_alone: bool
) -> Iterator[tuple[Cell, Cell, Formula]]:
    """For each access of the left side and each of the right: a cell of each, and whether the two overlap."""
    theirs = [cell for cell in theirs if HARMLESS not in cell.labels]
    for first in _by_access(ours):
        for second in _by_access(theirs):
            a, b = first[0], second[0]
            if (
                a.scalar.size is b.scalar.size
                and a.labels[ACCESS] is b.labels[ACCESS]
                and a.spot[:3] == b.spot[:3]
            ):
                continue
            if is_alone:  # whatever the right side touches then belongs to that access
                yield a, b, some(*(cell.spot.present for cell in second))
            else:
                yield a, b, some(*(every(cell.spot.present, cell.spot.is_among(second)) for cell in first))


def _by_access(cells: Sequence[Cell]) -> list[list[Cell]]:
    found: dict[int, list[Cell]] = {}
    for cell in cells:
        found.setdefault(cell.scalar.turn, []).append(cell)
    return list(found.values())


def _repeats(trace: Trace, cells: Sequence[Cell]) -> bool:
    """Whether two of these accesses can run one after the other."""
    paths = [trace.paths[turn] for turn in dict.fromkeys(cell.scalar.turn for cell in cells)]
    return any(every(a, b) is not FALSE for a, b in combinations(paths, 2))


def _compare_numbers(left: Trace, right: Trace, granule: int) -> None:
    """A store may become an exchange, whose reading half nobody sees."""
    reads = left.own_reads, _plain(right.reads)
    for verb, (ours, theirs) in (("read", reads), ("write", (left.writes, right.writes))):
        if bool(ours) == bool(theirs) and not _repeats(left, ours) and not _repeats(right, theirs):
            continue
        for cell in _plain([*left.own_reads, *left.writes]) if theirs else ():
            counts = cell.spot.count_among(_plain(ours)), cell.spot.count_among(theirs)
            is_ordered = every(cell.spot.present, _is(cell, flags.VOLATILE | flags.ATOMIC, granule))
            may_go = every(verb == "read", negated(cell.labels[ACCESS] & flags.VOLATILE), negated(counts[1]))
            left.case.oblige(
                f"the two sides do not {verb} volatile or atomic memory equally often{_HINT}",
                implies(is_ordered, some(equal(*counts), may_go)),
                *where("both:", cell.spot),
                ("left", counts[0]),
                ("right", counts[1]),
            )


def _compare_order(left: Trace, right: Trace, granule: int) -> None:
    if not _repeats(right, [*_plain(right.reads), *right.writes]):
        return  # the components of one access go in their order
    for count in left.case.open_counts:
        left.case.concrete(count)

    def turn_of(cell: Cell, direction: int) -> Formula:
        """The last at which the right side touches it, or the first."""
        found = FALSE
        for other in (right.writes if cell.value is not None else _plain(right.reads))[::direction]:
            found = select(every(other.spot.present, other.spot.is_at(cell.spot)), other.scalar.turn, found)
        return found

    cells = sorted(_plain([*left.own_reads, *left.writes]), key=lambda cell: cell.scalar.turn)
    turns = [(cell, turn_of(cell, -1), turn_of(cell, 1)) for cell in cells if cell.starts_scalar]
    for (a, first, _), (b, _, second) in combinations(turns, 2):
        both = every(*(every(cell.spot.present, _is(cell, flags.VOLATILE, granule)) for cell in (a, b)))
        left.case.oblige(
            f"volatile accesses do not keep their order{_HINT}",
            implies(both, negated(less(second, first))),
            *where("first", a.spot),
            *where("second", b.spot),
        )
