"""Runs cases on an NVIDIA GPU. docs/ptx.md describes the same steps for a host program of one's own."""

from __future__ import annotations

import struct
from contextlib import ExitStack
from typing import NamedTuple

from nirsat.engine.cases.case import Case
from nirsat.engine.cases.grid import grid_of
from nirsat.engine.ir.flags import GLOBAL, SHARED
from nirsat.engine.ir.integers import round_up
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.backend import Backend, Dispatch, Dispatched, PointerBytes
from nirsat.targets.arguments import LOCAL_ALIGNMENT, Arguments, initial_bytes
from nirsat.targets.ptx.driver import Session
from nirsat.targets.ptx.interface import (
    DESCRIPTOR_SIZE,
    DESCRIPTORS,
    GLOBAL_OFFSET,
    IMAGES,
    MAX_GROUPS,
    PUSH_CONSTANTS,
    TEXTURES,
    WARP,
    WORK_DIM,
    Interface,
    Parameter,
)
from nirsat.targets.ptx.run_images import LaunchImages

_BUFFERS = ("buffer", "constant", "storage", "uniform")
_KINDS = (*_BUFFERS, "scalar", "local", "pointer", "push", "image", "sampler")


class _Place(NamedTuple):
    memory: int
    base: int
    offset: int


def runner(backend: Backend) -> Dispatch:
    emitted, interface = backend.emit(), Interface(backend.program)
    with ExitStack() as resources:
        Session(emitted, resources)  # a missing GPU is an error even if no case gets to run

    def dispatch(case: Case) -> Dispatched:
        with ExitStack() as resources:
            session = Session(emitted, resources)
            try:
                return _Launch(interface, backend.pointer, session, case).run()
            except NirsatError as error:
                raise type(error)(f"case {case.id}: {error.message}") from None

    return dispatch


class _Launch:
    def __init__(self, interface: Interface, encode: PointerBytes, session: Session, case: Case) -> None:
        self.interface, self.encode, self.session, self.case = interface, encode, session, case
        self.arguments = Arguments(case, _KINDS, self._pointer)
        self.images = LaunchImages(interface, session, case)
        self.shared = interface.shared
        self.places: dict[int, _Place] = {}  # by argument
        for position, argument in enumerate(case.args):
            if argument.kind in _BUFFERS:
                self.places[position] = _Place(GLOBAL, session.allocate(len(initial_bytes(argument))), 0)
            elif argument.kind == "local":
                self._add_local(position)

    def run(self) -> Dispatched:
        interface, session, args = self.interface, self.session, self.case.args
        grid = grid_of(interface.program, self.case)
        if grid.subgroup_size != WARP:
            raise NirsatError(f"a subgroup on cuda has {WARP} invocations, not {grid.subgroup_size}")
        if any(count > most for count, most in zip(grid.groups, MAX_GROUPS, strict=True)):
            raise NirsatError(f"cuda launches at most {MAX_GROUPS} groups, not {grid.groups}")
        buffers = {position: place.base for position, place in self.places.items() if place.memory == GLOBAL}
        for position, address in buffers.items():
            session.write(address, self.arguments.content(position))
        if any(grid.offset) and interface.uses("load_base_global_invocation_id"):
            if f".u64 {GLOBAL_OFFSET}[".encode() not in session.ptx:
                raise NirsatError("it has a global offset, and the kernel was lowered with global_offset=0")
            session.write(session.symbol(GLOBAL_OFFSET), struct.pack("<3Q", *grid.offset))
        if interface.uses("load_work_dim"):
            session.write(session.symbol(WORK_DIM), struct.pack("<I", grid.dimensions))
        values = [self._value(k, parameter) for k, parameter in enumerate(interface.parameters)]
        printed = b""
        if all(grid.groups):
            shared = self.shared if interface.shared_is_dynamic else 0
            printed = session.launch(interface.entry, grid.groups, grid.size, shared, values)
        buffers |= self.images.addresses
        left = [session.read(buffers[k], each.size) if k in buffers else None for k, each in enumerate(args)]
        return Dispatched(left, printed)

    def _add_local(self, position: int) -> None:
        if not self.interface.shared_is_dynamic:
            raise NirsatError(f"args[{position}] is local memory, and the kernel has no local parameter")
        start = round_up(self.shared, LOCAL_ALIGNMENT)
        self.places[position] = _Place(SHARED, 0, start)
        self.shared = start + self.case.args[position].size

    def _pointer(self, position: int, offset: int) -> bytes:
        if position not in self.places:
            raise NirsatError(f"args[{position}] has no address")
        memory, base, start = self.places[position]
        return self.encode(memory, base, start + offset, self.case.args[position].size)

    def _value(self, position: int, parameter: Parameter) -> bytes:
        if parameter.name in (DESCRIPTORS, PUSH_CONSTANTS):
            return self._table(parameter)
        if parameter.name in (IMAGES, TEXTURES):
            return self.images.records() if parameter.name == IMAGES else self.images.textures()
        if parameter.image:
            return self.images.record(parameter.image)
        if parameter.offset is None:
            return bytes(parameter.size)
        if position >= len(self.case.args):
            raise NirsatError(f"the kernel has a parameter {position}, and the case has no argument for it")
        return self.arguments.passed(position, parameter.size - parameter.padding, parameter.size)

    def _table(self, parameter: Parameter) -> bytes:
        """A shader's descriptors or push constants. A descriptor that the case leaves out is null."""
        table = bytearray(parameter.size)
        for position, argument in enumerate(self.case.args):
            if parameter.name != DESCRIPTORS and argument.kind == "push":
                table[: argument.size] = self.arguments.content(position)
            elif parameter.name == DESCRIPTORS and argument.kind in ("storage", "uniform"):
                entries = self.interface.descriptors.get((argument.set, argument.binding), range(0))
                if argument.index < len(entries):
                    start, address = DESCRIPTOR_SIZE * entries[argument.index], self.places[position].base
                    struct.pack_into("<QI", table, start, address, argument.size)
        return bytes(table[: parameter.size])
