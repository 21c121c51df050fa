"""In a worker, a bench reads one program at a time, measures orders on it and checks results."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nirsat.engine.check.report import Rigour
from nirsat.engine.egraph.backend import skip_python_frontend
from nirsat.engine.explore.experiment import Order, Setting
from nirsat.engine.explore.lab import Lab, Measurement, Step
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.inputs import read_program
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.workers import NoAnswer, Worker, begin_step

_LOWERERS = 8


@dataclass(frozen=True)
class Verdict:
    equivalent: str = "undecided"
    executed: int | None = None
    reason: str = ""


class Lost(Exception):
    """A call that never answered. `step` is what was running."""

    def __init__(self, stopped: str, cause: str, step: Step | None = None) -> None:
        super().__init__(stopped, cause, step)
        self.stopped, self.cause, self.step = stopped, cause, step


def on_bench(
    worker: Worker, method: str, *arguments: Any, timeout: float, hung: Collection[Step] = ()
) -> Any:
    """Calls a method of the worker's bench. Each step may take `timeout` seconds, and one in `hung` fails at once."""
    try:
        return worker.call(_answer, method, arguments, hung, seconds=timeout)
    except NirsatError as error:
        raise NirsatError(f"{error.place}: {error.message}" if error.place else error.message) from None
    except NoAnswer as silence:
        if silence.was_late:
            raise Lost("timeout", f"a step took more than {timeout:g} s", silence.step) from None
        ending = f"by signal {-silence.status}" if silence.status < 0 else f"with status {silence.status}"
        raise Lost("died", f"its process ended {ending}") from None
    except InterruptedError:
        raise
    except Exception as error:  # no fault of the input, so the process is not used again
        worker.release()
        raise Lost("died", f"{type(error).__name__}: {error}") from None


def _answer(method: str, arguments: tuple[Any, ...], hung: Collection[Step]) -> Any:
    skip_python_frontend()
    _bench.hung = hung
    return getattr(_bench, method)(*arguments)


class _Bench:
    def __init__(self) -> None:
        self.hung: Collection[Step] = ()
        self._lowerers: dict[str, Lowerer] = {}

    def _starting(self, step: Step) -> None:
        if step in self.hung:
            raise NoAnswer(0, True, step)
        begin_step(step)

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
            lowerer = self._lowerer.without(left_out)
            self._last = Lab(lowerer, self._source, lambda _: self._starting((b"without", left_out)))
        return self._last.measure(order)

    def check(self, order: Order | None, digest: str, rigour: Rigour) -> Verdict:
        """Of the order that was measured last."""
        from nirsat.engine.check.refinement import check_refinement

        program = self._last.program(order, digest)
        library, floats = self._lowerer.library, self._lowerer.options.floats
        try:
            report = check_refinement(
                self._source,
                program,
                library,
                inputs=rigour.inputs,
                seed=rigour.seed,
                effort=rigour.effort,
                floats=floats,
            )
        except NirsatError as error:
            return Verdict(reason=error.message)
        equivalent = {"yes": "true", "no": "false"}.get(report.verdict, "undecided")
        executed = report.executed[1] if report.defined and report.verdict != "no" else None
        return Verdict(equivalent, executed, report.reason or report.basis * bool(rigour.effort))


_bench = _Bench()
