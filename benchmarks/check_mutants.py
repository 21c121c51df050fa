"""Gives `check` wrong programs: a seeded sample of mutants of Mesa's optimised dumps in $NIRSAT_DATA/corpus.

    python benchmarks/check_mutants.py
    python benchmarks/check_mutants.py --kind bound --only ggml --verbose

Each mutant is checked against the corpus program that its dump came from, as B. Then it is checked as A, against
the dump itself. A flag that only asks for less is not tried as A, since the dump refines such a mutant.
Every mutant that is not caught is printed, with whether its instruction ran. It may be equivalent.
"""

from __future__ import annotations

import gc
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click
from corpus import file_of, manifest
from program_mutants import KINDS, Change, changes_of

from nirsat._checking import pair
from nirsat.engine.check.refinement import check_refinement
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.ir.validate import validate

SIDES = ("B", "A")


def trials(
    row: dict[str, str], kinds: tuple[str, ...], inputs: int, seed: int
) -> Iterator[tuple[Change, str, Report]]:
    """One mutant of each kind that the program has."""
    setup, source, dump = pair(
        file_of(row, ".nir"), Path(file_of(row, ".opt.nir")), {"formats": row["options"]}
    )
    assert dump is not None
    library = setup.library
    changes = changes_of(dump, library.ops)
    for kind in (kind for kind in kinds if changes[kind]):
        change = Random(f"{row['name']} {kind} {seed}").choice(changes[kind])
        mutant = change.applied(dump)
        validate(mutant, library.ops)
        yield change, "B", check_refinement(source, mutant, library, inputs=inputs, seed=seed)
        if not change.weakens:
            yield change, "A", check_refinement(mutant, dump, library, inputs=inputs, seed=seed)


def has_run(change: Change, side: str, report: Report) -> bool:
    line = int(change.words.split()[1].rstrip(":"))
    spans = (re.search(r":(\d+)(?:-(\d+))?$", place) for place in report.ran[side].not_run)
    return not any(span and int(span[1]) <= line <= int(span[2] or span[1]) for span in spans)


@click.command(help=__doc__)
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS), default=KINDS)
@click.option("--only", default="", metavar="REGEX", help="Only the programs whose family/name matches.")
@click.option("--inputs", default=DEFAULT_INPUTS)
@click.option("--seed", default=0, help="Picks the mutants, and their inputs.")
@click.option("-v", "--verbose", is_flag=True, help="Also show the mutants that are caught.")
def main(kinds: tuple[str, ...], only: str, inputs: int, seed: int, verbose: bool) -> None:
    gc.set_threshold(100_000, 20, 100)
    counts: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for row in manifest():
        name = f"{row['family']}/{row['name']}"
        for change, side, report in trials(row, kinds, inputs, seed) if re.search(only, name) else ():
            for kind in change.kind, "all":
                counts[kind].update([(side, "tried"), (side, report.verdict)])
            if verbose or report.verdict != "no":
                ran = "" if has_run(change, side, report) else ", which never ran"
                told = f"{report.verdict} after {report.inputs} inputs {report.reason[:100]!r}"
                click.echo(f"{name} {change.kind} as {side}: {change.words}{ran}: {told}")
    click.echo("| kind | " + " | ".join(f"caught as {side}" for side in SIDES) + " | undecided |\n|-|-|-|-|")
    for kind in (*kinds, "all"):
        total = counts[kind]
        rates = (f"{total[side, 'no']} of {total[side, 'tried']}" for side in SIDES)
        click.echo(f"| {kind} | {' | '.join(rates)} | {sum(total[side, 'undecided'] for side in SIDES)} |")
    click.echo(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
