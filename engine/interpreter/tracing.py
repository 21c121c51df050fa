"""Follows values through a run. A subclass gives them as its own kind of `int`, which carries what it knows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.memory import Object, Pages, Transfer
from nirsat.engine.ir.program import Block

# What these move is their lanes, in order, and nothing else.
PLAIN_LOADS = frozenset(
    ["load_deref", "read", "read_slot", "load_uniform", "load_interpolated_input", "load_reg", "load_reg_indirect"]
)  # fmt: skip
PLAIN_STORES = {"store_deref": 1, "write": 0, "write_slot": 0, "store_reg": 0, "store_reg_indirect": 0}
COPIES = ("copy_deref", "memcpy_deref")


class Tracer(ABC):
    """Compiled code calls the functions that it gets from here in place of the plain ones."""

    def __init__(self) -> None:
        self.machine = Machine()
        self.transfers: list[Transfer] = []  # of the current call
        self.machine.transfers = self.transfers
        self._shadows: dict[int, tuple[Pages, dict[int, Any]]] = {}

    def reset(self) -> None:
        """Before each run."""
        self._shadows = {}

    def shadow(self, of: Object) -> dict[int, Any]:
        """A place for notes on the object's bytes. Each invocation's or workgroup's copy has its own."""
        # The pages are kept, so that no others get their identity.
        return self._shadows.setdefault(id(of.pages), (of.pages, {}))[1]

    @abstractmethod
    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        """For one lane of an operation of `alu.LANEWISE`."""

    @abstractmethod
    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        """For any other function. It takes and gives lanes, tuples of lanes, or pointers."""

    @abstractmethod
    def branch(self, site: Site | Block) -> Callable[[int], int]:
        """For the condition of the `if` after a block, or of one inside an operation."""


class Onlooker(Tracer):
    """Watches arithmetic, and leaves all else alone."""

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def branch(self, site: Site | Block) -> Callable[[int], int]:
        return int


def stored_lanes(site: Site, arguments: tuple[Any, ...]) -> list[int]:
    """Those that a plain store writes."""
    wrmask = int(site.indices.get("wrmask", -1))
    return [lane for k, lane in enumerate(arguments[PLAIN_STORES[site.op]]) if wrmask >> k & 1]
