"""Keeps Python's garbage collector from looking at the live nodes of a large program again and again."""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Iterator

THRESHOLDS = (200_000, 20, 100)

_lock = threading.Lock()
_calls = 0  # in all threads, since the thresholds are the process's
_before: tuple[int, int, int]


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """For a long call in someone else's process. The last such call to end puts the thresholds back."""
    global _calls, _before
    with _lock:
        if not _calls:
            _before = gc.get_threshold()
            if _before[0]:  # 0 turns the collector off
                gc.set_threshold(*map(max, _before, THRESHOLDS))
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                gc.set_threshold(*_before)
