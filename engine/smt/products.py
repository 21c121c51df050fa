"""Lemmas about products and quotients, which the solver would take too long to find.

Each holds whatever its arguments are, and tests/prove/test_products.py proves that with z3.
"""

from __future__ import annotations

from itertools import permutations

from nirsat.engine.smt.arithmetic import magnitude, quotient, remainder
from nirsat.engine.smt.formulas import Formula
from nirsat.engine.smt.logic import at_most, equal, every, implies, less, select


def is_reciprocal(factor: Formula, divisor: Formula, power: Formula, x: Formula) -> Formula:
    """The premise under which x * factor / power, rounded down, is `signed_quotient`."""
    excess = factor * divisor - power
    error = excess * magnitude(x)
    if_negative = every(less(0, excess), at_most(error, power))
    return select(less(x, 0), if_negative, every(at_most(0, excess), less(error, power)))


def signed_quotient(x: Formula, of_magnitude: Formula) -> Formula:
    """Rounded toward zero, and then 1 lower if x is negative."""
    return select(less(x, 0), ~of_magnitude, of_magnitude)


def leaves_remainder(a: Formula, b: Formula, more: int = 0) -> Formula:
    """What b times the quotient is, or times that much `more`. `a` is not negative, and `b` is positive."""
    rest = remainder(a, b)
    return every(equal((quotient(a, b) + more) * b, a - rest + b * more), less(rest, b))


def takes_one_more_bit(a: Formula, b: Formula) -> Formula:
    """A step of long division. `a` is not negative, and `b` is positive."""
    rest = remainder(a >> 1, b) * 2 + (a & 1)
    return equal(remainder(a, b), rest - select(less(rest, b), 0, b))


def has_sign(multiple: Formula) -> Formula:
    x, y = multiple.args
    return select(equal(less(x, 0), less(y, 0)), at_most(0, multiple), at_most(multiple, 0))


def is_bounded(multiple: Formula, bound: int) -> Formula:
    """It lies on the side of x * bound on which its other factor lies of the bound."""
    size, (a, b) = magnitude(multiple), map(magnitude, multiple.args)
    return every(
        *(implies(at_most(y, bound), at_most(size, x * bound)) for x, y in ((a, b), (b, a))),
        *(implies(at_most(bound, y), at_most(x * bound, size)) for x, y in ((a, b), (b, a))),
    )


def grows_with_factors(small: Formula, large: Formula) -> Formula:
    sizes = [*map(magnitude, small.args)]
    orders = (every(*map(at_most, sizes, map(magnitude, factors))) for factors in permutations(large.args))
    return every(*(implies(order, at_most(magnitude(small), magnitude(large))) for order in orders))


def has_length(length: Formula) -> Formula:
    """Of a `bit_length`. It includes the usual test for a power of two."""
    (n,) = length.args
    return every(
        *(equal(less(n, 1 << k), at_most(length, k)) for k in range(length.high)),
        *(implies(equal(n, 1 << k), equal(n & n - 1, 0)) for k in range(length.high)),
    )


def is_power(power: Formula) -> Formula:
    """Of `1 << count`."""
    count = power.args[1]
    return every(*(implies(equal(count, k), equal(power, 1 << k)) for k in range(count.low, count.high + 1)))
