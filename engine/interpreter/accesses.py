"""The four built-in accesses that every lowered load, store and atomic is defined by."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.machine import SYSTEM, Machine, Site, memory_of
from nirsat.engine.interpreter.memory import READ_ONLY, Location, Reader, Undefined, lanes_format
from nirsat.engine.interpreter.stages import Located, Steady, steady_if
from nirsat.engine.ir.flags import UBO
from nirsat.engine.ir.integers import mask
from nirsat.engine.support.errors import NirsatError

_UNKNOWN_RANGE = mask(32)


def _memory(site: Site) -> int:
    memory = SYSTEM if site.number("memory") == SYSTEM else memory_of(site.number("memory"))
    if not memory:
        raise NirsatError(f"{site.op} names a memory that has no addresses")
    return memory


def _is_padded(machine: Machine, site: Site) -> bool:
    return bool(site.number("padded") or (machine.has_whole_words and (site.bits or site.width(0)[0]) == 32))


def _locator(site: Site) -> Callable[[Lanes, Lanes], Location]:
    memory, align_mul, align_offset = (
        _memory(site),
        site.number("align_mul") or 1,
        site.number("align_offset"),
    )

    def locate(buffer: Lanes, at: Lanes) -> Location:
        if at[0] % align_mul != align_offset:
            raise Undefined(
                f"the access promised an address of {align_offset} modulo {align_mul}, and is at {at[0]:#x}"
            )
        return (memory, buffer[0]), at[0]

    return locate


def read(machine: Machine, site: Site) -> Located:
    locate, lanes = _locator(site), lanes_format(site.bits, site.components)
    load = machine.loader(lanes, site.manner(), Reader(site.instr, site.bits // 8), _is_padded(machine, site))
    low, extent, size = site.number("range_base"), site.number("range"), lanes.size
    is_fixed = _memory(site) & READ_ONLY
    if extent == _UNKNOWN_RANGE:
        return Located(locate, steady_if(is_fixed, load))

    def require_in_range(within: int) -> None:
        if not low <= within <= low + extent - size:
            raise Undefined(f"the load promised the {extent} bytes from {low}, and reads {size} at {within}")

    def locate_in_range(buffer: Lanes, at: Lanes) -> Location:
        location = locate(buffer, at)
        require_in_range(at[0])
        return location

    def load_uniform(location: Location) -> Lanes:
        """A uniform buffer's range counts from its descriptor's offset."""
        starts = machine.space(location[0]).starts
        require_in_range(location[1] - starts[0] if starts else location[1])
        return load(location)

    if _memory(site) == UBO:
        return Located(locate, Steady(load_uniform))
    return Located(locate_in_range, steady_if(is_fixed, load))


def write(machine: Machine, site: Site) -> Located:
    (bits, components), wrmask = site.width(0), site.number("wrmask")
    enabled, unit = [lane for lane in range(components) if wrmask >> lane & 1], bits // 8
    is_whole = len(enabled) == components
    locate, lanes = _locator(site), lanes_format(bits, components if is_whole else 1)
    store = machine.storer(lanes, site.manner(), unit, _is_padded(machine, site))

    def store_lanes(location: Location, value: Lanes) -> None:
        for lane in enabled:
            store((location[0], location[1] + lane * unit), (value[lane],))

    return Located(locate, store if is_whole else store_lanes, stored=0)


def atomic(machine: Machine, site: Site) -> Callable[..., Lanes]:
    memory, is_padded = _memory(site), _is_padded(machine, site)
    apply, size = machine.atomic(site), site.bits // 8 * site.components

    def run(buffer: Lanes, at: Lanes, *operands: Lanes) -> Lanes:
        found, offset = machine.space((memory, buffer[0])).find(at[0], 1 if is_padded else size)
        return apply(found, offset, operands)

    return run


ACCESSES: dict[str, Callable[[Machine, Site], Callable[..., Lanes | None]]] = {
    "read": read,
    "write": write,
    "atomic": atomic,
    "atomic_swap": atomic,
}
