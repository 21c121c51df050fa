"""Finds out whether lavapipe has cut a loop short.

Version 22.3 gives the invocations that it runs together 65,535 passes through all their loops, and from then on
silently leaves each loop after one pass. So a module for it ends in a loop of two passes, and says if one is missing.
"""

from __future__ import annotations

import struct

from nirsat.engine.ir.program import Loop, Program, nodes
from nirsat.targets.vulkan.launch import Descriptor, Launch
from nirsat.targets.vulkan.module import Module

_PASSES = 2
_TALLY = 0b11  # each pass shifts a 1 in, which no compiler turns into a closed form

# The buffer's two words: the number of passes, which the driver must not know, and the alarm.
QUIET = struct.pack("<2I", _PASSES, 0)
CUT_SHORT = "lavapipe ends an invocation's loops after 65,535 passes in all, and this dispatch needs more"


def has_loops(program: Program) -> bool:
    return any(isinstance(node, Loop) for node in nodes(program.entry.body or []))


class LoopWatch:
    def __init__(self, module: Module) -> None:
        self.module, self.word = module, module.type("uint", 32)
        self.buffer = module.variable(
            "StorageBuffer", module.block((self.word, 0), (self.word, 4)), "loop_watch"
        )

    def write(self) -> None:
        """Before each return."""
        module, word, truth = self.module, self.word, self.module.type("uint", 1)
        zero, one = module.number(0), module.number(1)
        header, body, again, done, alarm, end = (module.fresh() for _ in range(6))
        left, tally = module.variable("Function", word), module.variable("Function", word)
        module.do("OpStore", left, module.compute("OpLoad", word, self._pointer(zero)))
        module.do("OpStore", tally, zero)
        module.do("OpBranch", header)
        module.do("OpLabel", header)
        goes_on = module.compute("OpINotEqual", truth, count := module.compute("OpLoad", word, left), zero)
        module.do("OpLoopMerge", done, again, 0)
        module.do("OpBranchConditional", goes_on, body, done)
        module.do("OpLabel", body)
        module.do("OpStore", left, module.compute("OpISub", word, count, one))
        shifted = module.compute("OpShiftLeftLogical", word, module.compute("OpLoad", word, tally), one)
        module.do("OpStore", tally, module.compute("OpBitwiseOr", word, shifted, one))
        module.do("OpBranch", again)
        module.do("OpLabel", again)
        module.do("OpBranch", header)
        module.do("OpLabel", done)
        is_whole = module.compute(
            "OpIEqual", truth, module.compute("OpLoad", word, tally), module.number(_TALLY)
        )
        module.do("OpSelectionMerge", end, 0)
        module.do("OpBranchConditional", is_whole, end, alarm)
        module.do("OpLabel", alarm)
        module.do("OpStore", self._pointer(one), one)
        module.do("OpBranch", end)
        module.do("OpLabel", end)

    def _pointer(self, member: int) -> int:
        return self.module.access_chain("StorageBuffer", self.word, self.buffer, member)

    def bind(self, launch: Launch) -> None:
        """Once the module's own descriptors are known."""
        taken = {each.binding for each in launch.descriptors if each.set == 0}
        taken |= {each.binding or 0 for each in launch.arguments if each}
        launch.loop_watch = max(taken, default=0) + 1
        self.module.bind(self.buffer, 0, launch.loop_watch)
        launch.describe(Descriptor(0, launch.loop_watch, "storage_buffer"))
