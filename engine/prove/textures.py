"""Texture operations. Nothing is known of a texel but that two lookups which agree in all respects give the same.

docs/textures.md states the model. interpreter/lookups.py has it again, for `check`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from nirsat.engine.ir.floats import encoder
from nirsat.engine.ir.textures import IMPLICIT, LARGEST, NON_UNIFORM, RESOURCES
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import WORD, Case, Obligation, Vector, either, name, vector_of
from nirsat.engine.prove.latitude import where_defined
from nirsat.engine.prove.lookup import Lookup, in_32_bits, same_floats
from nirsat.engine.prove.memory import Trace
from nirsat.engine.prove.others import Subgroup, is_same_for_all
from nirsat.engine.prove.rounding import are_near, differ_by_rounding
from nirsat.engine.prove.subgroups import derivative, quad_of
from nirsat.engine.smt.arithmetic import maximum, minimum
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, unknowns_in, wrap
from nirsat.engine.smt.logic import at_most, equal, every, implies, less, negated, select, some

ROUNDED = "it samples at the same place only up to float rounding"
BY_LEVEL = "it holds only for samplers with no anisotropic filter and no bias of their own"

_QUESTIONS = ("txs", "query_levels", "texture_samples")
_NO_LEAST_LEVEL = lift(encoder(32)(float("-inf")))


class Textures:
    """The lookups of one case. `subgroup` makes the lanes round the invocation, which few rules need."""

    def __init__(
        self, case: Case, subgroup: Callable[[], Subgroup], has_subgroup: Callable[[], bool]
    ) -> None:
        self.case, self._subgroup, self._has_subgroup = case, subgroup, has_subgroup
        self.caveats: dict[str, None] = {}  # what the proof took for granted
        self.doubt = ""  # why a difference might be none
        self._respects: list[
            tuple[str, Formula]
        ] = []  # in which two lookups may differ, and whether they agree
        self._left: list[Lookup] = []
        self._results: dict[Lookup, Vector] = {}
        self._levels: dict[Lookup, Formula] = {}
        self._asks_for_size = False

    def run(self, trace: Trace, call: Call) -> Vector:
        lookup = Lookup(trace, call)
        if not trace.is_left:
            self._require_bound(lookup)
        lookup.require_well_formed()
        if lookup.uses_sampler:
            trace.given(every(*(every(less(0, x), at_most(x, LARGEST)) for x in map(lookup.size, range(3)))))
        if lookup.op in IMPLICIT:
            self._require_quad(lookup)
        result = self._answer(lookup) if lookup.op in _QUESTIONS else self._texel(lookup)
        if trace.is_left:
            self._left.append(lookup)
            self._results[lookup] = result
        return result

    def remark(self, failed: Obligation, model: Model) -> str:
        """On a counterexample: the first respect in which it makes two lookups differ."""
        if all(part.detail.name != "?texel" for part in unknowns_in(failed.condition)):
            return ""
        differing = (respect for respect, agree in self._respects if not model(agree))
        return next((f": they do not agree on {respect}" for respect in differing), "")

    def _require_bound(self, ours: Lookup) -> None:
        """Only what the left side uses is known to be there."""
        require, indices = ours.trace.require, ours.call.indices
        for which in RESOURCES[: 1 + ours.uses_sampler]:
            number, flag = ours.resource(which), f"{which}_non_uniform"
            users = [x for x in self._left if which == "texture" or x.uses_sampler]
            same = [(x, every(x.path, equal(x.resource(which), number))) for x in users]
            require(f"the right side uses another {which}", some(*(is_same for _, is_same in same)))
            is_kept = some(
                *(every(is_same, implies(x.call.indices[flag], indices[flag])) for x, is_same in same)
            )
            if any(x.call.indices[flag] is not indices[flag] for x in users):
                require(f"{flag} is not kept", some(is_kept, is_same_for_all(self.case, number, ours.path)))
        fits = (
            some(equal(x.dimension, ours.dimension), every(x.has_dimension("Rect"), ours.has_dimension("2D")))
            for x in self._left
        )
        require("the right side gives the texture another sampler_dim", some(*fits))
        if ours.op in (*_QUESTIONS, "lod"):
            types = (
                name(str(ours.call.op.indices["dest_type"])),
                *(x.call.indices["dest_type"] for x in self._left if x.op == ours.op),
            )
            failure = f'the right side\'s {ours.op} needs dest_type="{ours.call.op.indices["dest_type"]}"'
            require(failure, some(*(equal(indices["dest_type"], each) for each in types)))

    def _require_quad(self, lookup: Lookup) -> None:
        def whole_quad() -> Formula:
            group = self._subgroup()
            return implies(
                lookup.takes_derivatives, every(*(group.runs(lookup.path, k) for k in quad_of(group)))
            )

        if lookup.trace.is_left:
            self.case.at_finish.append(
                lambda: self.case.assume(implies(lookup.path, whole_quad())) if self._has_subgroup() else None
            )
        elif not any(x.op in IMPLICIT and x.path is lookup.path for x in self._left):
            lookup.trace.require(
                f"the right side runs {lookup.op} where the rest of its quad may not", whole_quad()
            )

    def _answer(self, lookup: Lookup) -> Vector:
        bits = self.case.concrete(lookup.call.result[0])
        if lookup.op != "txs":
            return vector_of(
                bits, wrap(self.case.number(f"{lookup.op}()", 0, WORD >> 1, lookup.texture), bits)
            )
        self._asks_for_size |= not lookup.trace.is_left
        (level,) = lookup.integers("lod") or [FALSE]

        def lane(k: Formula) -> Formula:
            size, is_axis = lookup.size(k), less(k, lookup.any_axes - lookup.has_dimension("Cube"))
            halved = maximum(size >> wrap(level, 5), minimum(size, 1))
            return wrap(size if level is FALSE else select(is_axis, halved, size), bits)

        sizes = Vector(lift(bits), lookup.call.result[1], lane)
        if level is FALSE:
            return sizes
        levels = self.case.number("query_levels()", 0, WORD >> 1, lookup.texture)
        exists = some(equal(level, 0), every(less(0, level), less(level, minimum(levels, 32))))
        return where_defined("txs", sizes, lambda k: exists, lambda k: (lookup.texture, level, k))

    def _texel(self, ours: Lookup) -> Vector:
        shape = ours.call.result
        result = self.case.any_vector("texel", *shape, ours.number)
        related = [x for x in self._left if x.family == ours.family]
        if not (related or ours.trace.is_left or ours.op == "lod"):
            self.doubt = f"the prover does not know how {ours.op} relates to other ways of reading a texture"
        for theirs in related:
            respects = list(self._compared(theirs, ours))
            self._respects += respects
            result = either(every(*(agree for _, agree in respects)), self._results[theirs], result)
        return vector_of(32, result[0], self._computed_level(ours)) if ours.op == "lod" else result

    def _compared(self, a: Lookup, b: Lookup) -> Iterator[tuple[str, Formula]]:
        yield "the texture", equal(a.texture, b.texture)
        yield "what has happened before", equal(a.time, b.time)
        yield "the result's shape", every(*map(equal, a.call.result, b.call.result))
        for index in sorted(a.call.indices.keys() - {*RESOURCES, *NON_UNIFORM, "sampler_dim"}):
            yield index, equal(a.call.indices[index], b.call.indices[index])
        flags = (lookup.call.indices.get("offset_non_uniform", FALSE) for lookup in (a, b))
        yield "offset_non_uniform", implies(b.has("offset"), implies(*flags))
        if not a.uses_sampler:
            yield from _fetches_compared(a, b)
            return
        yield "the sampler", equal(a.resource("sampler"), b.resource("sampler"))
        if not a.shares(b, "comparator", "projector"):
            yield "the comparison value", self._alike(*(x.projected(x.floats("comparator")) for x in (a, b)))
        if not (a.shares(b, "coord", "projector", "offset") and a.dimension is b.dimension):
            yield "the layer", same_floats(a.floats("coord")[a.axes :], b.floats("coord")[b.axes :])
            if not _reads_first_level(a) and self.case.decide(negated(_same_offsets(a, b))):
                yield "the offset, which counts texels of each level that is read", FALSE
                return
            yield "the position", self._same_position(a, b)
        if a.op != "tg4":
            yield "the level", self._same_level(a, b)

    def _alike(self, ours: list[Formula], theirs: list[Formula]) -> Formula:
        if ours != theirs and len(ours) == len(theirs) and all(map(differ_by_rounding, ours, theirs)):
            self.caveats[ROUNDED] = None
            return TRUE
        return same_floats(ours, theirs)

    def _alike_in_texels(self, ours: list[Formula], theirs: list[Formula]) -> Formula:
        """For places that the two count in different ways. A counterexample must be more than rounding."""
        self.caveats[ROUNDED] = None
        pairs = zip(ours, theirs, strict=False)
        return every(*(TRUE if differ_by_rounding(x, y) else are_near(x, y) for x, y in pairs))

    def _same_position(self, a: Lookup, b: Lookup) -> Formula:
        offsets_count = _reads_first_level(a) and _same_offsets(a, b) is not TRUE
        if a.is_rectangle == b.is_rectangle and not offsets_count:
            return self._alike(a.coordinates, b.coordinates)
        ours, theirs = (_position(x) if offsets_count else x.in_texels(x.coordinates) for x in (a, b))
        return self._alike_in_texels(ours, theirs)

    def _same_level(self, a: Lookup, b: Lookup) -> Formula:
        if a.op == b.op and a.shares(b, "bias", "lod", "min_lod"):
            if a.op == "txl":
                return TRUE
            return implies(a.takes_derivatives if a.op in IMPLICIT else TRUE, self._same_derivatives(a, b))
        by_derivatives = [self._goes_by_derivatives(x) for x in (a, b)]
        if all(by_derivatives):
            same = (
                TRUE if a.shares(b, x) else same_floats(_or(a, x, d), _or(b, x, d)) for x, d in _ADJUSTMENTS
            )
            return every(self._same_derivatives(a, b), *same)
        if any(by_derivatives):
            self.caveats[BY_LEVEL] = None
            if self._asks_for_size:
                self.doubt = "the prover does not know which level a device takes for given derivatives"
        return same_floats([self._level(a)], [self._level(b)])

    def _goes_by_derivatives(self, lookup: Lookup) -> bool:
        return lookup.op == "txd" or self.case.decide(lookup.takes_derivatives)

    def _level(self, lookup: Lookup) -> Formula:
        addends = [self._computed_level(lookup)] if self._goes_by_derivatives(lookup) else []
        addends += lookup.floats("lod") + lookup.floats("bias")
        level = in_32_bits("fadd", *addends) if len(addends) > 1 else (addends or [FALSE])[0]
        return in_32_bits("fmax", level, *least) if (least := lookup.floats("min_lod")) else level

    def _computed_level(self, ours: Lookup) -> Formula:
        """Some function of the texture, the sampler and the derivatives."""
        if ours not in self._levels:
            level = unknown("?level", 0, WORD, ours.number)
            for theirs in self._left[: self._left.index(ours)] if ours in self._left else self._left:
                if theirs.op == "txd" or theirs.op in IMPLICIT:
                    resources = (equal(theirs.resource(which), ours.resource(which)) for which in RESOURCES)
                    is_same = every(*resources, self._same_derivatives(theirs, ours))
                    level = select(is_same, self._computed_level(theirs), level)
            self._levels[ours] = level
        return self._levels[ours]

    def _same_derivatives(self, a: Lookup, b: Lookup) -> Formula:
        sources = ("ddx", "ddy") if "txd" in (a.op, b.op) else ("coord", "projector")
        if a.shares(b, *sources) and a.dimension is b.dimension:
            return TRUE
        if "txd" not in (a.op, b.op):
            return self._same_across_quad(a, b)
        pairs = [(self._derivatives(a, axis), self._derivatives(b, axis)) for axis in ("ddx", "ddy")]
        if a.is_rectangle == b.is_rectangle:
            return every(*(self._alike(ours, theirs) for ours, theirs in pairs))
        return every(
            *(self._alike_in_texels(a.in_texels(ours), b.in_texels(theirs)) for ours, theirs in pairs)
        )

    def _derivatives(self, lookup: Lookup, axis: str) -> list[Formula]:
        if lookup.op == "txd":
            return lookup.floats(axis)
        return [derivative(self._subgroup(), lookup.trace, axis, 32, x) for x in lookup.coordinates]

    def _same_across_quad(self, a: Lookup, b: Lookup) -> Formula:
        """Two sets of positions have the same derivatives if what parts them is the same in all four lanes."""
        if a.is_rectangle == b.is_rectangle and ("lod" in (a.op, b.op) or _same_offsets(a, b) is TRUE):
            return self._in_quad(self._alike(a.coordinates, b.coordinates))
        is_one_texture = (
            negated(a.call.indices["texture_non_uniform"]) if a.is_rectangle != b.is_rectangle else TRUE
        )
        shifts = (ours - theirs for ours, theirs in zip(a.offsets, b.offsets, strict=False))
        group = self._subgroup()
        is_one_shift = (equal(x, group.at(x, lane)) for x in shifts for lane in quad_of(group))
        return every(self._in_quad(self._same_position(a, b)), is_one_texture, *is_one_shift)

    def _in_quad(self, claim: Formula) -> Formula:
        if claim.op == "const":
            return claim
        group = self._subgroup()
        return every(*map(partial(group.at, claim), quad_of(group)))


_ADJUSTMENTS = (("bias", FALSE), ("min_lod", _NO_LEAST_LEVEL))


def _or(lookup: Lookup, operand: str, default: Formula) -> list[Formula]:
    return lookup.floats(operand) or [default]


def _reads_first_level(lookup: Lookup) -> bool:
    return lookup.op == "tg4" or lookup.is_rectangle


def _same_offsets(a: Lookup, b: Lookup) -> Formula:
    return TRUE if a.shares(b, "offset") else every(*map(equal, a.offsets, b.offsets))


def _position(lookup: Lookup) -> list[Formula]:
    """In texels of the first level, with the offset."""
    pairs = zip(lookup.in_texels(lookup.coordinates), lookup.offsets, strict=False)
    return [in_32_bits("fadd", x, in_32_bits("i2f32", wrap(offset, 32))) for x, offset in pairs]


def _fetches_compared(a: Lookup, b: Lookup) -> Iterator[tuple[str, Formula]]:
    def texel(lookup: Lookup) -> list[Formula]:
        offsets = [*lookup.offsets, FALSE]
        return [wrap(x + offset, 32) for x, offset in zip(lookup.integers("coord"), offsets, strict=False)]

    if not a.shares(b, "coord", "offset"):
        yield "the position or the layer", every(*map(equal, texel(a), texel(b)))
    for operand, title in (("lod", "the level"), ("ms_index", "the sample")):
        if not a.shares(b, operand):
            yield title, equal(*((x.integers(operand) or [FALSE])[0] for x in (a, b)))
