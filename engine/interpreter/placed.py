"""Stage inputs and outputs that a target keeps in memory, as its `place` declarations say."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nirsat.engine.cases.grid import control_points
from nirsat.engine.cases.limits import MAX_ARRAYED
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.code import Operand
from nirsat.engine.interpreter.machine import SLOT_NAMES, Machine
from nirsat.engine.interpreter.memory import Object, Reader, Undefined
from nirsat.engine.interpreter.operations import Operations
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.stage_io import CELL, SLOT, VERTEX
from nirsat.engine.ir.flags import SHADER_OUT
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.slot_use import record_slots
from nirsat.engine.ir.slots import QUADS
from nirsat.engine.language import vocabulary
from nirsat.engine.language.library import Library
from nirsat.engine.language.places import ADDRESS_LIMIT, COMPONENT, SLOT_NUMBER, SlotPlace
from nirsat.engine.language.statics import evaluate
from nirsat.engine.language.terms import Const, Node, Query, Static, Sym, Term, Var, known_shape, subterms
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.support.errors import NirsatError

LINKED_STAGES = ("VERTEX", "TESS_CTRL", "TESS_EVAL", "GEOMETRY")
MAX_PATCH_VERTICES = 32


def meets_in_memory(program: Program, library: Library) -> bool:
    """Whether the target has memory in which this stage could meet another."""
    return bool(library.declarations.places) and program.stage in LINKED_STAGES


def pipeline_defaults(program: Program) -> dict[str, Lanes]:
    """The system values of a pipeline, where a case does not state them."""
    return {
        "patch_index": (0,),
        "patch_count": (1,),
        "vertex_lanes": tuple(range(8)),
        "tess_domain": (program.header.primitive_mode or QUADS,),
        "driver_choice": (0,),
    }


class Locator:
    """One place, compiled: the numbers in its address are worked out once for each cell."""

    def __init__(self, place: SlotPlace, code: Operations, shader: dict[Static, int]) -> None:
        self.place, self.shader = place, shader
        self.open = [  # the constants whose values depend on the cell
            term
            for term in subterms(place.address)
            if isinstance(term, Const) and not isinstance(term.value, int)
        ]
        names = [code.local() for _ in range(len(self.open) + 1)]
        scope: dict[str, Operand] = {"arrayed": code.assign(32, 1, f"({names[0]},)")}
        variables: dict[int, Term] = {}
        for name, constant in zip(names[1:], self.open, strict=True):
            bits, count = known_shape(constant.shape)
            scope[name] = code.assign(bits, count, f"({name} & {mask(bits)},) * {count}")
            variables[id(constant)] = Var(name, constant.shape)
        address = code.term(_replaced(place.address, variables), scope, {})
        code.line(f"return {code.value(address).lanes[0]}")
        self.address = code.finish(*names)
        self._numbers: dict[tuple[int, int], list[int | str] | None] = {}

    def find(self, arrayed: int, slot: int, component: int) -> int | None:
        """The cell's address, or None if this place does not hold it."""
        if (slot, component) not in self._numbers:
            known: dict[Static, int] = {**self.shader, SLOT_NUMBER: slot, COMPONENT: component}

            def value(static: Static) -> int | str:
                return evaluate(static, lambda leaf: _known(leaf, known, self.place))

            holds = value(self.place.holds)
            self._numbers[slot, component] = [value(c.value) for c in self.open] if holds else None
        numbers = self._numbers[slot, component]
        return None if numbers is None else int(self.address(arrayed, *numbers))


def _known(leaf: Sym | Query, known: dict[Static, int], place: SlotPlace) -> int:
    if leaf not in known:
        raise NirsatError(f"the place {place.name} cannot depend on {leaf.name}")
    return known[leaf]


def _replaced(term: Term, done: dict[int, Term]) -> Term:
    if id(term) not in done and isinstance(term, Node):
        done[id(term)] = replace(term, operands=tuple(_replaced(x, done) for x in term.operands))
    return done.get(id(term), term)


class PlacedSlots(Object):
    """Stands where ordinary slots would, and passes each cell on to the memory that it lies in."""

    def __init__(self, mode: int, locators: list[Locator], program: Program, machine: Machine) -> None:
        super().__init__(SLOT_NAMES[mode], mode, MAX_ARRAYED * VERTEX)
        self.locators, self.program, self.machine = locators, program, machine
        self.private = True  # the effect is recorded where the cell arrives

    def vertices(self) -> int:
        """How many the arrayed index can choose from."""
        stage = self.program.stage
        if self.mode == SHADER_OUT:
            return control_points(self.program) if stage == "TESS_CTRL" else 1
        if stage == "GEOMETRY":
            return int(vars(self.program.header).get("vertices_in", 6))
        return self.machine.system.get("patch_vertices_in", (MAX_PATCH_VERTICES,))[0]

    def homes(self, offset: int) -> Iterator[tuple[Object, int]]:
        """Where a byte of the slots lies, in each place that holds it."""
        arrayed, within = divmod(offset, VERTEX)
        if arrayed >= self.vertices():
            raise Undefined(f"out of bounds: vertex {arrayed} of {self.vertices()}")
        for locator in self.locators:
            address = locator.find(arrayed, within // SLOT, within % SLOT // CELL)
            if address is None:
                continue
            if address >= ADDRESS_LIMIT or address % CELL:
                raise Undefined(f"the place {locator.place.name} puts a cell at {address:#x}")
            found, start = self.machine.find(((locator.place.memory, locator.place.buffer), address), CELL)
            yield found, start + offset % CELL

    def read(self, offset: int, size: int, reader: Reader | None = None) -> bytearray:
        data = bytearray()
        for start, count in _cells(offset, size):
            by_cell = reader and Reader(
                reader.instr, min(reader.unit, CELL), reader.first_lane + (start - offset) // reader.unit
            )
            found, at = next(self.homes(start), (None, 0))
            data += found.read(at, count, by_cell) if found else bytes(count)
        return data

    def write(self, offset: int, data: bytes) -> bytes:
        for start, count in _cells(offset, len(data)):
            for found, at in self.homes(start):
                self.machine.write(found, at, data[start - offset :][:count])
        return b""

    def preset(self, offset: int, data: bytes) -> None:
        try:
            for start, count in _cells(offset, len(data)):
                for found, at in self.homes(start):
                    found.preset(at, data[start - offset :][:count])
        except Undefined as error:
            raise NirsatError(str(error)) from None


def _cells(offset: int, size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(CELL, offset + size - start)) for start in range(offset, offset + size, CELL))


def placed_slots(
    interface: Program, library: Library, machine: Machine, codecs: Codecs
) -> dict[int, PlacedSlots]:
    """By mode, for those that have a place."""
    places = library.places(interface.stage)
    if not places:
        return {}
    program = copy_program(interface)
    record_slots(program, library.ops)
    shader: dict[Static, int] = {
        Query(f"shader.{name}", ()): attribute.read(program, library.ops)
        for name, attribute in vocabulary.SHADER.items()
    }
    locators = [Locator(place, Operations(program, library, machine, codecs), shader) for place in places]
    return {
        mode: PlacedSlots(mode, [each for each in locators if each.place.mode == mode], program, machine)
        for mode in sorted({place.mode for place in places})
    }
