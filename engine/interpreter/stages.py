"""Functions whose work, or part of it, need not be done at each call, if their operands do not change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Staged:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *operands: Any) -> Any:
        return self.function(*operands)


class Steady(Staged):
    """Throughout a dispatch it gives one result for the same operands, and only its first call has any effect."""


class Pure(Steady):
    """Its result depends on its operands alone, and it has no effect but to raise `Undefined`."""


class Located(Staged):
    """A load or a store. `locate` is pure, and `access` takes its result and then the value to store.

    `stored` is the position of that value among the operands. `locate` takes the others.
    """

    def __init__(
        self, locate: Callable[..., Any], access: Callable[..., Any], stored: int | None = None
    ) -> None:
        self.locate, self.access, self.stored = Pure(locate), access, stored
        then = plain(access)
        if stored is None:
            super().__init__(lambda *places: then(locate(*places)))
        else:
            super().__init__(lambda *x: then(locate(*x[:stored], *x[stored + 1 :]), x[stored]))


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, and quicker to call."""
    return function.function if isinstance(function, Staged) else function


def steady_if(condition: object, function: Callable[..., Any]) -> Callable[..., Any]:
    return Steady(function) if condition else function
