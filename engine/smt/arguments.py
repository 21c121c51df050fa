"""Ways to rule out a formula about products in a few steps, each of which needs only lemmas and linear arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations, product, starmap
from typing import TypeAlias

from nirsat.engine.smt import products as lemmas
from nirsat.engine.smt.arithmetic import magnitude, remainder
from nirsat.engine.smt.encodings import is_hard
from nirsat.engine.smt.formulas import TRUE, Formula, below, is_one_bit, unknowns_in
from nirsat.engine.smt.logic import at_most, equal, every, less, negated
from nirsat.engine.smt.rewriting import with_products_expanded

Step: TypeAlias = list[Formula]  # it is made once any of these is impossible


def arguments_against(whole: Formula) -> Iterator[list[Step]]:
    """The formula cannot hold if all steps of one argument are made."""
    products, divisions = _products(whole), _of_kind("/", whole)
    for multiple, division in product(products, divisions):
        shifts = [shift for shift in _of_kind(">>", whole) if multiple in below(shift)]
        for x, factor in permutations(multiple.args) if shifts and division not in below(multiple) else ():
            if unknowns_in(x) == unknowns_in(division.args[0]):
                yield from _by_reciprocal(whole, division, x, factor, shifts)
    if not divisions and (expanded := with_products_expanded(whole)) is not whole:
        yield [[expanded]]
    remainders = [part.args for part in _of_kind("%", whole)]
    if remainders and _of_kind("/", *products):
        known = every(whole, *(lemmas.leaves_remainder(a, b) for a, b in remainders))
        yield [[every(known, _ordering(_products(known)))]]
    if remainders[1:]:
        bounded = every(whole, *(less(remainder(a, b), b) for a, b in remainders))
        yield [[bounded, every(bounded, *starmap(lemmas.takes_one_more_bit, remainders))]]


def _by_reciprocal(
    whole: Formula, division: Formula, x: Formula, factor: Formula, shifts: list[Formula]
) -> Iterator[list[Step]]:
    """The last of the shifts of x * factor may be the quotient.

    The first takes the product's high half. A factor that is a bit too long has that bit added in afterwards.
    """
    (dividend, divisor), (shifted, count) = division.args, shifts[-1].args
    bits = shifts[0].args[1].low if shifts[1:] else 0
    ends = [1 << bits >> 1, (1 << bits) - 1 >> 1] if x.low < 0 else [x.high]
    sides = [less(x, 0), at_most(0, x)] if x.low < 0 else [TRUE]
    multiple = x * factor
    is_quotient = equal(shifts[-1], lemmas.signed_quotient(x, division))
    for top, dropped in ((0, bits), (1 << bits, bits), (1 << bits, bits + 1))[: 3 if bits else 1]:
        is_that = every(equal(magnitude(x), dividend), equal(shifted, multiple + top * x >> dropped))
        suffices = lemmas.is_reciprocal(factor + top, divisor, TRUE << count + dropped, x)
        lengths = map(lemmas.has_length, _of_kind("bit_length", count))
        stated = every(whole, negated(suffices), _bounds(_products(suffices), ends), *lengths)
        derived = every(stated, _how_computed(factor, top, bits, stated))
        steps = [
            [every(whole, negated(is_that), _bounds([multiple], ends), lemmas.has_sign(multiple))],
            [
                every(each, _ordering(p for p in _products(each) if p is not multiple))
                for each in (stated, derived)
            ],
            [every(whole, is_quotient)],
        ]
        yield [[every(each, side) for each in step] for step in steps for side in sides]


def _how_computed(factor: Formula, top: int, bits: int, whole: Formula) -> Formula:
    """For where no guard says that the factor is right, and that follows from its being a power's quotient."""
    quotients = product(_of_kind("/", factor), (1, 1 + top))
    known = every(*(lemmas.leaves_remainder(part.args[0], part.args[1], more) for part, more in quotients))
    powers = map(lemmas.is_power, filter(is_one_bit, below(whole)))
    return every(known, *powers, _bounds(_products(known), [1 << bits >> 1, 1 << bits, 2 << bits]))


def _of_kind(op: str, *roots: Formula) -> list[Formula]:
    return [part for part in below(*roots) if part.op == op]


def _products(whole: Formula) -> list[Formula]:
    return [*filter(is_hard, _of_kind("*", whole))]


def _bounds(products: list[Formula], ends: list[int]) -> Formula:
    return every(*starmap(lemmas.is_bounded, product(products, ends)))


def _ordering(products: Iterable[Formula]) -> Formula:
    products = list(products)
    return every(
        *map(lemmas.has_sign, products), *starmap(lemmas.grows_with_factors, permutations(products, 2))
    )
