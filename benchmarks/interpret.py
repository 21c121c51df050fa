"""Runs programs on case files. For each it prints the interpreter's CPU seconds, and a digest of the results.

speed.py starts this under two versions of nirsat, so it imports only what both have. The argument is a JSON file
that lists the work: a program, the program that it was lowered from, and a case file.
"""

from __future__ import annotations

import gc
import hashlib
import json
import sys
import time
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from nirsat import NirsatError
from nirsat._setup import Input, Setup  # type: ignore[attr-defined]
from nirsat.engine.interpreter import Interpreter, read_cases
from nirsat.engine.interpreter.effects import Write

STEPS = 200_000


def measure(program: Path, source: Path, cases: Path) -> tuple[float, str]:
    """The time includes compiling the program, but not reading it."""
    seconds, digest = 0.0, hashlib.sha256()
    for (entry, formats), alike in groupby(read_cases(cases), attrgetter("entry", "formats")):
        setup = Setup(entry=entry if source.suffix == ".spv" else None, formats=formats)
        read = {path: setup.read(Input(path.name, path.read_bytes())) for path in {program, source}}
        seconds -= time.process_time()
        interpreter = Interpreter(read[program], setup.library, read[source])
        outcomes = [interpreter.run(case, STEPS) for case in alike]
        seconds += time.process_time()
        for outcome in outcomes:
            # Without the names of the objects, which are worded otherwise in each version.
            writes = [effect[1:] for effect in outcome.effects if isinstance(effect, Write)]
            digest.update(repr((writes, outcome.instructions, bool(outcome.stop))).encode())
    return seconds, digest.hexdigest()


if __name__ == "__main__":
    gc.set_threshold(2_000_000, 20, 100)  # as the command line has it
    for paths in json.loads(Path(sys.argv[1]).read_bytes()):
        try:
            print(json.dumps(measure(*map(Path, paths))))
        except NirsatError as error:
            print(json.dumps((0, str(error))))
