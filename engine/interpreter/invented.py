"""Results that nothing here can compute: textures, derivatives, barycentrics and unknown operations.

Each is a fixed function of the operation, its indices, its operands and the case's seed, unless the case states it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from hashlib import blake2b

from nirsat.engine.cases.case import ARBITRARY
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.effects import Invention, Origin
from nirsat.engine.interpreter.machine import RESULT_ROOM, Machine, Site
from nirsat.engine.interpreter.memory import Reader
from nirsat.engine.ir.floats import QUIET_NAN, decoder, encoder
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.types import scalar_size

_INTEGERS = 64  # small, so that a result can serve as a size or an index


def digest(*things: object) -> bytes:
    return blake2b(repr(things).encode(), digest_size=32).digest()


def one_nan(lanes: Lanes, bits: int) -> Lanes:
    """For a float operand: which NaN it is must not change a result."""
    return tuple(lane if (number := decoder(bits)(lane)) == number else QUIET_NAN[bits] for lane in lanes)


def invent(
    machine: Machine, site: Site, is_float: bool, origin: Origin, form: Hashable = None
) -> Callable[..., Lanes]:
    name, unit = (site.op, *sorted(site.indices.items())), scalar_size(site.bits)
    reader, unstated = Reader(site.instr, unit), bytes([ARBITRARY]) * unit

    def result(*operands: Lanes) -> Lanes:
        noise = digest(name, operands, machine.seed or 0)
        machine.invented.append(Invention(origin, site.op, form, noise, site.instr))
        if not site.bits:
            return ()
        start = int.from_bytes(noise[-4:], "little") * RESULT_ROOM
        stated = machine.results.read(start, unit * site.components, reader)
        lanes = []
        for k in range(site.components):
            number, given = noise[2 * k] | noise[2 * k + 1] << 8, stated[k * unit : (k + 1) * unit]
            if given != unstated:
                lanes.append(int.from_bytes(given, "little") & mask(site.bits))
            elif is_float and site.bits >= 16:
                lanes.append(encoder(site.bits)(number / 0x10000))
            else:
                lanes.append(1 + number % _INTEGERS & mask(site.bits))
        return tuple(lanes)

    return result
