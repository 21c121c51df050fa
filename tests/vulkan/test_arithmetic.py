"""Every arithmetic operation gives on the device what it gives in the interpreter."""

import math
import random

import pytest
from vulkan_device import lowered, mapped, mapping, needs_vulkan

from nirsat.engine.ir.floats import decoder, encoder

pytestmark = needs_vulkan

ROWS = 250
FRACTIONS = {16: 10, 32: 23, 64: 52}


def integer(rng, bits):
    edges = [0, 1, 2, 7, bits - 1, bits, bits + 1, (1 << bits - 1) - 1, 1 << bits - 1, -1, -2, -7]
    return rng.choice([rng.choice(edges), rng.getrandbits(bits), rng.getrandbits(rng.randint(1, bits))]) % (
        1 << bits
    )


def real(rng, bits):
    encode, fraction = encoder(bits), FRACTIONS[bits]
    infinity = encode(math.inf)
    edges = [
        0,
        1,
        (1 << fraction) - 1,
        1 << fraction,
        infinity - 1,
        infinity,
        encode(math.nan),
        encode(1.0) - 1,
    ]
    edges += map(
        encode, (0.5, 1.0, 1.5, 2.0, 3.0, 12.0, 128.0, 256.0, 2.0**31, 2.0**63, 2.0**64, math.pi, 171.5)
    )
    size = rng.choice([
        rng.choice(edges), rng.getrandbits(bits - 1),
        encode(rng.uniform(0, rng.choice([1, 2, 15, 200, 1100]))),
        encode(1 + rng.gauss(0, 1) * 2.0 ** -rng.randrange(fraction)),
    ])  # fmt: skip
    return size ^ rng.getrandbits(1) << bits - 1


def ulps(a, b, bits):
    x, y = map(decoder(bits), (a, b))
    if x != x or y != y:
        return 0 if x != x and y != y else math.inf
    sign = 1 << bits - 1
    return abs((sign - 1 - a if a & sign else a) - (sign - 1 - b if b & sign else b))


def compare(operations, inputs, rows):
    """`operations` are (text, bits, allowed ulps), where no ulps means an integer."""
    outputs = [bits for _, bits, _ in operations]
    body = "\n".join(f"{bits} %r{k} = {text}" for k, (text, bits, _) in enumerate(operations))
    kernel = mapping(body, inputs, outputs)
    results = (
        mapped(shader, inputs, outputs, rows, on)
        for shader, on in ((kernel, "interpreter"), (kernel, "vulkan"))
    )
    for (text, bits, allowed), expected, found in zip(operations, *results, strict=True):
        for row, a, b in zip(rows, expected, found, strict=True):
            assert a == b if allowed is None else ulps(a, b, bits) <= allowed, f"{text} of {[*map(hex, row)]}"
    return kernel


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integers(bits):
    binary = (
        "iadd isub imul imin imax umin umax umul_high imul_high udiv idiv umod imod irem iadd_sat uadd_sat "
        "isub_sat usub_sat uadd_carry ihadd urhadd iand ior ixor"
    )
    operations = [(f"{op} %a0, %a1", bits, None) for op in binary.split()]
    operations += [(f"{op} %a0", bits, None) for op in ("ineg", "iabs", "isign", "inot", "bitfield_reverse")]
    operations += [(f"{op} %a0, %a2", bits, None) for op in ("ishl", "ishr", "ushr", "urol")]
    operations += [(f"{op} %a0", 32, None) for op in ("bit_count", "find_lsb", "ufind_msb", "ifind_msb")]
    operations += [(f"{sign}2{sign}{to} %a0", to, None) for sign in "iu" for to in (8, 32, 64)]
    operations += [(f"{sign}2f{to} %a0", to, 0) for sign in "iu" for to in (32, 64)]
    operations += [
        ("ibitfield_extract %a0, %a2, %a3", bits, None),
        ("bitfield_insert %a0, %a1, %a2, %a3", bits, None),
    ]
    rng, inputs = random.Random(bits), [bits, bits, 32, 32]
    rows = [[integer(rng, width) for width in inputs] for _ in range(ROWS)]
    lowered(compare(operations, inputs, [*rows, [1 << bits - 1, (1 << bits) - 1, 1, 3]]))


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_a_kernels_exact_operations(bits):
    operations = [(f"{op} %a0, %a1", bits, 0) for op in ("fadd", "fmul", "frem_exact")]
    operations += [(f"{op} %a0, %a1", bits, 1) for op in ("fmin", "fmax")]  # either zero
    operations += [("fdiv %a0, %a1", bits, 2 * (bits == 32)), ("fsqrt %a0", bits, 3 * (bits == 32))]
    unary = ("ftrunc", "fceil", "ffloor", "fround_even", "frexp_sig")
    operations += [(f"{op} %a0", bits, 0) for op in unary] + [("ffma %a0, %a1, %a2", bits, 0)]
    operations += [(f"f2{sign}{to} %a0", to, None) for sign in "iu" for to in (8, 32, 64)]
    operations += [(f"f2f{to} %a0", to, 0) for to in FRACTIONS] + [("f2f16_rtz %a0", 16, 0)]
    rng, decode = random.Random(bits), decoder(bits)
    rows = [[real(rng, bits) for _ in range(3)] for _ in range(ROWS)]
    cancelling = [[a, b, encoder(bits)(-decode(a) * decode(b))] for a, b, _ in rows]
    lowered(compare(operations, [bits] * 3, rows + cancelling))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("ftrunc", [-0.0, 1.0, -2.0, 2.0**25, -(2.0**51), 2.0**52 + 1]),
        ("fround_even", [-0.0, 2.0, -2.0, 2.0**25 + 1, -(2.0**51), 2.0**52 + 1]),
    ],
)
def test_doubles_round_whatever_the_processor(op, expected):
    encode = encoder(64)
    rows = [[encode(x)] for x in (-0.25, 1.5, -2.5, 2.0**25 + 0.75, -(2.0**51) - 0.5, 2.0**52 + 1)]
    found = mapped(mapping(f"64 %r0 = {op} %a0", [64], [64]), [64], [64], rows, "vulkan")
    assert found == [[encode(x) for x in expected]]


@pytest.mark.parametrize("bits", [32, 64])
def test_a_kernels_functions_keep_to_an_ulp_or_two(bits):
    operations = [(f"{op} %a0", bits, 1) for op in ("fexp2", "flog2", "fsin", "fcos")]
    operations += [("fpow %a0, %a1", bits, 1 if bits == 32 else 4), ("frsq %a0", bits, 2)]
    rng = random.Random(bits)
    lowered(compare(operations, [bits] * 2, [[real(rng, bits), real(rng, bits)] for _ in range(ROWS)]))


def test_the_error_and_gamma_functions_keep_to_opencls_bounds():
    rng = random.Random(0)
    operations = [(f"{op} %a0", 64, 16) for op in ("ferf", "ferfc", "ftgamma")] + [("flgamma %a1", 32, 1)]
    rows = [[real(rng, 64), real(rng, 32)] for _ in range(ROWS)]
    compare(operations, [64, 32], rows)


def test_the_double_that_lies_nearest_to_a_multiple_of_half_pi():
    encode = encoder(64)
    kernel = mapping("64 %r0 = fcos %a0", [64], [64])
    found = mapped(kernel, [64], [64], [[encode(6381956970095103 * 2.0**797)]], "vulkan")
    assert found == [[encode(-4.6871659242546276e-19)]]
