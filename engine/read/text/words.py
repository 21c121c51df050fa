"""The smallest pieces of the notation: names, numbers, lanes and sets of flags.

Like every reader of a piece, these raise errors without a place. The line's reader adds it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from nirsat.engine.support.errors import NirsatError, unknown

_PLAIN_NAME = re.compile(r"(?:[\w.#@$<>:-]|\[[\w*]*\])+")
_WORD = re.compile(r'(?:"(?:[^"\\]|\\.)*"|\[[^\]]*\]|[^\s"\[]+)++')
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})")
_NARROW, _WIDE = "xyzw", "abcdefghijklmnop"
_LANES = {letter: lane for letters in (_NARROW, _WIDE) for lane, letter in enumerate(letters)}

Named = TypeVar("Named", bound=Hashable)


class UniqueNames(Generic[Named]):
    """Tells apart things of one name as Mesa does, with `#` and a number."""

    def __init__(self) -> None:
        self.names: dict[Named, str] = {}
        self._taken = {""}
        self._serial = 0

    def add(self, thing: Named, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}#{self._serial}"
            self._serial += 1
        self._taken.add(name)
        self.names[thing] = name
        return name


def split_words(text: str) -> list[str]:
    """Spaces inside quotes or brackets do not part words."""
    return _WORD.findall(text)


def quoted(name: str) -> str:
    return escaped(json.dumps(name, ensure_ascii=not name.isprintable()))


def escaped(quotation: str) -> str:
    """With no character that could be taken for a value, a comment or spacing."""
    return re.sub(r"%|/(?=/)|[^\S ]| (?= )", lambda character: f"\\u{ord(character[0]):04x}", quotation)


def name_text(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else quoted(name)


def read_name(text: str) -> str:
    text = text.strip()
    if not text.startswith('"'):
        return text
    try:
        return str(json.loads(text))
    except ValueError:
        raise NirsatError(f"{text} is not a well-formed quoted name") from None


def is_integer(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


def read_integer(text: str) -> int:
    if not is_integer(text):
        raise NirsatError(f"expected a whole number, found '{text}'")
    return int(text, 16 if "x" in text.lower() else 10)


def read_unsigned(text: str) -> int:
    number = read_integer(text.strip())
    if not 0 <= number < 1 << 32:
        raise NirsatError(f"expected a number from 0 to 2^32 - 1, found {number}")
    return number


def read_settings(text: str, known: Iterable[str]) -> dict[str, int]:
    """`(alignment=8, packed)` as numbers by name. A name alone is 1."""
    settings = {}
    for item in filter(None, map(str.strip, text.strip("() \t").split(","))):
        key, equals, value = map(str.strip, item.partition("="))
        if key not in known:
            raise unknown("setting", key, known)
        settings[key] = read_unsigned(value) if equals else 1
    return settings


def read_lanes(letters: str) -> tuple[int, ...]:
    try:
        return tuple([_LANES[letter] for letter in letters])
    except KeyError:
        raise NirsatError(f"expected components such as 'xyz', found '{letters}'") from None


def lanes_text(lanes: Iterable[int], components: int) -> str:
    letters = _WIDE if components > 4 else _NARROW
    return "".join([letters[lane] for lane in lanes])


def read_flags(text: str, table: dict[str, int], kind: str) -> int:
    flags = 0
    for name in [] if text in ("none", "0", "") else text.split("|"):
        if name not in table:
            raise unknown(kind, name, table)
        flags |= table[name]
    return flags


def one_line(text: str) -> str:
    return " ".join(text.split())
