"""Subgroup operations and derivatives, as functions of what the lanes that run them together hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import TypeAlias

from nirsat.engine.egraph.schema import decode, encode
from nirsat.engine.ir.interface import MAX_SUBGROUP
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import Case, Open, Unsupported, Vector, vector_of
from nirsat.engine.prove.latitude import where_defined
from nirsat.engine.prove.memory import Trace
from nirsat.engine.prove.others import Subgroup
from nirsat.engine.smt import alu
from nirsat.engine.smt.arithmetic import clamp
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, total, wrap
from nirsat.engine.smt.logic import (
    at_most,
    equal,
    every,
    implies,
    is_power_of_two,
    less,
    negated,
    select,
    some,
)
from nirsat.engine.smt.rewriting import with_new_parts

_MOST_LANES = "the most lanes that a subgroup has"  # a choice
_FEW_LANES = 4  # tried first, for a counterexample that can be read

_NEUTRAL: dict[str, Callable[[int], int]] = {
    **dict.fromkeys(("iadd", "ior", "ixor", "umax"), lambda bits: 0),
    **dict.fromkeys(("iand", "umin"), lambda bits: (1 << bits) - 1),
    "imul": lambda bits: 1,
    "imin": lambda bits: (1 << bits - 1) - 1,
    "imax": lambda bits: 1 << bits - 1,
}
REDUCTIONS = tuple(map(encode, (*_NEUTRAL, "fadd", "fmul", "fmin", "fmax")))

# The lane that is read, from one's own and the second operand.
_SOURCES: dict[str, Callable[..., Formula]] = {
    "shuffle": lambda own, n: n,
    "read_invocation": lambda own, n: n,
    "shuffle_xor": lambda own, n: own ^ n,
    "shuffle_up": lambda own, n: own - n,
    "shuffle_down": lambda own, n: own + n,
    "quad_broadcast": lambda own, n: select(less(n, 4), own - wrap(own, 2) + n, -1),
    "quad_swap_horizontal": lambda own: own ^ 1,
    "quad_swap_vertical": lambda own: own ^ 2,
    "quad_swap_diagonal": lambda own: own ^ 3,
}


Collective: TypeAlias = Callable[[Subgroup, Trace, Call], Vector]


def _lanes(group: Subgroup) -> range:
    if _MOST_LANES not in group.case.choices:
        raise Open(_MOST_LANES, (_FEW_LANES, MAX_SUBGROUP))
    most = int(group.case.choices[_MOST_LANES])
    group.case.assume(at_most(group.size, most))
    return range(most)


def _in_all(group: Subgroup, path: Formula, condition: Callable[[int], Formula]) -> Formula:
    return every(*(implies(group.runs(path, lane), condition(lane)) for lane in _lanes(group)))


def count_running(group: Subgroup, path: Formula, condition: Formula) -> Formula:
    """Of the lanes that take these branches, how many meet the condition."""
    return total(every(group.runs(path, lane), group.at(condition, lane)) for lane in _lanes(group))


def _where_defined(trace: Trace, name: str, result: Vector, is_defined: Formula) -> Vector:
    use = lift(2 * trace.next_turn() + trace.is_left)
    return where_defined(name, result, lambda k: is_defined, lambda k: (use, k))


def _exchange(group: Subgroup, trace: Trace, call: Call) -> Vector:
    """Undefined if the source does not take part, or if one that must be uniform is not."""
    (value, *selectors), name, path = call.vectors(), call.op.name, trace.path
    source = _SOURCES[name](group.own, *(selector[0] for selector in selectors))
    lane = clamp(source, 0, MAX_SUBGROUP - 1)
    is_defined = every(equal(source, lane), _in_lane(lane, partial(group.runs, path)))
    if name == "read_invocation":
        is_defined = every(is_defined, _in_all(group, path, lambda k: equal(group.at(source, k), source)))
    elif name == "quad_broadcast":
        mates = (group.own ^ k for k in range(1, 4))
        agree = (implies(group.runs(path, k), equal(group.at(source, k), source)) for k in mates)
        is_defined = every(is_defined, *agree)
    read = Vector(*call.result, lambda k: _in_lane(lane, partial(group.at, value[k])))
    return _where_defined(trace, name, read, is_defined)


def _in_lane(lane: Formula, of: Callable[[Formula], Formula]) -> Formula:
    """Where a search found the lane, this asks each at which the search may end."""
    if lane.op == "if" and all(arm.op in ("if", "const") or arm.high == 1 for arm in lane.args[1:]):
        return select(lane.args[0], *(_in_lane(arm, of) for arm in lane.args[1:]))
    return select(lane, of(TRUE), of(FALSE)) if lane.high == 1 else of(lane)


def _earliest(options: Sequence[tuple[Formula, Formula]]) -> tuple[Formula, Formula]:
    """Whether any of the conditions holds, and the value beside the first that does."""
    if len(options) == 1:
        return options[0]
    (is_low, low), (is_high, high) = (
        _earliest(options[: len(options) // 2]),
        _earliest(options[len(options) // 2 :]),
    )
    return some(is_low, is_high), select(is_low, low, high)


def _first(group: Subgroup, path: Formula, value: Formula) -> Formula:
    """In the lowest lane that takes these branches."""
    return _earliest([(group.runs(path, lane), group.at(value, lane)) for lane in _lanes(group)])[1]


def _read_first(group: Subgroup, trace: Trace, call: Call) -> Vector:
    (value,), path = call.vectors(), trace.path
    elected = _elect(group, trace, call)[0]  # it holds in that lane, and is a large formula to move there
    return Vector(*call.result, lambda k: _first(group, path, *with_new_parts((value[k],), {elected: TRUE})))


def _elect(group: Subgroup, trace: Trace, call: Call) -> Vector:
    return vector_of(1, _in_all(group, trace.path, lambda lane: at_most(group.own, lane)))


def _vote(group: Subgroup, trace: Trace, call: Call) -> Vector:
    flip = negated if call.op.name == "vote_any" else lift
    vote = flip(call.vectors()[0][0])
    return vector_of(1, flip(_in_all(group, trace.path, partial(group.at, vote))))


def _vote_equal(test: str, group: Subgroup, trace: Trace, call: Call) -> Vector:
    (value,), case = call.vectors(), trace.case
    bits, own = case.concrete(value.bits), case.all_lanes(value)
    if test == "feq" and bits < 16:
        raise Unsupported(f"no float has {bits} bits")

    firsts = [(x, _first(group, trace.path, x)) for x in own]

    def agrees(lane: int) -> Formula:
        return every(*(alu.lane(test, bits, 1, group.at(x, lane), first) for x, first in firsts))

    return vector_of(1, _in_all(group, trace.path, agrees))


def _in_words(case: Case, call: Call, bit: Callable[[int], Formula], lanes: range) -> Vector:
    """A ballot of the result's shape. Lanes past its last bit are left out."""
    bits, count = map(case.concrete, call.result)
    words = (lanes[k * bits : (k + 1) * bits] for k in range(count))
    return vector_of(bits, *(total(bit(lane) << lane % bits for lane in word) for word in words))


def _ballot(group: Subgroup, trace: Trace, call: Call) -> Vector:
    voting = every(trace.path, call.vectors()[0][0])
    return _in_words(trace.case, call, partial(group.runs, voting), _lanes(group))


def _mask(test: Callable[[int, Formula], Formula], group: Subgroup, trace: Trace, call: Call) -> Vector:
    return _in_words(
        trace.case, call, lambda k: every(less(k, group.size), test(k, group.own)), _lanes(group)
    )


def _bit(word: Formula, position: int) -> Formula:
    """Looks into a ballot or a mask, so that equal bits are one formula."""
    if word.op == "&":
        return every(*(_bit(part, position) for part in word.args))
    if word.op == "sum" and all(part.low == 0 and part.high == 1 for part in word.args):
        places = [word.detail.constant, *word.detail.factors]
        if min(places) >= 0 and sum(places) == reduce(or_, places):
            return some(
                *(bit for bit, place in zip([TRUE, *word.args], places, strict=True) if place >> position & 1)
            )
    return word >> position & 1


def _of_ballot(group: Subgroup, trace: Trace, call: Call) -> Vector:
    """Only the bits of the subgroup's lanes count. To find none is undefined."""
    (ballot, *index), name, case = call.vectors(), call.op.name, trace.case
    bits, words = case.concrete(ballot.bits), case.all_lanes(ballot)
    lanes = _lanes(group)[: bits * len(words)]
    votes, is_defined = [every(less(k, group.size), _bit(words[k // bits], k % bits)) for k in lanes], TRUE
    if name in ("inverse_ballot", "ballot_bitfield_extract"):
        lane = index[0][0] if index else group.own
        result, is_defined = some(*(every(equal(lane, k), votes[k]) for k in lanes)), less(lane, group.size)
        if not index:  # all must hold one ballot
            is_defined = _in_all(
                group, trace.path, lambda k: every(*(equal(group.at(word, k), word) for word in words))
            )
    elif name in ("ballot_find_lsb", "ballot_find_msb"):
        is_defined, result = _earliest(
            [(votes[k], lift(k)) for k in lanes[:: 1 if name.endswith("lsb") else -1]]
        )
        if is_defined is some(*(group.runs(trace.path, k) for k in _lanes(group))):
            is_defined = TRUE  # the invocation itself is among them
    else:
        counts = {"reduce": lambda lane, own: TRUE, "inclusive": at_most, "exclusive": less}[
            name.rpartition("_")[2]
        ]
        result = total(every(votes[k], counts(k, group.own)) for k in lanes)
    return _where_defined(trace, name, vector_of(call.result[0], result), is_defined)


def _combine(group: Subgroup, trace: Trace, call: Call) -> Vector:
    """A scan takes the invocation's own value last, so that the two kinds differ by just that."""
    (value,), case, path, own = call.vectors(), trace.case, trace.path, group.own
    op, cluster = call.indices["reduction_op"], call.indices.get("cluster_size", lift(0))
    fits = some(negated(cluster), every(is_power_of_two(cluster), at_most(cluster, group.size)))
    trace.require("a cluster's size is 0, or a power of two that the subgroup holds", fits)
    bits, name = case.concrete(value.bits), str(decode(op.low)) if op.op == "const" else ""
    if name in _NEUTRAL:
        neutral, join = lift(_NEUTRAL[name](bits)), partial(alu.lane, name, bits, bits)
    else:  # the order in which floats are combined is the device's choice
        case.open_shapes |= {} if name else {op: None}
        neutral, join = (
            trace.unexplained(call.op.name, f"?neutral {bits}", bits, op),
            partial(trace.unexplained, call.op.name, f"?combined {bits}", bits, op),
        )

    def takes(lane: int) -> Formula:
        is_near = (
            some(negated(cluster), less(own ^ lane, cluster)) if call.op.name == "reduce" else less(lane, own)
        )
        return every(group.runs(path, lane), is_near)

    def joined(parts: Sequence[Formula]) -> Formula:
        half = len(parts) // 2
        return join(joined(parts[:half]), joined(parts[half:])) if half else parts[0]

    lanes = _lanes(group)

    def lane_of(k: Formula) -> Formula:
        others = joined([select(takes(lane), group.at(value[k], lane), neutral) for lane in lanes])
        return join(others, value[k]) if call.op.name == "inclusive_scan" else others

    return Vector(*call.result, lane_of)


def quad_of(group: Subgroup) -> list[Formula]:
    return [group.own ^ k for k in range(4)]


def derivative(group: Subgroup, trace: Trace, name: str, bits: int, value: Formula) -> Formula:
    """Some function of the quad's four values. Which lanes a coarse one takes is the device's choice."""
    around = (group.at(value, lane) for lane in quad_of(group))
    return trace.unexplained(name, f"?{name}", bits, wrap(group.own, 2), *around)


def _derivative(group: Subgroup, trace: Trace, call: Call) -> Vector:
    (value,), name = call.vectors(), call.op.name
    failure = f"the right side runs {name} where the rest of its quad may not"
    trace.require(failure, every(*(group.runs(trace.path, lane) for lane in quad_of(group))))
    bits = trace.case.concrete(value.bits)
    trace.meaningless.add(name)
    return Vector(*call.result, lambda k: derivative(group, trace, name, bits, value.as_numbers[k]))


_MASKS: dict[str, Callable[[int, Formula], Formula]] = {
    "eq": equal,
    "lt": less,
    "le": at_most,
    "gt": lambda lane, own: less(own, lane),
    "ge": lambda lane, own: at_most(own, lane),
}
_BALLOT_QUESTIONS = (
    "bitfield_extract bit_count_reduce bit_count_inclusive bit_count_exclusive find_lsb find_msb"
)

COLLECTIVES: dict[str, Collective] = {
    **dict.fromkeys(_SOURCES, _exchange),
    **dict.fromkeys(("vote_any", "vote_all"), _vote),
    **dict.fromkeys(("reduce", "inclusive_scan", "exclusive_scan"), _combine),
    **dict.fromkeys(
        ("inverse_ballot", *(f"ballot_{name}" for name in _BALLOT_QUESTIONS.split())), _of_ballot
    ),
    **{f"vote_{test}": partial(_vote_equal, test) for test in ("ieq", "feq")},
    **{f"load_subgroup_{name}_mask": partial(_mask, test) for name, test in _MASKS.items()},
    **{f"dd{axis}{grain}": _derivative for axis in "xy" for grain in ("", "_fine", "_coarse")},
    "read_first_invocation": _read_first,
    "elect": _elect,
    "ballot": _ballot,
}
