"""Many comparisons, each of which may go wrong alone, in this process or spread over workers."""

from __future__ import annotations

import contextlib
import operator
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from nirsat._checking import compared
from nirsat._setup import Settings, Setup, reading_of, several
from nirsat._shader import Shader
from nirsat.engine.check.comparisons import Comparison
from nirsat.engine.check.report import Rigour
from nirsat.engine.egraph.backend import skip_python_frontend
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import is_stream
from nirsat.engine.support.workers import Worker, available_cores, pool

C = TypeVar("C", bound=Comparison)

# Calls a function with arguments, perhaps in a worker. Raises NoAnswer if that dies.
Call: TypeAlias = Callable[..., Any]

WORKER_DIED = "the process that checked it died, perhaps for lack of memory"


@dataclass(frozen=True)
class Terms:
    """What all comparisons of a batch share."""

    settings: Settings
    of_b: Settings
    rigour: Rigour

    def __post_init__(self) -> None:
        # Their errors are not those of one file.
        Setup(**self.settings)
        reading_of(self.of_b)

    def judge(self, comparison: Comparison, a: Shader, b: Shader) -> None:
        report, warnings = compared(a, b, self.settings, self.of_b, self.rigour, "interpreter")
        comparison.verdict, comparison.reason = report.verdict, report.reason
        comparison.report, comparison.warnings = report, warnings


def work_through(
    tasks: Sequence[Callable[[Call], C]],
    terms: Terms,
    jobs: int | None,
    stop: Callable[[], None] = lambda: None,
) -> Generator[C]:
    """The results in order. `stop` ends whatever else the tasks wait for, when no more are wanted."""
    if jobs is not None and jobs < 1:
        raise NirsatError(f"the number of jobs is at least 1, not {jobs}")
    count = min(jobs or available_cores(), len(tasks))
    if count < 2 or any(is_stream(Path(path)) for path in several(terms.settings.get("rules", ()))):
        yield from (_timed(task, operator.call) for task in tasks)
        return

    def with_worker(task: Callable[[Call], C], worker: Worker) -> C:
        return _timed(task, partial(worker.call, _in_worker))

    with pool(count) as submit, contextlib.ExitStack() as leaving:
        leaving.callback(stop)
        yield from map(Future.result, [submit(partial(with_worker, task)) for task in tasks])


def _timed(task: Callable[[Call], C], call: Call) -> C:
    start = time.perf_counter()
    comparison = task(call)
    comparison.seconds = round(time.perf_counter() - start, 3)
    return comparison


def _in_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    skip_python_frontend()
    return function(*arguments)
