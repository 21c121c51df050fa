"""Finds out whether a dispatch's result depends on the order in which its invocations run."""

from __future__ import annotations

import math
from typing import NamedTuple

from nirsat.engine.cases.grid import Triple
from nirsat.engine.interpreter import Case, Interpreter, Outcome
from nirsat.engine.interpreter.effects import Event
from nirsat.engine.interpreter.machine import Machine
from nirsat.engine.interpreter.memory import Object, Reader, Undefined
from nirsat.engine.ir.flags import SHARED
from nirsat.engine.ir.program import Instr

_ORDER_FREE = ("iadd", "imin", "umin", "imax", "umax", "iand", "ior", "ixor", "fmin", "fmax")


class _Access(NamedTuple):
    group: Triple
    invocation: int
    phase: int  # barriers passed
    what: str | int  # "read", the byte written, or an atomic whose result is not used


class Races:
    """Two invocations race on a byte unless a barrier lies between them or they do the same to it."""

    def __init__(self, interpreter: Interpreter, *, fixes_atomics: bool = False) -> None:
        """With `fixes_atomics`, atomics come in a known order, and race only with other accesses."""
        self.interpreter, self.fixes_atomics = interpreter, fixes_atomics
        self.used = {src for instr in interpreter.program.instrs() for src in instr.srcs}
        self._machine = Machine()
        self._counted = 0  # effects that have been looked at
        self._arrivals = 0  # of invocations at workgroup barriers

    def run(self, case: Case, steps: int) -> Outcome:
        """A race stops the dispatch as undefined."""

        def make(name: str, mode: int, size: int) -> Object:
            plain = Object(name, mode, size)
            return _Watched(name, mode, size, self) if plain.writable and not plain.private else plain

        binding = self.interpreter.bind(case, make)
        self._machine, self._counted, self._arrivals = binding.machine, 0, 0
        return self.interpreter.resume(binding, steps)

    def now(self, what: str | int) -> _Access:
        """An access by the invocation that is running."""
        machine = self._machine
        for effect in machine.effects[self._counted :]:
            self._arrivals += isinstance(effect, Event) and ("execution_scope", "WORKGROUP") in effect.details
        self._counted = len(machine.effects)
        phase = self._arrivals // math.prod(machine.grid.size)
        return _Access(machine.group, machine.invocation.index, phase, what)

    def order_free(self, instr: Instr, offset: int, size: int) -> str | None:
        """For an atomic whose order does not matter: a name that it shares with those that it may pass."""
        op = instr.indices.get("atomic_op")
        if op and self.fixes_atomics:
            return "atomic"
        return f"{op} of {size} at {offset}" if op in _ORDER_FREE and instr not in self.used else None


class _Watched(Object):
    def __init__(self, name: str, mode: int, size: int, races: Races) -> None:
        super().__init__(name, mode, size)
        self.races = races
        self.accesses: dict[tuple[Triple | None, int], set[_Access]] = {}
        self.updating = False  # between the two halves of an order-free atomic

    def read(self, offset: int, size: int, reader: Reader | None = None) -> bytearray:
        if reader:
            what = self.races.order_free(reader.instr, offset, size) or "read"
            self.updating = what != "read"
            for at in range(offset, offset + size):
                self._note(at, what)
        return super().read(offset, size)

    def write(self, offset: int, data: bytes) -> bytes:
        if not self.updating:
            for at, byte in enumerate(data, offset):
                self._note(at, byte)
        self.updating = False
        return super().write(offset, data)

    def _note(self, offset: int, what: str | int) -> None:
        now = self.races.now(what)
        earlier = self.accesses.setdefault((now.group if self.mode == SHARED else None, offset), set())
        for other in earlier:
            is_ordered = other.group == now.group and (
                other.invocation == now.invocation or other.phase < now.phase
            )
            if not is_ordered and other.what != what:
                raise Undefined(f"invocations race on byte {offset} of {self.name}")
        # Two invocations of a phase are enough: no third can be both of them.
        if sum(other._replace(invocation=now.invocation) == now for other in earlier) < 2:
            earlier.add(now)
