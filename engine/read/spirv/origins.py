"""The source lines that a module's debug information gives its instructions."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PureWindowsPath

from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.grammar import name_of
from nirsat.engine.read.spirv.module import TERMINATORS

DEBUG_INFO = "NonSemantic.Shader.DebugInfo.100"


def origins(instructions: list[Instruction]) -> Iterator[tuple[int, str]]:
    """Each position at which the line changes, with `file:line` or, where there is none, nothing."""
    strings: dict[int, Instruction] = {}
    numbers: dict[int, int] = {}
    debug_set, has_line = 0, False

    def line(file: int, number: int) -> str:
        name = PureWindowsPath(strings[file].string(0)).name if file in strings else ""
        return f"{name}:{number}" if name and name.isprintable() else f"line {number}"

    for each in instructions:
        name, operands = each.name, each.operands
        if name == "OpExtInst" and operands[0] == debug_set and len(operands) > 1:
            name = name_of(DEBUG_INFO, operands[1])
            operands = (*operands[2:], 0, 0)  # padded, since missing debug operands are no reason to refuse
        if name == "OpString":
            strings[each.result] = each
        elif name == "OpExtInstImport" and each.string(0) == DEBUG_INFO:
            debug_set = each.result
        elif name == "OpConstant":
            numbers[each.result] = operands[0]
        elif name == "DebugSource" and operands[0] in strings:
            strings[each.result] = strings[operands[0]]
        elif name in ("OpLine", "DebugLine"):
            has_line = True
            number = operands[1] if name == "OpLine" else numbers.get(operands[1], 0)
            yield each.position, line(operands[0], number) if number else ""
        elif has_line and (name in ("OpNoLine", "DebugNoLine") or name in TERMINATORS):
            has_line = False
            yield each.position + 1, ""
