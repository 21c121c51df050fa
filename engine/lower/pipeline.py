"""Lowering from end to end: which rounds run, and what happens to the program between them."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace

from nirsat.engine.egraph.saturate import Saturator
from nirsat.engine.ir.memcpy import expand_memcpys
from nirsat.engine.ir.private_indices import free_stray_indices
from nirsat.engine.ir.program import TEX, Program
from nirsat.engine.ir.slot_use import record_slots
from nirsat.engine.ir.textures import name_indices
from nirsat.engine.ir.validate import validate
from nirsat.engine.lower.options import Options, load_library
from nirsat.engine.lower.ordered import PassRunner
from nirsat.engine.lower.pass_lists import sets_in
from nirsat.engine.lower.rounds import Lowering, Round, Rounds
from nirsat.engine.lower.runaways import rule_names
from nirsat.engine.lower.schedule import make_schedule
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.passes.dead_code import remove_dead_code
from nirsat.engine.passes.floating import pinned
from nirsat.engine.passes.numbering import number_values
from nirsat.engine.passes.placement import place
from nirsat.engine.passes.simplify import simplify_flow
from nirsat.engine.passes.wildcards import spell_wildcards
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.description import load_target
from nirsat.engine.target.legality import Prices


class Lowerer:
    """Lowers any number of programs with one set of options."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.target = load_target(options.target) if isinstance(options.target, str) else options.target
        self.library = load_library(self.target, options.rules, options.settings)
        self.prices = Prices(self.target, self.library.ops)
        self.schedule = make_schedule(self.library, self.target, options.without, self.prices.is_forbidden)
        self.saturator = Saturator(self.library)
        self.saturator.selector.without = options.without
        for step in options.passes or ():
            for name in sets_in(step):
                self.schedule.of_pass(name)

    def varied(self, options: Options) -> Lowerer:
        """One that shares the compiled rules, so `options` must have the same target, rules and settings."""
        other = copy.copy(self)
        other.options = options
        if options.without != self.options.without:
            other.schedule = make_schedule(
                self.library, self.target, options.without, self.prices.is_forbidden
            )
            other.saturator = self.saturator.without(options.without)
        return other

    def lower(self, source: Program, observe: Callable[[Round], None] | None = None) -> Lowering:
        """`source` has its formats and layouts, and is left as it is."""
        lowering, schedule = self.start(source, observe), self.schedule
        if self.options.passes is not None:
            for name in self.options.passes:
                self.run_pass(lowering, name)
            return self.finish(lowering, source)
        rounds, optimises = self._rounds(lowering), self.options.optimise
        first = (
            replace(rounds, extractor="tree") if optimises else rounds
        )  # a quick choice, if another follows
        first.run("lower", [*schedule.early, schedule.lower])
        self._refuse_if_illegal(lowering, source)
        if optimises:
            self._tidy_flow(lowering.program)
            rounds.run("optimise", [schedule.optimise], optimising=True)
            self._tidy_flow(lowering.program)
        return self._placed(lowering)

    def _rounds(self, lowering: Lowering) -> Rounds:
        return Rounds(lowering, self.saturator, self.prices, self.options.extractor, self.options.node_budget)

    def start(self, source: Program, observe: Callable[[Round], None] | None = None) -> Lowering:
        """A floating copy, for `run_pass` and `finish` to change."""
        program = copy_program(source)
        expand_memcpys(program)
        spell_wildcards(program)
        free_stray_indices(program)
        program.warnings += self.library.declarations.warnings
        if self.library.places(program.stage):
            record_slots(program, self.library.ops)
        for body in program.bodies():
            number_values(body, self.library.ops)
        return Lowering(program, observe)

    def run_pass(self, lowering: Lowering, step: str) -> None:
        """One step of --passes."""
        PassRunner(self._rounds(lowering), self.schedule).run(step)

    def finish(self, lowering: Lowering, source: Program) -> Lowering:
        """Does the lowering that passes have left undone, and places the values."""
        if self.prices.refusal(lowering.program, source) or self.target.sources:
            self._rounds(lowering).run("finish", self.schedule.finishing, followers=self.schedule.tidy)
            if self._refusal(lowering, source):  # some lowering has to wait for folding
                self._rounds(lowering).run("finish", self.schedule.finishing)
                self._refuse_if_illegal(lowering, source)
        if self.options.optimise:
            self._tidy_flow(lowering.program)
        return self._placed(lowering)

    def _refusal(self, lowering: Lowering, source: Program) -> NirsatError | None:
        if not self.prices.refusal(lowering.program, source):
            return None
        for body in lowering.program.bodies():  # a rule may have taken the last use of a load
            remove_dead_code(body, self.library.ops)
        return self.prices.refusal(lowering.program, source)

    def _refuse_if_illegal(self, lowering: Lowering, source: Program) -> None:
        if error := self._refusal(lowering, source):
            left_out = f"; {rule_names(lowering.runaways)} would not end, and had to be left out"
            raise NirsatError(error.message + left_out, error.place) if lowering.runaways else error

    def _tidy_flow(self, program: Program) -> None:
        for body in program.bodies():
            simplify_flow(body, self.library.ops)

    def _placed(self, lowering: Lowering) -> Lowering:
        for body in lowering.program.bodies():
            for instr in pinned(body):
                if instr.kind is TEX:
                    name_indices(instr)
            place(body, self.library.ops)
        validate(lowering.program, self.library.ops)
        return lowering
