"""Prints a program in Mesa's style, in a form that reads back to the same program."""

from __future__ import annotations

from nirsat.engine.ir.flags import FUNCTION_TEMP, SHADER_TEMP
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Function, Program, Variable
from nirsat.engine.read.text.body_printer import INDENT, BodyPrinter
from nirsat.engine.read.text.header import header_lines
from nirsat.engine.read.text.type_names import TypePrinter
from nirsat.engine.read.text.variables import variable_text
from nirsat.engine.read.text.words import UniqueNames, name_text


def print_nir(program: Program, ops: OpTable) -> str:
    header = [f"shader: MESA_SHADER_{program.stage}", *header_lines(program.header)]
    if program.formats:
        header.append("address_formats: " + ",".join(map("=".join, program.formats.items())))
    printer = _Printer(program, ops)
    lines = [printer.declare(variable, SHADER_TEMP) for variable in program.variables]
    for function in program.functions:
        lines += printer.function(function)
    return "\n".join([*header, *printer.types.declarations, *lines]).rstrip() + "\n"


class _Printer:
    def __init__(self, program: Program, ops: OpTable) -> None:
        self.stage, self.ops = program.stage, ops
        self.types = TypePrinter()
        self.variables: UniqueNames[Variable] = UniqueNames()

    def declare(self, variable: Variable, unnamed_mode: int) -> str:
        name = name_text(self.variables.add(variable, variable.name))
        return variable_text(variable, name, self.types, self.stage, unnamed_mode)

    def function(self, function: Function) -> list[str]:
        name = name_text(function.name)
        preambles = [attribute for attribute in function.attributes if attribute.startswith("preamble ")]
        others = [f" ({attribute})" for attribute in function.attributes if attribute not in preambles]
        declaration = f"decl_function {name} {function.signature}{''.join(others)}"
        if function.body is None:
            return [declaration]
        return [
            declaration,
            f"\nimpl {name} {{",
            *(INDENT + preamble for preamble in preambles),
            *(INDENT + self.declare(variable, FUNCTION_TEMP) for variable in function.locals),
            *BodyPrinter(function.body, self.ops, self.stage, self.types, self.variables.names).lines(),
            "}\n",
        ]
