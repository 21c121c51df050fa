"""The files in an experiment's folder, and how to tell them from other files with their names."""

from __future__ import annotations

import re
from pathlib import Path

from nirsat.engine.explore.rows import COLUMNS
from nirsat.engine.support.errors import NirsatError

RESULTS, DESCRIPTION, REPORT, LOCK = "results.csv", "experiment.json", "report.html", ".lock"

# What stands near the start of each.
_MARKS = {
    RESULTS: rb"\W+".join(column.encode() for column in COLUMNS),
    DESCRIPTION: rb'"versions":\s*\{[^}]*"nirsat":',
    REPORT: rb"<title>nirsat: pass orders</title>",
}
_START = 1 << 16  # bytes


def files_in(folder: Path) -> list[Path]:
    return [folder / name for name in (*_MARKS, LOCK)]


def spare_foreign_files(folder: Path, *, restart: bool) -> None:
    """To restart an experiment is to give up its files, whatever has become of them."""
    starts = {path.name: _start_of(path) for path in files_in(folder)}
    own = {name for name, mark in _MARKS.items() if re.search(mark, starts[name])}
    holds_experiment = bool(own - {REPORT})
    for name, start in starts.items():
        is_given_up = holds_experiment and name != LOCK
        if start and name not in own and not (restart and is_given_up):
            otherwise = ", or --restart to replace it" if is_given_up else ""
            raise NirsatError(f"{folder / name} is not what nirsat writes; give another folder{otherwise}")


def _start_of(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_START)
    except OSError as error:
        raise NirsatError(f"cannot read {path}: {error.strerror}") from None
