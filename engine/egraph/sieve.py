"""Tries a rule's guards about one type, variable, set of modes or array step on all such that a function has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

from nirsat.engine.egraph import array_steps
from nirsat.engine.egraph.contents import Contents
from nirsat.engine.language import vocabulary
from nirsat.engine.language.groups import members_of
from nirsat.engine.language.statics import arith, evaluate, unknowns
from nirsat.engine.language.terms import Arith, Node, Query, Static, Sym, Term

_TABLES = {
    "type": vocabulary.TYPE,
    "var": vocabulary.VARIABLE,
    "deref": {"modes": vocabulary.Attribute(int)},
    "shader": vocabulary.SHADER,
}


def conditions(guards: Iterable[Static]) -> tuple[Static, ...]:
    """For each subject, the guards about it alone, with a Sym such as `type.bits` for each attribute."""
    groups: dict[tuple[str, object], Static] = {}
    for guard in guards:
        subjects = set(map(_subject, unknowns(guard)))
        if len(subjects) == 1 and (subject := subjects.pop()):
            groups[subject] = arith("&&", groups.get(subject, 1), _anonymous(guard, attrgetter("name")))
    return tuple(groups.values())


def step_conditions(guards: Collection[Static], pattern: Term) -> tuple[Static, ...]:
    """The same for each of the pattern's array steps."""
    groups: dict[Term, Static] = {}
    for step in array_steps.steps_in_pattern(pattern):
        name_of = partial(array_steps.attribute_of, step)
        for guard in guards:
            if (names := list(map(name_of, unknowns(guard)))) and all(names):
                groups[step] = arith("&&", groups.get(step, 1), _anonymous(guard, name_of))
    return tuple(groups.values())


class Widths(NamedTuple):
    """What a rule about several statements asks of the widths of each one's operands and result."""

    names: tuple[Sym | None, ...]
    guards: tuple[Static, ...]  # about nothing else

    @classmethod
    def of(cls, guards: Iterable[Static], pattern: Node) -> Widths:
        shapes = (term.shape for member in members_of(pattern) for term in (*member.operands, member))
        names = tuple(shape.bits if shape and isinstance(shape.bits, Sym) else None for shape in shapes)
        return cls(names, tuple(guard for guard in guards if all(part in names for part in unknowns(guard))))

    def admit(self, widths: Sequence[int]) -> bool:
        known: dict[Static | None, int] = {}
        for name, width in zip(self.names, widths, strict=True):
            if name and known.setdefault(name, width) != width:
                return False
        return all(evaluate(guard, known.__getitem__) for guard in self.guards)


class _Test(dict[tuple[int | str, ...], bool]):
    """A condition's verdict for each set of values that its attributes have had."""

    def __init__(self, condition: Static) -> None:
        self.condition = condition
        self.attributes = list(dict.fromkeys(part.name for part in unknowns(condition)))

    def __missing__(self, values: tuple[int | str, ...]) -> bool:
        named = dict(zip(self.attributes, values, strict=True))
        self[values] = verdict = None not in values and bool(
            evaluate(self.condition, lambda part: named[part.name])
        )
        return verdict


class Tests:
    """Many rules ask the same, in function after function, so equal conditions share one test."""

    def __init__(self) -> None:
        self._equal: dict[Static, _Test] = {}
        self._by_id: dict[int, tuple[Static, _Test]] = {}  # hashing a condition is slow

    def of(self, condition: Static) -> _Test:
        if id(condition) not in self._by_id:
            self._by_id[id(condition)] = condition, self._equal.setdefault(condition, _Test(condition))
        return self._by_id[id(condition)][1]


class InFunction:
    def __init__(
        self, tests: Tests, contents: Contents, modes: Iterable[int | str], steps: Iterable[array_steps.Step]
    ) -> None:
        self.tests = tests
        self.subjects: dict[str, list[tuple[object, ...]]] = {
            "type": [(type_,) for type_ in contents.types],
            "var": [(contents.program, variable) for variable in contents.variables],
            "deref": [(each,) for each in modes],
            "shader": [(contents.program, contents.ops)],
            "step": [(contents.program, step) for step in steps],
        }
        self._columns: dict[str, list[int | str]] = {}
        self._met: dict[int, bool] = {}  # by a test's id

    def may_hold(self, asked: tuple[Static, ...]) -> bool:
        for condition in asked:
            test = self.tests.of(condition)
            if id(test) not in self._met:
                rows = zip(*map(self._column, test.attributes), strict=True)
                self._met[id(test)] = any(map(test.__getitem__, rows))
            if not self._met[id(test)]:
                return False
        return True

    def _column(self, attribute: str) -> list[int | str]:
        """Its value for each subject."""
        if attribute not in self._columns:
            table, _, name = attribute.partition(".")
            read = partial(array_steps.read, name) if table == "step" else _TABLES[table][name].read
            self._columns[attribute] = list(starmap(read, self.subjects[table]))
        return self._columns[attribute]


def _subject(part: Sym | Query) -> tuple[str, object] | None:
    table, _, attribute = part.name.partition(".")
    return (table, part.args) if isinstance(part, Query) and attribute in _TABLES.get(table, ()) else None


def _anonymous(guard: Static, name_of: Callable[[Query], str | None]) -> Static:
    if isinstance(guard, Arith):
        return Arith(guard.op, tuple(_anonymous(arg, name_of) for arg in guard.args))
    return Sym(str(name_of(guard))) if isinstance(guard, Query) else guard
