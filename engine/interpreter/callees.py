"""What the shaders that a ray or a call starts may store to buffers and images."""

from __future__ import annotations

from collections import defaultdict
from random import Random

from nirsat.engine.cases.case import Argument
from nirsat.engine.interpreter.footprints import touched_modes
from nirsat.engine.interpreter.machine import Machine
from nirsat.engine.interpreter.memory import PAGE
from nirsat.engine.ir.flags import ACCESS, GLOBAL, IMAGE, SSBO
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.rays import RAY_STAGES

_NO_OTHER_WRITER = ACCESS["readonly"] | ACCESS["restrict"] | ACCESS["reorderable"]
_WRITABLE_KINDS = {"storage": SSBO, "image": IMAGE, "buffer": GLOBAL}
# By the seed's remainder, the bits of a word that may change. Most seeds spare the addresses that a buffer holds.
# The first leaves an index small, and the second leaves a NaN a NaN.
_SEEDS, _CHANGING_BITS = 8, {3: 1, 7: 0x803F_FFFF}


class Callees:
    def __init__(self, program: Program, ops: OpTable) -> None:
        self.program = program
        self._access: defaultdict[int, int] = defaultdict(int)  # the flags of all accesses, by mode
        for instr in program.instrs() if program.stage in RAY_STAGES else ():
            self._access[touched_modes(instr, ops)] |= instr.number("access")

    def may_write(self, argument: Argument) -> bool:
        """Unless the program promises otherwise. An access's promise counts for all of its memory."""
        mode = _WRITABLE_KINDS.get(argument.kind)
        if not mode:
            return False
        if mode == GLOBAL:
            return not self._access[mode] & _NO_OTHER_WRITER
        place = argument.set, argument.binding
        views = [
            x for x in variables_in(self.program, mode) if (x.descriptor or (place[0], x.binding)) == place
        ]
        is_promised = (
            any(x.access & _NO_OTHER_WRITER for x in views) or self._access[mode] & ACCESS["reorderable"]
        )
        return bool(views) and not is_promised


def store_as_callees(machine: Machine) -> None:
    """Every page changes alike, since a saved case leaves out whole pages at the start of a buffer."""
    if changing := _CHANGING_BITS.get((machine.seed or 0) % _SEEDS):
        bits = Random(f"{machine.seed} {machine.invocation.shader_calls}").getrandbits(8 * PAGE)
        bits &= int.from_bytes(changing.to_bytes(4, "little") * (PAGE // 4), "little")
        for each in machine.open_to_callees:
            each.flip(bits)
