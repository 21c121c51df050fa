"""One use of a texture operation: what it names, and where it looks.

An operand that `...` carries may be absent, and has any shape. Asking for its lanes splits the case.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import starmap

from nirsat.engine.egraph.schema import decode, encode
from nirsat.engine.ir.ops import COUNTS, Op
from nirsat.engine.ir.textures import (
    DIMENSIONS,
    FILTERING,
    IMPLICIT,
    QUAD_STAGES,
    axes_of,
    needed_operands,
    uses_sampler,
)
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import WORD, Case, Vector, name
from nirsat.engine.prove.memory import Trace
from nirsat.engine.smt import alu
from nirsat.engine.smt.arithmetic import signed
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, total, unknown, wrap
from nirsat.engine.smt.logic import differs, equal, every, implies, less, negated, one_of, select, some

SIZE = "the texture's size along axis {1}"
_SAMPLED = ("1D", "2D", "3D", "Cube", "Rect", "External")  # the dimensions that a sampler can filter
_LAYERED = ("1D", "2D", "Cube", "2D-MSAA", "Subpass", "Subpass-MSAA")


def is_modelled(op: Op) -> bool:
    """Of a user's texture operation, nothing is known."""
    return bool(op.optional) and op.place.source.shipped


def carried_operand(label: str, bits: Formula, count: Formula) -> Vector:
    """Unlike `Case.any_vector`, this leaves its shape open in a counterexample that never looks at it."""
    return Vector(bits, count, lambda lane: unknown(f"?value {label}", 0, (1 << bits.high) - 1, lane))


def in_32_bits(op: str, *operands: Formula) -> Formula:
    return alu.lane(op, 32, 32, *operands)


def derivatives_exist(case: Case) -> Formula:
    exist, stage = attribute(case, "shader.derivatives"), attribute(case, "shader.stage")
    case.assume(
        implies(equal(stage, name("FRAGMENT")), exist),
        implies(exist, one_of(stage, map(encode, QUAD_STAGES))),
    )
    return exist


class Lookup:
    def __init__(self, trace: Trace, call: Call) -> None:
        self.trace, self.case, self.call, self.op = trace, trace.case, call, call.op.name
        self.number = 2 * trace.next_turn() + trace.is_left
        self.path, self.time = trace.path, trace.time
        self.operands = {key: call.value(key) for key in call.operands if call.value(key).bits is not TRUE}
        self.dimension = call.indices["sampler_dim"]
        self.family = "txl" if self.op in FILTERING else self.op  # nothing is known across families
        self.uses_sampler = uses_sampler(call.op)

    def has(self, operand: str) -> Formula:
        return differs(self.operands[operand].bits, 1) if operand in self.operands else FALSE

    def has_dimension(self, *dimensions: str) -> Formula:
        return one_of(self.dimension, map(encode, dimensions))

    def shares(self, other: Lookup, *operands: str) -> bool:
        """Whether these are plainly the same in both, which takes no case for each of their shapes."""
        return all(self.operands.get(operand) is other.operands.get(operand) for operand in operands)

    def _present(self, operand: str) -> Iterator[tuple[int, Formula]]:
        vector = self.operands.get(operand)
        if vector and (bits := self.case.concrete(vector.bits)) > 1:
            if self.trace.is_left and vector not in self.case.shown.values():
                self.case.shown[operand] = vector
            yield from ((bits, lane) for lane in self.case.all_lanes(vector.as_numbers))

    def integers(self, operand: str) -> list[Formula]:
        """Its lanes with their signs, or none."""
        return [signed(lane, bits) for bits, lane in self._present(operand)]

    def floats(self, operand: str) -> list[Formula]:
        """Its lanes at 32 bits, or none."""
        return [
            lane if bits == 32 else alu.lane("f2f32", bits, 32, lane) for bits, lane in self._present(operand)
        ]

    def resource(self, which: str) -> Formula:
        """The number of the texture or of the sampler. Handles have numbers of their own, above the indices."""
        number = self.call.indices[which]
        if deref := self.operands.get(f"{which}_deref"):
            number = select(self.has(f"{which}_deref"), deref[0], number)
        past = self.operands.get(f"{which}_offset")
        offset = select(self.has(f"{which}_offset"), past[0], 0) if past else FALSE
        number = wrap(number + offset, 32)
        if handle := self.operands.get(f"{which}_handle"):
            lanes = (select(less(k, handle.count), handle[k], 0) for k in range(COUNTS[-1]))
            by_handle = WORD + 1 + self.case.number("?handle", 0, WORD, offset, *lanes)
            number = select(self.has(f"{which}_handle"), by_handle, number)
        return number

    @cached_property
    def texture(self) -> Formula:
        return self.resource("texture")

    def size(self, axis: Formula | int) -> Formula:
        """Of the first level. It is 0 where nothing is bound."""
        return self.case.number(SIZE, 0, WORD >> 1, self.texture, axis)

    @cached_property
    def any_axes(self) -> Formula:
        """As `axes`, for every dimension at once."""
        return total(equal(self.dimension, name(each)) * axes_of(each) for each in DIMENSIONS)

    @property
    def axes(self) -> int:
        return axes_of(str(decode(self.case.concrete(self.dimension))))

    @property
    def is_rectangle(self) -> bool:
        return self.case.concrete(self.dimension) == encode("Rect")

    @property
    def takes_derivatives(self) -> Formula:
        return derivatives_exist(self.case) if self.op in IMPLICIT else FALSE

    def projected(self, lanes: list[Formula]) -> list[Formula]:
        divisor = self.floats("projector") if lanes else []
        return [in_32_bits("fdiv", lane, divisor[0]) for lane in lanes] if divisor else lanes

    @cached_property
    def coordinates(self) -> list[Formula]:
        """Of one that uses a sampler: after projection, and less the layer."""
        axes = self.axes
        return self.projected(self.floats("coord")[:axes])

    @cached_property
    def offsets(self) -> list[Formula]:
        return self.integers("offset") or [FALSE] * self.axes

    def in_texels(self, lanes: list[Formula]) -> list[Formula]:
        """Coordinates or their derivatives, counted in texels of the first level."""
        if self.is_rectangle:
            return lanes
        return [in_32_bits("fmul", x, in_32_bits("u2f32", self.size(k))) for k, x in enumerate(lanes)]

    def require_well_formed(self) -> None:
        for fault, holds in self._conditions():
            self.trace.require(f"the right side's {self.op} {fault}", holds)

    def _conditions(self) -> Iterator[tuple[str, Formula]]:
        axes = self.any_axes
        is_array = self.case.number("?is an array", 0, 1, self.texture)
        yield "takes its texture for an array", implies(is_array, self.has_dimension(*_LAYERED))
        for operand in needed_operands(self.call.op):
            yield f"needs the operand {operand}", self.has(operand)
        if coord := self.operands.get("coord"):
            wanted = axes if self.op == "lod" else axes + is_array
            yield "has a coord whose components do not fit the texture", equal(coord.count, wanted)
        for operand in sorted({"offset", "ddx", "ddy"} & self.operands.keys()):
            fits = implies(self.has(operand), equal(self.operands[operand].count, axes))
            yield f"needs one component of {operand} for each axis", fits
        yield "has an offset on a cube", negated(every(self.has("offset"), self.has_dimension("Cube")))
        if self.uses_sampler:
            yield "cannot sample a texture of this dimension", self.has_dimension(*_SAMPLED)
        if self.op == "txs":
            count = axes - self.has_dimension("Cube") + is_array
            yield (
                "must give one component for each axis, and one for an array's layers",
                equal(self.call.result[1], count),
            )


def same_floats(ours: list[Formula], theirs: list[Formula]) -> Formula:
    """As numbers: the two zeros are alike, and so are all NaNs."""

    def same(a: Formula, b: Formula) -> Formula:
        return TRUE if a is b else some(alu.lane("feq", 32, 1, a, b), alu.same_float(32, a, b))

    return every(*starmap(same, zip(ours, theirs, strict=True))) if len(ours) == len(theirs) else lift(False)
