"""Reads a target.toml, and checks the form of each entry and, once the rules are read, the names in it."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from nirsat.engine.ir.flags import ADDRESSED_MODES
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.language.declarations import ruleset_of
from nirsat.engine.language.library import Library
from nirsat.engine.language.vocabulary import STAGES
from nirsat.engine.support.errors import NirsatError, Source, unknown
from nirsat.engine.support.toml import parse_toml, place_of

# Each key of target.toml, with the type of its value and of that value's entries.
_KEYS: dict[str, tuple[type, tuple[type, ...]]] = {
    "description": (str, ()),
    "extends": (str, ()),
    "emitter": (str, ()),
    "ending": (str, ()),
    **dict.fromkeys(
        (
            "rules",
            "first",
            "early",
            "midway",
            "lower",
            "tidy",
            "optimise",
            "without",
            "legal",
            "illegal",
            "only",
        ),
        (list, (str,)),
    ),
    "stages": (list, (str,)),
    "address_bits": (list, (int,)),
    "costs": (dict, (int, float)),
    "immediates": (dict, (dict,)),
    "parameters": (dict, (int, str)),
    **dict.fromkeys(("formats", "formats32", "formats64", "link", "lacks"), (dict, (str,))),
}
_LINK_FACTS = ("consumer", "slots_in", "slots_out", "own_vertex_slots", "domain", "equal_patches")
_WORDS = {str: "text", list: "a list", dict: "a table", int: "a number", float: "a number"}
# What a pattern can name beside the operation table: branches, calls, and undeclared operations.
_OTHERS = re.compile(r"if|call|unknown|tex\w*|tx\w+|fragment_\w+")
_MOST_COST = 1_000_000


def read_table(source: Source) -> dict[str, Any]:
    table = parse_toml(source)
    for key, value in table.items():
        _check_type(key, value, source)
    for op, ranges in table.get("immediates", {}).items():
        for name, ends in ranges.items():
            if not _is_range(ends):
                raise NirsatError(
                    f"{op}.{name} must be [lowest, highest]", place_of(source, "immediates", op, name)
                )
    if not re.fullmatch(r"\w[\w.+-]*", table.get("ending", "nir")):
        raise NirsatError('an ending is part of a file\'s name, such as "nir"', place_of(source, "ending"))
    if table.get("stages") == []:
        raise NirsatError("a target takes at least one stage", place_of(source, "stages"))
    for stage in table.get("stages", ()):
        if stage not in STAGES:
            raise unknown("stage", stage, STAGES, place_of(source, "stages", stage))
    for fact in table.get("link", ()):
        if fact not in _LINK_FACTS:
            raise unknown("fact of a link", fact, _LINK_FACTS, place_of(source, "link", fact))
    for glob, cost in table.get("costs", {}).items():
        if not 0 <= cost <= _MOST_COST:
            raise NirsatError(f"a cost lies between 0 and {_MOST_COST:,}", place_of(source, "costs", glob))
    return table


def _check_type(key: str, value: object, source: Source) -> None:
    if key not in _KEYS:
        raise unknown("key", key, _KEYS, place_of(source, key))
    kind, entry_kinds = _KEYS[key]
    entries = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not isinstance(value, kind) or not all(isinstance(entry, entry_kinds) for entry in entries):
        each = f", each entry {_WORDS[entry_kinds[0]]}" if entry_kinds else ""
        raise NirsatError(f"{key} must be {_WORDS[kind]}{each}", place_of(source, key))


def _is_range(ends: object) -> bool:
    match ends:
        case [int(low), int(high)]:
            return low <= high
    return False


def check_names(source: Source, table: dict[str, Any], library: Library) -> None:
    """A misspelt name would otherwise match nothing and do nothing."""

    def require(kind: str, name: str, known: Collection[str], key: str) -> None:
        if name not in known:
            raise unknown(kind, name, known, place_of(source, key, name))

    for key in ("legal", "illegal", "only", "costs", "lacks"):
        for pattern in table.get(key, ()):
            glob = re.split(r"(?<!:):(?!:)|\(", pattern if key == "costs" else pattern.removeprefix("!"))[0]
            if not _OTHERS.fullmatch(glob) and not any(fnmatchcase(op, glob) for op in library.ops):
                raise unknown("operation", glob, library.ops, place_of(source, key, pattern))
    for op, ranges in table.get("immediates", {}).items():
        require("operation", op, library.ops, "immediates")
        for index in ranges:
            require(f"index of {op}:", index, library.ops[op].indices, op)
    sets = set(map(ruleset_of, library.sources))
    for key in ("first", "early", "midway", "lower", "tidy", "optimise", "without"):
        for name in table.get(key, ()):
            if key == "without":
                require("rule or rule set", name, {*sets, *library.rules}, key)
            else:
                require("rule set", name, sets, key)
    for name in table.get("parameters", {}):
        require("parameter", name, library.declarations.parameters, "parameters")
    for name in table.get("link", {}).values():
        require("parameter", name, library.declarations.parameters, "link")
    for key in ("formats", "formats32", "formats64"):
        for mode, name in table.get(key, {}).items():
            try:
                parse_formats(f"{mode}={name}")
            except NirsatError as error:
                raise NirsatError(error.message, place_of(source, key, mode)) from None
            if mode in ADDRESSED_MODES:
                require("format", name, library.formats, key)
