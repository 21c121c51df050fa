"""OpenCL's printf: its arguments one by one, then the number of its format, which the header holds."""

from __future__ import annotations

from itertools import count, takewhile

from nirsat.engine.ir.constant_data import constant_bytes
from nirsat.engine.ir.flags import CONSTANT
from nirsat.engine.ir.refusal import unsupported
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value

HANDLERS: Table[Handler] = Table()
BYTES_PER_INSTRUCTION = 16  # reading this much of a format takes about as long as emitting one


@HANDLERS("printf")
def _printf(context: Context, instruction: Instruction) -> Value:
    b, deref = context.builder, context.deref(context.pointer(instruction[0]))
    byte = constant_bytes(deref) if deref.number("modes") == CONSTANT else None
    if byte is None:
        raise unsupported("a printf whose format is not a string literal")
    text = bytes(takewhile(bool, map(byte, count()))).decode(errors="replace")
    b.spend(len(text) // BYTES_PER_INSTRUCTION)
    number = context.print_formats.setdefault(text, len(context.print_formats))
    context.program.header.print_formats = context.print_formats
    for id_ in instruction.operands[1:]:
        b.intrinsic("print_argument", context.ssa(id_))
    b.intrinsic("print_formatted", fmt_idx=number)
    return b.constant(32, 0)
