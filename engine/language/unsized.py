"""Conversions that name no width, as in `b2f(a)`. Each stands for every one of its family that fits its place."""

from __future__ import annotations

from nirsat.engine.ir.ops import widths_of
from nirsat.engine.language.state import State
from nirsat.engine.support.errors import Place

UNSIZED = {
    **dict.fromkeys(("b2i", "f2i", "f2u", "i2i", "u2u"), widths_of("I")),
    **dict.fromkeys(("b2f", "f2f", "i2f", "u2f"), widths_of("F")),
}


def members(name: str) -> list[str]:
    """The operations that a name may stand for."""
    return [f"{name}{bits}" for bits in UNSIZED[name]] if name in UNSIZED else [name]


def sized(name: str, state: State, place: Place) -> str:
    """Asks for the width. An answer that does not fit the conversion's place clashes later."""
    return f"{name}{state.concrete(state.width(UNSIZED[name]), place)}"
