"""The notation of --passes: `a,b` in turn, `a+b` together, `a*` and `(a,b)*` until nothing changes."""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import lark

from nirsat import grammar
from nirsat.engine.support.cache import cached
from nirsat.engine.support.errors import NirsatError, Source

_DEEPEST = 3  # each level multiplies the work


class Pass(NamedTuple):
    text: str  # without spaces round its punctuation
    sets: tuple[str, ...]  # all that it names
    steps: tuple[Pass, ...] | None = None  # of a group. Otherwise its sets saturate together.
    repeats: bool = False


@cache
def parse_passes(text: str) -> tuple[Pass, ...]:
    depths = list(accumulate(((c == "(") - (c == ")") for c in text), initial=0))
    if max(depths) > _DEEPEST:
        raise NirsatError(f"groups of passes nest at most {_DEEPEST} deep")
    if min(depths) or depths[-1]:
        raise NirsatError(f"the parentheses in the passes '{text}' do not match")
    try:
        return _pass_of(_parser().parse(text)).steps or ()
    except lark.UnexpectedInput as error:
        place = Source("--passes", text).at(error.line, error.column)
        raise NirsatError("this is not a pass; write a, a+b, a* or (a,b)*", place) from None


def split_passes(text: str) -> tuple[str, ...]:
    return tuple(step.text for step in parse_passes(text))


def sets_in(text: str) -> list[str]:
    return [name for step in parse_passes(text) for name in step.sets]


@cache
def _parser() -> lark.Lark:
    return grammar.parser("passes", cached)


def _pass_of(tree: lark.ParseTree) -> Pass:
    if tree.data == "together":
        names = tuple(str(name).strip() for name in tree.children)
        return Pass("+".join(names), names)
    steps = tuple(_pass_of(child) for child in tree.children if isinstance(child, lark.Tree))
    text, sets = ",".join(step.text for step in steps), tuple(name for step in steps for name in step.sets)
    return Pass(f"{text}*" if tree.data == "repeated" else f"({text})", sets, steps, tree.data == "repeated")
