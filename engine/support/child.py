"""A Python process that answers pickled requests. Unlike a thread, it can be stopped, or crash, at no harm."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any


class NoAnswer(Exception):
    """The process has ended: by itself, or because it was late. A negative status is a signal."""

    def __init__(self, status: int, *, was_late: bool) -> None:
        super().__init__(status)
        self.status, self.was_late = status, was_late


class Child:
    """Runs a module's `serve()`. A `detached` process does not hear the terminal's Ctrl-C."""

    def __init__(self, module: str, *, log: IO[bytes] | None = None, detached: bool = False) -> None:
        path = os.pathsep.join(filter(None, sys.path))
        # Not multiprocessing, which would run the caller's script again and cannot start from a Dask worker.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {module} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=detached,
        )

    def ask(self, request: object, seconds: float) -> Any:
        """With None for a request, it only waits for the next message."""
        process, late = self.process, threading.Event()
        assert process.stdin and process.stdout

        def give_up() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            if request is not None:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            process.wait()  # for its own status
        else:
            if not late.is_set():
                return answer
        finally:
            timer.cancel()
        raise NoAnswer(self.end(), was_late=late.is_set())

    def end(self) -> int:
        self.process.kill()
        with contextlib.suppress(OSError), self.process:
            pass  # leaving closes the pipes
        return self.process.wait()


def requests() -> Iterator[Any]:
    """In the child: what the parent asks, until it is gone."""
    while True:
        try:
            yield pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            return


def answering(printed_to: int) -> Callable[[object], None]:
    """In the child: the function that sends a message. Whatever is printed goes to another descriptor."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(printed_to, 1)

    def send(message: object) -> None:
        try:
            pipe.write(pickle.dumps(message))
            pipe.flush()
        except BrokenPipeError:
            os._exit(0)

    return send
