"""Every pass over the skeleton, by name. docs/lowering.md says what each does."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.builder import Fold
from nirsat.engine.ir.modes import unmodelled_modes
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Body, Instr, Program
from nirsat.engine.passes.dead_code import remove_dead_code
from nirsat.engine.passes.folding import Evaluate, Folder
from nirsat.engine.passes.memcpy import expand_memcpys
from nirsat.engine.passes.merging import merge_branches
from nirsat.engine.passes.numbering import number_values
from nirsat.engine.passes.phis import redundant_phis
from nirsat.engine.passes.placement import place
from nirsat.engine.passes.private_indices import free_stray_indices
from nirsat.engine.passes.promotion import promote_locals
from nirsat.engine.passes.pruning import prune_branches, swap_negated
from nirsat.engine.passes.ssa import registers_to_ssa
from nirsat.engine.passes.wildcards import spell_wildcards

_MOST_ROUNDS = 12  # of `repeat`


class Job(NamedTuple):
    """One function's body, and what a pass may know about it."""

    program: Program
    body: Body
    ops: OpTable
    folder: Folder

    @property
    def is_kernel(self) -> bool:
        return self.program.stage == "KERNEL"

    def number(self, fold: Fold | None = None) -> None:
        number_values(self.body, self.ops, fold=fold)


# Gives the values that it replaced, or else whether it may have made work for other passes.
Pass: TypeAlias = Callable[[Job], Mapping[Instr, Instr] | bool | None]

PASSES: dict[str, Pass] = {
    "free-indices": lambda job: job.is_kernel and free_stray_indices(job.body),
    "expand-memcpys": lambda job: expand_memcpys(job.body, job.ops),
    "spell-wildcards": lambda job: spell_wildcards(job.program, job.body),
    "number": Job.number,
    "ssa": lambda job: registers_to_ssa(job.body, job.ops),
    "promote": lambda job: promote_locals(job.body, job.ops, is_kernel=job.is_kernel),
    "fold": lambda job: job.number(job.folder.constants),
    "fold-pointers": lambda job: job.number(job.folder.everything),
    "dead-code": lambda job: remove_dead_code(job.body, job.ops),
    "phis": lambda job: redundant_phis(job.body),
    # It makes an inot, so lowering must follow.
    "negations": lambda job: redundant_phis(job.body, may_negate=True),
    "unnegate": lambda job: swap_negated(job.body),
    "prune": lambda job: prune_branches(job.body),
    "merge": lambda job: merge_branches(job.body, job.ops),
    "place": lambda job: place(job.body, job.ops),
}


@dataclass(frozen=True)
class Passes:
    """Runs passes on a program, in place. Folding leaves the operations of `spared` alone."""

    ops: OpTable
    evaluate: Evaluate
    spared: Container[str] = ()

    def run(self, program: Program, *names: str) -> Program:
        for job in self._jobs(program):
            _run(job, names)
        return program

    def repeat(self, program: Program, *names: str) -> Program:
        """For as long as they make work for each other."""
        for job in self._jobs(program):
            for _ in range(_MOST_ROUNDS):
                if not _run(job, names):
                    break
        return program

    def _jobs(self, program: Program) -> list[Job]:
        folder = Folder(self.ops, self.evaluate, not unmodelled_modes(program), self.spared)
        return [Job(program, body, self.ops, folder) for body in program.bodies()]


def _run(job: Job, names: tuple[str, ...]) -> bool:
    made_work = False
    for name in names:
        if replaced := PASSES[name](job):
            number_values(job.body, job.ops, {} if replaced is True else replaced)
            made_work = True
    return made_work
