"""OpenCL's built-in functions that compilers leave as calls of an imported function."""

from __future__ import annotations

import re
from dataclasses import replace

from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Value
from nirsat.engine.read.spirv.instructions import pointers
from nirsat.engine.read.spirv.translate import translate
from nirsat.engine.read.spirv.types import SpirvType

_ADDRESS_SPACE_CASTS = ("__to_global", "__to_local", "__to_private")  # from LLVM's own back end
_PACKED_DOT = re.compile(r"_Z\d+dot_(acc_sat_)?4x8packed_([su]{2})_u?intjj[ij]?")  # from llvm-spirv 15
_DOTS = {"ss": "OpSDot", "uu": "OpUDot", "su": "OpSUDot", "us": "OpSUDot"}


def call(context: Context, instruction: Instruction) -> tuple[Value, SpirvType] | None:
    """The result of the call, if the function is one of these."""
    name, result = context.module.names.get(instruction[0], ""), context.result(instruction)
    if name in _ADDRESS_SPACE_CASTS:
        return pointers.checked_cast(context, instruction[1], result), result
    if dot := _PACKED_DOT.fullmatch(name):
        saturates, signs = dot.groups()
        factors = (instruction[2], instruction[1]) if signs == "us" else (instruction[1], instruction[2])
        opcode, operands = _DOTS[signs] + "AccSat" * bool(saturates), (*factors, *instruction.operands[3:])
        return translate(context, replace(instruction, name=opcode, operands=operands))
    return None
