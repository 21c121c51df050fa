"""A `Bench` in a process of its own. Only a process can be stopped inside egglog, or die and harm nothing."""

from __future__ import annotations

import faulthandler
import gc
import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nirsat.engine.egraph.backend import skip_python_frontend
from nirsat.engine.explore.bench import Bench
from nirsat.engine.explore.lab import Step
from nirsat.engine.support.child import Child, NoAnswer, answering, requests
from nirsat.engine.support.errors import NirsatError

_GRACE = 30  # seconds after its limit at which a process that has lost its parent ends itself


class Lost(Exception):
    """A call that never answered. `step` is what was running."""

    def __init__(self, stopped: str, cause: str, step: Step | None = None) -> None:
        super().__init__(stopped, cause, step)
        self.stopped, self.cause, self.step = stopped, cause, step


@dataclass(frozen=True)
class _Started:
    """The process sends one for each step of a call, and then the result, or an exception to raise."""

    step: Step


@dataclass(frozen=True)
class _Crashed:
    """Sent for an error that is no fault of the input. The process is not used again."""

    cause: str


class Worker:
    """Starts its process when it is first called, and again after a loss."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._is_closed = False

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def call(self, method: str, *arguments: Any, timeout: float, hung: Collection[Step] = ()) -> Any:
        """Each step of the call may take `timeout` seconds. One in `hung` is not tried again."""
        if self._is_closed:
            raise InterruptedError
        child = self._child = self._child or Child(__name__, detached=True)
        step = None
        try:
            answer = child.ask((method, arguments, timeout, hung), timeout)
            while isinstance(answer, _Started):
                step = answer.step
                answer = child.ask(None, timeout)
        except NoAnswer as silence:
            self._child = None
            if silence.was_late:
                raise _timed_out(timeout, step) from None
            status = silence.status
            ending = f"by signal {-status}" if status < 0 else f"with status {status}"
            raise Lost("died", f"its process ended {ending}") from None
        if isinstance(answer, _Crashed):
            self.release()
            raise Lost("died", answer.cause)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        """Any thread may call this."""
        self._is_closed = True
        if child := self._child:
            child.process.kill()

    def release(self) -> None:
        if child := self._child:
            self._child = None
            child.end()


def _timed_out(timeout: float, step: Step | None) -> Lost:
    return Lost("timeout", f"a step took more than {timeout:g} s", step)


def serve() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    send = answering(printed_to=nowhere)
    gc.set_threshold(200_000, 20, 100)
    skip_python_frontend()

    def watch() -> None:
        faulthandler.dump_traceback_later(timeout + _GRACE, exit=True, file=nowhere)

    def starting(step: Step) -> None:
        if step in hung:
            raise _timed_out(timeout, step)
        watch()
        send(_Started(step))

    bench = Bench(starting)
    for request in requests():
        method, arguments, timeout, hung = request
        watch()
        try:
            send(getattr(bench, method)(*arguments))
        except NirsatError as error:
            send(NirsatError(f"{error.place}: {error.message}" if error.place else error.message))
        except Lost as loss:
            send(loss)
        except BaseException as error:  # egglog's panics are not Exceptions
            send(_Crashed(f"{type(error).__name__}: {error}"))
        faulthandler.cancel_dump_traceback_later()
