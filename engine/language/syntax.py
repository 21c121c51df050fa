"""Rule files as syntax trees. A node's kind is the name of its production in rules.lark."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import lark

from nirsat import grammar
from nirsat.engine.support.cache import cached, code_digest
from nirsat.engine.support.errors import NirsatError, Source

MAX_NESTING = 60
MAX_CHARACTERS = 2_000_000


class Syntax(NamedTuple):
    kind: str  # "token" for a bare token, "absent" for an optional part that was left out
    text: str
    parts: tuple[Syntax, ...]
    line: int
    column: int

    @property
    def present(self) -> bool:
        return self.kind != "absent"


_ABSENT = Syntax("absent", "", (), 0, 0)
_LEAVES = {"name", "number", "real", "string", "shape", "signature"}
_LABEL_AT = {"call": 0, "named": 0, "attribute": 1}
_TOKEN_NAMES = {
    "$END": "the end of the file",
    "NAME": "a name",
    "WORD": "a name",
    "NUMBER": "a number",
    "SIGNATURE": "a shape such as 32 or IxN",
    "RULE_KIND": "'rule'",
}
_ITEMS = (
    "rule",
    "lower",
    "fact",
    "example",
    "def",
    "param",
    "alu",
    "intrinsic",
    "format",
    "place",
    "for",
    "import",
)
# What people write from habit, by the text at which the parser stops.
_HABITS = {
    r"/\*|#": "a comment starts with //",
    r"(?<=-)>|(?<==)=>|=(?!=)": "a rule's two sides are joined by =>",
    r"(if|when)\b": "a guard starts with 'where'",
    r"(and|or)\b": "write && or ||",
    r"'": "a string takes double quotes, and a variable none",
}


@functools.lru_cache(maxsize=128)  # every target reads the shipped files again
def parse_rules(source: Source) -> tuple[Syntax, ...]:
    text = source.text or ""
    if len(text) > MAX_CHARACTERS:
        raise NirsatError(f"a rule file may have {MAX_CHARACTERS:,} characters at most", source.at(0))
    return cached("rules", code_digest("language/syntax.py") + _grammar() + text, lambda: _parse(source))


@functools.cache
def _grammar() -> str:
    return grammar.text("rules")


@functools.cache
def _parser() -> lark.Lark:
    return grammar.parser("rules", cached, propagate_positions=True)


def _parse(source: Source) -> tuple[Syntax, ...]:
    text = source.text or ""
    try:
        return _convert(_parser().parse(text), source, 0).parts
    except lark.UnexpectedCharacters as error:
        message = f"unexpected character {error.char!r}{_habit(text, error.pos_in_stream or 0)}"
        raise NirsatError(message, source.at(error.line, error.column)) from None
    except lark.UnexpectedToken as error:
        raise _unexpected_token(error, source) from None


def _unexpected_token(error: lark.UnexpectedToken, source: Source) -> NirsatError:
    token, terminals = error.token, error.accepts or error.expected
    if token.type == "$END":
        found, column, hint = "the file ends too early", token.end_column or 0, ""
    else:
        found, column = f"unexpected '{token[:80]}'", error.column
        hint = _habit(source.text or "", token.start_pos or 0)
    if "RULE_KIND" in terminals and not hint:
        near = difflib.get_close_matches(token, (*_ITEMS, "where", "override"), n=1)
        hint = f"; did you mean '{near[0]}'?" if near else f"; a declaration starts with {', '.join(_ITEMS)}"
    elif terminals == {"COLON"} and token == "(":
        hint = "; a rule starts with its name and a colon"
    return NirsatError(found + (hint or _expectation(terminals)), source.at(error.line, column))


def _habit(text: str, position: int) -> str:
    return next(
        (f"; {hint}" for habit, hint in _HABITS.items() if re.compile(habit).match(text, position)), ""
    )


def _expectation(terminals: set[str]) -> str:
    if {"NAME", "NUMBER", "LPAR"} <= terminals:
        return "; expected an expression"
    literals = {t.name: f"'{t.pattern.value}'" for t in _parser().terminals if t.pattern.type == "str"}
    operators = {"OR", "AND", "BAR", "CARET", "AMPERSAND", "PLUS", "MINUS", "DOT", "LSQB", "AT"}
    if "PLUS" in terminals:
        terminals = terminals - operators - {"LPAR"}
    names = sorted(filter(None, (_TOKEN_NAMES.get(name) or literals.get(name) for name in terminals)))
    return f"; expected {' or '.join(names)}" if 0 < len(names) <= 5 else ""


def _convert(tree: lark.Tree[lark.Token] | lark.Token | None, source: Source, depth: int) -> Syntax:
    if tree is None:
        return _ABSENT
    if isinstance(tree, lark.Token):
        return Syntax("token", str(tree), (), tree.line or 0, tree.column or 0)
    line, column = (0, 0) if tree.meta.empty else (tree.meta.line, tree.meta.column)
    if depth > MAX_NESTING:
        raise NirsatError(f"nested more than {MAX_NESTING} levels deep", source.at(line, column))
    if tree.data in _LEAVES:
        return Syntax(str(tree.data), str(tree.children[0]), (), line, column)
    parts = tuple(_convert(child, source, depth + 1) for child in tree.children)
    return Syntax(str(tree.data), "", parts, line, column)


def walk(node: Syntax) -> Iterator[Syntax]:
    yield node
    for part in node.parts:
        yield from walk(part)


def labels_in(node: Syntax) -> set[int]:
    """The ids of the names that are those of callees, indices and attributes, and so stand for nothing."""
    return {id(part.parts[_LABEL_AT[part.kind]]) for part in walk(node) if part.kind in _LABEL_AT}


def variables_in(node: Syntax) -> list[str]:
    labels = labels_in(node)
    names = (part.text for part in walk(node) if part.kind == "name" and id(part) not in labels)
    return list(dict.fromkeys(names))


def literal(node: Syntax) -> int | str:
    """The value of a number or string, or the text of a name."""
    if node.kind == "number":
        return int(node.text, 16 if node.text.startswith("0x") else 10)
    return node.text.strip('"')
