"""The prover and the interpreter define NIR's arithmetic separately. They must agree."""

import random
import struct
from contextlib import closing

import pytest

from nirsat.engine.interpreter import alu as interpreter
from nirsat.engine.ir.floats import QUIET_NAN
from nirsat.engine.ir.ops import widths_of
from nirsat.engine.ir.well_typed import ATOMIC_OPS, SWAP_OPS
from nirsat.engine.language.library import shipped_library
from nirsat.engine.language.vocabulary import ANALYSES
from nirsat.engine.prove import analyses
from nirsat.engine.smt import alu, arithmetic, logic
from nirsat.engine.smt import formulas as f
from nirsat.engine.smt.encodings import BitVectors
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.solver import FULL_STEPS, Solver

OPS = shipped_library().ops
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, -2.5, 3.3, 127.0, 128.0, -129.0, 255.5, 6e-8, 65504.0]
FLOATS += [float("inf"), float("-inf"), float("nan")]
ENCODED = ["fadd", "fmul", "fdiv", "ffma", "fsqrt", "ftrunc", "fceil", "ffloor", "fround_even"]
ENCODED += ["f2f16", "f2f64", "f2f16_rtz", "i2f16", "u2f32"]


def number(rng, bits, is_float):
    if is_float and rng.random() < 0.7:
        return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], rng.choice(FLOATS)), "little")
    corners = [0, 1, 2, 7, 8, 31, 32, 63, -1, -2, 1 << bits - 1, (1 << bits - 1) - 1]
    return (rng.choice(corners) if rng.random() < 0.6 else rng.getrandbits(bits)) % (1 << bits)


def shapes(op):
    """For each width: the operands' widths, and the result's."""
    signatures = [*(operand.shape for operand in op.operands), op.result]
    letters = [s.bits for s in signatures if isinstance(s.bits, str)]
    for width in widths_of(letters[0]) if letters else [0]:
        *operands, result = (width if isinstance(s.bits, str) else s.bits for s in signatures)
        yield operands, result


def assert_same(op, bits, ours, theirs, inputs):
    if op.result.is_float:
        assert alu.same_float(bits, f.lift(ours), f.lift(theirs)) is f.TRUE, (op.name, inputs)
    else:
        assert ours == theirs, (op.name, inputs)


def with_one_nan(formula):
    """The prover leaves a NaN's bits open, and the interpreter's choice must be among them."""
    return Model({part: QUIET_NAN[part.high.bit_length()] for part in f.unknowns_in(formula)})(formula)


def unknowns(widths):
    return [f.unknown(f"x{k}", 0, (1 << bits) - 1) for k, bits in enumerate(widths)]


def test_lanewise_operations():
    rng = random.Random(0)
    for op in (OPS[name] for name in interpreter.LANEWISE):
        for widths, result in shapes(op):
            operands = unknowns(widths)
            formula = alu.lane(op.name, widths[0], result, *operands)
            for _ in range(60):
                inputs = [number(rng, w, o.shape.is_float) for w, o in zip(widths, op.operands, strict=True)]
                ours = Model(dict(zip(operands, inputs, strict=True)))(formula)
                assert_same(op, result, ours, interpreter.lanewise(op.name, widths[0])(*inputs), inputs)


def test_operations_across_lanes():
    rng = random.Random(0)
    assert alu.HORIZONTAL.keys() == interpreter.HORIZONTAL.keys()
    for op in (OPS[name] for name in alu.HORIZONTAL):
        for widths, result in shapes(op):
            for _ in range(20):
                inputs = [
                    tuple(number(rng, w, o.shape.is_float) for _ in range(o.shape.components))
                    for w, o in zip(widths, op.operands, strict=True)
                ]
                inputs[-1] = (
                    inputs[0] if len(inputs[0]) == len(inputs[-1]) and rng.random() < 0.3 else inputs[-1]
                )
                ours = alu.HORIZONTAL[op.name](widths[0], *([*map(f.lift, lanes)] for lanes in inputs))
                for a, b in zip(ours, interpreter.HORIZONTAL[op.name](widths[0])(*inputs), strict=True):
                    assert_same(op, result, with_one_nan(a), b, inputs)


@pytest.mark.parametrize("name", [*ATOMIC_OPS, *SWAP_OPS])
def test_atomic_updates(name):
    rng = random.Random(0)
    for _ in range(100):
        inputs = [number(rng, 32, name[0] == "f") for _ in range(3 if name in SWAP_OPS else 2)]
        ours = alu.atomic_update(name, 32, *map(f.lift, inputs))
        assert with_one_nan(ours) == interpreter.atomic_update(name, 32)(*inputs)


@pytest.mark.parametrize("name", ENCODED)
def test_z3_rounds_as_the_interpreter_does(name):
    rng, op = random.Random(0), OPS[name]
    with closing(Solver(1)) as solver:
        for widths, result in shapes(op):
            pins, right = [], []
            for k in range(12):
                inputs = [number(rng, widths[0], op.operands[0].shape.is_float) for _ in widths]
                operands = [f.unknown(f"x{k}.{n}", 0, (1 << widths[0]) - 1) for n in range(len(widths))]
                pins += map(logic.equal, operands, inputs)
                expected = interpreter.lanewise(name, widths[0])(*inputs)
                right.append(logic.equal(arithmetic.builtin(name, widths[0], result, *operands), expected))
            encoding = BitVectors([*pins, logic.negated(logic.every(*right))])
            assert encoding.is_exact
            assert solver.check(encoding, FULL_STEPS) == "impossible", widths


def test_every_analysis_has_a_meaning():
    assert ANALYSES.keys() <= analyses.KNOWN
