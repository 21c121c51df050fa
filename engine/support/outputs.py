"""The guard against losing a file. Whatever writes a file for the user goes through it.

| the path | before any work | to write |
|-|-|-|
| is one that the user named | `spare_inputs` | `files.write_whole` |
| is ours to choose, as a default case file's is | nothing | `write_new` |
| follows from a folder that the user named | `spare_inputs`, `is_foreign` | `write_replaceable` |

A command calls `spare_inputs` through `nirsat._setup.guard_outputs`, which knows what its options read.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from nirsat.engine.support import cache
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import name_of, real, write_whole


def spare_inputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raises NirsatError if an output is an input, by any path, symbolic link or hard link.

    An output of None or `-` is standard output. An input of `-` is the file that standard input comes from.
    """
    written = {_identity(path): path for path in outputs if path is not None and str(path) != "-"}
    written.pop(None, None)
    for path in inputs if written else ():
        if (output := written.get(_identity(path))) is not None:
            alias = "" if output == path else f" ({name_of(path)})"
            raise NirsatError(f"{name_of(output)} is one of the inputs{alias}; write somewhere else")


def _identity(path: Path) -> object:
    """Equal for all names of one file. None for a device or a pipe, which has no content to lose."""
    with contextlib.suppress(OSError, ValueError):
        if str(path) == "-":
            status = os.fstat(sys.stdin.fileno()) if sys.stdin else None
        elif path.exists():
            status = path.stat() if path.is_file() else None
        else:
            return real(path)
        return status and (status.st_dev, status.st_ino)
    return None


def write_new(stem: str, ending: str, data: bytes) -> Path:
    """Writes the first of STEM.ENDING, STEM-2.ENDING, ... that is free or holds `data` already, and gives it."""
    for number in itertools.count(1):
        path = Path(f"{stem}{f'-{number}' if number > 1 else ''}.{ending}")
        try:
            path.touch(exist_ok=False)  # takes the name, which another process may want too
            break
        except FileExistsError:
            if holds(path, data):
                return path
        except OSError as error:
            raise NirsatError(f"cannot write {name_of(path)}: {error.strerror}") from None
    try:
        write_whole(path, data)
    except BaseException:
        path.unlink()
        raise
    return path


def holds(path: Path, data: bytes) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    return False


def write_replaceable(path: Path, data: bytes) -> None:
    """As `write_whole`. The cache notes the content, so that `is_foreign` knows it until someone changes it."""
    cache.write("written", hashlib.sha256(data).hexdigest(), b"")
    write_whole(path, data)


def is_foreign(path: Path) -> bool:
    """Whether a file is there that `write_replaceable` is not known to have written."""
    if not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return cache.read("written", hashlib.file_digest(file, "sha256").hexdigest()) is None
    return True
