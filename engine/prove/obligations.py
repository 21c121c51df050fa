"""What must be shown of a rule's right side, where its left side has matched."""

from __future__ import annotations

from functools import partial

from nirsat.engine.ir import flags
from nirsat.engine.ir.freedoms import REASSOCIATE
from nirsat.engine.ir.ops import COUNTER, GIVES, ONE_WAY_DEREF, STEPPED
from nirsat.engine.language.declarations import GRANULE, TOLERANCE, UNDEFINED
from nirsat.engine.language.groups import members_of
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.library import Library
from nirsat.engine.language.terms import Node, Sequence, Term, is_term, known
from nirsat.engine.prove import analyses, refinement
from nirsat.engine.prove.assuming import allowed_sides, is_assumed_away
from nirsat.engine.prove.case import (
    Case,
    Choices,
    Concluded,
    Impossible,
    Misbuilt,
    NoAddress,
    Unsupported,
    Vector,
)
from nirsat.engine.prove.chains import NeighbourDeref
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.execution import Frame, World
from nirsat.engine.prove.gathering import oblige_one_leader
from nirsat.engine.prove.matching import assume_match
from nirsat.engine.prove.ordered import compare_ordered
from nirsat.engine.prove.pointers import memory_of
from nirsat.engine.prove.reals import oblige_over_reals
from nirsat.engine.prove.same_value import Sides, oblige_same_value
from nirsat.engine.prove.theory import Theory
from nirsat.engine.prove.undefined import oblige_defined
from nirsat.engine.prove.uniformity import oblige_uniform
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula
from nirsat.engine.smt.logic import equal, every, implies, negated, select


def obligations(theory: Theory, instance: Instance, choices: Choices) -> World:
    frame = assume_match(theory, instance, choices)
    world, case, result = frame.world, frame.case, instance.result
    left = frame.term(instance.pattern)
    if isinstance(left, Vector):
        case.shown = {"width": left.bits, **case.shown}
    frame.trace = world.right
    if analysis := instance.rule.analysis:
        assert left is not None and not isinstance(result, Sequence | Term)
        if analysis == "points_to":
            _assume_whole_pointers(case, frame)
        if isinstance(instance.pattern, Node) and instance.pattern.op in (COUNTER, STEPPED):
            assert isinstance(left, Vector)
            previous, start = map(frame.value, instance.pattern.operands[:2])
            left = analyses.by_induction(case, analysis, frame.static(result), left, previous, start)
        if analysis == "is_uniform" and isinstance(left, Vector):
            oblige_uniform(world.left, left, frame.static(result))
        analyses.oblige_fact(case, analysis, left, frame.static(result))
    else:
        assert isinstance(result, Sequence) or is_term(result)
        try:
            _oblige_replacement(instance, frame, left, result)
        except NoAddress:
            case.oblige("the right side needs an address in memory that has none", FALSE)
        except Concluded:
            pass
        except Misbuilt as fault:
            case.oblige(str(fault), FALSE)
    case.finish()
    return world


def _oblige_replacement(
    instance: Instance, frame: Frame, left: Vector | Deref | None, result: Sequence | Term
) -> None:
    world, library = frame.world, frame.world.theory.library
    granule = _stated(library, instance, GRANULE)
    if granule not in (0, 2, 4, 8, 16):
        raise Unsupported(f"{GRANULE} must be 2, 4, 8 or 16")
    world.right.owner = world.left if granule and world.left.writes else None
    right = frame.sequence(result) if isinstance(result, Sequence) else frame.term(result)
    if isinstance(left, Deref) and isinstance(right, Deref):
        _refines_deref(world.case, left, right)
        if not (isinstance(result, Node) and result.op == ONE_WAY_DEREF):
            _promises_no_less(world.case, left, right)
    if world.has_subgroup:
        oblige_one_leader(world.subgroup, world.left, world.right, world.ops)
    if granule and world.left.writes:
        _bytes_if_widened(world)
    refinement.compare(world.left, world.right, granule)
    is_as_in_nir = isinstance(left, Vector) and bool(_stated(library, instance, UNDEFINED))
    if REASSOCIATE in instance.rule.assumes:
        assert isinstance(instance.pattern, Node) and is_term(result)
        oblige_over_reals(frame, instance.pattern, result, instance.assumed_of)
    elif isinstance(left, Vector) and isinstance(right, Vector):
        world.tolerance, sides = _stated(library, instance, TOLERANCE), Sides([left], [right])
        if is_term(result):
            sides = allowed_sides(instance, frame, result, is_as_in_nir=is_as_in_nir)
        oblige_same_value(world, instance.pattern, sides)
    if is_as_in_nir and REASSOCIATE not in instance.rule.assumes and is_term(result):
        oblige_defined(frame, instance.pattern, result, partial(is_assumed_away, instance, frame))
    for gives in (node for node in instance.built if node.op == GIVES):
        member = members_of(instance.pattern)[known(dict(gives.indices)["turn"]) - 1]
        oblige_same_value(world, member, Sides([frame.value(member)], [frame.value(gives.operands[0])]))
    compare_ordered(world.left, world.right, granule)


def _assume_whole_pointers(case: Case, frame: Frame) -> None:
    """A deref points into its modes, and a select takes all lanes of a pointer from one side."""
    for named in frame.names.values():
        if isinstance(named, Deref):
            case.assume(named.is_in_its_modes, named.stays_in_its_memory)
        elif named.bits is TRUE:
            case.assume(equal(named[0], named[1]))


def _stated(library: Library, instance: Instance, name: str) -> int:
    if (number := library.declarations.stated(name, instance.rule)) is None:
        raise Unsupported(f"{name} must be a plain number")
    return number


def _bytes_if_widened(world: World) -> None:
    """Bytes that the right side puts back must be told apart from those that it changes."""
    if world.right.reads and not world.left.reads:
        for _, count in [*world.left.stores, *world.right.stores]:
            world.case.concrete(count)
        world.left.grain.need_bytes()


def _refines_deref(case: Case, left: Deref, right: Deref) -> None:
    """The right one must be able to stand for the left. Modes may only narrow."""

    def kept(what: str, a: Formula, b: Formula, where: Formula = TRUE) -> None:
        case.oblige(f"the deref's {what} is not kept", implies(where, equal(a, b)), ("left", a), ("right", b))

    kept("type", left.type, right.type)
    kept("stride", left.stride, right.stride)
    narrows = every(right.modes, negated(right.modes & ~left.modes))
    reaches = implies(left.is_in_its_modes, memory_of(right.modes) & left.memory)
    holds = select(left.modes & flags.GENERIC, every(narrows, reaches), equal(left.modes, right.modes))
    failure = "the right side's modes must be among the left side's, and hold its memory"
    case.oblige(
        failure, holds, ("left modes", left.modes), ("right modes", right.modes), ("memory", left.memory)
    )
    try:
        pointer = left.pointer
    except NoAddress:
        if isinstance(left, NeighbourDeref):
            raise Impossible from None  # pointer arithmetic needs addresses
        for what in ("var", "slot", "component", "arrayed", "flat_index", "absent", "position"):
            kept(what, getattr(left, what), getattr(right, what))
    else:
        is_same = refinement.same_vectors(case, pointer, right.pointer)
        case.oblige(
            "the two derefs point to different places", is_same, ("left", pointer), ("right", right.pointer)
        )
    case.oblige(
        "the right side promises an alignment that may be false", implies(left.is_honest, right.is_honest)
    )
    case.oblige(
        "the deref's stated alignment is lost", implies(left.states_alignment, right.states_alignment)
    )
    case.oblige("the right side indexes past the end of an array", implies(left.inside, right.inside))


def _promises_no_less(case: Case, left: Deref, right: Deref) -> None:
    """Where the two become one class, the left one also stands for the right."""
    for what, ours, theirs in (
        ("an alignment", left.is_honest, right.is_honest),
        ("that an index is inside its array", left.inside, right.inside),
        ("a memory", left.is_in_its_modes, right.is_in_its_modes),
    ):
        failure = f"the left side promises {what}, and the right side's other uses would inherit that promise"
        case.oblige(failure, implies(theirs, ours))
