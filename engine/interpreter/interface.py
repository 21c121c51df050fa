"""What every case of a program starts from: its parameters, and its memories' sizes and first contents."""

from __future__ import annotations

from nirsat.engine.interpreter.machine import stored_true
from nirsat.engine.ir.flags import (
    CONSTANT,
    GLOBAL,
    PUSH_CONST,
    RAY_MODES,
    SHARED,
    TASK_PAYLOAD,
    TEMP,
    UNIFORM,
)
from nirsat.engine.ir.interface import addresses_in, footprint, memory_size, parameters, scalars, variables_in
from nirsat.engine.ir.program import Address, Program, Variable
from nirsat.engine.ir.types import Opaque, size_of


def pointing_into(program: Program, memory: int) -> set[int | None]:
    """The positions of the parameters that are plainly used as pointers into this memory alone."""
    casts = (i for i in program.instrs() if i.op == "deref_cast" and i.number("modes") == memory)
    loaded = (cast.srcs[0].srcs[0].var for cast in casts if cast.srcs[0].op == "load_deref")
    return {variable.location for variable in loaded if variable and variable.mode == UNIFORM}


class Declared:
    """`interface` is the program, or what it was lowered from."""

    def __init__(self, program: Program, interface: Program) -> None:
        self.interface, self.parameters = interface, parameters(interface) | parameters(program)
        self.constant_pointers = pointing_into(interface, CONSTANT)
        self.passed = {  # each parameter that is a value: its offset, and its size without and with padding
            position: (each.driver_location or 0, size_of(each.type), footprint(each.type))
            for position, each in self.parameters.items()
            if not isinstance(each.type, Opaque)
        }
        self.sizes: dict[int, int] = {}  # of each memory that variables lie in
        self.initial: dict[int, list[tuple[int, bytes]]] = {}
        self.addresses: dict[int, list[Address]] = {}  # among those bytes
        for memory in (
            SHARED,
            TEMP,
            CONSTANT,
            GLOBAL,
            TASK_PAYLOAD,
            UNIFORM,
            PUSH_CONST,
            *RAY_MODES.values(),
        ):
            self.sizes[memory] = max(memory_size(program, memory), memory_size(interface, memory))
            variables = variables_in(program, memory)
            if memory & (CONSTANT | GLOBAL) and all(each.initializer is None for each in variables):
                variables = variables_in(interface, memory)
            self.initial[memory] = [found for each in variables if (found := _initial_bytes(each))]
            self.addresses[memory] = addresses_in(variables)
        self.occupied = {memory: size for memory, size in self.sizes.items() if size}


def _initial_bytes(variable: Variable) -> tuple[int, bytes] | None:
    if variable.initializer is None or variable.driver_location is None:
        return None
    whole = bytearray(footprint(variable.type))
    for offset, data in scalars(variable.type, variable.initializer, 0, stored_true(variable.mode)):
        whole[offset : offset + len(data)] = data
    return variable.driver_location, bytes(whole)
