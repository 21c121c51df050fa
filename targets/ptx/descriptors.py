"""Encodes reads of a shader's table of descriptors. A buffer's index is the address of its entry there."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.ir.program import Instr
from nirsat.targets.origins import PLAIN_NUMBER, stems_from
from nirsat.targets.ptx.code import Code, Lane, braced
from nirsat.targets.ptx.interface import DESCRIPTOR_SIZE, DESCRIPTORS, Interface

_GIVE_ENTRIES = ("vulkan_resource_index", "ptx_ld_local", "ptx_ld_shared")


class Descriptors:
    def __init__(self, code: Code, interface: Interface) -> None:
        self.code, self.interface = code, interface
        self._has_resources = interface.uses("vulkan_resource_index")

    def encode(self, instr: Instr) -> Sequence[Lane]:
        match instr.op:
            case "vulkan_resource_index":
                first = self.interface.descriptors[instr.number("desc_set"), instr.number("binding")][0]
                entry = self.code.compute(32, "mov.u32", f"{DESCRIPTORS}+{first * DESCRIPTOR_SIZE}")
                return self._entry_after(entry, instr.srcs[0], instr.components)
            case "vulkan_resource_reindex":
                return self._entry_after(self._entry(instr), instr.srcs[1], instr.components)
            case "load_vulkan_descriptor" if instr.components == 2:
                return self._entry(instr), 0
            case "load_vulkan_descriptor":
                registers = [self.code.register(32) for _ in range(4)]
                self.code.write("ld.param.v4.b32", braced(registers), f"[{self._entry(instr)}]")
                return registers
            case "ptx_buffer_address":
                return [self.code.compute(64, "ld.param.u64", f"[{self._entry(instr)}]")]
            case "get_ssbo_size" if instr.srcs[0].components == 1:
                return [self.code.compute(32, "ld.param.u32", f"[{self._entry(instr)}+8]")]
        raise self.code.refusal(instr, instr.op)

    def _entry(self, instr: Instr) -> str:
        entry = self.code.values[instr.srcs[0]][0]
        if isinstance(entry, int) or not self._has_resources or not stems_from(instr.srcs[0], _GIVE_ENTRIES):
            raise self.code.refusal(instr, PLAIN_NUMBER)
        return entry

    def _entry_after(self, entry: str, count: Instr, components: int) -> list[Lane]:
        if self.code.values[count][0] != 0:
            entry = self.code.compute(32, "mad.lo.s32", self.code.operand(count), str(DESCRIPTOR_SIZE), entry)
        return [entry, *[0] * (components - 1)]
