"""Runs cases, one workgroup after another."""

from __future__ import annotations

import functools
import math
import operator
import traceback
from typing import Literal

from nirsat.engine.cases.case import Case
from nirsat.engine.cases.grid import grid_of, workgroups
from nirsat.engine.cases.limits import DEFAULT_STEPS
from nirsat.engine.interpreter.binding import Binding
from nirsat.engine.interpreter.callees import Callees
from nirsat.engine.interpreter.compiler import Compiler, Watched
from nirsat.engine.interpreter.controlled import ControlledCompiler
from nirsat.engine.interpreter.dependence import Dependence
from nirsat.engine.interpreter.effects import End
from nirsat.engine.interpreter.interface import Declared
from nirsat.engine.interpreter.machine import Machine
from nirsat.engine.interpreter.memory import MakeObject, Object, OutOfFuel, Undefined
from nirsat.engine.interpreter.outcome import Outcome, Stop
from nirsat.engine.interpreter.placed import meets_in_memory, placed_slots
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.samples import Samples
from nirsat.engine.interpreter.schedule import run_workgroup
from nirsat.engine.interpreter.system import require_statable
from nirsat.engine.interpreter.tracing import Tracer
from nirsat.engine.ir.counting import is_counted
from nirsat.engine.ir.memories import require_declared_structs
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.rays import RAY_STAGES
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError


class Interpreter:
    """Compiles a program once, for any number of cases.

    `interface` is the program that this one was lowered from. Its parameters, constant data and
    address formats then stand in for those that a dump of a lowered program leaves out.
    """

    def __init__(
        self,
        program: Program,
        library: Library,
        interface: Program | None = None,
        watched: Watched | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        require_declared_structs(program)
        self.program, self.interface = program, interface or program
        self.codecs = Codecs(self.interface.formats, library)
        self.library, self.tracer = library, tracer
        self._machine = tracer.machine if tracer else Machine()
        self._leads = True
        self._machine.has_whole_words = bool(library.settings["whole_words"])
        self._machine.has_placed_slots = meets_in_memory(program, library)
        compiler = ControlledCompiler if isinstance(tracer, Dependence) else Compiler
        self._compiled = compiler(
            program, library, self._machine, self.codecs, watched or Watched(), tracer
        ).compiled()
        self._declared = Declared(program, self.interface)
        self._callees = Callees(self.interface, library.ops)
        self._ops = functools.cache(
            lambda: {*library.ops, *(i.op for p in (program, interface or program) for i in p.instrs())}
        )
        self.blocks = self._compiled.blocks
        self.placed = None
        if self._machine.has_placed_slots:
            self.placed = placed_slots(self.interface, library, self._machine, self.codecs)
        self._costs = [sum(map(is_counted, block.instrs)) for block in self.blocks]

    def varied(self, watched: Watched | None = None, tracer: Tracer | None = None) -> Interpreter:
        """The same program, compiled to show other things."""
        other = Interpreter(self.program, self.library, self.interface, watched, tracer)
        other._machine.notes_accesses = self._machine.notes_accesses
        other._machine.is_in_step = self._machine.is_in_step
        other.share(self._machine.samples, leads=self._leads)
        return other

    def share(self, samples: Samples, *, leads: bool) -> None:
        """Gives two programs the same texels. The one that `leads` must be the first to run on each case."""
        self._machine.samples, self._leads = samples, leads

    def note_accesses(self) -> None:
        """From now on, outcomes have their `accesses`."""
        self._machine.notes_accesses = True

    def keep_in_step(self) -> None:
        """From now on, the invocations of a subgroup do each atomic together, the lowest first."""
        self._machine.is_in_step = True

    def bind(self, case: Case, make: MakeObject = Object) -> Binding:
        """Sets the machine up. `make` gives the objects, so that a caller can watch or fill them."""
        try:
            require_statable(case.system, self._ops)
            binding = Binding(self._machine, self._declared, self.codecs, case, make, self.placed)
            self._machine.grid = grid_of(self.program, case)
        except NirsatError as error:
            raise NirsatError(f"case {case.id}: {error.message}", error.place) from None
        if self.interface.stage in RAY_STAGES:
            shown = zip(case.args, binding.views, strict=True)
            self._machine.open_to_callees = [
                view.object for x, view in shown if view and self._callees.may_write(x)
            ]
        return binding

    def run(self, case: Case, steps: int = DEFAULT_STEPS) -> Outcome:
        """`steps` bounds the work: it is spent by invocations, loop iterations and copies."""
        return self.resume(self.bind(case), steps)

    def resume(self, binding: Binding, steps: int) -> Outcome:
        """Runs the case that was bound last."""
        machine, case, hits, stop = self._machine, binding.case, [0] * len(self.blocks), None
        machine.fuel = steps
        if self.tracer:
            self.tracer.reset()
        if self._leads:
            machine.samples.forget()
        indices = (
            range(math.prod(machine.grid.size)) if case.only_invocations is None else case.only_invocations
        )
        steps_per_group = 1 + (1 + len(self.blocks[0].instrs)) * len(indices)
        start = functools.partial(self._compiled.start, hits)
        try:
            for group in workgroups(machine.grid, case):
                machine.group = group
                machine.spend(steps_per_group)
                run_workgroup(machine, start, indices)
        except Undefined as error:
            stop = self._stop("undefined", f"undefined behaviour{self._who()}: {error}", error)
        except OutOfFuel as error:
            waiting = "; it may be waiting for one that cannot run before it ends" if machine.polled else ""
            stop = self._stop("runaway", f"stopped after {steps} steps{self._who()}{waiting}", error)
        executed = sum(map(operator.mul, hits, self._costs))
        return Outcome(
            case, stop, executed, steps - machine.fuel, hits, machine.effects, binding.views, machine.probes,
            machine.decided, machine.invented, machine.accesses, machine.turns, machine.opened,
            bytes(machine.printed),
        )  # fmt: skip

    def _who(self) -> str:
        machine = self._machine
        if machine.grid.size == machine.grid.groups == (1, 1, 1):
            return ""
        return f" in invocation {machine.invocation.index} of workgroup {machine.group}"

    def _stop(self, reason: Literal["undefined", "runaway"], message: str, error: Exception) -> Stop:
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code is self._compiled.start.__code__:
                instr = self._compiled.origins[line - 2]  # lines count from 1, and the first is the `def`
                counters = self._compiled.counters(instr) if reason == "runaway" else ()
                loops = tuple((loop, frame.f_locals[name]) for loop, name in counters)
                who = End(self._machine.group, self._machine.invocation.index)
                return Stop(reason, message, self.program.place(instr), instr, who, loops)
        return Stop(reason, message, self.program.source.at(0))
