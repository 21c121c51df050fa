"""Results kept on disk by content, in the user's cache folder or in NIRSAT_CACHE."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import platformdirs

T = TypeVar("T")

_SEAL = 32  # bytes of checksum that an entry starts with


def cached(topic: str, content: str, compute: Callable[[], T]) -> T:
    """`compute()`, which must depend on nothing but `content`."""
    if packed := read(topic, content):
        return cast(T, pickle.loads(packed))
    result = compute()
    write(topic, content, pickle.dumps(result))
    return result


def read(topic: str, content: str) -> bytes | None:
    """None also if the cache is not usable, or the entry is not the whole of what was written there."""
    path = _path(topic, content)
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_SEAL] == _seal(path, entry[_SEAL:]):
            return zlib.decompress(entry[_SEAL:])
    return None


def write(topic: str, content: str, packed: bytes) -> None:
    """In place, since a temporary file would outlive a process that is killed. Half an entry is a miss."""
    path, body = _path(topic, content), zlib.compress(packed, 1)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_seal(path, body) + body)
    except OSError:
        with contextlib.suppress(OSError):
            path.unlink()


def _seal(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="surrogatepass")).hexdigest()


@functools.cache
def code_digest(*parts: str) -> str:
    """Of these folders and modules of the engine, so that an entry does not outlive the code that made it."""
    found = hashlib.sha256()
    for part in map(Path(__file__).parents[1].joinpath, parts):
        for file in sorted(part.glob("*.py")) if part.is_dir() else [part]:
            found.update(file.read_bytes())
    return found.hexdigest()


def _path(topic: str, content: str) -> Path:
    folder = os.environ.get("NIRSAT_CACHE") or platformdirs.user_cache_dir("nirsat")
    return Path(folder, topic, f"{digest(content)}.entry")
