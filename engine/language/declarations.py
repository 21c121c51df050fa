"""What rule files declare, with expressions still as syntax."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Literal

from nirsat.engine.ir.freedoms import Freedoms
from nirsat.engine.ir.ops import Format, Op
from nirsat.engine.ir.summary import Summary
from nirsat.engine.language.syntax import Syntax, literal, walk
from nirsat.engine.support.errors import Place, Source, unknown

# With these, a rule file asks for less than exactly the same bytes, or exactly the same float.
GRANULE, TOLERANCE = "access_granule", "ulp_tolerance"
OWN = "own::"  # before a user's parameter that has the name of a shipped one
UNDEFINED, LOOSE = "undefined_as_in_nir", "use_nir_latitude"  # see prove/undefined.py


@dataclass(frozen=True, slots=True)
class Context:
    """Where a declaration stands: its file, what the families around it bind, and what the file imports."""

    source: Source
    family: Mapping[str, int | str]
    imports: Mapping[str, str] = field(default_factory=dict)  # each helper's file; empty: whichever has it

    def place(self, node: Syntax) -> Place:
        return self.source.at(node.line, node.column)

    def text(self, node: Syntax) -> str:
        """A name or shape with each `{variable}` filled in."""
        if "{" not in node.text:
            return node.text

        def fill(match: re.Match[str]) -> str:
            if match[1] not in self.family:
                raise unknown("family variable", match[1], self.family, self.place(node))
            return str(self.family[match[1]])

        return re.sub(r"\{(\w+)\}", fill, node.text)

    def callees(self, node: Syntax) -> frozenset[str]:
        """The operations and helpers that an expression names."""
        calls = (part for part in walk(node) if part.kind == "call" and part.parts[0].kind == "name")
        names = (self.text(call.parts[0]) for call in calls)
        return frozenset(str(self.family.get(name, name)) for name in names)

    def doc(self, node: Syntax) -> str:
        """The `///` lines just above a declaration."""
        above = _lines(self.source.text or "")[: node.line - 1]
        lines: list[str] = []
        while above and above[-1].lstrip().startswith("///"):
            lines.insert(0, above.pop().strip()[3:].strip())
        return " ".join(lines)


def statements_of(pattern: Syntax) -> list[Syntax]:
    parts = pattern.parts if pattern.kind == "block" else ()
    return [part for part in parts if part.present and part.kind != "gap"]


@lru_cache(maxsize=1)
def _lines(text: str) -> list[str]:
    return text.split("\n")


@dataclass(frozen=True, eq=False)
class Rule:
    """A rewrite or a fact. A `lower` rule takes effect whatever it costs."""

    name: str
    ruleset: str
    kind: Literal["rule", "lower", "fact"]
    once: bool  # does not apply to what it made itself
    pattern: Syntax  # of a fact: the analysis applied to a pattern
    result: Syntax
    guards: tuple[Syntax, ...]
    widths: tuple[int, ...]
    node: Syntax
    context: Context
    replaces: Rule | None  # the rule of this name in an earlier file
    assumes: Freedoms = frozenset()  # of each float operation that it matches
    operand: Syntax | None = None  # of a fact about `used`, whose pattern is what follows `in`
    section: str = ""  # of its file

    @cached_property
    def place(self) -> Place:
        return self.context.place(self.node)

    @property
    def doc(self) -> str:
        return self.context.doc(self.node)

    @property
    def subject(self) -> Syntax:
        """The pattern proper."""
        return self.pattern.parts[1].parts[0] if self.analysis else self.pattern

    @cached_property
    def is_group(self) -> bool:
        """Whether its pattern has several statements."""
        return len(statements_of(self.subject)) > 1

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The names that the pattern calls: a quick way to pass over a rule without expanding it."""
        return self.context.callees(self.subject)

    @cached_property
    def is_about_branches(self) -> bool:
        root = self.subject
        while root.kind in ("annotated", "alias"):
            root = root.parts[root.kind == "alias"]
        return root.kind == "conditional"

    @property
    def analysis(self) -> str | None:
        return self.pattern.parts[0].text if self.kind == "fact" and not self.operand else None


@dataclass(frozen=True, slots=True)
class Example:
    """What a rule must make of a term, or of the program in a file."""

    rule: str
    given: Syntax
    result: Syntax
    stays: bool  # the rule must not fire
    settings: tuple[tuple[str, int | str], ...]  # the parameters that it sets for itself
    place: Place
    context: Context


@dataclass(frozen=True, slots=True)
class Helper:
    """A `def`, a format's member or an operation's meaning. Without parameters it is a constant."""

    parameters: tuple[str, ...] | None
    body: Syntax
    context: Context

    @property
    def place(self) -> Place:
        return self.context.place(self.body)


@dataclass(frozen=True, slots=True)
class Parameter:
    default: int | str
    options: tuple[int | str, ...]  # the values it may take; none: any number
    doc: str
    place: Place
    guards: tuple[Syntax, ...]  # what its value must satisfy
    context: Context


@dataclass(frozen=True, slots=True)
class Placement:
    """A `place` declaration."""

    name: str
    node: Syntax
    context: Context


@dataclass
class Declarations:
    summarise: Callable[[Declarations, Op], Summary]
    settings: dict[str, int | str] = field(default_factory=dict)  # the parameters' values
    ops: dict[str, Op] = field(default_factory=dict)
    meanings: dict[str, Helper] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=dict)
    format_places: dict[str, Place] = field(default_factory=dict)
    members: dict[str, dict[str, Helper]] = field(default_factory=dict)  # by format
    helpers: dict[str, list[Helper]] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)  # facts too
    examples: list[Example] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    places: dict[str, Placement] = field(default_factory=dict)

    def helper(self, name: str, context: Context) -> Helper | None:
        """A file's own `def` comes first, then one that it imports. A user's file also sees all others."""
        found = self.helpers.get(name)
        if not found:
            return None
        if own := self.own_helper(name, context):
            return own
        if name in context.imports:
            return next((h for h in found if is_named(h.context.source, context.imports[name])), None)
        return None if context.source.shipped or name in self.ops else found[0]

    def parameter(self, name: str, context: Context) -> str | None:
        """Its key in `parameters`. Shipped files do not see a user's, whose names come first in the user's files."""
        if context.source.shipped:
            found = self.parameters.get(name)
            return name if found and found.context.source.shipped else None
        is_helper = any(not each.context.source.shipped for each in self.helpers.get(name, ()))
        return self.users_key(name) if name in self.parameters and not is_helper else None

    def users_key(self, name: str) -> str:
        return OWN + name if OWN + name in self.parameters else name

    def own_helper(self, name: str, context: Context) -> Helper | None:
        return next((h for h in self.helpers.get(name, ()) if h.context.source is context.source), None)

    def stated(self, name: str, rule: Rule) -> int | None:
        """A number that the rule's own file defines, or 0. None if it is no plain number."""
        helper = self.own_helper(name, rule.context)
        if helper is None:
            return 0
        return int(literal(helper.body)) if helper.body.kind == "number" else None

    def behind(self, op: str) -> list[Helper]:
        """An operation's meaning, then the helpers and meanings that it calls by name, and theirs."""
        reached = [self.meanings[op]]
        for helper in reached:
            for callee in sorted(helper.context.callees(helper.body)):
                found = self.helper(callee, helper.context) or self.meanings.get(callee)
                if found and not any(found is other for other in reached):
                    reached.append(found)
        return reached


def is_named(source: Source, path: str) -> bool:
    """By the end of its path, without `.rules`."""
    wanted = PurePath(path).parts
    return not wanted or PurePath(source.name.removesuffix(".rules")).parts[-len(wanted) :] == wanted


@lru_cache(maxsize=1)  # each rule of a file asks
def ruleset_of(source: Source) -> str:
    return PurePath(source.name).stem


def helper_of(definition: Syntax, context: Context) -> Helper:
    _, parameters, body = definition.parts
    return Helper(tuple(p.text for p in parameters.parts) if parameters.present else None, body, context)
