"""Short ways to write a kernel's case, and values worth putting in one."""

import math

from nirsat.engine.ir.floats import FRACTION_BITS, QUIET_NAN, encoder


def buffer(type_, values):
    return {"kind": "buffer", "type": type_, "values": list(values)}


def scalar(type_, *values):
    return {"kind": "scalar", "type": type_, "values": list(values)}


def dispatch(*args, threads=1):
    return {"global_size": [threads], "local_size": [threads], "args": list(args)}


def edge_values(bits, is_float):
    top = 1 << bits - 1
    if not is_float:
        small = [0, 1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 100, 127, 150, 255, 256, 1074, 0x7C00]
        return [n % (2 * top) for n in (*small, *(-n for n in small[1:]), top, top - 1, top + 1, top >> 1)]
    numbers = [0, 0.3, 0.5, 1, 1.5, 2.5, 3, 127.5, 255.9, 65519.9, 2**-14, 2**31, 2**63, 2**64, math.inf]
    least_normal = 1 << FRACTION_BITS[bits]
    patterns = [
        *map(encoder(bits), map(float, numbers)),
        1,
        3,
        least_normal,
        encoder(bits)(math.inf) - 1,
    ]
    return [*patterns, *(pattern | top for pattern in patterns), QUIET_NAN[bits]]
