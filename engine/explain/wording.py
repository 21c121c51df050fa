"""Numbers and places, as reports write them."""

from __future__ import annotations

from nirsat.engine.ir.flags import ACCESS, flag_names, short_mode_names
from nirsat.engine.ir.program import Index
from nirsat.engine.support.errors import Place

_LARGEST_DECIMAL = 0x10000
_LARGEST_NEGATIVE = 0x1000


def line_of(place: Place) -> str:
    return f"{place.source.name}:{place.line}"


def number_text(value: Index, meaning: str = "") -> str:
    """`meaning` is the name of the index or attribute that has this value."""
    if isinstance(value, str):
        return f'"{value}"'
    if value and meaning.endswith(("modes", "memory", "memories", "may_reach", "points_to")):
        return short_mode_names(value)
    if value and meaning.endswith("access"):
        return flag_names(value, ACCESS).replace("-", "_")
    return str(value) if abs(value) <= _LARGEST_DECIMAL else hex(value)


def constant_text(value: int, bits: int) -> str:
    """A pattern just below 2^bits reads better as a negative number."""
    if bits == 1:
        return "true" if value else "false"
    below = (1 << bits) - value
    return str(-below) if below <= min(_LARGEST_NEGATIVE, value // 256) else number_text(value)
