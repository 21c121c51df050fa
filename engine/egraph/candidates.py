"""Instances of rules as egglog text, with what each needs from a function and what it may add.

Expanding a rule costs more than running it on a small program, so the shipped ones are kept on disk.
"""

from __future__ import annotations

import functools
import io
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.compile import Compiled, compile_instance
from nirsat.engine.egraph.forms import Form, needs_and_makes
from nirsat.engine.egraph.sieve import Widths, conditions, step_conditions
from nirsat.engine.ir.ops import CASTS
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.instances import Instance, expand
from nirsat.engine.language.library import Library
from nirsat.engine.language.questions import Chooser, Fork, leaves
from nirsat.engine.language.state import Answers
from nirsat.engine.language.terms import Node, Sequence, Static
from nirsat.engine.support import cache
from nirsat.engine.support.errors import Source


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    rule: Rule
    root: str | None  # the operation that it matches; None: a constant
    conditions: tuple[Static, ...]  # for `sieve`
    step_conditions: tuple[Static, ...]
    widths: Widths | None  # of a rule about several statements
    needs: frozenset[Form]
    makes: frozenset[Form]
    rewrites_deref: bool
    casts_to: frozenset[int]  # sets of modes
    counts: frozenset[int]  # of the vectors that it makes
    compiled: Compiled


_Tree: TypeAlias = Fork[Candidate | None] | Candidate | None


class Candidates:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._trees: dict[Rule, _Tree] = {}
        self._names: dict[Rule, dict[int, str]] = {}  # those that a rule's text has as numbers
        self._grown: set[Rule] = set()
        self._key = _key_of_shipped_rules(library)

    def of(
        self, rule: Rule, choose: Chooser, may_hold: Callable[[tuple[Static, ...]], bool]
    ) -> list[Candidate]:
        if rule not in self._trees and not self._load(rule):
            self._trees[rule] = self._expand(rule, {})
        found = self._trees[rule]
        if isinstance(found, Fork):
            reached = leaves(found, functools.partial(self._expand, rule), choose, rule.place, may_hold)
            return [candidate for candidate in reached if candidate and may_hold(candidate.conditions)]
        return [found] if found and may_hold(found.conditions) else []

    def save(self) -> None:
        for rule in filter(self._is_kept, self._grown):
            _Packer(packed := io.BytesIO()).dump((self._names.get(rule, {}), self._trees[rule]))
            cache.write("instances", f"{self._key}{rule.name}", packed.getvalue())
        self._grown.clear()

    def _is_kept(self, rule: Rule) -> bool:
        return bool(self._key) and rule.context.source.shipped

    def _load(self, rule: Rule) -> bool:
        packed = self._is_kept(rule) and cache.read("instances", f"{self._key}{rule.name}")
        if not packed:
            return False
        names, tree = _Unpacker(packed, self.library).load()
        if any(schema.encode(name) != number for number, name in names.items()):
            return False
        self._names[rule], self._trees[rule] = names, tree
        return True

    def _expand(self, rule: Rule, answers: Answers) -> _Tree:
        outcome = expand(rule, self.library.declarations, answers)
        self._grown.add(rule)
        if isinstance(outcome, Fork):
            return Fork(
                outcome.answers, outcome.subject, outcome.choices, outcome.place, conditions(outcome.guards)
            )
        if not isinstance(outcome, Instance):
            return None
        candidate = _candidate(outcome, compile_instance(outcome, self.library.ops))
        for number in map(int, re.findall(r"\b\d{12,}\b", candidate.compiled.text(spend=True))):
            if isinstance(name := schema.decode(number), str):
                self._names.setdefault(rule, {})[number] = name
        return candidate


def _key_of_shipped_rules(library: Library) -> str | None:
    """None if a user's file declares what may change their meaning."""
    declared = library.declarations
    places = *(op.place for op in library.ops.values()), *declared.format_places.values()
    sources = {*(place.source for place in places), *(x.context.source for x in declared.places.values())}
    if not all(source.shipped for source in sources):
        return None
    texts = (f"{source.name}\0{source.text}\0" for source in library.sources if source.shipped)
    return cache.digest(cache.code_digest("language", "egraph", "ir") + "".join([*texts, *library.ops]))


class _Packer(pickle.Pickler):
    def persistent_id(self, obj: Any) -> tuple[bool, str] | None:
        return (isinstance(obj, Rule), obj.name) if isinstance(obj, Rule | Source) else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, library: Library) -> None:
        super().__init__(io.BytesIO(packed))
        self.library = library

    def persistent_load(self, pid: tuple[bool, str]) -> Rule | Source:
        is_rule, name = pid
        return (
            self.library.rules[name] if is_rule else next(s for s in self.library.sources if s.name == name)
        )


def _candidate(instance: Instance, compiled: Compiled) -> Candidate:
    pattern, guards = instance.pattern, [guard for guard, _ in instance.guards]
    needs, makes = needs_and_makes(instance)
    modes = (dict(node.indices)["modes"] for node in instance.built if node.op in CASTS)
    return Candidate(
        instance.rule,
        pattern.op if isinstance(pattern, Node) else None,
        conditions(guards),
        step_conditions(guards, pattern),
        Widths.of(guards, pattern) if isinstance(pattern, Node) and instance.rule.is_group else None,
        needs,
        makes,
        pattern.shape is None and not isinstance(instance.result, Sequence),
        frozenset(each for each in modes if isinstance(each, int)),
        frozenset(count for _, _, count, _ in makes if count),
        compiled,
    )
