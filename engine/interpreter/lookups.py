"""What a texture instruction asks for, whichever way it is written."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TypeAlias

from nirsat.engine.interpreter.alu import Lanes, lanewise
from nirsat.engine.interpreter.effects import Origin
from nirsat.engine.interpreter.invented import Invented, call_of, digest
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.samples import Coordinate, coordinate
from nirsat.engine.interpreter.texels import has_float_texels
from nirsat.engine.ir.floats import decoder, encoder, rounded
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Index, Instr, Kind
from nirsat.engine.ir.textures import (
    FILTERING,
    LARGEST,
    NON_UNIFORM,
    RESOURCES,
    axes_of,
    hidden_from_rules,
    needed_operands,
)

Operands: TypeAlias = Mapping[str, Lanes]  # by name, with the numbers `texture` and `sampler`

QUESTIONS = ("txs", "lod")  # a lowering may ask these, and the answers are as free as the texels

_UNDERSTOOD = {"coord", "projector", "offset", "bias", "lod", "min_lod"}
_TAME = 2.0**-100, 2.0**100  # a projector whose reciprocal is an ordinary float
# Saved cases find their invented values by a digest, in which the options have this spelling.
_IN_DIGEST = {"gather_component": "{} (gather_component)", "offsets": "{} (offsets)", "sparse": "sparse"}
# Neither how the resources are named nor whether they are uniform may change an invented result.
_SILENT = "dest_type", *RESOURCES, *NON_UNIFORM


def form_of(instr: Instr) -> Hashable:
    """Of two lookups of one form, it is known whether they are the same. Another form may be a way to write one."""
    others = frozenset(name for name in instr.names if not name.startswith(RESOURCES)) - _UNDERSTOOD
    if instr.op in QUESTIONS and not others:
        return instr.op
    if instr.op == "tg4":
        others |= {"lod", "bias", "min_lod", "offsets"}.intersection([*instr.names, *instr.indices])
    dimension = instr.indices.get("sampler_dim")
    op = "txl" if instr.op in FILTERING and instr.op != "txd" else instr.op
    return op, "2D" if dimension == "Rect" else dimension, others


def _call_of(op: str, indices: Mapping[str, Index], given: Operands, seed: int | None) -> bytes:
    options = (_IN_DIGEST.get(k, "{}").format(v) for k, v in indices.items() if k not in _SILENT)
    telling = [part for option in options for part in option.split(", ")]
    spelt = {"dest_type": indices["dest_type"], "sources": "", "options": str(telling)}
    return call_of(op, spelt, tuple((*name.encode(), *lanes) for name, lanes in sorted(given.items())), seed)


def _is_understood(instr: Instr, op: Op | None) -> bool:
    if op is None or op.kind is not Kind.TEX or not op.place.source.shipped:
        return False
    is_whole = set(needed_operands(op)) <= set(instr.names) and instr.indices.keys() <= op.indices.keys()
    return is_whole and not hidden_from_rules(instr, op)


class Lookup:
    """One instruction on a texture that is not bound, to be called with its operands."""

    def __init__(self, machine: Machine, site: Site, op: Op | None, has_derivatives: bool) -> None:
        self.machine, self.site, self.has_derivatives = machine, site, has_derivatives
        self.is_understood = _is_understood(site.instr, op)
        self.widths = {name: site.width(k)[0] for k, name in enumerate(site.instr.names)}
        dimension = str(site.indices.get("sampler_dim"))
        self.axes, self.is_rectangle = axes_of(dimension), dimension == "Rect"
        self.dimension = "2D" if self.is_rectangle else dimension
        options = (
            site.indices.get(name) or 0 for name in ("dest_type", "gather_component", "offsets", "sparse")
        )
        self.kind = "txl" if site.op in FILTERING else site.op, self.dimension, site.bits, *options
        self._texels = self._invented(site.bits, site.components, has_float_texels(site.indices))
        self._sizes, self._levels = self._invented(32, 4, False), self._invented(32, 1, True)

    def _invented(self, bits: int, count: int, is_float: bool) -> Invented:
        site = replace(self.site, bits=bits, components=count)
        return Invented(self.machine, site, is_float, Origin.TEXTURE, form_of(site.instr))

    def __call__(self, given: Operands) -> Lanes:
        site, first_call = self.site, self.machine.samples.first_call
        call = _call_of(site.op, site.indices, given, self.machine.seed)
        if not self.is_understood:
            return self._texels.result(call)
        if site.op == "txs":
            return self._size_of_level(given)
        if site.op not in (*FILTERING, "tg4", "lod"):
            return self._texels.result(first_call(call, self._fetched(given), ()))
        position = self._position(given)
        exact = self.kind, given["texture"], given["sampler"], self._layer_and_offset(given)
        if site.op == "lod":
            clamped, *_ = self._texels.result(first_call(call, exact, position))
            return (clamped, encoder(site.bits)(self._computed_level(given, position)))[: site.components]
        level = "" if site.op == "tg4" else repr(self._level(given, position) + 0.0)
        compared = tuple(map(coordinate, self._projected(given, "comparator")))
        return self._texels.result(first_call(call, (exact, level, len(compared)), position + compared))

    def _floats(self, given: Operands, name: str) -> list[float]:
        return [*map(decoder(self.widths[name]), given[name])] if name in given else []

    def _integers(self, given: Operands, name: str) -> list[int]:
        return [signed(lane, self.widths[name]) for lane in given.get(name, ())]

    def _offsets(self, given: Operands) -> list[int]:
        """With a 0 for the layer."""
        return (self._integers(given, "offset") + [0] * 4)[: self.axes + 1]

    def _size(self, given: Operands) -> Lanes:
        """Of the first level, and never negative. A program that divides by it needs one that a texture can have."""
        asked = {"texture": given["texture"], "sampler": (0,), "lod": (0,)}
        indices = {"dest_type": "int32", "sampler_dim": self.dimension}
        sizes = self._sizes.result(_call_of("txs", indices, asked, self.machine.seed))
        if self.machine.samples.rounds:
            return tuple(1 + (size - 1) % LARGEST for size in sizes)
        return tuple(size & mask(31) for size in sizes)

    def _size_of_level(self, given: Operands) -> Lanes:
        level, axes = sum(self._integers(given, "lod")) & 31, self.axes - (self.dimension == "Cube")
        sizes = (max(x >> level, min(x, 1)) if k < axes else x for k, x in enumerate(self._size(given)))
        return (*(size & mask(self.site.bits) for size in sizes), *[0] * 12)[: self.site.components]

    def _fetched(self, given: Operands) -> Hashable:
        pairs = zip(self._integers(given, "coord"), self._offsets(given), strict=False)
        others = (sum(self._integers(given, name)) for name in ("lod", "ms_index"))
        return self.kind, given["texture"], *(x + offset & mask(32) for x, offset in pairs), *others

    def _projected(self, given: Operands, name: str) -> list[float]:
        numbers = self._floats(given, name)
        if "projector" not in given:
            return numbers
        (divisor,), encode = self._floats(given, "projector"), encoder(32)
        if self.machine.samples.rounds and not _TAME[0] < abs(divisor) < _TAME[1]:
            raise Undefined(f"a projector of {divisor:g} leaves the position to the device")
        return [decoder(32)(lanewise("fdiv", 32)(encode(number), encode(divisor))) for number in numbers]

    def _counts_texels(self) -> bool:
        """Whether its position is compared with one that is counted in another way."""
        return self.machine.samples.rounds and (self.is_rectangle or self.site.op == "tg4")

    def _layer_and_offset(self, given: Operands) -> Hashable:
        rest = (
            (False, *[0] * (self.axes + 1))
            if self._counts_texels()
            else (self.is_rectangle, *self._offsets(given))
        )
        return *(repr(layer + 0.0) for layer in self._floats(given, "coord")[self.axes :]), *rest

    def _scales(self, given: Operands) -> Lanes:
        """What takes a coordinate to the range from 0 to 1."""
        return self._size(given) if self.is_rectangle and self._counts_texels() else (1,) * self.axes

    def _position(self, given: Operands) -> tuple[Coordinate, ...]:
        numbers = self._projected(given, "coord")[: self.axes]
        if not self._counts_texels():
            return tuple(map(coordinate, numbers))
        terms = zip(numbers, self._scales(given), self._offsets(given), self._size(given), strict=False)
        return tuple(coordinate(x / scale, offset / size) for x, scale, offset, size in terms)

    def _level(self, given: Operands, position: tuple[Coordinate, ...]) -> float:
        is_computed = self.site.op == "txd" or (self.site.op != "txl" and self.has_derivatives)
        level = self._computed_level(given, position) if is_computed else 0.0
        level = rounded(level + sum(self._floats(given, "lod") + self._floats(given, "bias")), 32)
        for least in self._floats(given, "min_lod"):
            level = least if math.isnan(level) or least > level else level
        return level

    def _computed_level(self, given: Operands, position: tuple[Coordinate, ...]) -> float:
        """A run has no quads, so the position stands for its own derivatives."""
        is_implicit = self.site.op != "txd" or self._has_own_derivatives(given)
        if not is_implicit:
            slopes = (
                zip(self._floats(given, name), self._scales(given), strict=False) for name in ("ddx", "ddy")
            )
            position = tuple(coordinate(x / scale) for slope in slopes for x, scale in slope)
        exact = "level", is_implicit, given["texture"], given["sampler"]
        call = self.machine.samples.first_call(
            digest(exact, position, self.machine.seed or 0), exact, position
        )
        (level,) = map(decoder(32), self._levels.result(call))
        return level if abs(level) < LARGEST else 0.5

    def _has_own_derivatives(self, given: Operands) -> bool:
        return "projector" not in given and all(
            (name, x, slope) in self.machine.samples.derivatives
            for name in ("ddx", "ddy")
            for x, slope in zip(given["coord"], given[name], strict=False)
        )
