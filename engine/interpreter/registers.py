"""NIR's registers: `decl_reg`, and the loads and stores that take its handle. They lie in private memory."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.interpreter.alu import Lanes, lanewise
from nirsat.engine.interpreter.derefs import bad_index
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.memory import Undefined, lanes_format
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.types import scalar_size
from nirsat.engine.support.errors import NirsatError

ROOM = 1 << 40  # for each register, whose handle is its position
LOADS = ("load_reg", "load_reg_indirect")
STORES = ("store_reg", "store_reg_indirect")


def _declaration(site: Site) -> Instr:
    stores, sources = site.op in STORES, site.instr.srcs
    if len(sources) != 1 + stores + site.op.endswith("_indirect") or sources[stores].op != "decl_reg":
        raise NirsatError(f"{site.op} takes the result of a decl_reg, and an index only if it is indirect")
    declaration = sources[stores]
    stated = declaration.number("bit_size"), declaration.number("num_components")
    if stated != (site.width(0) if stores else (site.bits, site.components)):
        raise NirsatError(f"this register has {stated[1]} components of {stated[0]} bits")
    return declaration


def register_operation(machine: Machine, site: Site) -> Callable[..., Lanes | None] | None:
    if site.op not in LOADS + STORES:
        return None
    machine.has_registers = True
    declaration, base = _declaration(site), site.number("base")
    bits, components = declaration.number("bit_size"), declaration.number("num_components")
    unit, length = scalar_size(bits), declaration.number("num_array_elems") or 1
    lanes = lanes_format(8 * unit, components)
    names = [name for name in ("fabs", "fneg", "fsat") if site.number(f"legacy_{name}")]
    modifiers = [lanewise(name, bits) for name in names]
    enabled = [k for k in range(components) if int(site.indices.get("wrmask", -1)) >> k & 1]

    def start(handle: Lanes, index: Lanes = (0,)) -> int:
        element = base + index[0] & mask(32)
        if element >= length:
            raise Undefined(bad_index(element, length))
        return handle[0] * ROOM + element * lanes.size

    def modified(lane: int) -> int:
        for modify in modifiers:
            lane = modify(lane)
        return lane

    def load(*place: Lanes) -> Lanes:
        found = lanes.unpack(machine.registers.read(start(*place), lanes.size))
        return tuple(modified(lane & mask(bits)) for lane in found)

    def store(value: Lanes, *place: Lanes) -> None:
        first = start(*place)
        for k in enabled:
            machine.registers.write(first + k * unit, modified(value[k]).to_bytes(unit, "little"))

    return load if site.op in LOADS else store
