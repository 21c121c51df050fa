"""Stage inputs, outputs and loose uniforms: cells of 32 bits, four to a slot."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.cases.limits import MAX_ARRAYED, MAX_SLOTS
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.derefs import (
    Addressing,
    Load,
    Pointer,
    Store,
    Subscript,
    bad_index,
    indexed,
    mover,
)
from nirsat.engine.interpreter.effects import Invention, Manner, Origin
from nirsat.engine.interpreter.invented import digest
from nirsat.engine.interpreter.machine import Machine, Site, Width
from nirsat.engine.interpreter.memory import Reader, Undefined, lanes_format
from nirsat.engine.interpreter.stages import Located, Pure, steady_if
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT, UNIFORM
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr, Program, Variable
from nirsat.engine.ir.types import Struct, Type, Vector, length_of, scalar_size, slots_of
from nirsat.engine.support.errors import NirsatError

CELL = 4
SLOT = 4 * CELL
VERTEX = MAX_SLOTS * SLOT  # the bytes from one vertex, primitive or view to the next
SECOND_SOURCE = MAX_SLOTS // 2  # the slots from a fragment output to its dual-source twin

# Where a plain load of an input may interpolate it. The value that a case gives is the one at that place.
PLAIN_PLACES = tuple(f"load_barycentric_{kind}" for kind in ("pixel", "centroid", "sample"))

_ABSENT = "a constant index is out of range"  # defined: such a load gives 0, and such a store does nothing
_WIDEST_ACCESS = 8 * SLOT  # sixteen 64-bit lanes
_WORD = mask(32)
_END = (VERTEX - _WIDEST_ACCESS) // CELL  # of the cells at which an access may start
_SMOOTH = "INTERP_MODE_SMOOTH"


def _where(arrayed: int, cell: int) -> int:
    if arrayed >= MAX_ARRAYED or cell >= _END:
        raise Undefined(f"out of bounds: slot {cell // 4} of element {arrayed}")
    return arrayed * VERTEX + cell * CELL


def upper_half(instr: Instr) -> int:
    """The bytes from the start of each cell to the instruction's lanes."""
    return 2 * ("high_16bits" in str(instr.indices.get("io_flags", "")))


def _reader(machine: Machine, mode: int, width: Width, site: Site) -> Callable[[int | None], Lanes]:
    """It takes the first cell's offset, or None for cells that are absent."""
    bits, components = width
    unit, past = scalar_size(bits), upper_half(site.instr)
    count = components if unit >= CELL else 1  # of the lanes that lie side by side
    lanes, readers = lanes_format(8 * unit, count), [Reader(site.instr, unit, k) for k in range(components)]

    def read(start: int | None) -> Lanes:
        if start is None:
            return (0,) * components
        slots = machine.slots[mode]
        if count == components:
            return slots.load(start + past, lanes, readers[0])
        return tuple([slots.load(start + past + k * CELL, lanes, x)[0] for k, x in enumerate(readers)])

    return read if bits > 1 else lambda start: tuple(min(lane, 1) for lane in read(start))


def _load(
    machine: Machine, mode: int, width: Width, site: Site, locate: Callable[..., int | None]
) -> Located:
    is_fixed = mode == UNIFORM or (mode == SHADER_IN and not machine.has_placed_slots)
    return Located(locate, steady_if(is_fixed, _reader(machine, mode, width, site)))


def _writer(
    machine: Machine, mode: int, width: Width, wrmask: int, past: int = 0
) -> Callable[[int | None, Lanes], None]:
    """Each lane is an effect of its own."""
    bits, components = width
    unit, scale = scalar_size(bits), _WORD if bits == 1 else 1
    enabled = [lane for lane in range(components) if wrmask >> lane & 1]
    if bits >= 32 and len(enabled) == components:
        return machine.lane_writer(mode, unit, components, past)

    def write(start: int | None, lanes: Lanes) -> None:
        if start is not None:
            for lane in enabled:
                data = (lanes[lane] * scale).to_bytes(unit, "little")
                machine.write(machine.slots[mode], start + past + lane * max(unit, CELL), data)

    return write


def _start_of(pointer: Pointer) -> int | None:
    arrayed, cell, fault = pointer
    if fault is _ABSENT:
        return None
    if fault:
        raise Undefined(fault)
    return _where(arrayed, cell)


def barycentric(
    machine: Machine, instr: Instr, kind: str, interpolation: str, operands: tuple[Lanes, ...] = ()
) -> Lanes:
    """Zero at the pixel's centre, with perspective; otherwise a number for each way to interpolate."""
    mode = _SMOOTH if interpolation == "INTERP_MODE_NONE" else interpolation
    is_centre = (kind, mode) == ("pixel", _SMOOTH)
    noise = b"\0\0" if is_centre else digest(kind, mode, operands)
    if not is_centre or instr.op.startswith("load_barycentric_"):
        machine.invented.append(Invention(Origin.PLACE, f"load_barycentric_{kind}", None, noise, instr))
    return int.from_bytes(noise[:2], "little") | (not is_centre), 0


def interpolated(machine: Machine, lanes: Lanes, bits: int, weights: Lanes) -> Lanes:
    """An input has the case's value. If the case asks for invented values, its low bits vary over the pixel."""
    nudge = 0 if machine.seed is None else (weights[0] ^ weights[1]) & mask(bits // 2)
    return tuple([lane ^ nudge for lane in lanes]) if nudge else lanes


def is_interpolated(variable: Variable, program: Program) -> bool:
    return (
        (program.stage, variable.mode) == ("FRAGMENT", SHADER_IN)
        and variable.interpolation not in ("INTERP_MODE_FLAT", "INTERP_MODE_EXPLICIT")
        and not variable.qualifiers & {"per_primitive", "per_vertex"}
    )


def plain_place(variable: Variable) -> str:
    """Where in the pixel a plain load interpolates it."""
    return next((name for name in ("sample", "centroid") if name in variable.qualifiers), "pixel")


def cells_per_element(variable: Variable, parent: Type) -> int:
    element = indexed(parent)
    is_packed = isinstance(parent, Vector) or "compact" in variable.qualifiers
    if is_packed and isinstance(element, Vector):
        return 2 if element.bits == 64 else 1
    return 4 * slots_of(element)


class Slots(Addressing):
    """The pointer holds the arrayed index and the cell."""

    def __init__(self, machine: Machine, variable: Variable, program: Program) -> None:
        super().__init__(machine, variable.mode, variable)
        self.declared = variable
        self.arrayed = program.is_arrayed(variable)
        self.interpolates = is_interpolated(variable, program)
        slot = variable.driver_location if variable.mode == UNIFORM else variable.location
        if slot is None:
            raise NirsatError(f"the variable {variable.name} has no location")
        self.first_slot = slot + variable.dual_src * SECOND_SOURCE

    def root(self) -> Callable[[], Pointer]:
        pointer = 0, 4 * self.first_slot + self.declared.component, None
        return Pure(lambda: pointer)

    def field(self, parent: Struct, position: int) -> Callable[[Pointer], Pointer]:
        return mover(4 * sum(slots_of(field.type) for field in parent.fields[:position]))

    def element(self, parent: Type, subscript: Subscript) -> Callable[[Pointer, int], Pointer]:
        cells, length = cells_per_element(self.declared, parent), length_of(parent)
        picks_vertex, sign = self.arrayed and parent == self.declared.type, 1 << subscript.bits - 1

        def step(pointer: Pointer, index: int) -> Pointer:
            arrayed, cell, fault = pointer
            index = (index ^ sign) - sign
            if index < 0 or 0 < length <= index:
                fault = _ABSENT if subscript.constant else fault or bad_index(index, length)
            return (index & _WORD, cell, fault) if picks_vertex else (arrayed, cell + index * cells, fault)

        return step

    def offset(self, pointer: Pointer) -> Lanes:
        """In slots, from the variable's first."""
        _, cell, _ = pointer
        return (cell // 4 - self.first_slot & _WORD,)

    def load(self, type_: Type, width: Width, manner: Manner, site: Site) -> Load:
        return self.interpolate(plain_place(self.declared), width, site)

    def interpolate(self, kind: str, width: Width, site: Site) -> Callable[..., Lanes]:
        if not self.interpolates and site.op in ("load_deref", "copy_deref"):
            return _load(self.machine, self.modes, width, site, _start_of)
        read = _reader(self.machine, self.modes, width, site)

        def load(pointer: Pointer, *operands: Lanes) -> Lanes:
            _, cell, fault = pointer
            if kind == "at_vertex":
                pointer = operands[0][0], cell, fault
            if fault or kind == "at_vertex" or not self.interpolates:
                return read(_start_of(pointer))
            weights = barycentric(self.machine, site.instr, kind, self.declared.interpolation, operands)
            return interpolated(self.machine, read(_start_of(pointer)), width[0], weights)

        return load

    def store(self, type_: Type, width: Width, wrmask: int, manner: Manner) -> Store:
        return Located(_start_of, _writer(self.machine, self.modes, width, wrmask), stored=1)

    def encode(self, width: Width) -> Callable[[Pointer], Lanes]:
        raise NirsatError(f"{self.declared.name} has no address, so a deref of it cannot be used as a value")


def _locator(site: Site) -> Callable[[Lanes, Lanes], int]:
    first = site.number("location") + site.number("dual_src") * SECOND_SOURCE
    slots, component = site.number("slots"), site.number("component")

    def locate(arrayed: Lanes, offset: Lanes) -> int:
        if offset[0] >= slots:
            raise Undefined(f"out of bounds: slot offset {offset[0]} of {slots}")
        return _where(arrayed[0], 4 * (first + offset[0]) + component)

    return locate


def slot_operation(machine: Machine, site: Site) -> Callable[..., Lanes | None] | None:
    """The lowered forms."""
    width = site.bits, site.components
    if site.op == "read_slot":
        if site.number("memory") not in (SHADER_IN, SHADER_OUT):
            raise NirsatError("read_slot reads shader_in or shader_out")
        return _load(machine, site.number("memory"), width, site, _locator(site))
    if site.op == "write_slot":
        write = _writer(machine, SHADER_OUT, site.width(0), site.number("wrmask"), upper_half(site.instr))
        return Located(_locator(site), write, stored=0)
    if site.op == "load_interpolated_input":
        read, locate = _reader(machine, SHADER_IN, width, site), _locator(site)
        return lambda weights, offset: interpolated(machine, read(locate((0,), offset)), site.bits, weights)
    if site.op == "load_uniform":
        base = site.number("base")
        return _load(machine, UNIFORM, width, site, lambda offset: _where(0, 4 * (base + offset[0])))
    if site.op.startswith("load_barycentric_") and width == (32, 2) and "interp_mode" in site.indices:
        kind = site.op.removeprefix("load_barycentric_")
        return lambda *operands: barycentric(
            machine, site.instr, kind, str(site.indices["interp_mode"]), operands
        )
    return None
