"""The interpreter's arithmetic against NumPy's and against exact fractions, bit for bit."""

import itertools
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from nirsat.engine.interpreter import alu
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.library import shipped_library


def samples(bits):
    random, top = Random(bits), 1 << bits
    edges = [0, 1, 2, 7, bits, top // 2 - 1, top // 2, top // 2 + 1, top - 2, top - 1]
    return np.array(edges + [random.getrandbits(bits) for _ in range(14)], f"u{bits // 8}")


def floats(bits):
    type_, info = f"f{bits // 8}", np.finfo(f"f{bits // 8}")
    edges = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -3.25, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    return np.concatenate([np.array(edges, type_), samples(bits)[10:].view(type_)])


def assert_same(op, bits, operands, expected):
    function = alu.lanewise(op, bits)
    patterns = [column.view(f"u{column.itemsize}").tolist() for column in operands]
    found = np.array(list(map(function, *patterns)), f"u{expected.itemsize}").view(expected.dtype)
    is_nan = expected != expected
    assert (found != found).tolist() == is_nan.tolist()
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def pairs(values):
    return [
        np.array(column, values.dtype) for column in zip(*itertools.product(values, repeat=2), strict=True)
    ]


UNSIGNED = {
    "iadd": np.add, "isub": np.subtract, "imul": np.multiply, "iand": np.bitwise_and, "ior": np.bitwise_or,
    "ixor": np.bitwise_xor, "umin": np.minimum, "umax": np.maximum, "udiv": np.floor_divide, "umod": np.mod,
    "ult": np.less, "uge": np.greater_equal, "ieq": np.equal, "ine": np.not_equal,
    "usub_sat": lambda a, b: a - np.minimum(a, b), "uadd_sat": lambda a, b: a + np.minimum(~a, b),
    "ishl": lambda a, n: a << n % (8 * a.itemsize), "ushr": lambda a, n: a >> n % (8 * a.itemsize),
}  # fmt: skip
SIGNED = {
    "imin": np.minimum, "imax": np.maximum, "imod": np.mod, "irem": np.fmod, "ilt": np.less,
    "ige": np.greater_equal, "idiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "ishr": lambda a, n: a >> (n & 8 * a.itemsize - 1),
}  # fmt: skip
FLOAT_BINARY = {
    "fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide, "flt": np.less,
    "fge": np.greater_equal, "feq": np.equal, "fneu": np.not_equal,
}  # fmt: skip
FLOAT_UNARY = {
    "fneg": np.negative, "fabs": np.abs, "fsqrt": np.sqrt, "ffloor": np.floor, "fceil": np.ceil,
    "ftrunc": np.trunc, "fround_even": np.rint, "frcp": np.reciprocal,
    **{f"f2f{to}": lambda a, to=to: a.astype(f"f{to // 8}") for to in (16, 32, 64)},
}  # fmt: skip


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integers(bits):
    for table, kind in (UNSIGNED, "u"), (SIGNED, "i"):
        operands = pairs(samples(bits).view(f"{kind}{bits // 8}"))
        for op, function in table.items():
            assert_same(op, bits, operands, function(*operands))


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_floats(bits):
    for table, operands in (FLOAT_BINARY, pairs(floats(bits))), (FLOAT_UNARY, [floats(bits)]):
        for op, function in table.items():
            assert_same(op, bits, operands, function(*operands))


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_conversions_from_integers(bits):
    for kind, to in itertools.product("ui", (32, 64)):
        values = samples(bits).view(f"{kind}{bits // 8}")
        assert_same(f"{kind}2f{to}", bits, [values], values.astype(f"f{to // 8}"))
        assert_same(f"{kind}2{kind}{to}", bits, [values], values.astype(f"{kind}{to // 8}"))


def test_a_wide_integer_is_rounded_once():
    just_above_a_tie = (1 << 60) + (1 << 36) + 1
    assert alu.lanewise("u2f32", 64)(just_above_a_tie) == np.float32(2**60 + 2**37).view("u4")


def test_a_fused_multiply_add_is_rounded_once():
    a, b, c = np.array([1 + 2**-12, 1 + 2**-12, 2**-80], "f4")
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    found = np.uint32(alu.lanewise("ffma", 32)(*(int(x.view("u4")) for x in (a, b, c)))).view("f4")
    through_doubles = np.float32(float(a) * float(b) + float(c))
    assert abs(Fraction(float(found)) - exact) < abs(Fraction(float(through_doubles)) - exact)


def test_every_built_in_operation_is_computed():
    built_in = {
        name for name, op in shipped_library().ops.items() if op.kind is Kind.ALU and not op.has_meaning
    }
    on_derefs = {
        name for name in built_in if any(x.shape.is_deref for x in shipped_library().ops[name].operands)
    }
    vectors = {name for name in built_in if name.startswith(("vec", "lane"))}
    assert built_in - on_derefs - vectors - alu.LANEWISE.keys() - alu.HORIZONTAL.keys() == set()


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_whole_vectors_are_equal_where_every_lane_is(bits):
    numbers = floats(bits)[[0, 1, 2, 10]]  # both zeros, one and NaN
    for a, b in itertools.product(map(np.array, itertools.product(numbers, repeat=2)), repeat=2):
        patterns = [tuple(each.view(f"u{bits // 8}").tolist()) for each in (a, b)]
        for op, expected in {
            "ball_fequal2": all(a == b), "bany_fnequal2": any(a != b),
            "ball_iequal2": a.tobytes() == b.tobytes(), "bany_inequal2": a.tobytes() != b.tobytes(),
        }.items():  # fmt: skip
            assert alu.HORIZONTAL[op](bits)(*patterns) == (expected,)
