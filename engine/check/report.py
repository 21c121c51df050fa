"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

from nirsat.engine.cases.limits import MAX_EFFORT
from nirsat.engine.support.errors import NirsatError

DEFAULT_INPUTS = 200

Requirement = Literal["tested", "proved"]
REQUIREMENTS = get_args(Requirement)

_PLACES_SHOWN = 6


@dataclass(frozen=True)
class Rigour:
    """How hard a check tries. With an `effort` of 0 it only tests."""

    inputs: int = DEFAULT_INPUTS
    seed: int = 0
    effort: float = 0
    require: Requirement = "tested"

    def __post_init__(self) -> None:
        if not 0 <= self.effort <= MAX_EFFORT:
            raise NirsatError(f"the effort must lie from 0 to {MAX_EFFORT}")
        if self.require not in REQUIREMENTS:
            raise NirsatError(f"require is one of {', '.join(REQUIREMENTS)}, not {self.require!r}")
        if self.require == "proved" and not self.effort:
            raise NirsatError("a proof is required, so the effort must lie above 0")

    def applied(self, report: Report) -> Report:
        """A yes that is less than was required is undecided."""
        if report and self.require == "proved" and not report.proved:
            report.verdict, report.reason = (
                "undecided",
                f"a proof is required, and this is only {report.basis}",
            )
        return report


@dataclass(slots=True)
class Extent:
    """How much of one program ran on the defined inputs."""

    instructions: int = 0
    instructions_run: int = 0
    accesses: int = 0  # the instructions that access memory, stage I/O or images
    accesses_run: int = 0
    comparisons: int = 0
    comparisons_turned: int = 0  # those that came out both true and false
    not_run: list[str] = field(default_factory=list)  # places
    one_sided: list[str] = field(
        default_factory=list
    )  # the places of the comparisons that ran and never turned

    def lines(self, name: str) -> list[str]:
        summary = f"{name}: {self.instructions_run} of {self.instructions} instructions ran"
        if self.comparisons:
            summary += f", and {self.comparisons_turned} of {self.comparisons} comparisons went both ways"
        lists = ("did not run", self.not_run), ("went one way", self.one_sided)
        return [summary, *(f"    {what}: {_listed(places)}" for what, places in lists if places)]


def _listed(places: list[str]) -> str:
    rest = len(places) - _PLACES_SHOWN
    return ", ".join(places[:_PLACES_SHOWN]) + f", and {rest} more" * (rest > 0)


@dataclass(slots=True)
class Report:
    """The result of `check`. It is true if the verdict is yes, and `str()` gives it in words."""

    verdict: Literal["yes", "no", "undecided"] = "undecided"
    reason: str = ""  # why the verdict is not yes
    inputs: int = 0
    defined: int = 0  # the inputs on which A is defined and ends
    accesses: int = 0  # A's instructions that access memory, stage I/O or images
    accesses_run: int = 0  # those that a defined input reached
    executed: tuple[int, int] = (0, 0)  # the instructions that A and B executed, on inputs that A alone chose
    case: str | None = None  # a case file that shows the difference
    endless_after: int | None = None  # if B does not end on that case: steps that are enough for A
    rules: dict[str, str] = field(default_factory=dict)  # those at fault, with their places
    notes: list[str] = field(default_factory=list)  # what may explain the difference
    ran: dict[str, Extent] = field(default_factory=dict)  # of "A" and of "B", where the interpreter ran them
    proved: bool = False  # for all inputs
    passes: int | None = None  # if stated, it is proved for the inputs on which no loop repeats more often
    unproved: str = ""  # what stopped a proof for all inputs, if one was tried

    def __bool__(self) -> bool:
        return self.verdict == "yes"

    @property
    def basis(self) -> str:
        """What a yes rests on."""
        return "proved" if self.proved else f"proved up to {self.passes} passes" if self.passes else "tested"

    def __str__(self) -> str:
        share = f" ({100 * self.accesses_run // self.accesses}%)" if self.accesses else ""
        lines = [f"{self.verdict}: {self.reason or f'no difference found ({self.basis})'}"]
        lines += [f"not proved{' for more' * bool(self.passes)}: {self.unproved}"] * bool(self.unproved)
        lines += [f"note: {note}" for note in self.notes]
        if self.rules:
            lead = "the fault lies among these rules" if len(self.rules) > 1 else "the rule at fault"
            lines.append(f"{lead}: " + ", ".join(f"{name} ({place})" for name, place in self.rules.items()))
        lines.append(
            f"{self.defined} of {self.inputs} inputs were defined; "
            f"{self.accesses_run} of {self.accesses} memory accesses ran{share}"
        )
        if self.verdict != "no":  # then the search has stopped early, and what it left out says nothing
            lines += [line for name, extent in self.ran.items() for line in extent.lines(name)]
        return "\n".join(lines)
