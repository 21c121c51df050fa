"""Reads a target.toml, and checks the form of each entry. `target_names` checks the names in them."""

from __future__ import annotations

import re
from typing import Any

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
        ("early", "lower", "tidy", "optimise", "without", "legal", "illegal", "only"), (list, (str,))
    ),
    "stages": (list, (str,)),
    "address_bits": (list, (int,)),
    "costs": (dict, (int, float)),
    "immediates": (dict, (dict,)),
    "parameters": (dict, (int, str)),
    **dict.fromkeys(("formats", "formats32", "formats64", "link"), (dict, (str,))),
}
_LINK_FACTS = ("consumer", "slots_in", "slots_out", "own_vertex_slots", "domain", "equal_patches")
_WORDS = {str: "text", list: "a list", dict: "a table", int: "a number", float: "a number"}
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
