"""The simulator's vprintf. Like NVIDIA's, it leaves the formatting to the host's C library."""

import ctypes
import itertools
import re

# What the CUDA programming guide lists.
SPECIFIER = re.compile(rb"%[-+ #0]*\d*(?:\.\d+)?(h|l|ll)?([%cdiouxXpeEfgGaAs])")
MOST_ARGUMENTS = 32


def vprintf(thread, format_, position):
    def string(address):
        each = (thread.view("generic", at, 1)[0] for at in itertools.count(address))
        return bytes(itertools.takewhile(bool, each))

    text, arguments = string(format_), []
    assert b"%" not in SPECIFIER.sub(b"", text), text
    for length, letter in SPECIFIER.findall(text):
        if letter != b"%":
            is_wide = letter in b"sp" or length.startswith(b"l")
            type_ = (
                ctypes.c_double if letter in b"eEfgGaA" else ctypes.c_uint64 if is_wide else ctypes.c_uint32
            )
            size = ctypes.sizeof(type_)
            position += -position % size
            value = type_.from_buffer_copy(thread.view("generic", position, size))
            arguments.append(string(value.value) if letter == b"s" else value)
            position += size
    assert len(arguments) <= MOST_ARGUMENTS
    ctypes.CDLL(None).printf(text, *arguments)
