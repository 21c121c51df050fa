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


def leaves_first(first: Iterable[T], further: Callable[[T], Iterable[T]]) -> list[T]:
    """The same, depth first and in the order given. Each follows all that it leads to, except round a cycle."""
    seen, order, path = set[T](), list[T](), list[T]()
    waiting = [iter(first)]
    while waiting:
        for node in waiting[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                waiting.append(iter(further(node)))
                break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order
