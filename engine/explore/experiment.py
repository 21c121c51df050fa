"""What an experiment consists of."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from nirsat.engine.explore.words import option_words
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.lower.options import Options
from nirsat.engine.read.inputs import Input, Reading
from nirsat.engine.support.errors import Source
from nirsat.engine.target.description import Target

SATURATE = "saturate"
SEARCHES = ("all", "random", "greedy", "beam")
LEAVABLE = ("rules", "sets")

Order: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Method:
    """Which orders run, and how their results are tested."""

    passes: Order = ()
    search: str = "all"
    runs: int | None = None  # the most orders that a search tries
    width: int = 3
    orders: tuple[Order, ...] = ()  # these run besides
    leave_out: tuple[str, ...] = ()
    seed: int = 0
    inputs: int = 50
    effort: float = 0  # for proofs


@dataclass(frozen=True)
class Subject:
    name: str  # unique in the experiment
    input: Input
    reading: Reading


@dataclass(frozen=True)
class Setting:
    """One program at one point of the sweeps. It holds its files' contents, so that it can travel."""

    subject: Subject
    target: Target
    rules: tuple[Source, ...]
    options: Options
    formats: str = ""  # from a sweep, on top of the subject's own

    @property
    def reading(self) -> Reading:
        own = self.subject.reading
        return replace(own, formats={**own.formats, **parse_formats(self.formats)})

    def command(self, order: Order | None, left_out: str) -> str:
        """The command line that lowers the program in the same way."""
        without = (*self.options.without, *filter(None, [left_out]))
        options = replace(self.options, target=self.target, rules=self.rules, passes=order, without=without)
        path = self.subject.input.name
        return shlex.join(
            [
                "nirsat",
                "lower",
                f"./{path}" if path.startswith("-") else path,
                *option_words(options, self.reading),
            ]
        )


@dataclass(frozen=True)
class Experiment:
    settings: tuple[Setting, ...]
    method: Method
    sets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by target: each rule's set
    unordered: tuple[str, ...] = ()  # the optimising sets that only the saturated run has
