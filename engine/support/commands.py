"""A command of the user's, such as `spirv-opt -O {in} -o {out}`, run on a copy of a shader and without a shell."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import MAX_FILE_BYTES

DEFAULT_SECONDS = 60.0

_PLACEHOLDER = re.compile(r"\{(in|out)\}")
_SHELL_WORDS = {"|", "||", "&&", "<", ">", ">>", "2>", "2>&1"}
_SAID_BYTES = 2000  # of the end of what a command prints
_POLL_SECONDS = 0.1


class CommandFailed(NirsatError):
    """One run gave no result. A run on another shader may."""


@dataclass(frozen=True)
class Ending:
    """How one run ended."""

    status: int | None  # None if it was stopped. A negative one is a signal.
    said: str  # the end of its messages
    output: bytes  # what it left in {out}, or its standard output if the command has no {out}


class Command:
    """Raises NirsatError if the text is not a command that could run. Threads may share one."""

    def __init__(self, text: str, seconds: float = DEFAULT_SECONDS) -> None:
        try:
            self.words = shlex.split(text)
        except ValueError as error:
            raise NirsatError(f"cannot split the command into words: {str(error).lower()}") from None
        if not any("{in}" in word for word in self.words[1:]):
            raise NirsatError("the command needs {in} where the shader goes, as in 'tool {in} -o {out}'")
        if special := next((word for word in self.words if word in _SHELL_WORDS), None):
            raise NirsatError(
                f"the command runs without a shell, so it cannot use {special}; try sh -c '...'"
            )
        if shutil.which(self.words[0]) is None:
            problem = "it is not executable" if Path(self.words[0]).is_file() else "there is no such program"
            raise NirsatError(f"cannot run {self.words[0]}: {problem}")
        if not seconds > 0:
            raise NirsatError(f"a time limit is more than 0 seconds, not {seconds:g}")
        self.name, self.seconds = Path(self.words[0]).name, seconds
        self._has_out = any("{out}" in word for word in self.words)
        self._closed = threading.Event()

    def transform(self, shader: bytes, ending: str) -> bytes:
        """What the command makes of the shader. Raises CommandFailed unless it ends well and gives something."""
        ended = self.run(shader, ending)
        if ended.status is None:
            problem = f"did not end within {self.seconds:g} seconds"
        elif ended.status < 0:
            problem = f"crashed ({signal.strsignal(-ended.status)})"
        elif ended.status:
            problem = f"failed with status {ended.status}"
        elif not ended.output:
            problem = "wrote nothing to " + (
                "{out}" if self._has_out else "standard output, and has no {out}"
            )
        elif len(ended.output) > MAX_FILE_BYTES:
            problem = f"wrote more than the limit of {MAX_FILE_BYTES >> 20} MiB"
        else:
            return ended.output
        raise CommandFailed(f"{self.name} {problem}" + (f":\n{ended.said}" if ended.said else ""))

    def run(self, shader: bytes, ending: str) -> Ending:
        """{in} and {out} are files of a new folder, named `in` and `out` with `ending`, such as `.spv`."""
        with tempfile.TemporaryDirectory(prefix="nirsat", ignore_cleanup_errors=True) as scratch:
            paths = {name: Path(scratch, name + ending) for name in ("in", "out")}
            paths["in"].write_bytes(shader)
            words = [_PLACEHOLDER.sub(lambda found: str(paths[found[1]]), word) for word in self.words]
            # Files and not pipes, which a child of the command could hold open.
            with tempfile.TemporaryFile() as messages, tempfile.TemporaryFile() as printed:
                status = self._wait_for(
                    words, (messages if self._has_out else printed).fileno(), messages.fileno()
                )
                messages.seek(max(0, messages.seek(0, os.SEEK_END) - _SAID_BYTES))
                said = messages.read(_SAID_BYTES).decode(errors="replace").replace(scratch + os.sep, "")
                printed.seek(0)
                output = _content(paths["out"]) if self._has_out else printed.read(MAX_FILE_BYTES + 1)
        return Ending(status, said.strip(), output)

    def close(self) -> None:
        """Stops the runs of other threads, which Ctrl-C does not reach."""
        self._closed.set()

    def _wait_for(self, words: list[str], stdout: int, stderr: int) -> int | None:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise CommandFailed(f"cannot run {words[0]}: {error.strerror}") from None
        try:
            with _guarded(process.pid):
                deadline = time.monotonic() + self.seconds
                while (left := deadline - time.monotonic()) > 0 and not self._closed.is_set():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return process.wait(min(left, _POLL_SECONDS))
                return process.poll()
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # a script's children too
                process.wait()


@contextlib.contextmanager
def _guarded(group: int) -> Iterator[None]:
    """However this process may end meanwhile, that closes a pipe, and a shell then kills the group."""
    words = ["/bin/sh", "-c", f"read -r line; kill -s KILL -- -{group}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def _content(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
    return b""
