"""Whether a broken `nsw` or `nuw` matters. Compilers compute such a sum ahead of the select that drops it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.open_results import promises
from nirsat.engine.interpreter.subgroups import COLLECTIVES
from nirsat.engine.interpreter.tracing import Tracer
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.program import Block, Program


class _Wrapped(int):
    """A result that broke its promise, or one that was computed from such a result."""


def _has_wrapped(value: object) -> bool:
    return any(map(_has_wrapped, value)) if isinstance(value, tuple | list) else type(value) is _Wrapped


class Wraps(Tracer):
    """For a run whose `undefined` is not 0. `matters`: a wrapped value reached anything but arithmetic."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.matters = False
        # A tracer does not see what a subgroup operation is given.
        operands = (x for instr in program.instrs() if instr.op in COLLECTIVES for x in instr.srcs)
        self._exchanged = closure(operands, lambda instr: instr.srcs)

    def reset(self) -> None:
        super().reset()
        self.matters = False

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        is_select = site.op == "bcsel"
        tests_promise = is_select and bool(promises(site.instr))  # it picks the open result or the usual one

        def traced(*lanes: int) -> int:
            result = int(function(*lanes))
            used = (lanes[0], lanes[1 if lanes[0] else 2]) if is_select else lanes
            if not (_has_wrapped(used) or (tests_promise and lanes[0])):
                return result
            self.matters |= site.instr in self._exchanged
            return _Wrapped(result)

        return traced

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        def traced(*arguments: Any) -> Any:
            self.transfers.clear()
            self.matters |= _has_wrapped(arguments)
            return function(*arguments)

        return traced

    def branch(self, site: Site | Block) -> Callable[[int], int]:
        def traced(condition: int) -> int:
            self.matters |= _has_wrapped(condition)
            return condition

        return traced
