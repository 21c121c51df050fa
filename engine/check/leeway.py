"""Follows through a run of A which values the source's float controls leave open, and by how much."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from typing import Any

from nirsat.engine.check.drift import COMPARISONS, Drift, Unbounded, float_result, other_result, pattern_at
from nirsat.engine.interpreter.alu import HORIZONTAL, Lanes, Scalar, lanewise
from nirsat.engine.interpreter.dependence import Dependence, Source, Sources, marked, sources_of
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.subgroups import EXCHANGES, Active, Collective, combining
from nirsat.engine.interpreter.tracing import PLAIN_STORES
from nirsat.engine.ir.freedoms import NO_INF, freedoms
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import OPEN_UNLESS, OpTable
from nirsat.engine.ir.program import Block, Program

UNBOUNDED = Source("a float that may be anything")
_ANYTHING = frozenset([UNBOUNDED])

# If these give the same with some low bits all clear and all set, those bits do not matter.
_BIT_TESTS = ("iand", "ior", "ushr", "ishr", "ishl", "ilt", "ige", "ult", "uge")


def drifts_among(sources: Sources) -> list[Drift]:
    return [source.detail for source in sources if isinstance(source.detail, Drift)]


def _others(value: object) -> Sources:
    """What it depends on beside its drift, which a result does not inherit."""
    return frozenset(source for source in sources_of(value) if source.detail is None)


def _moves(value: object) -> bool:
    return any(drift.moves for drift in drifts_among(sources_of(value)))


def _drift_of(lane: int, bits: int | None = None) -> Drift:
    """Packed floats share their notes, so the one that fits is picked. Raises Unbounded."""
    fitting = [x for x in drifts_among(sources_of(lane)) if x.pattern == lane and bits in (None, x.bits)]
    if fitting:
        return max(fitting, key=lambda x: (x.high - x.low, x.is_loose))
    if bits is None or _moves(lane):
        raise Unbounded
    return Drift.fixed(int(lane), bits)


def _each_lane(value: Any, change: Callable[[int], int]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_each_lane(part, change) for part in value)
    return change(value) if sources_of(value) else value


def _blurred(lane: int) -> int:
    return marked(int(lane), _others(lane) | _ANYTHING if _moves(lane) else _others(lane))  # type: ignore[no-any-return]


class Leeway(Dependence):
    """A float carries its `Drift` as a source, through memory too. What has no bound depends on `UNBOUNDED`.

    No bound passes through a texture, an image or an atomic. So their operands become what B gave to such
    an instruction, where A may have computed that too. `offers` finds those for a drift.
    """

    def __init__(self, program: Program, ops: OpTable) -> None:
        super().__init__()
        self.program, self.ops = program, ops
        self.offers: Callable[[Drift], Sequence[int]] = lambda drift: ()

    def reset(self) -> None:
        super().reset()
        self.has_yielded = False  # an operand has become B's
        self.may_stray = False  # the path or an address depends on `UNBOUNDED`

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        is_packing = site.op != site.instr.op and site.instr.op.startswith(("pack_", "unpack_"))
        if site.op in ("bcsel", OPEN_UNLESS) or is_packing:
            return super().arithmetic(site, function)
        if not self.ops[site.op].float_sources:
            return self._on_bits(site, function)
        floats, gives_float = len(self.ops[site.op].float_sources), self.ops[site.op].gives_float
        bits, free = site.width(0)[0], freedoms(site.instr, self.program)
        if site.op in COMPARISONS and site.op != site.instr.op:  # a formula tests for its special cases
            free -= {NO_INF}

        def traced(*lanes: int) -> int:
            result, sources = int(function(*lanes)), _others(lanes)

            def compute(*patterns: int) -> int:
                return function(*patterns, *lanes[floats:])

            try:
                if UNBOUNDED in sources or _moves(lanes[floats:]):
                    raise Unbounded
                operands = [_drift_of(lane, bits) for lane in lanes[:floats]]
                if gives_float:
                    drift = float_result(site.op, free, operands, compute, site.bits)
                    sources |= {Source("drift", None, drift)}
                else:
                    other_result(site.op, free, operands, compute)
            except Unbounded:
                sources |= _ANYTHING
            return marked(result, sources)  # type: ignore[no-any-return]

        return traced

    def _on_bits(self, site: Site, function: Scalar) -> Scalar:
        """An integer operation, which may look at a float's bits."""
        plain = super().arithmetic(site, function)

        def traced(*lanes: int) -> int:
            if not sources_of(lanes):
                return function(*lanes)
            if site.op in _BIT_TESTS and _moves(lanes[0]) and not _moves(lanes[1]):
                with suppress(Unbounded):
                    low, high = (function(x, lanes[1]) for x in _extremes(_drift_of(lanes[0])))
                    if low == high:
                        return marked(int(low), _others(lanes))  # type: ignore[no-any-return]
            return plain(*_each_lane(lanes, _blurred))

        return traced

    def _lanewise(self, site: Site, op: str) -> Scalar:
        """For a step of an operation that takes whole vectors."""
        bits = site.width(0)[0]
        return self.arithmetic(replace(site, op=op, bits=bits), lanewise(op, bits))

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        if site.op in HORIZONTAL:
            return self._across(site, function)
        plain, payload = super().around(site, function), PLAIN_STORES.get(site.op)

        def traced(*arguments: Any) -> Any:
            kept = payload if len(arguments) > 1 else None
            return plain(*(x if k == kept else _each_lane(x, self._settled) for k, x in enumerate(arguments)))

        return traced

    def _across(self, site: Site, function: Callable[..., Lanes]) -> Callable[..., Lanes]:
        step = cache(lambda op: self._lanewise(site, op))

        def dot(a: Lanes, b: Lanes) -> Lanes:
            return (reduce(step("fadd"), [*map(step("fmul"), a, b), *b[len(a) :]]),)

        def equality(a: Lanes, b: Lanes) -> Lanes:
            return marked(function(a, b), sources_of(list(map(step("feq"), a, b))))  # type: ignore[no-any-return]

        def other(*vectors: Lanes) -> Lanes:
            result = function(*vectors)
            with suppress(Unbounded):
                if site.op.startswith("pack_") and all(function(*x) == result for x in _ends(vectors)):
                    return marked(result, _others(vectors))  # type: ignore[no-any-return]
            return marked(result, sources_of(_each_lane(vectors, _blurred)))  # type: ignore[no-any-return]

        if site.op.startswith(("fdot", "fdph")):
            return dot
        return equality if site.op.startswith(("ball_f", "bany_f")) else other

    def _settled(self, lane: int) -> int:
        sources, offers = _others(lane), list[int]()
        try:
            offers += self.offers(_drift_of(lane)) if _moves(lane) else ()
        except Unbounded:
            sources |= _ANYTHING
        if offers[1:]:
            sources |= _ANYTHING
        chosen = offers[0] if len(offers) == 1 else int(lane)
        self.has_yielded |= chosen != lane
        self.may_stray |= UNBOUNDED in sources
        return marked(chosen, sources)  # type: ignore[no-any-return]

    def collective(self, site: Site, function: Collective) -> Collective:
        plain, op = super().collective(site, function), str(site.indices.get("reduction_op"))
        if op.startswith("f"):
            function = combining(site, self._lanewise(site, op))
        elif site.op not in EXCHANGES and site.op != "read_first_invocation":
            return lambda active, lane: plain({k: _each_lane(x, _blurred) for k, x in active.items()}, lane)

        def traced(active: Active, lane: int) -> Lanes:
            """Each lane of the result already has its own notes."""
            selectors = sources_of(_each_lane(active[lane][1:], _blurred))
            return marked(function(active, lane), selectors | self.of_company())  # type: ignore[no-any-return]

        return traced

    def branch(self, site: Site | Block) -> Callable[[int], int]:
        plain = super().branch(site)

        def traced(condition: int) -> int:
            self.may_stray |= UNBOUNDED in sources_of(condition)
            return plain(condition)

        return traced


def _extremes(drift: Drift) -> tuple[int, int]:
    """Its pattern with every bit that may change clear, and set. Raises Unbounded."""
    low, high = (pattern_at(position, drift.bits) for position in (drift.low, drift.high))
    if drift.low < 0 <= drift.high:
        if any(drift.ends):
            raise Unbounded
        return low, high
    changing = mask((low ^ high).bit_length())
    return low & ~changing, low | changing


def _ends(vectors: Sequence[Lanes]) -> list[list[Lanes]]:
    """Vectors of 32-bit floats, with all lanes at their lowest and at their highest. Raises Unbounded."""
    drifts = [[_drift_of(lane, 32) for lane in vector] for vector in vectors]
    return [
        [tuple(pattern_at(x.high if is_high else x.low, 32) for x in vector) for vector in drifts]
        for is_high in (False, True)
    ]
