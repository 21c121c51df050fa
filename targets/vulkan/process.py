"""The driver's process, as the runner sees it. One serves all dispatches, until it fails."""

from __future__ import annotations

import atexit
import importlib.util
import os
import signal
import tempfile
import threading
from typing import Any

from nirsat.engine.support.child import Child, NoAnswer
from nirsat.engine.support.errors import NirsatError, missing_extra
from nirsat.engine.target.backend import DeviceFault
from nirsat.targets.vulkan.jobs import About, Failed, Job, Refused, Reserve

SECONDS = 120  # for one dispatch, with its compilation
SERVER = "nirsat.targets.vulkan.driver.server"


class Driver:
    def __init__(self) -> None:
        if importlib.util.find_spec("vulkan") is None:
            raise missing_extra("--on vulkan", "vulkan")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child, self._parent = Child(SERVER, log=self._log), os.getpid()
        atexit.register(self.close)
        self.about: About = self._ask(None)

    @property
    def is_running(self) -> bool:
        """A forked process needs a driver of its own."""
        return self._parent == os.getpid() and self._child.process.poll() is None

    def reserve(self, size: int) -> int:
        address: int = self._ask(Reserve(size))
        return address

    def run(self, job: Job) -> bytes:
        arena: bytes = self._ask(job)
        return arena

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._parent == os.getpid():
            self._child.end()
        self._log.close()

    def _ask(self, request: Reserve | Job | None) -> Any:
        try:
            answer = self._child.ask(request, SECONDS)
        except NoAnswer as silence:
            answer = Failed(f"the Vulkan driver {self._fate(silence)}")
        except KeyboardInterrupt:
            self.close()
            raise
        if isinstance(answer, Failed):
            self.close()
            raise DeviceFault(str(answer))
        if isinstance(answer, Refused):
            raise NirsatError(str(answer))
        return answer

    def _fate(self, silence: NoAnswer) -> str:
        if silence.was_late:
            return f"did not answer within {SECONDS} seconds"
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        how = f"crashed ({signal.strsignal(-silence.status)})" if silence.status < 0 else "failed"
        return f"{how}: {last_words}" if last_words else how


_current: Driver | None = None
lock = threading.RLock()  # the arena holds one dispatch at a time


def driver() -> Driver:
    global _current
    if _current is None or not _current.is_running:
        _current = Driver()
    return _current
