"""Where the results of `lower` go."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from nirsat.cli._console import warn
from nirsat.engine.support.files import make_folder

_TARGET_BY_ENDING = {".spv": "vulkan", ".ptx": "ptx"}


def destinations(files: Sequence[Path], given: str | None, ending: str) -> list[Path | None]:
    """For each file, by what -o says. None is standard output."""
    if given is None or given == "-":
        if len(files) > 1:
            raise click.UsageError("several files need a folder to go to: -o FOLDER")
        if ending == "spv" and given is None and sys.stdout.isatty():
            raise click.UsageError("SPIR-V is not text: write it with -o FILE, or read it with --emit nir")
        return [None]
    output = Path(given)
    if len(files) == 1 and not (output.is_dir() or given.endswith(("/", os.sep))):
        if ending == "nir" and (target := _TARGET_BY_ENDING.get(output.suffix)):
            warn([f"{output} gets NIR text, whatever its name; you may want -t {target}"])
        return [output]
    make_folder(output)
    files = [Path("stdin") if str(file) == "-" else file for file in files]
    found: list[Path | None] = []
    for file, stem in zip(files, _distinct([file.stem for file in files]), strict=True):
        found.append(path := output / f"{stem}.{ending}")
        if stem != file.stem:
            warn([f"{file} shares its stem with an earlier input, so it goes to {path}"])
    return found


def _distinct(stems: Sequence[str]) -> Iterator[str]:
    """A repeated stem gets a number. Case is ignored, as some file systems do."""
    taken = {stem.lower() for stem in stems}
    numbers: dict[str, Iterator[int]] = {}
    for stem in stems:
        name = stem
        if stem.lower() in numbers:
            while name.lower() in taken:
                name = f"{stem}-{next(numbers[stem.lower()])}"
            taken.add(name.lower())
        else:
            numbers[stem.lower()] = itertools.count(2)
        yield name
