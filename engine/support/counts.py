"""Counts in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def tally(noun: str, statuses: Sequence[str], order: Iterable[str]) -> str:
    """As in `3 rules: 2 proved, 1 refuted`."""
    counts = Counter(statuses)
    parts = [f"{counts[status]} {status}" for status in order if counts[status]]
    return ": ".join(filter(None, [counted(len(statuses), noun), ", ".join(parts)]))
