"""Damaged inputs for the three readers. Whatever a reader is given, it may raise only NirsatError."""

import re
from contextlib import suppress
from functools import cache

from nir_text import SAMPLES, reprint
from support import ROOT

import nirsat
from nirsat.engine.language.declare import declare
from nirsat.engine.language.library import Library, shipped_library, shipped_sources
from nirsat.engine.support.errors import NirsatError, Source

WORD = re.compile(r"%?\w+|\s+|.")
ODDITIES = [
    "", "0", "-1", "64", "4294967296", "9" * 30, "0x", "1e999", "nan", "é", "٣", "²", "\0", "\x0c", "\u2028", "\r",
    '"', '""', '"\\ud800"', "\\", "%", "%_", "//", "/*", "*/", "[]", "[*]", "()", "{}", "...", "&", "\n",
]  # fmt: skip


@cache
def nir_seeds():
    paths = [*sorted(SAMPLES.glob("*.nir")), ROOT / "examples" / "generic_sum.nir"]
    seeds = [path.read_text(encoding="utf-8") for path in paths]
    for path in sorted((ROOT / "tests" / "rules" / "legacy").glob("*.test")):
        seeds += re.findall(
            r"^shader: .*?\nimpl .*?^}\n", path.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
        )
    return seeds


@cache
def rule_seeds():
    """The paragraphs of the shipped files, under names of their own so that they are checked anew."""
    seeds = []
    for source in shipped_sources():
        for paragraph in re.sub(r"(?m)^ *//.*\n", "", source.text).split("\n\n"):
            renamed = re.sub(r"(?m)^( *(?:intrinsic|alu|format|param) )", r"\1own_", paragraph)
            seeds += [renamed] * (0 < len(paragraph) < 700)
    return seeds


def mutated(text, seeds, random):
    """The text with a word or a line changed, mostly into something that the language has."""
    donor = random.choice([text, random.choice(seeds)])
    by_line = random.random() < 0.25
    split = (lambda text: text.splitlines(keepends=True)) if by_line else WORD.findall
    parts, others = split(text) or [""], split(donor) or [""]
    at = random.randrange(len(parts))
    alike = [other for other in others if other[:1].isalpha() == parts[at][:1].isalpha()] or others
    new = random.choice([random.choice(alike), random.choice(others), random.choice(ODDITIES), ""])
    parts[at] = random.choice([new, new, new + parts[at], parts[at] + new])
    return "".join(parts)


def try_nir(text, *, lower=False):
    """What is read must print, and read back the same."""
    try:
        printed = reprint(text)
    except NirsatError as error:
        assert error.place is not None
        str(error).encode()
        return False
    assert reprint(printed.encode().decode()) == printed
    if lower:
        with suppress(NirsatError):
            bytes(nirsat.lower(nirsat.parse(text)))
    return True


def try_rules(text):
    source, library = Source("own.rules", text), Library(())
    # Copying the shipped declarations is much quicker than reading them again.
    for name, table in vars(shipped_library().declarations).items():
        own = getattr(library.declarations, name)
        if not callable(own):
            (own.update if isinstance(own, dict) else own.extend)(table)
    library.declarations.helpers = {name: list(found) for name, found in library.declarations.helpers.items()}
    try:
        declare(source, library.declarations)
        library.settings = {name: each.default for name, each in library.declarations.parameters.items()}
        library.check(source)
    except NirsatError as error:
        assert error.place is not None
        str(error).encode()
        return False
    return True


def try_spirv(data):
    try:
        str(nirsat.parse(data, "a.spv"))
    except NirsatError:
        return False
    return True
