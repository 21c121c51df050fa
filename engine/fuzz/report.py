"""What fuzzing found out about one rule."""

from __future__ import annotations

from dataclasses import dataclass
from textwrap import indent
from typing import Literal

Status = Literal["passed", "wrong", "suspect", "never fired", "undecided"]


@dataclass
class Fuzzed:
    """It is true if the rule fired and no difference was found. `str()` gives it in words."""

    rule: str
    place: str
    status: Status = "never fired"
    programs: int = 0  # the different ones that were tried
    fired: int = 0  # on how many of them
    passed: int = 0  # on how many of those `check` said yes
    reason: str = ""  # why the status is not "passed"
    program: str | None = None  # the smallest that shows a difference, as NIR text
    rewritten: str | None = None  # what it became
    instructions: int | None = None  # of `program`
    case: str | None = None  # a case file on which the two differ

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __str__(self) -> str:
        head = (
            f"{self.status:<11} {self.rule} ({self.place}): fired on {self.fired} of {self.programs} programs"
        )
        if self.status == "passed" and self.passed < self.fired:
            head += f", of which {self.fired - self.passed} could not be judged"
        below = [self.reason] if self.reason else []
        if self.program:
            below += [f"A, of {self.instructions} instructions:", indent(self.program.rstrip(), "    ")]
        return "\n".join([head, *(indent(text, "    ") for text in below)])
