"""Work in other processes, which can be stopped inside egglog or a driver, or crash, at no harm.

multiprocessing and Pebble would run the caller's script again. They and loky cannot start from a Dask worker.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue
from typing import IO, Any, TypeVar

from nirsat.engine.support.collector import THRESHOLDS
from nirsat.engine.support.errors import NirsatError

Item = TypeVar("Item")
Result = TypeVar("Result")

_GRACE = 30  # seconds after its limit at which a process that has lost its parent ends itself


def available_cores() -> int:
    """Those that this process may use, which in a container or under taskset are fewer than there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class NoAnswer(Exception):
    """The process ended during `step`: by itself, or because it was late. A negative status is a signal."""

    def __init__(self, status: int, was_late: bool, step: Any) -> None:
        super().__init__(status, was_late, step)
        self.status, self.was_late, self.step = status, was_late, step


class Worker:
    """Starts its process when it is first called, and again after a loss. Ctrl-C does not reach that."""

    def __init__(self, log: IO[bytes] | None = None) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._log, self._is_closed = log, False

    def call(self, function: Callable[..., Any] | str, *arguments: Any, seconds: float | None = None) -> Any:
        """Returns or raises what the function does. As `module:name`, only the worker imports it."""
        process = self.process = self.process or subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "OPENBLAS_NUM_THREADS": "1",
            },
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        if self._is_closed:
            raise InterruptedError
        request, late = pickle.dumps((function, arguments, seconds)), threading.Event()
        kind = "step"
        value: Any = None

        def give_up() -> None:
            late.set()
            process.kill()

        while kind == "step":
            step, timer = value, threading.Timer(seconds or threading.TIMEOUT_MAX, give_up)
            timer.start()
            try:
                process.stdin.write(request)
                process.stdin.flush()
                request, (kind, value) = b"", pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                kind, _ = "lost", process.wait()  # for its own status
            finally:
                timer.cancel()
        if kind == "lost" or late.is_set():
            self.release()
            raise NoAnswer(process.returncode, late.is_set(), step)
        if kind == "raised":
            raise value
        return value

    def close(self) -> None:
        """Ends the call that is running, and refuses later ones. Any thread may call this."""
        self._is_closed = True
        if process := self.process:
            process.kill()

    def release(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            with contextlib.suppress(OSError), process:
                pass  # leaving closes the pipes
            process.wait()


@contextlib.contextmanager
def pool(count: int) -> Iterator[Callable[[Callable[[Worker], Any]], Future[Any]]]:
    """Gives a function that runs a task in a thread, with a worker to itself. Leaving ends all of them."""
    workers, idle, threads = [Worker() for _ in range(count)], LifoQueue[Worker](), ThreadPoolExecutor(count)
    for worker in workers:
        idle.put(worker)

    def with_worker(task: Callable[[Worker], Any]) -> Any:
        worker = idle.get()
        try:
            return task(worker)
        finally:
            idle.put(worker)

    try:
        yield lambda task: threads.submit(with_worker, task)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        threads.shutdown()
        for worker in workers:
            worker.release()


def in_workers(work: Callable[[Item], Result], items: Iterable[Item], count: int) -> Generator[Result]:
    """The results in order. Ctrl-C is the caller's to handle, and the workers end when it stops asking."""

    def task(item: Item, worker: Worker) -> Any:
        return worker.call(_with_scratch, scratch, work, item)

    with (
        tempfile.TemporaryDirectory(prefix="nirsat", ignore_cleanup_errors=True) as scratch,
        pool(count) as submit,
    ):
        try:
            yield from map(Future.result, [submit(partial(task, item)) for item in items])
        except NoAnswer:
            raise NirsatError("a worker process died, perhaps for lack of memory; try fewer jobs") from None


def _with_scratch(scratch: str, work: Callable[[Item], Result], item: Item) -> Result:
    tempfile.tempdir = scratch  # a worker that is ended cannot clean up
    return work(item)


# What follows runs in the worker's process.

_answers: IO[bytes]
_nowhere: int
_seconds: float | None


def begin_step(step: object) -> None:
    """Starts the call's time limit anew. If no answer follows, the caller learns of this step."""
    _watch()
    _send("step", step)


def _watch() -> None:
    if _seconds:
        faulthandler.dump_traceback_later(_seconds + _GRACE, exit=True, file=_nowhere)


def _send(kind: str, value: object) -> None:
    try:
        _answers.write(pickle.dumps((kind, value)))
        _answers.flush()
    except BrokenPipeError:
        os._exit(0)


def _serve() -> None:
    global _answers, _nowhere, _seconds
    _nowhere = os.open(os.devnull, os.O_WRONLY)  # first, so that it stands in for a closed standard error
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever is printed must not pass for an answer
    gc.set_threshold(*THRESHOLDS)
    while True:
        try:
            function, arguments, _seconds = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)
        _watch()
        try:
            _send(
                "returned", (function if callable(function) else pkgutil.resolve_name(function))(*arguments)
            )
        except BaseException as error:  # egglog's panics are not Exceptions, and cannot be pickled
            raised = error if isinstance(error, Exception) else RuntimeError(repr(error))
            raised.add_note(f"In a worker process:\n{traceback.format_exc()}")
            _send("raised", raised)
        faulthandler.cancel_dump_traceback_later()
