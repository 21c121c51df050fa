"""The prover trusts its own arithmetic: normal forms, bounds, simplification and the SMT encodings."""

import inspect
import random
from contextlib import closing

import pytest

from nirsat.engine.language.statics import OPERATIONS
from nirsat.engine.smt import arithmetic, logic
from nirsat.engine.smt import formulas as f
from nirsat.engine.smt.arithmetic import STATIC_OPERATIONS
from nirsat.engine.smt.encodings import BitVectors, Integers
from nirsat.engine.smt.evaluation import Model, compiled
from nirsat.engine.smt.rewriting import simplified
from nirsat.engine.smt.solver import FULL_STEPS, Solver

RANGES = [(0, 1), (0, 7), (0, 255), (-128, 127), (3, 1000), (-9, -2), (0, 2**16 - 1)]
NUMBERS = [0, 1, 2, 3, 4, 7, 8, 15, 16, 255, 256, 257, -1, -4, -256]


def expression(rng, inputs, depth):
    """A formula, and the same expression's value in plain Python."""
    if depth == 0 or rng.random() < 0.1:
        number = rng.choice(NUMBERS)
        return (f.lift(number), number) if rng.random() < 0.35 else rng.choice(inputs)
    op = rng.choice(
        [*OPERATIONS, "+", "+", "-", "*", ">>", "wrap", "wrap", "wrap", "signed", "bit", "low", "low"]
    )
    if op in ("bit", "low"):
        count, by = inputs[0]
        bit = f.TRUE << (count & 7), 1 << (by & 7)
        formula, value = expression(rng, inputs, depth - 1)
        made = formula & bit[0] - 1, value & bit[1] - 1
        made = made if op == "low" else rng.choice([bit, (bit[0] + made[0], bit[1] + made[1])])
    elif op in ("wrap", "signed"):
        (formula, value), bits = expression(rng, inputs, depth - 1), rng.choice([1, 3, 4, 8])
        formula, value = f.wrap(formula, bits), value % 2**bits
        made = (
            (formula, value)
            if op == "wrap"
            else (arithmetic.signed(formula, bits), value - (value >> bits - 1 << bits))
        )
    else:
        count = len(inspect.signature(STATIC_OPERATIONS[op]).parameters) if op not in ("&&", "||") else 2
        formulas, values = zip(*(expression(rng, inputs, depth - 1) for _ in range(count)), strict=True)
        if op == "<<":
            formulas, values = (formulas[0], formulas[1] & 7), (values[0], values[1] & 7)
        made = STATIC_OPERATIONS[op](*formulas), OPERATIONS[op](*values)
    inputs.append(made)  # shared parts are what the normal forms cancel
    return made


def draw(seed):
    rng = random.Random(seed)
    given = {
        f.unknown(f"x{k}", low, high): rng.choice([low, high, rng.randint(low, high)])
        for k, (low, high) in enumerate(rng.sample(RANGES, 3))
    }
    return rng, given, list(given.items())


def test_every_static_operation_has_a_formula():
    assert OPERATIONS.keys() <= STATIC_OPERATIONS.keys()


def test_formulas_have_the_value_and_bounds_of_plain_arithmetic():
    for seed in range(3000):
        rng, given, inputs = draw(seed)
        expression(rng, inputs, 4)
        model = Model(given)
        for formula, value in inputs:
            assert formula.low <= model(formula) == value <= formula.high, seed
        if seed % 10 == 0:
            assert compiled(list(given), formula)(*given.values()) == value, seed


def test_a_simplified_conjunction_is_equivalent():
    changed = 0
    for seed in range(1500):
        rng, given, inputs = draw(seed)
        conditions = []
        for _ in range(4):
            formula, value = expression(rng, inputs, 2)
            test = rng.choice([logic.equal, logic.less, logic.at_most, logic.differs])
            condition = test(*rng.sample([formula, f.lift(value + rng.choice([0, 0, 1, -1, 9]))], 2))
            conditions.append(
                condition if Model(given)(condition) or rng.random() < 0.1 else logic.negated(condition)
            )
        whole = logic.every(*conditions)
        simple = simplified(whole)
        changed += simple is not whole
        for values in (given, {unknown: rng.randint(unknown.low, unknown.high) for unknown in given}):
            assert Model(values)(simple) == Model(values)(whole), seed
    assert changed > 100


@pytest.mark.parametrize("encode", [BitVectors, Integers])
@pytest.mark.parametrize("rough", [False, True])
def test_an_encoding_allows_the_true_value_and_if_exact_no_other(encode, rough):
    with closing(Solver(1)) as solver:
        for seed in range(60):
            rng, given, inputs = draw(seed)
            expression(rng, inputs, 3)
            pins = [logic.equal(unknown, value) for unknown, value in given.items()]
            is_right = logic.every(*(logic.equal(formula, value) for formula, value in inputs))
            assert isinstance(solver.check(encode([*pins, is_right], rough=rough), FULL_STEPS), dict), seed
            wrong = encode([*pins, logic.negated(is_right)], rough=rough)
            assert not wrong.is_exact or solver.check(wrong, FULL_STEPS) == "impossible", seed


def test_a_function_gives_one_answer_for_equal_arguments():
    x, y = f.unknown("x", 0, 9), f.unknown("y", 0, 9)
    differ = logic.differs(
        f.unknown("g", 0, 9, f.unknown("h", 0, 9, x)), f.unknown("g", 0, 9, f.unknown("h", 0, 9, y))
    )
    with closing(Solver(1)) as solver:
        assert solver.solve([differ, logic.at_most(x, y), logic.at_most(y, x)]) == "impossible"
        model = solver.solve([differ])
        assert model(x) != model(y)
