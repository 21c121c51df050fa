"""What a worker process does: it reads one program at a time, measures orders on it and checks results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nirsat.engine.explore.experiment import Order, Setting
from nirsat.engine.explore.lab import Lab, Measurement, Step
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.inputs import read_program
from nirsat.engine.support.errors import NirsatError

_LOWERERS = 8


@dataclass(frozen=True)
class Verdict:
    equivalent: str = "undecided"
    executed: int | None = None
    reason: str = ""


class Bench:
    def __init__(self, starting: Callable[[Step], None]) -> None:
        self._starting = starting
        self._lowerers: dict[str, Lowerer] = {}

    def load(self, setting: Setting) -> None:
        loaded = Options(setting.target, setting.rules, settings=setting.options.settings)
        if (key := repr(loaded)) not in self._lowerers:
            if len(self._lowerers) == _LOWERERS:
                self._lowerers.clear()
            self._lowerers[key] = Lowerer(loaded)
        self._lowerer = lowerer = self._lowerers[key].varied(setting.options)
        self._source = read_program(setting.subject.input, lowerer.library, lowerer.target, setting.reading)
        self._lab = Lab(lowerer, self._source, self._starting)

    def measure(self, order: Order | None, left_out: str) -> Measurement:
        self._last = self._lab
        if left_out:
            options = self._lowerer.options
            lowerer = self._lowerer.varied(replace(options, without=(*options.without, left_out)))
            self._last = Lab(lowerer, self._source, lambda _: self._starting((b"without", left_out)))
        return self._last.measure(order)

    def check(self, order: Order | None, digest: str, inputs: int, seed: int) -> Verdict:
        """Of the order that was measured last."""
        from nirsat.engine.check.refinement import check_refinement

        program = self._last.program(order, digest)
        try:
            report = check_refinement(self._source, program, self._lowerer.library, inputs=inputs, seed=seed)
        except NirsatError as error:
            return Verdict(reason=error.message)
        equivalent = {"yes": "true", "no": "false"}.get(report.verdict, "undecided")
        executed = report.executed[1] if report.defined and report.verdict != "no" else None
        return Verdict(equivalent, executed, report.reason)
