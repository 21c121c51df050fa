"""Sorts the dumps of a driver's log by shader, with the passes that it names between them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from nirsat.engine.read.text.logs import sections
from nirsat.engine.support.errors import Source

_PASS = re.compile(r"(?i)(?:NIR )?after:? (\w+):?|([a-z_]\w*)")
_IDENTITY = re.compile(r"(?m)^[ \t]*(source_sha1|source_blake3|name|label):[ \t]*(.*?)[ \t]*$")
_DECLARATION = re.compile(r"(?m)^[ \t]*(?:decl_|struct |impl )")
_FUNCTION = re.compile(r"(?m)^[ \t]*impl ")
_LINE = re.compile(r".*\n")
_OPENING = re.compile(r"[ \t]*(?:impl|if|(?:(?:div|con) +)?loop|\} *(?:else|continue))\b.*\{")
_SIGNATURES = re.compile(r"(?:\s*decl_function .*\n)*")


@dataclass(frozen=True)
class Dump:
    number: int  # as --shader counts
    line: int
    text: str
    after: str  # the pass that is named just above it. Mesa also names those that change nothing.

    def in_place(self) -> str:
        """With the line numbers that it has in the log."""
        return "\n" * (self.line - 1) + self.text


@dataclass
class History:
    """The dumps of one shader."""

    stage: str
    name: str
    is_identified: bool  # by more than its stage
    dumps: list[Dump] = field(default_factory=list)

    def other_origin(self, previous: Dump, dump: Dump) -> str | None:
        """Why the dump may not have come from the previous one, if there is reason to think so."""
        first, distance = self.dumps[0], _distance(dump, previous)
        # Each variant of a shader has its source's hash, and is compiled from the start.
        if dump.after == first.after and _distance(dump, first) < distance:
            return f"this dump resembles the one at line {first.line}, so it may start another variant"
        is_unlike = 2 * distance > previous.text.count("\n") + dump.text.count("\n")
        if not self.is_identified and (is_unlike or dump.after == first.after):
            return "the dumps have no name or hash, and may be of different shaders"
        return None


def histories(source: Source) -> list[History]:
    (_, between), *shaders = sections(source)
    found: list[History] = []
    latest: dict[object, History] = {}
    for number, (line, text) in enumerate(shaders, 1):
        end = _end_of_dump(text)
        dump, between = Dump(number, line, text[:end], _last_pass(between)), text[end:]
        stage = text.partition("\n")[0].partition("MESA_SHADER_")[2].strip()
        identity = dict(_IDENTITY.findall(_DECLARATION.split(dump.text, maxsplit=1)[0]))
        history = latest.get(key := (stage, *sorted(identity.items())))
        if history is None or _is_repeat(history, dump):
            is_identified = any(
                re.search("[1-9a-f]" if "source" in k else ".", x) for k, x in identity.items()
            )
            name = " ".join(filter(None, [stage.lower(), "shader", identity.get("name")]))
            history = latest[key] = History(stage, name, is_identified)
            found.append(history)
        history.dumps.append(dump)
    names, seen = Counter(history.name for history in found), Counter[str]()
    for history in found:
        seen[history.name] += 1
        history.name += f" #{seen[history.name]}" * (names[history.name] > 1)
    return found


def _last_pass(text: str) -> str:
    lines = (line.strip() for line in reversed(text.split("\n")))
    found = _PASS.fullmatch(next((line for line in lines if line and not line.startswith("//")), ""))
    return (found[1] or found[2]) if found else ""


def _is_repeat(history: History, dump: Dump) -> bool:
    """Whether the shader is being compiled once more."""
    first = history.dumps[0]
    return (dump.after, dump.text) == (first.after, first.text) and dump.text != history.dumps[-1].text


def _end_of_dump(text: str) -> int:
    """Where its last function ends. If none does, the reader will say what is wrong with the whole."""
    starts, depth = [found.start() for found in _FUNCTION.finditer(text)], 0
    for line in _LINE.finditer(text, starts[-1], text.rfind("\n") + 1) if starts else ():
        code = line[0].partition("//")[0].strip()
        depth += bool(_OPENING.match(line[0])) - code.startswith("}")
        if depth == 0 and code == "}" and (signatures := _SIGNATURES.match(text, line.end())):
            return signatures.end()
    return len(text)


def _distance(one: Dump, other: Dump) -> int:
    """The lines that only one of them has, whatever the values are called."""
    a, b = (Counter(re.sub(r"(?:%|ssa_)\w+|[ \t]+", "", dump.text).split("\n")) for dump in (one, other))
    return (a - b).total() + (b - a).total()
