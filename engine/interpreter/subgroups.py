"""Subgroup operations. Reading from an inactive invocation gives an undefined value."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TypeAlias

from nirsat.engine.interpreter.alu import Lanes, Scalar, lanewise
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.system import lane_of, split
from nirsat.engine.ir.floats import encoder
from nirsat.engine.ir.integers import mask
from nirsat.engine.support.errors import unknown

# The operands of each active invocation, by lane in rising order, and the lane whose result is wanted.
Active: TypeAlias = Mapping[int, tuple[Lanes, ...]]
Collective: TypeAlias = Callable[[Active, int], Lanes]

_IDENTITIES: dict[str, Callable[[int], int]] = {
    **dict.fromkeys(("iadd", "ior", "ixor", "umax", "fadd"), lambda bits: 0),
    **dict.fromkeys(("iand", "umin"), mask),
    "imul": lambda bits: 1,
    "imin": lambda bits: mask(bits - 1),
    "imax": lambda bits: 1 << bits - 1,
    "fmul": lambda bits: encoder(bits)(1.0),
    "fmin": lambda bits: encoder(bits)(math.inf),
    "fmax": lambda bits: encoder(bits)(-math.inf),
}

# The lane that is read, from one's own and the second operand.
EXCHANGES: dict[str, Callable[[int, int], int]] = {
    "read_invocation": lambda lane, n: n,
    "shuffle": lambda lane, n: n,
    "shuffle_xor": lambda lane, n: lane ^ n,
    "shuffle_up": lambda lane, n: lane - n,
    "shuffle_down": lambda lane, n: lane + n,
    "quad_broadcast": lambda lane, n: lane & ~3 | n & 3,
    "quad_swap_horizontal": lambda lane, n: lane ^ 1,
    "quad_swap_vertical": lambda lane, n: lane ^ 2,
    "quad_swap_diagonal": lambda lane, n: lane ^ 3,
}

# Whether another lane takes part, given one's own and the cluster size.
_SPANS: dict[str, Callable[[int, int, int], bool]] = {
    "reduce": lambda other, lane, cluster: not cluster or other // cluster == lane // cluster,
    "inclusive_scan": lambda other, lane, cluster: other <= lane,
    "exclusive_scan": lambda other, lane, cluster: other < lane,
}

# From the ballot, cut to the subgroup's size, and a lane.
_ON_BALLOTS: dict[str, Callable[[int, int], int]] = {
    "inverse_ballot": lambda ballot, lane: ballot >> lane & 1,
    "ballot_bitfield_extract": lambda ballot, lane: ballot >> lane & 1,
    "ballot_bit_count_reduce": lambda ballot, lane: ballot.bit_count(),
    "ballot_bit_count_inclusive": lambda ballot, lane: (ballot & mask(lane + 1)).bit_count(),
    "ballot_bit_count_exclusive": lambda ballot, lane: (ballot & mask(lane)).bit_count(),
    "ballot_find_lsb": lambda ballot, lane: lanewise("find_lsb", 64)(ballot),
    "ballot_find_msb": lambda ballot, lane: lanewise("ufind_msb", 64)(ballot),
}
# These are undefined for a lane past the subgroup's end, or if no bit is set.
PARTIAL = ("ballot_bitfield_extract", "ballot_find_lsb", "ballot_find_msb")


def _combining(machine: Machine, site: Site) -> Collective:
    name = str(site.indices["reduction_op"])
    if name not in _IDENTITIES:
        raise unknown("reduction_op", name, _IDENTITIES)
    return combining(site, lanewise(name, site.bits))


def combining(site: Site, combine: Scalar) -> Collective:
    """A reduction or a scan, in which `combine` stands for the `reduction_op`."""
    name, span, cluster = str(site.indices["reduction_op"]), _SPANS[site.op], site.number("cluster_size")

    def combined(active: Active, lane: int) -> Lanes:
        values = [operands[0] for other, operands in active.items() if span(other, lane, cluster)]
        if not values:
            return (_IDENTITIES[name](site.bits),) * site.components
        return tuple(reduce(combine, column) for column in zip(*values, strict=True))

    return combined


def _exchanging(machine: Machine, site: Site) -> Collective:
    source = EXCHANGES[site.op]

    def exchanged(active: Active, lane: int) -> Lanes:
        selector = active[lane][-1][0]  # a swap has no second operand, and ignores this
        other = active.get(source(lane, selector))
        return other[0] if other else tuple(machine.undefined_lane(site.bits) for _ in range(site.components))

    return exchanged


def _all_equal(machine: Machine, site: Site) -> Collective:
    equal = lanewise(site.op.removeprefix("vote_"), site.width(0)[0])

    def all_equal(active: Active, lane: int) -> Lanes:
        (first,) = active[min(active)]
        return (int(all(all(map(equal, value, first)) for (value,) in active.values())),)

    return all_equal


def _ballot(machine: Machine, site: Site) -> Collective:
    def ballot(active: Active, lane: int) -> Lanes:
        votes = sum(vote << other for other, ((vote,),) in active.items())
        return split(votes, site.bits, site.components)

    return ballot


COLLECTIVES: dict[str, Callable[[Machine, Site], Collective]] = {
    **dict.fromkeys(_SPANS, _combining),
    **dict.fromkeys(EXCHANGES, _exchanging),
    "vote_ieq": _all_equal,
    "vote_feq": _all_equal,
    "ballot": _ballot,
    "elect": lambda machine, site: lambda active, lane: (int(lane == min(active)),),
    "vote_any": lambda machine, site: lambda active, lane: max(active.values())[0],
    "vote_all": lambda machine, site: lambda active, lane: min(active.values())[0],
    "read_first_invocation": lambda machine, site: lambda active, lane: active[min(active)][0],
}


def ballot_operation(machine: Machine, site: Site) -> Callable[..., Lanes] | None:
    """These only look at a ballot, so they wait for nobody."""
    if site.op not in _ON_BALLOTS:
        return None
    function, bits = _ON_BALLOTS[site.op], site.width(0)[0]

    def run(words: Lanes, lane: Lanes | None = None) -> Lanes:
        ballot = sum(word << k * bits for k, word in enumerate(words)) & mask(machine.grid.subgroup_size)
        is_undefined = lane[0] >= machine.grid.subgroup_size if lane else site.op in PARTIAL and not ballot
        result = function(ballot, lane[0] if lane else lane_of(machine))
        return (machine.undefined_lane(site.bits, result) if is_undefined else result,)

    return run
