"""Lowers and checks generated programs, of every stage and address format.

    python benchmarks/generated.py                          programs 0 to 9,999
    python benchmarks/generated.py --first 417 --count 1    one again
    python benchmarks/generated.py --stage KERNEL -t vulkan --on vulkan

A program that fails is written to --keep, under its number. Exits with 1 if any does.
"""

from __future__ import annotations

import gc
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

import click

from nirsat._checking import checked
from nirsat._devices import DEVICES
from nirsat._setup import Setup
from nirsat.engine.check.report import Report, Rigour
from nirsat.engine.generate import STAGES, draw_text
from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.read.inputs import Input
from nirsat.engine.support.collector import THRESHOLDS
from nirsat.engine.support.errors import NirsatError


def outcome(text: str, setup: Setup, rigour: Rigour, on: str) -> Report | str:
    """Or why it could not be checked."""
    try:
        source = setup.read(Input("generated", text.encode()))
        return checked(setup, source, None, rigour, on)
    except NirsatError as error:
        return str(error)
    except Exception:
        return traceback.format_exc(limit=-3)


def summary(count: int, total: Counter[str]) -> str:
    verdicts = ", ".join(f"{total[x]} {x}" for x in ("yes", "no", "proved", "undecided", "refused"))
    return (
        f"{count} programs: {verdicts}; {total['defined']} of {total['inputs']} inputs defined; "
        f"{total['ran']} of {total['accesses']} accesses ran; {time.process_time():.0f} s of CPU"
    )


@click.command(help=__doc__)
@click.option("--count", default=10_000)
@click.option("--first", default=0)
@click.option("--inputs", default=12, help="For each program.")
@click.option("--effort", default=0.0, help="Also prove each lowering.")
@click.option("--stage", type=click.Choice(STAGES))
@click.option("--format", "formats", default="", help="Address formats, as MODE=FORMAT,...")
@click.option("-t", "--target", default="nir")
@click.option("--on", type=click.Choice(DEVICES), default="interpreter", help="What runs the lowering.")
@click.option("--rules", multiple=True, help="Add a rule file.")
@click.option("--keep", type=Path, default="failures", help="The folder for programs that fail.")
def main(
    count: int,
    first: int,
    inputs: int,
    effort: float,
    stage: str | None,
    formats: str,
    target: str,
    on: str,
    rules: list[str],
    keep: Path,
) -> None:
    gc.set_threshold(*THRESHOLDS)
    setup, total = Setup(target=target, rules=rules), Counter[str]()
    for number in range(first, first + count):
        text = draw_text(Random(number), stage, parse_formats(formats))
        found = outcome(text, setup, Rigour(inputs, effort=effort), on)
        verdict = "refused" if isinstance(found, str) else found.verdict
        total[verdict] += 1
        if isinstance(found, Report):
            total.update(
                inputs=found.inputs,
                defined=found.defined,
                accesses=found.accesses,
                ran=found.accesses_run,
                proved=found.proved,
            )
        if verdict != "yes":
            click.echo(f"{number}: {found}")
        if verdict in ("no", "refused"):
            keep.mkdir(exist_ok=True)
            (keep / f"{number}.nir").write_text(text, encoding="utf-8")
        if (number - first) % 500 == 499 or number == first + count - 1:
            click.echo(summary(number - first + 1, total))
    sys.exit(bool(total["no"] or total["refused"]))


if __name__ == "__main__":
    main()
