"""A sampler's state, and the number that stands for it where a kernel passes one around."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from nirsat.engine.support.errors import NirsatError

ADDRESSING = ("none", "clamp_to_edge", "clamp", "repeat", "repeat_mirrored")
FILTERS = ("nearest", "linear")

_FIRST_NUMBER = 1 << 24  # above every binding


class Sampler(NamedTuple):
    addressing: str = "none"
    normalized: bool = False
    filter: str = "nearest"

    @staticmethod
    def inline(state: tuple[str, bool, str]) -> Sampler:
        if state not in _ALL:
            raise NirsatError(f"no sampler has the addressing '{state[0]}' and the filter '{state[2]}'")
        return Sampler(*state)

    @staticmethod
    def from_number(number: int) -> Sampler | None:
        """None for a binding, which does not itself say the state."""
        return _ALL[(number - _FIRST_NUMBER) % len(_ALL)] if number >= _FIRST_NUMBER else None

    @property
    def number(self) -> int:
        return _FIRST_NUMBER + _ALL.index(self)


_ALL = [Sampler(*state) for state in product(ADDRESSING, (False, True), FILTERS)]
