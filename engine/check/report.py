"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

DEFAULT_INPUTS = 200


@dataclass(slots=True)
class Report:
    """The result of `check`. It is true if the verdict is yes, and `str()` gives it in words."""

    verdict: Literal["yes", "no", "undecided"] = "undecided"
    reason: str = ""  # why the verdict is not yes
    inputs: int = 0
    defined: int = 0  # the inputs on which A is defined and ends
    accesses: int = 0  # A's instructions that access memory, stage I/O or images
    accesses_run: int = 0  # those that a defined input reached
    executed: tuple[int, int] = (0, 0)  # the instructions that A and B executed on the defined inputs
    case: str | None = None  # a case file that shows the difference
    endless_after: int | None = None  # if B never ends on that case: steps that are enough for A
    rules: dict[str, str] = field(default_factory=dict)  # those at fault, with their places
    notes: list[str] = field(default_factory=list)  # what may explain the difference

    def __bool__(self) -> bool:
        return self.verdict == "yes"

    def __str__(self) -> str:
        share = f" ({100 * self.accesses_run // self.accesses}%)" if self.accesses else ""
        lines = [f"{self.verdict}: {self.reason or 'no difference found'}"]
        lines += [f"note: {note}" for note in self.notes]
        if self.rules:
            lead = "the fault lies among these rules" if len(self.rules) > 1 else "the rule at fault"
            lines.append(f"{lead}: " + ", ".join(f"{name} ({place})" for name, place in self.rules.items()))
        lines.append(
            f"{self.defined} of {self.inputs} inputs were defined; "
            f"{self.accesses_run} of {self.accesses} memory accesses ran{share}"
        )
        return "\n".join(lines)
