"""In a worker, a bench reads one program at a time, measures orders on it and checks results."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nirsat.engine.check.report import Rigour
from nirsat.engine.egraph.backend import skip_python_frontend
from nirsat.engine.explore.experiment import UNOPTIMISED, Method, Run, Setting
from nirsat.engine.explore.lab import Lab, Measurement, Step
from nirsat.engine.explore.meters import Verdict, checked, from_outside
from nirsat.engine.ir.program import Program
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.read.inputs import Input, read_program
from nirsat.engine.support.commands import Command
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.workers import NoAnswer, Worker, begin_step

_LOWERERS = 8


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
        self._setting, self._lab = setting, Lab(lowerer, self._source, self._starting)

    def measure(self, run: Run, seconds: float) -> Measurement:
        """`seconds` is the limit for another tool."""
        self._order = None if run.order is None else self._lowerer.steps(run.order)
        self._last = self._lab
        if run.left_out or run.against:
            lowerer = self._lowerer.varied(run.options(self._lowerer.options))
            source = self._source if run.against in ("", UNOPTIMISED) else self._by_tool(run.against, seconds)
            self._last = Lab(
                lowerer, source, lambda _: self._starting((b"apart", run.left_out or run.against))
            )
        return self._last.measure(self._order)

    def _by_tool(self, command: str, seconds: float) -> Program:
        given, reading = self._setting.subject.input, self._setting.reading
        ending = ".spv" if given.is_spirv else ".nir"
        made = Input(f"{given.name} (result)", Command(command, seconds).transform(given.data, ending))
        if not made.is_spirv:  # they pick a part of a module or a log, and the text is that part
            reading = replace(reading, spec={}, entry=None)
        return read_program(made, self._lowerer.library, self._lowerer.target, reading)

    def judge(self, digest: str, method: Method) -> Verdict:
        """Of the run that was measured last."""
        program = self._last.program(self._order, digest)
        verdict = checked(
            self._source, program, self._last.lowerer, Rigour(method.inputs, method.seed, method.effort)
        )
        if verdict.equivalent == "false":
            return verdict
        try:
            more = from_outside(program, self._lowerer, method.objective, self._setting.subject.cases)
        except NirsatError as error:
            return replace(verdict, reason="; ".join(filter(None, (error.message, verdict.reason))))
        return replace(verdict, measured=verdict.measured | more)


_bench = _Bench()
