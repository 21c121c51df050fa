"""Fuzzes a reader with atheris (`pip install atheris`), guided by coverage.

    python benchmarks/fuzz.py nir --seconds 600
    python benchmarks/fuzz.py lower          as nir, and lowers what is read
    python benchmarks/fuzz.py rules
    python benchmarks/fuzz.py spirv          starts from the small modules in $NIRSAT_DATA/cases

A fault is any exception but NirsatError, text that does not read back, or a minute on one input.
The first input of each kind of fault is saved in the folder --faults, and the run goes on.
"""

from __future__ import annotations

import os
import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

import atheris
import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

MAX_INPUT = 8192


@click.command(help=__doc__)
@click.argument("reader", type=click.Choice(["nir", "lower", "rules", "spirv"]))
@click.option("--seconds", default=60, show_default=True)
@click.option("--faults", type=click.Path(path_type=Path), default="build/faults", show_default=True)
def main(reader: str, seconds: int, faults: Path) -> None:
    scratch = Path(tempfile.mkdtemp(prefix="nirsat-fuzz-"))
    os.environ["NIRSAT_CACHE"] = str(scratch / "cache")
    with atheris.instrument_imports(include=["nirsat"]):
        import fuzzing
        from support import CASES

        import nirsat.engine.read.spirv  # noqa: F401

    texts = fuzzing.rule_seeds() if reader == "rules" else fuzzing.nir_seeds()
    seeds = [text.encode() for text in texts]
    if reader == "spirv":
        seeds = [
            path.read_bytes() for path in sorted(CASES.rglob("*.spv")) if path.stat().st_size < MAX_INPUT // 2
        ]
    for folder in (faults, scratch / "seeds"):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (scratch / "seeds" / str(number)).write_bytes(seed)

    def mutate(data: bytes, limit: int, seed: int) -> bytes:
        random = Random(seed)
        if random.random() < 0.2 or len(data) < 8:
            return atheris.Mutate(data, limit)
        if reader != "spirv":
            return fuzzing.mutated(data.decode(errors="ignore"), texts, random).encode()[:limit]
        at, other = (4 * random.randrange(len(data) // 4) for _ in range(2))
        word = random.choice([data[other : other + 4], random.randrange(64).to_bytes(4, "little")])
        return data[:at] + word + data[at + 4 :]

    seen: set[str] = set()

    def attempt(data: bytes) -> None:
        try:
            if reader == "spirv":
                fuzzing.try_spirv(data)
            elif reader == "rules":
                fuzzing.try_rules(data.decode(errors="ignore"))
            else:
                fuzzing.try_nir(data.decode(errors="ignore"), lower=reader == "lower")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{reader}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if kind not in seen:
                seen.add(kind)
                (faults / kind).write_bytes(data)
                click.echo(f"fault: {faults / kind}\n{traceback.format_exc(limit=-3)}")

    attempt(seeds[0])  # builds the parsers, which must not count as one input's time
    options = [
        f"-max_total_time={seconds}",
        f"-max_len={MAX_INPUT}",
        "-timeout=60",
        f"-artifact_prefix={faults}/",
    ]
    atheris.Setup(
        [sys.argv[0], *options, "-verbosity=0", "-print_final_stats=1", str(scratch / "seeds")],
        attempt,
        custom_mutator=mutate,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
