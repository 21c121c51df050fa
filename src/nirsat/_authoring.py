"""Starting a target, and testing the examples in rule files."""

from __future__ import annotations

import os
import re
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from nirsat._setup import Settings, Setup
from nirsat.engine.read.inputs import open_input
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import make_folder, real, write_whole

if TYPE_CHECKING:
    from nirsat.engine.explain.examples import Tested


def run_examples(**settings: Unpack[Settings]) -> list[Tested]:
    """Runs the examples in the user's rule files and target, or else in those that ship."""
    from nirsat.engine.explain.examples import run_example

    setup = Setup(**settings)
    shipped = all(source.shipped for source in setup.library.sources)
    return [
        run_example(example, setup.lowerer, lambda path: setup.read(open_input(path)))
        for example in setup.library.declarations.examples
        if example.context.source.shipped == shipped
    ]


def new_target(folder: str | os.PathLike[str], /) -> list[Path]:
    """Writes a small working target, with a rule file and a shader, into a folder that is new or empty."""
    folder = Path(folder)
    name = re.sub(r"\W", "_", real(folder).name, flags=re.ASCII).lower().strip("_0123456789") or "new"
    make_folder(folder)
    if any(folder.iterdir()):
        raise NirsatError(f"{folder} is not empty; name a new folder")
    written = []
    for template in sorted(files("nirsat").joinpath("starter").iterdir(), key=lambda entry: entry.name):
        written.append(path := folder / template.name.replace("NAME", name))
        write_whole(path, template.read_text(encoding="utf-8").replace("NAME", name).encode())
    return written
