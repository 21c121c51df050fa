"""What a check of another compiler found, for one file or for one step of a log."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from nirsat.engine.check.report import Report

# failed: the tool gave nothing that can be compared. error: nirsat cannot take the file itself.
Verdict: TypeAlias = Literal["yes", "no", "undecided", "failed", "error"]


@dataclass(slots=True)
class Comparison:
    """It is true if the verdict is yes, and `str()` gives it in words."""

    name: str  # the file, or the pass
    verdict: Verdict = "undecided"
    reason: str = ""  # why the verdict is not yes
    unchanged: bool = False  # then nothing had to run
    report: Report | None = None  # where the verdict is that of a check
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0

    def __bool__(self) -> bool:
        return self.verdict == "yes"

    @property
    def title(self) -> str:
        return self.name

    @property
    def finding(self) -> str:
        if self.report is not None:
            return str(self.report)
        return f"{self.verdict}: {'unchanged' if self.unchanged else self.reason}"

    def __str__(self) -> str:
        return f"{self.title}: {self.finding}"


@dataclass(slots=True)
class ToolRun(Comparison):
    """An item of `check_against`."""

    result: bytes | None = field(default=None, repr=False)  # what the tool wrote, unless the verdict is yes


@dataclass(slots=True)
class Step(Comparison):
    """An item of `check_log`: from one dump to the next of the same shader."""

    shader: str = ""
    dumps: tuple[int, int] = (0, 0)  # as --shader counts them
    lines: tuple[int, int] = (0, 0)  # where they start

    @property
    def title(self) -> str:
        return f"{self.name} ({self.shader}, lines {self.lines[0]} and {self.lines[1]})"
