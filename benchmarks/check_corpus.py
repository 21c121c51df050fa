"""Checks each program of $NIRSAT_DATA/corpus against other versions of it.

    python benchmarks/check_corpus.py ours mesa        our lowering and Mesa's .opt.nir
    python benchmarks/check_corpus.py spirv -t ptx     another target, on the programs that it takes
    python benchmarks/check_corpus.py --formats mesa   the address-format variants

Exits with 1 if any verdict is not yes.
"""

from __future__ import annotations

import gc
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from corpus import CORPUS, manifest

import nirsat
from nirsat.engine.check.report import DEFAULT_INPUTS
from nirsat.engine.ir.freedoms import EXACT, FLOAT_SETTINGS
from nirsat.engine.support.collector import THRESHOLDS

PAIRS = {
    "ours": (".nir", None),
    "mesa": (".nir", ".opt.nir"),
    "mesa-unoptimised": (".nir", ".lowered.nir"),
    "mesa-mesa": (".lowered.nir", ".opt.nir"),
    "spirv": (".spv", None),
    "spirv-mesa": (".spv", ".opt.nir"),
}


def programs(formats: bool) -> Iterator[tuple[Path, str]]:
    folder = CORPUS / "formats" if formats else CORPUS
    for row in manifest("formats/manifest.tsv" if formats else "manifest.tsv"):
        inside = (row["name"], row["variant"]) if formats else (row["family"], row["name"])
        yield folder.joinpath(*inside), row["options"]


def report_on(stem: Path, options: str, side: str, **settings: Any) -> nirsat.Report:
    a, b = (ending and Path(f"{stem}{ending}") for ending in PAIRS[side])
    # Mesa puts the cull distances right behind the shader's own clip distances.
    clip = re.search(r"clip_distance_array_size: (\d)", Path(f"{stem}.opt.nir").read_text(encoding="utf-8"))
    parameters = {"clip_distances": clip[1]} if clip and side == "spirv-mesa" else {}
    try:
        return nirsat.check(a, b, formats=options, parameters=parameters, **settings)
    except nirsat.NirsatError as error:
        return nirsat.Report(reason=f"refused: {error}")


def is_taken(stem: Path, side: str, target: str) -> bool:
    """Not every target has every stage."""
    try:
        bytes(nirsat.lower(Path(f"{stem}{PAIRS[side][0]}"), target=target))
    except nirsat.NirsatError:
        return False
    return True


@click.command(help=__doc__)
@click.argument("sides", nargs=-1, required=True, type=click.Choice(list(PAIRS)))
@click.option("--formats", is_flag=True, help="The address-format variants, not the 160 programs.")
@click.option("--only", default="", metavar="REGEX", help="Only the paths that match.")
@click.option("-t", "--target", default="nir", help="Any other takes its own address formats.")
@click.option("--rules", multiple=True, help="Lower with this optional rule set or file too.")
@click.option("--floats", type=click.Choice(FLOAT_SETTINGS), default=EXACT)
@click.option("--on", default="interpreter", help="What runs the lowering.")
@click.option("--inputs", default=DEFAULT_INPUTS)
@click.option("--seed", default=0)
@click.option("--effort", default=1.0, help="0: only test.")
@click.option("-v", "--verbose", is_flag=True, help="Also show the expected verdicts.")
def main(
    sides: tuple[str, ...],
    formats: bool,
    only: str,
    target: str,
    rules: tuple[str, ...],
    floats: str,
    on: str,
    inputs: int,
    seed: int,
    effort: float,
    verbose: bool,
) -> None:
    gc.set_threshold(*THRESHOLDS)
    chosen = [(stem, options) for stem, options in programs(formats) if re.search(only, str(stem))]
    failed = False
    for side in sides:
        total, began = Counter(programs=0, expected=0, full=0), time.process_time()
        bases, seconds = Counter[tuple[bool, str]](), []
        for stem, options in chosen:
            name, start = "/".join(stem.parts[-2:]), time.process_time()
            report = report_on(
                stem,
                options * (target == "nir"),
                side,
                target=target,
                rules=rules,
                floats=floats,
                on=on,
                inputs=inputs,
                seed=seed,
                effort=effort,
            )
            if target != "nir" and report.reason.startswith("refused") and not is_taken(stem, side, target):
                total.update(refused=1)
                continue
            expected = report.verdict == "yes"
            total.update(
                programs=1, expected=expected, inputs=report.inputs, defined=report.defined,
                accesses=report.accesses, ran=report.accesses_run, full=report.accesses_run == report.accesses,
            )  # fmt: skip
            has_loops = "loop {" in Path(f"{stem}.nir").read_text(encoding="utf-8")
            bases[has_loops, report.basis if expected else report.verdict] += 1
            seconds.append(time.process_time() - start)
            if verbose or not expected or report.unproved:
                told = str(report).replace("\n", " | ")
                click.echo(f"{side} {name} [{time.process_time() - start:.2f} s] {told}")
        failed |= total["expected"] != total["programs"]
        click.echo(
            f"{side}: {total['expected']} of {total['programs']} yes, and {total['refused']} refused; "
            f"{total['defined']} of {total['inputs']} inputs defined; "
            f"{total['ran']} of {total['accesses']} accesses ran, all of them in {total['full']} programs; "
            f"{time.process_time() - began:.0f} s of CPU"
        )
        for has_loops in (False, True):
            own = ", ".join(
                f"{count} {basis}" for (loops, basis), count in bases.items() if loops == has_loops
            )
            click.echo(f"    with{'out' * (not has_loops)} loops: {own}")
        click.echo(
            f"    a check takes {statistics.median(seconds):.1f} s at the median, and {max(seconds):.1f} s at most"
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
