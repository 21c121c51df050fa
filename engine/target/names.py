"""Finds the misspelt names in a user's target.toml, which would otherwise match nothing and do nothing."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from nirsat.engine.ir.flags import ADDRESSED_MODES
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.language.declare import ruleset_of
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import NirsatError, Source, unknown
from nirsat.engine.support.toml import place_of

# What a pattern can name beside the operation table: branches, calls, and undeclared operations.
_OTHERS = re.compile(r"if|call|unknown|tex\w*|tx\w+|fragment_\w+")


def check_names(source: Source, table: dict[str, Any], library: Library) -> None:
    def require(kind: str, name: str, known: Collection[str], key: str) -> None:
        if name not in known:
            raise unknown(kind, name, known, place_of(source, key, name))

    for key in ("legal", "illegal", "only", "costs"):
        for pattern in table.get(key, ()):
            glob = re.split(r"[:(]", pattern if key == "costs" else pattern.removeprefix("!"))[0]
            if not _OTHERS.fullmatch(glob) and not any(fnmatchcase(op, glob) for op in library.ops):
                raise unknown("operation", glob, library.ops, place_of(source, key, pattern))
    for op, ranges in table.get("immediates", {}).items():
        require("operation", op, library.ops, "immediates")
        for index in ranges:
            require(f"index of {op}:", index, library.ops[op].indices, op)
    sets = set(map(ruleset_of, library.sources))
    for key in ("early", "lower", "tidy", "optimise", "without"):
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
