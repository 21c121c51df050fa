"""Reading TOML, with errors that point at a line."""

from __future__ import annotations

import re
import tomllib
from typing import Any

from nirsat.engine.support.errors import NirsatError, Place, Source


def place_of(source: Source, *words: str) -> Place:
    """Where the last word stands, each being looked for after the one before. tomllib keeps no places."""
    text, position = re.sub(r"(?m)^[ \t]*#.*", "", source.text or ""), 0
    for word in words:
        if found := re.compile(rf"(?<![\w*]){re.escape(word)}(?![\w*])").search(text, position):
            position = found.start()
    return source.at(text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position))


def parse_toml(source: Source) -> dict[str, Any]:
    try:
        return tomllib.loads(source.text or "")
    except tomllib.TOMLDecodeError as error:
        message, _, where = str(error).partition(" (at ")
        position = [*map(int, re.findall(r"\d+", where))] or [(source.text or "").rstrip().count("\n") + 1]
        raise NirsatError(message[:1].lower() + message[1:], source.at(*position)) from None
    except (RecursionError, ValueError):
        raise NirsatError("this nests too deeply, or a number is too long", source.at(0)) from None
