"""Runs each loop pass by pass. A pass that needs no test to reach does not count towards the bound."""

from __future__ import annotations

from nirsat.engine.ir.cfg import first_block
from nirsat.engine.ir.program import Block, Loop
from nirsat.engine.smt.formulas import FALSE
from nirsat.engine.whole.flow import Flow
from nirsat.engine.whole.run import Run

_STEPS_PER_PASS = 2_000


class Unrolling(Flow):
    """`is_cut` says whether A may need more passes than it got. B gets one more, in case its test stands earlier."""

    def __init__(self, run: Run, passes: int) -> None:
        super().__init__(run)
        self.passes, self.is_cut = passes, False

    def loop(self, loop: Loop, following: Block) -> None:
        run, ways = self.run, self.arriving.pop(first_block(loop.body))
        left = self.passes + 1 + (not run.is_source)  # the last may only find that the loop is over
        while ways and left:
            run.facts.spend(_STEPS_PER_PASS)
            exits = len(self.arriving[following]) + len(run.ends)
            ways = self.one_pass(loop, ways)
            left -= len(self.arriving[following]) + len(run.ends) > exits
        run.resume(ways)
        if run.is_source and run.is_live and not run.facts.holds(FALSE, run.path):
            self.is_cut = True
        if run.is_live:
            run.require(FALSE, "take more passes of a loop than A")
