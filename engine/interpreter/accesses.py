"""The four built-in accesses that every lowered load, store and atomic is defined by."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.machine import SYSTEM, Machine, Site, memory_of
from nirsat.engine.interpreter.memory import PaddedSpace, Reader, Space, Undefined, lanes_format
from nirsat.engine.ir.flags import UBO
from nirsat.engine.ir.integers import mask
from nirsat.engine.support.errors import NirsatError

_UNKNOWN_RANGE = mask(32)


def _memory(site: Site) -> int:
    memory = SYSTEM if site.number("memory") == SYSTEM else memory_of(site.number("memory"))
    if not memory:
        raise NirsatError(f"{site.op} names a memory that has no addresses")
    return memory


def _spaces(machine: Machine, site: Site) -> Callable[[int, int], Space]:
    if site.number("padded") or (machine.has_whole_words and (site.bits or site.width(0)[0]) == 32):
        return lambda memory, buffer: PaddedSpace(machine.space(memory, buffer))
    return machine.space


def _misaligned(offset: int, align_mul: int, align_offset: int) -> Undefined:
    return Undefined(
        f"the access promised an address of {align_offset} modulo {align_mul}, and is at {offset:#x}"
    )


def read(machine: Machine, site: Site) -> Callable[[Lanes, Lanes], Lanes]:
    memory, spaces, manner = _memory(site), _spaces(machine, site), site.manner()
    lanes, reader = lanes_format(site.bits, site.components), Reader(site.instr, site.bits // 8)
    align_mul, align_offset = site.number("align_mul") or 1, site.number("align_offset")
    low, extent = site.number("range_base"), site.number("range")

    def run(buffer: Lanes, at: Lanes) -> Lanes:
        offset = at[0]
        if offset % align_mul != align_offset:
            raise _misaligned(offset, align_mul, align_offset)
        space = spaces(memory, buffer[0])
        if extent != _UNKNOWN_RANGE:
            # A uniform buffer's range counts from its descriptor's offset.
            within = offset - space.starts[0] if memory == UBO and space.starts else offset
            if not low <= within <= low + extent - lanes.size:
                raise Undefined(
                    f"the load promised the {extent} bytes from {low}, and reads {lanes.size} at {within}"
                )
        return lanes.unpack(machine.load(space, offset, lanes.size, manner, reader))

    return run


def write(machine: Machine, site: Site) -> Callable[[Lanes, Lanes, Lanes], None]:
    (bits, components), wrmask = site.width(0), site.number("wrmask")
    memory, spaces, manner = _memory(site), _spaces(machine, site), site.manner()
    pack, unit = lanes_format(bits, components).pack, bits // 8
    align_mul, align_offset = site.number("align_mul") or 1, site.number("align_offset")
    pieces = [(lane * unit, (lane + 1) * unit) for lane in range(components) if wrmask >> lane & 1]
    if len(pieces) == components:
        pieces = [(0, components * unit)]

    def run(value: Lanes, buffer: Lanes, at: Lanes) -> None:
        if at[0] % align_mul != align_offset:
            raise _misaligned(at[0], align_mul, align_offset)
        space, data = spaces(memory, buffer[0]), pack(*value)
        for start, end in pieces:
            machine.store(space, at[0] + start, data[start:end], manner, unit)

    return run


def atomic(machine: Machine, site: Site) -> Callable[..., Lanes]:
    memory, spaces = _memory(site), _spaces(machine, site)
    apply, size = machine.atomic(site), site.bits // 8 * site.components

    def run(buffer: Lanes, at: Lanes, *operands: Lanes) -> Lanes:
        found, offset = spaces(memory, buffer[0]).find(at[0], size)
        return apply(found, offset, operands)

    return run


ACCESSES: dict[str, Callable[[Machine, Site], Callable[..., Lanes | None]]] = {
    "read": read,
    "write": write,
    "atomic": atomic,
    "atomic_swap": atomic,
}
