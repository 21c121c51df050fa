"""Finds the shaders in a text, which may be a driver's whole log."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nirsat.engine.support.errors import NirsatError, Source

MAX_CHARACTERS = 64 << 20

_MAX_PREFIX = 200
_MAX_LISTED = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_START = re.compile(r"shader:[ \t]*MESA_SHADER_([A-Z_]+)[ \t]*$", re.MULTILINE)


def cut_out_shader(source: Source, shader: int | str | None) -> str:
    """The text from the shader's first line to the next shader. Empty lines above it keep the line numbers."""
    text = _plain(source)
    start, end = _choose(text, shader, source)
    return "\n" * text.count("\n", 0, start) + _blank_out(_prefix(text, start), text[start:end]) + "\n"


def sections(source: Source) -> Iterator[tuple[int, str]]:
    """What stands above the first shader, then each shader with what follows it, and the lines they start at."""
    text = _plain(source)
    starts, line = [found.start() for found in _starts(text, source)], 1
    for start, end in zip([0, *starts], [*starts, len(text)], strict=True):
        yield line, _blank_out(_prefix(text, max(start, starts[0])), text[start:end])
        line += text.count("\n", start, end)


def _plain(source: Source) -> str:
    text = source.text or ""
    if len(text) > MAX_CHARACTERS:
        raise NirsatError(f"NIR text may be at most {MAX_CHARACTERS >> 20} MiB long", source.at(0))
    # Text from a terminal has colours, and text from a web page has no-break spaces.
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\xa0", " ") + "\n"


def _prefix(text: str, start: int) -> str:
    return text[text.rfind("\n", 0, start) + 1 : start].strip()


def _starts(text: str, source: Source) -> list[re.Match[str]]:
    if found := list(_START.finditer(text)):
        return found
    raise NirsatError(
        "no NIR shader here: no line reads 'shader: MESA_SHADER_...'. "
        "Source is known by its file's ending, such as .comp, .frag, .glsl, .hlsl or .cl",
        source.at(0),
    )


def _choose(text: str, shader: int | str | None, source: Source) -> tuple[int, int]:
    found = _starts(text, source)
    wanted = str(shader).upper().removeprefix("MESA_SHADER_")
    chosen = [k for k, start in enumerate(found) if shader is None or wanted in (str(k + 1), start[1])]
    if len(chosen) == 1:
        (k,) = chosen
        return found[k].start(), found[k + 1].start() if k + 1 < len(found) else len(text)
    listed, line, position = [], 1, 0
    for k, start in enumerate(found[:_MAX_LISTED]):
        line, position = line + text.count("\n", position, start.start()), start.start()
        listed.append(f"\n    {k + 1}: {start[1].lower()}, at line {line}")
    listed += ["\n    ..."] * (len(found) > _MAX_LISTED)
    problem = (
        f"there are {len(chosen)} shaders to choose from" if chosen else f"there is no shader '{shader}'"
    )
    raise NirsatError(
        f"{problem}; pick one with --shader, by number or stage:{''.join(listed)}", source.at(0)
    )


def _blank_out(prefix: str, text: str) -> str:
    """A logger or a mail program starts every line alike, but for numbers such as the time."""
    if not 0 < len(prefix) <= _MAX_PREFIX:
        return text
    pattern = " *[0-9]+".join(re.escape(part.rstrip()) for part in re.split("[0-9]+", prefix))
    return re.sub(rf"(?m)^[ \t]*{pattern}", lambda found: " " * len(found[0]), text)
