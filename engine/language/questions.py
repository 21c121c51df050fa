"""A rule as a tree of questions, expanded only as far as someone asks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

from nirsat.engine.language.state import Answers, Clash, Question
from nirsat.engine.language.terms import Static
from nirsat.engine.support.errors import NirsatError, Place

MAX_INSTANCES = 20_000  # of one rule

# The answers worth trying: for a query, or for a width or count that the rule limits to `choices`.
Chooser: TypeAlias = Callable[[Static, tuple[int, ...] | None], Iterable[int | str] | None]

Leaf = TypeVar("Leaf")


@dataclass
class Fork(Generic[Leaf]):
    answers: Answers  # so far
    subject: Static  # this and the next two are the `Question`'s
    choices: tuple[int, ...] | None
    place: Place
    guards: tuple[Static, ...]  # those met before the question came up
    branches: dict[int | str, Fork[Leaf] | Leaf] = field(default_factory=dict)


def leaves(
    root: Fork[Leaf] | Leaf,
    expand: Callable[[Answers], Fork[Leaf] | Leaf],
    choose: Chooser,
    place: Place,
    may_hold: Callable[[tuple[Static, ...]], bool] | None = None,
) -> Iterator[Leaf]:
    """Where `may_hold` rules out a fork's guards, what lies behind it is not expanded."""
    pending = [root]
    for _ in range(MAX_INSTANCES):
        if not pending:
            return
        tree = pending.pop()
        if not isinstance(tree, Fork):
            yield tree
            continue
        if may_hold and tree.guards and not may_hold(tree.guards):
            continue
        choices = choose(tree.subject, tree.choices)
        if choices is None:
            raise NirsatError("this must be known when the rule is compiled", tree.place)
        for answer in reversed(list(choices)):
            if answer not in tree.branches:
                tree.branches[answer] = expand({**tree.answers, tree.subject: answer})
            pending.append(tree.branches[answer])
    raise NirsatError(f"this rule expands to more than {MAX_INSTANCES:,} cases", place)


def under_all_answers(
    build: Callable[[Answers], Leaf], first: Answers, choose: Chooser, place: Place
) -> Iterator[Leaf]:
    """What `build` gives for each way to answer its questions, unless that clashes."""

    def under(answers: Answers) -> Fork[Leaf | None] | Leaf | None:
        try:
            return build(answers)
        except Question as question:
            return Fork(answers, question.subject, question.choices, question.place, ())
        except Clash:
            return None

    return filter(None, leaves(under(first), under, choose, place))
