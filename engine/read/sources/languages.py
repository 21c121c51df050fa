"""Picks the compiler by the file's ending."""

from __future__ import annotations

import tempfile
from pathlib import Path

from nirsat.engine.read.sources.assembly import assemble
from nirsat.engine.read.sources.build import Build, Compiled
from nirsat.engine.read.sources.kernels import compile_kernels
from nirsat.engine.read.sources.shaders import compile_shader
from nirsat.engine.read.sources.tools import Rejected


def compile_file(path: Path, build: Build, entry: str | None = None) -> Compiled:
    compile_ = {".cl": compile_kernels, ".spvasm": assemble}.get(path.suffix.lower(), compile_shader)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return compile_(path, build, entry, Path(scratch))
        except Rejected as failure:
            # Builds often list folders that are not there, so that is no error by itself.
            hints = [f"-I {each} is not a folder." for each in build.includes if not Path(each).is_dir()]
            raise Rejected("\n".join([failure.message, *hints]), failure.place) from None
