"""Gets the patterns of a script, by running it in a child process."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.support.files import is_stream, read_source, real


class Listed(NamedTuple):
    """A pattern as the script gave it to a pass, with lists for tuples."""

    line: int
    parts: object


def run_script(path: Path) -> tuple[Source, list[Listed]]:
    if is_stream(path):
        raise NirsatError("a script must be a file, since another process runs it")
    source = read_source(path)
    with tempfile.TemporaryDirectory(prefix="nirsat", ignore_cleanup_errors=True) as scratch:
        report = Path(scratch, "patterns.json")
        command = [sys.executable, "-B", "-P", Path(__file__).with_name("recorder.py"), real(path), report]
        quiet = subprocess.DEVNULL
        status = subprocess.call(
            list(map(str, command)), cwd=scratch, stdin=quiet, stdout=quiet, stderr=quiet
        )
        if not report.is_file():
            raise NirsatError(f"the script ended its process, with status {status}", source.at(0))
        found = json.loads(report.read_text())
    if "error" in found:
        raise NirsatError(f"the script failed with {found['error']}", source.at(found["line"]))
    if not found["patterns"]:
        raise NirsatError("the script gives no pattern to nir_algebraic.AlgebraicPass", source.at(0))
    return source, [Listed(**each) for each in found["patterns"]]
