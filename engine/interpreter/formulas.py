"""The operations of one lane that are a short Python expression. Compiled code has these in line.

`a`, `b` and `c` are the operands. `bits`, `ones` and `sign` are the first one's width, mask and highest bit.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import OPEN_UNLESS

_SIGNED = "(({a} ^ {sign}) - {sign})"
_WIDTHS = (8, 16, 32, 64)

FORMULAS = {
    "bcsel": "{b} if {a} else {c}",
    OPEN_UNLESS: "{b}",
    "iadd": "{a} + {b} & {ones}",
    "isub": "{a} - {b} & {ones}",
    "imul": "{a} * {b} & {ones}",
    "ineg": "-{a} & {ones}",
    "inot": "{a} ^ {ones}",
    "iand": "{a} & {b}",
    "ior": "{a} | {b}",
    "ixor": "{a} ^ {b}",
    "umin": "{b} if {b} < {a} else {a}",
    "umax": "{b} if {b} > {a} else {a}",
    "imin": "{b} if {b} ^ {sign} < {a} ^ {sign} else {a}",
    "imax": "{b} if {b} ^ {sign} > {a} ^ {sign} else {a}",
    "umul_high": "{a} * {b} >> {bits}",
    "uadd_carry": "{a} + {b} >> {bits}",
    "udiv": "{b} and {a} // {b}",
    "umod": "{b} and {a} % {b}",
    "ishl": "{a} << {b} % {bits} & {ones}",
    "ushr": "{a} >> {b} % {bits}",
    "ishr": _SIGNED + " >> {b} % {bits} & {ones}",
    "ieq": "1 if {a} == {b} else 0",
    "ine": "1 if {a} != {b} else 0",
    "ult": "1 if {a} < {b} else 0",
    "uge": "1 if {a} >= {b} else 0",
    "ilt": "1 if {a} ^ {sign} < {b} ^ {sign} else 0",
    "ige": "1 if {a} ^ {sign} >= {b} ^ {sign} else 0",
    "fneg": "{a} ^ {sign}",
    "fabs": "{a} & {sign} - 1",
    **{f"u2u{to}": f"{{a}} & {mask(to)}" for to in _WIDTHS},
    **{f"i2i{to}": f"{_SIGNED} & {mask(to)}" for to in _WIDTHS},
}

# On floats, as Python's numbers. A double has room for these to round correctly to a single.
FLOAT_OPERATORS = {"fadd": "+", "fsub": "-", "fmul": "*", "feq": "==", "fneu": "!=", "flt": "<", "fge": ">="}


@cache
def formula(name: str, bits: int) -> Callable[..., str]:
    """From the operands' source to the result's."""
    return (
        FORMULAS[name]
        .format(a="{0}", b="{1}", c="{2}", bits=bits, ones=mask(bits), sign=1 << bits - 1)
        .format
    )


def as_function(name: str, bits: int) -> Callable[..., int]:
    parameters = "abc" if "{c}" in FORMULAS[name] else "ab" if "{b}" in FORMULAS[name] else "a"
    function: Callable[..., int] = eval(f"lambda {', '.join(parameters)}: {formula(name, bits)(*parameters)}")
    return function
