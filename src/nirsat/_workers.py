"""Doing independent pieces of work in several processes."""

from __future__ import annotations

import multiprocessing
import signal
import tempfile
from collections.abc import Callable, Generator, Iterable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import TypeVar

from nirsat.engine.support.errors import NirsatError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_workers(
    work: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Generator[Result, None, None]:
    """The results in order. Ctrl-C is the caller's to handle, and the workers end when it stops asking."""
    strangers = set(multiprocessing.active_children())
    with (
        tempfile.TemporaryDirectory(prefix="nirsat", ignore_cleanup_errors=True) as scratch,
        ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(scratch,)) as pool,
    ):
        try:
            for future in [pool.submit(work, item) for item in items]:
                yield future.result()
        except BrokenProcessPool:
            raise NirsatError("a worker process died, perhaps for lack of memory; try fewer jobs") from None
        except BaseException:
            # The pool itself would wait for all the work that it was given.
            for worker in set(multiprocessing.active_children()) - strangers:
                worker.terminate()
            raise


def _start_worker(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch  # a worker that is ended cannot clean up
