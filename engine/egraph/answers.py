"""Answers a rule's questions with what occurs in one function."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from nirsat.engine.egraph.contents import Contents
from nirsat.engine.ir import types
from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.flags import TEMP
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.program import Index, Program
from nirsat.engine.language.choices import GENERIC_SETS, is_generic
from nirsat.engine.language.library import Library
from nirsat.engine.language.terms import Query, Static, Sym
from nirsat.engine.language.vocabulary import MAX_UNROLLED, OPTIONS

_ALWAYS_UNROLLED = 16
_MEMORY_SETS = [modes for modes in GENERIC_SETS if modes & TEMP in (0, TEMP)]  # what narrowing can leave


class InProgram:
    """A `Chooser` that offers only what occurs in one function."""

    def __init__(self, contents: Contents, library: Library) -> None:
        self.program, self.library = contents.program, library
        self._options: dict[Hashable, Index] = {}
        vectors = [type_ for type_ in contents.types if isinstance(type_, types.Vector)]
        self.counts = {
            1,
            *(count for _, _, count, _ in contents.forms),
            *(type_.components for type_ in vectors),
        }
        modes = {modes for op, _, _, modes in contents.forms if op == "addr" and modes is not None}
        for wide in [m for m in modes if is_generic(m)]:
            modes.update(wide & memories for memories in _MEMORY_SETS if wide & memories)
        self.answers: dict[str, Iterable[int | str]] = {
            "deref.modes": sorted(modes),
            "type.length": sorted(_lengths(contents)),
            "type.components": sorted({0, *(type_.components for type_ in vectors)}),
            "type.bits": sorted({0, *(type_.bits for type_ in vectors)}),
        }

    def __call__(self, subject: Static, choices: tuple[int, ...] | None) -> Iterable[int | str] | None:
        if not isinstance(subject, Query):
            is_count = isinstance(subject, Sym) and subject.name.startswith("count.")
            return [count for count in choices if count in self.counts] if choices and is_count else choices
        if subject.name in OPTIONS:
            key = subject.name, subject.args  # quicker to hash than the query
            if key not in self._options:
                self._options[key] = option(subject, self.program, self.library)
            return [self._options[key]]
        return choices or self.answers.get(subject.name)


def option(query: Query, program: Program, library: Library) -> Index:
    """One of `OPTIONS`, whose argument is known."""
    match query:
        case Query("format", (int(modes),)):
            return format_name(program, modes) or "none"
        case Query("param", (name,)):
            return library.settings[str(name)]
    return program.stage if query.name == "stage" else program.formats.get("image", "index")


def _lengths(contents: Contents) -> set[int]:
    """Short lengths, and those of the aggregates that an intrinsic takes whole."""
    found = {length for length in map(types.length_of, contents.types) if length <= _ALWAYS_UNROLLED}
    found.update(map(types.length_of, walk(contents.aggregates, types.parts_of)))
    return {length for length in found if length <= MAX_UNROLLED}
