"""A sampler's state, and the number that stands for it where a kernel passes one around."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

from nirsat.engine.interpreter import floats
from nirsat.engine.support.errors import NirsatError

ADDRESSING = ("none", "clamp_to_edge", "clamp", "repeat", "repeat_mirrored")
FILTERS = ("nearest", "linear")

_FIRST_NUMBER = 1 << 24  # above every binding
_FARTHEST = 2.0**31


class Tap(NamedTuple):
    """A texel along one axis, and its share of the result."""

    texel: int
    weight: float = 1.0


class Sampler(NamedTuple):
    addressing: str = "none"
    normalized: bool = False
    filter: str = "nearest"

    @staticmethod
    def parse(state: str) -> Sampler:
        """From an inline sampler's text: `clamp_to_edge, false, nearest`."""
        addressing, normalized, filter_, *_ = [word.strip() for word in state.split(",")] + ["", ""]
        sampler = Sampler(addressing, normalized == "true", filter_)
        if sampler not in _ALL:
            raise NirsatError(f"the sampler state '{state}' is not known")
        return sampler

    @staticmethod
    def from_number(number: int) -> Sampler | None:
        """None for a binding, which does not itself say the state."""
        return _ALL[(number - _FIRST_NUMBER) % len(_ALL)] if number >= _FIRST_NUMBER else None

    @property
    def number(self) -> int:
        return _FIRST_NUMBER + _ALL.index(self)

    def taps(self, u: float, size: int) -> list[Tap]:
        """For a coordinate along an axis of `size` texels, as OpenCL specifies."""
        u = floats.clamp(u, -_FARTHEST, _FARTHEST)
        if self.addressing == "repeat":
            u -= math.floor(u)
        elif self.addressing == "repeat_mirrored":
            u = abs(u - 2 * round(u / 2))
        if self.normalized:
            u = floats.rounded(u * size, 32)
        taps = [Tap(math.floor(u))]
        if self.filter == "linear":
            first = math.floor(u - 0.5)
            fraction = u - 0.5 - first
            taps = [Tap(first, 1 - fraction), Tap(first + 1, fraction)]
        if self.addressing == "repeat":
            return [Tap(texel % size, weight) for texel, weight in taps]
        if self.addressing == "clamp":  # the border is what an image reads as outside its extent
            return taps
        return [Tap(max(0, min(size - 1, texel)), weight) for texel, weight in taps]


_ALL = [Sampler(*state) for state in product(ADDRESSING, (False, True), FILTERS)]
