"""Errors that are the input's fault, and the places they point at."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

_EXCERPT = 240  # characters; a generated file may be all one line
_MOST_CHOICES = 16


@dataclass(frozen=True, slots=True)
class Source:
    """A file as it was read. A binary has no text, and its "lines" are word positions."""

    name: str
    text: str | None = None
    shipped: bool = False  # a rule file that comes with nirsat
    origins: tuple[tuple[int, str], ...] = ()  # of a binary: its source line from each position on

    def at(self, line: int, column: int = 0) -> Place:
        return Place(self, line, column)


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a source, counted from 1. Zero means that it is not known."""

    source: Source
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        if not self.line:
            return self.source.name
        if self.source.text is None:
            origin = next((text for start, text in reversed(self.source.origins) if start <= self.line), "")
            return f"{self.source.name}: word {self.line}" + (f" ({origin})" if origin else "")
        return f"{self.source.name}:{self.line}:{self.shown_column()}"

    def excerpt(self) -> str:
        """The line with a caret under the column, or nothing if there is no line to show."""
        text = self._text()
        if not text.strip():
            return ""
        column = self.shown_column() - 1
        start = max(min(column - _EXCERPT // 2, len(text) - _EXCERPT), 0)
        before, after = "..." * (start > 0), "..." * (start + _EXCERPT < len(text))
        shown = (c if c.isprintable() or c == "\t" else "?" for c in text[start : start + _EXCERPT])
        text = before + "".join(shown) + after
        indent = "".join(c if c == "\t" else " " for c in text[: len(before) + column - start])
        return f"    {text}\n    {indent}^"

    def _text(self) -> str:
        lines = (self.source.text or "").split("\n")
        return lines[self.line - 1].rstrip() if 0 < self.line <= len(lines) else ""

    def shown_column(self) -> int:
        text = self._text()
        return self.column or len(text) - len(text.lstrip()) + 1


class NirsatError(Exception):
    """Bad input, or a program that cannot be lowered. The command line exits with 2."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        if self.place is None:
            return self.message
        return f"{self.place}: {self.message}\n{self.place.excerpt()}".rstrip()


class WrongRule(NirsatError):
    """A rule that was refuted would take part in a lowering. The command line exits with 1."""


def unknown(kind: str, name: str, known: Iterable[str], place: Place | None = None) -> NirsatError:
    """The error for a misspelt name, with the nearest known one, or else with all if they are few."""
    choices, hint = sorted(set(known)), ""
    if nearest := difflib.get_close_matches(name, choices, n=1):
        hint = f"; did you mean '{nearest[0]}'?"
    elif 0 < len(choices) <= _MOST_CHOICES:
        hint = f"; known here: {', '.join(choices)}"
    return NirsatError(f"unknown {kind} '{name}'{hint}", place)


def missing_extra(feature: str, extra: str) -> NirsatError:
    return NirsatError(
        f"{feature} needs the extra '{extra}': in nirsat's folder, run pip install '.[{extra}]'"
    )
