"""The lemmas about products are true, and rules that need them are proved only if they are right."""

from contextlib import closing

import pytest

from nirsat.engine.smt import formulas, products
from nirsat.engine.smt.arithmetic import bit_length, quotient, remainder
from nirsat.engine.smt.encodings import BitVectors, Integers
from nirsat.engine.smt.formulas import TRUE, unknown
from nirsat.engine.smt.logic import at_most, equal, every, implies, less, negated
from nirsat.engine.smt.solver import FULL_STEPS, Solver

HUGE = 1 << 2048  # the solver takes no wider formula


def numbers(names, low=-HUGE):
    return [unknown(name, low, HUGE) for name in names]


def reciprocal(sign):
    """The quotient and the remainder have names of their own, which spares z3 a division."""
    (factor,), (divisor, power), (whole, rest) = numbers("m"), numbers("dp", 1), numbers("qr", 0)
    size = unknown("n", 0, HUGE)
    x = size * sign
    is_split = every(equal(size, whole * divisor + rest), less(rest, divisor))
    result = products.signed_quotient(x, whole)
    rounds_to_it = every(at_most(result * power, x * factor), less(x * factor, result * power + power))
    return implies(every(is_split, products.is_reciprocal(factor, divisor, power, x)), rounds_to_it)


def is_one_remainder(b, gap, first, second):
    """Two remainders that are a multiple of the divisor apart."""
    in_range = (every(at_most(0, rest), less(rest, b)) for rest in (first, second))
    return implies(every(equal(gap * b, second - first), *in_range), equal(first, second))


def one_more_bit():
    """z3 is told which quotient to think of."""
    (a,), (b,) = numbers("a", 0), numbers("b", 1)
    gap, rest = quotient(a, b) - quotient(a >> 1, b) * 2, remainder(a >> 1, b) * 2 + (a & 1)
    hints = (is_one_remainder(b, gap - more, remainder(a, b), rest - b * more) for more in (0, 1))
    return implies(every(*hints), products.takes_one_more_bit(a, b))


def product_of(names):
    x, y = numbers(names)
    return x * y


LEMMAS = {
    "reciprocal": lambda: reciprocal(1),
    "reciprocal below zero": lambda: reciprocal(-1),
    "remainder": lambda: products.leaves_remainder(*numbers("a", 0), *numbers("b", 1), 1 + (1 << 32)),
    "one more bit": one_more_bit,
    "one remainder": lambda: is_one_remainder(*numbers("bgrs")),
    "sign": lambda: products.has_sign(product_of("xy")),
    "bound": lambda: products.is_bounded(product_of("xy"), 1 << 64),
    "order": lambda: products.grows_with_factors(product_of("xy"), product_of("uv")),
}


def holds(lemma, encoding):
    with closing(Solver(1)) as solver:
        return solver.check(encoding([negated(lemma)]), FULL_STEPS) == "impossible"


@pytest.mark.parametrize("name", LEMMAS)
def test_lemmas_on_integers(name):
    formulas.forget()
    assert holds(LEMMAS[name](), Integers)


def test_lemmas_on_bits():
    formulas.forget()
    assert holds(products.has_length(bit_length(unknown("n", 0, (1 << 64) - 1))), BitVectors)
    assert holds(products.is_power(TRUE << unknown("k", 3, 128)), BitVectors)


MULTIPLIER = """
def up(c, k) = (1 << k) / c + 1
def over(c, k) = up(c, k) * c - (1 << k)
rule mine: udiv(a: w, #c) => ushr(umul_high(a, up(c, w + log2(c))), log2(c))
    where c > 2, !pow2(c), over(c, w + log2(c)) <= (1 << log2(c)) + {slack} for 32
"""


def test_the_textbook_condition_is_proved(prove):
    assert prove(MULTIPLIER.format(slack=0))[0].status == "proved"


def test_a_condition_that_is_too_wide_by_one_is_refuted(prove):
    assert prove(MULTIPLIER.format(slack=1))[0].status == "refuted"


def test_a_product_that_lacks_a_part_is_refuted(prove):
    text = """rule mine: imul(a: 64, b) => pack_64_2x32_split(imul(u2u32(a), u2u32(b)),
        iadd(umul_high(u2u32(a), u2u32(b)), imul(u2u32(a), unpack_64_2x32_split_y(b))))"""
    assert prove(text)[0].status == "refuted"
