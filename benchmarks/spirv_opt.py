"""Runs `spirv-opt -O` on each module of $NIRSAT_DATA/corpus, and checks its result with relaxed floats.

    python benchmarks/spirv_opt.py
    python benchmarks/spirv_opt.py --only ggml --floats exact

Exits with 1 if any verdict is no.
"""

from __future__ import annotations

import gc
import re
import sys
import time
from collections import Counter

import click
from corpus import file_of, manifest

import nirsat
from nirsat.engine.check.report import DEFAULT_INPUTS
from nirsat.engine.ir.freedoms import FLOAT_SETTINGS, RELAXED
from nirsat.engine.support.collector import THRESHOLDS


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="Only the programs whose family/name matches.")
@click.option(
    "--tool",
    default="spirv-opt --skip-validation -O {in} -o {out}",
    help="Its validator refuses some modules.",
)
@click.option("--floats", type=click.Choice(FLOAT_SETTINGS), default=RELAXED)
@click.option("--inputs", default=DEFAULT_INPUTS)
@click.option("--seed", default=0)
def main(only: str, tool: str, floats: str, inputs: int, seed: int) -> None:
    gc.set_threshold(*THRESHOLDS)
    verdicts: Counter[str] = Counter()
    for row in manifest():
        if not re.search(only, name := f"{row['family']}/{row['name']}"):
            continue
        (run,) = nirsat.check_against(
            file_of(row, ".spv"), tool, inputs=inputs, seed=seed, floats=floats, entry=row["entry"]
        )
        verdicts["unchanged" if run.unchanged else run.verdict] += 1
        counted = f"{run.report.defined} of {run.report.inputs} inputs counted" if run.report else ""
        notes = run.report.notes if run.report else []
        click.echo(
            "; ".join(
                filter(None, [f"{name}: {run.verdict} in {run.seconds:.1f} s", counted, run.reason, *notes])
            )
        )
    click.echo(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    click.echo(f"{time.process_time():.0f} s of CPU")
    sys.exit(bool(verdicts["no"]))


if __name__ == "__main__":
    main()
