"""What all cases of one rule share: the library's meanings and formats, expanded once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from nirsat.engine.language.library import Library
from nirsat.engine.language.state import Question
from nirsat.engine.language.terms import Sequence, Shape, Static, Term
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.support.errors import NirsatError


@dataclass
class Theory:
    """`descriptors` is the format that the target gives buffers, if it gives one."""

    library: Library
    descriptors: Mapping[str, str]
    memberships: dict[Formula, Formula] = field(default_factory=dict)
    guessed: dict[object, Formula] = field(default_factory=dict)  # what makes a guess about a place right
    _meanings: dict[object, Sequence | NirsatError | Question] = field(default_factory=dict)
    _members: dict[tuple[str, str, int], Term] = field(default_factory=dict)

    def meaning(
        self,
        op: str,
        shapes: list[Shape | None],
        indices: Mapping[str, Static],
        holds: Callable[[Static], bool],
    ) -> Sequence | NirsatError:
        """`shapes` are the operands', then the result's. `holds` decides a test on the indices."""
        tests: dict[Static, int | str] = {}
        while True:
            key = op, *shapes, *indices.values(), *tests.items()
            if key not in self._meanings:
                try:
                    self._meanings[key] = self.library.meaning(op, shapes[:-1], shapes[-1], indices, tests)
                except (NirsatError, Question) as error:
                    self._meanings[key] = error.with_traceback(None)
            if not isinstance(found := self._meanings[key], Question):
                return found
            tests[found.subject] = int(holds(found.subject))

    def member(self, format_: str, member: str, mode: int) -> Term:
        if (format_, member, mode) not in self._members:
            self._members[format_, member, mode] = self.library.format_member(format_, member, mode)
        return self._members[format_, member, mode]
