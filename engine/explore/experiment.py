"""What an experiment consists of."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.ir.freedoms import EXACT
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
        options, reading, path = self.options, self.reading, self.subject.input.name
        pairs = [
            ("--passes", None if order is None else ",".join(order)),
            ("-t", None if self.target.name == "nir" else self.target.name),
            ("--format", ",".join(map("=".join, reading.formats.items())) or None),
            ("--entry", reading.entry),
            ("--layout", reading.layout),
            ("--shader", reading.shader),
            *(("--spec", f"{number}={value}") for number, value in reading.spec.items()),
            *(("--rules", name) for name in options.sets),
            *(("--rules", source.name) for source in self.rules),
            *(("--set", f"{name}={value}") for name, value in options.settings.items()),
            *(("--without", name or None) for name in (*options.without, left_out)),
            ("--floats", None if options.floats == EXACT else options.floats),
            ("--extract", None if options.extractor == "greedy" else options.extractor),
            ("--budget", options.node_budget),
        ]
        words = [str(word) for pair in pairs if pair[1] is not None for word in pair]
        path = f"./{path}" if path.startswith("-") else path
        if not options.optimise:
            words.append("-O0")
        return shlex.join(["nirsat", "lower", path, *words])


@dataclass(frozen=True)
class Experiment:
    settings: tuple[Setting, ...]
    method: Method
    sets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by target: each rule's set
    unordered: tuple[str, ...] = ()  # the optimising sets that only the saturated run has
