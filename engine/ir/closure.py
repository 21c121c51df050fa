"""Follows the edges of a graph to their end: between instructions, blocks, types or classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def walk(first: Iterable[T], further: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """These, and all that `further` leads to from them. Each comes once, in an order that no hash decides."""
    seen, pending = set(), list(first)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += further(node)


def closure(first: Iterable[T], further: Callable[[T], Iterable[T]]) -> set[T]:
    return set(walk(first, further))
