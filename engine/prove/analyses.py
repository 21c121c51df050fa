"""What each analysis claims. A rule that asks may assume the claim, and a fact must establish it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from nirsat.engine.ir import flags
from nirsat.engine.ir.flags import ALL_MODES
from nirsat.engine.ir.floats import FRACTION_BITS, KINDS
from nirsat.engine.prove.attributes import MAX_ALIGNMENT, any_alignment
from nirsat.engine.prove.case import NAMES, WORD, Case, Shown, Unsupported, Vector
from nirsat.engine.prove.chains import ElementDeref
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.pointers import lies_in
from nirsat.engine.smt.alu import kinds_of
from nirsat.engine.smt.arithmetic import bit_length, maximum, minimum
from nirsat.engine.smt.formulas import TRUE, Formula, lift
from nirsat.engine.smt.logic import at_most, every, implies, less, negated, select, some

_ALL_KINDS = (1 << len(KINDS)) - 1

# Of each lane of a value, given the finding.
_OF_LANES: dict[str, Callable[[Formula, Formula], Formula]] = {
    "highest": lambda found, lane: at_most(lane, found),
    "lowest": lambda found, lane: at_most(found, lane),
    "zeros": lambda found, lane: negated(found & lane),
}


def _alignment(found: Formula, deref: Deref) -> Formula:
    multiple = lift(1) << minimum(bit_length(found), 32) >> 1
    is_true = implies(deref.is_honest, negated(deref.low_address - found & multiple - 1))
    return select(found, is_true, negated(deref.states_alignment))


def _reach(found: Formula, deref: Deref) -> Formula:
    among_generic = implies(deref.is_in_its_modes, found & deref.modes & deref.memory)
    return select(deref.modes & flags.GENERIC, among_generic, negated(deref.modes & ~found))


def _starts_after(found: Formula, deref: Deref) -> Formula:
    return implies(deref.inside, at_most(found, deref.position))


def _starts_before(found: Formula, deref: Deref) -> Formula:
    return implies(deref.inside, at_most(deref.position, found))


class _Claim(NamedTuple):
    most: int  # the largest finding
    holds: Callable[[Formula, Deref], Formula]
    actual: Callable[[Deref], Formula]  # what a counterexample shows


_OF_DEREFS = {
    "alignment": _Claim(2 * MAX_ALIGNMENT - 1, _alignment, lambda deref: deref.low_address),
    "may_reach": _Claim(ALL_MODES, _reach, lambda deref: deref.memory),
    "first_offset": _Claim(NAMES[1], _starts_after, lambda deref: deref.position),
    "last_offset": _Claim(WORD, _starts_before, lambda deref: deref.position),
}

# These are the property itself.
_EXACT: dict[str, Callable[[Deref], Formula]] = {
    "io_component": lambda deref: deref.component,
    "out_of_range": lambda deref: deref.absent,
}
KNOWN = frozenset(
    {*_OF_LANES, *_OF_DEREFS, *_EXACT, "points_to", "ruled_out", "is_constant", "is_uniform", "use_count"}
)


def finding(case: Case, name: str, subject: Vector | Deref, label: str, *, in_fact: bool) -> Formula:
    """Anything that the analysis may have found."""
    _check_known(name)
    label = f"{name}({label})"
    if isinstance(subject, Deref):
        if name in _EXACT:
            return _EXACT[name](subject)
        most, claim, _ = _OF_DEREFS[name]
        found = _any_stated(case, label) if name == "alignment" and in_fact else case.number(label, 0, most)
        case.assume(claim(found, subject))
        return found
    if name == "is_constant":
        return case.number(f"?{label}", 0, 1)
    if name == "use_count":
        return case.number(label, 0, WORD)
    if name == "points_to":
        found = case.number(label, 0, ALL_MODES)
        case.assume(negated(lies_in(case, subject) & ~found))
        return found
    if name == "ruled_out":
        found, bits = case.number(label, 0, _ALL_KINDS), case.concrete(subject.bits)
        case.assume_of_lanes(subject, partial(_is_none_of, found, bits))
        case.at_finish.append(partial(_note_other_kinds, case, found, subject))
        return found
    found = case.number(label, 0, (1 << case.concrete(subject.bits)) - 1)
    case.assume_of_lanes(subject, lambda lane: _OF_LANES[name](found, lane))
    case.at_finish.append(partial(_note_tightest, case, name, found, subject))
    return found


def _kinds(bits: int, lane: Formula) -> list[Formula]:
    """Nothing can be ruled out of a value that has no float's width."""
    return [kinds_of(bits, lane)[kind] if bits in FRACTION_BITS else TRUE for kind in KINDS]


def _is_none_of(found: Formula, bits: int, lane: Formula) -> Formula:
    return every(*(implies(found >> bit & 1, negated(has)) for bit, has in enumerate(_kinds(bits, lane))))


def _note_other_kinds(case: Case, found: Formula, subject: Vector) -> None:
    lanes = (_kinds(case.concrete(subject.bits), lane) for lane in subject.asked.values())
    had = (has << bit for kinds in lanes for bit, has in enumerate(kinds))
    case.tightest[found] = _ALL_KINDS - reduce(Formula.__or__, had, lift(0))


def _note_tightest(case: Case, name: str, found: Formula, subject: Vector) -> None:
    lanes = subject.asked.values()
    if name == "zeros":
        case.tightest[found] = found.high - reduce(Formula.__or__, lanes)
    else:
        case.tightest[found] = reduce(maximum if name == "highest" else minimum, lanes)


def _any_stated(case: Case, label: str) -> Formula:
    """The same numbers as a plain unknown, in a form whose arithmetic folds. It costs a second case."""
    multiple = any_alignment(case, label)
    stated = multiple + (case.number(f"?offset of {label}", 0, MAX_ALIGNMENT - 1) & multiple - 1)
    found = case.shown[label] = stated if case.decide(case.number(f"?{label}", 0, 1)) else lift(0)
    return found


def by_induction(
    case: Case, name: str, found: Formula, counter: Vector, previous: Vector, start: Vector
) -> Vector:
    """A loop counter's value on any trip. Only after the first may the fact be assumed of the previous one."""
    is_later = case.number("?later trip", 0, 1)
    if name in _OF_LANES:
        case.assume(implies(is_later, _OF_LANES[name](found, previous[0])))
    return Vector(counter.bits, counter.count, lambda k: select(is_later, counter[k], start[k]))


def oblige_fact(case: Case, name: str, subject: Vector | Deref, found: Formula) -> None:
    _check_known(name)

    def oblige(condition: Formula, title: str, actual: Shown) -> None:
        case.oblige(f"the fact about {name} is false", condition, ("the fact says", found), (title, actual))

    if isinstance(subject, Deref) and name in _EXACT:
        actual = _EXACT[name](subject)
        floor = actual
        if name == "out_of_range" and isinstance(subject, ElementDeref) and subject.is_constant is not TRUE:
            floor = (
                subject.parent.absent
            )  # a pattern that takes any index may leave constant ones to another fact
        oblige(every(at_most(floor, found), at_most(found, actual)), "it is", actual)
    elif isinstance(subject, Deref):
        most, claim, actual_of = _OF_DEREFS[name]
        is_sane = every(at_most(0, found), some(name.endswith("_offset"), at_most(found, most)))
        oblige(
            every(is_sane, claim(found, subject)),
            "memory" if name == "may_reach" else "address",
            actual_of(subject),
        )
    elif name == "points_to":
        oblige(negated(lies_in(case, subject) & ~found), "memory", lies_in(case, subject))
    elif name == "ruled_out":
        for lane, exists in case.lanes(subject.count):
            is_true = _is_none_of(found, case.concrete(subject.bits), subject[lane])
            oblige(
                every(at_most(0, found), at_most(found, _ALL_KINDS), implies(exists, is_true)),
                "the value is",
                subject,
            )
    elif name in _OF_LANES:
        if name == "zeros":
            fits = every(at_most(0, found), less(found, lift(1) << subject.bits))
            case.oblige("the fact names bits that the value does not have", fits, ("the fact says", found))
        for lane, exists in case.lanes(subject.count):
            oblige(implies(exists, _OF_LANES[name](found, subject[lane])), "the value is", subject)


def _check_known(name: str) -> None:
    if name not in KNOWN:
        raise Unsupported(f"the prover knows no meaning for the analysis {name}")
