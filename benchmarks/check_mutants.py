"""Gives `check` wrong programs: a seeded sample of mutants of Mesa's optimised dumps in $NIRSAT_DATA/corpus.

    python benchmarks/check_mutants.py
    python benchmarks/check_mutants.py --kind bound --only ggml --verbose

Each mutant is checked as B, against the corpus program that its dump came from. Then it is checked as A, against
the dump itself. That second check is left out where yes is the right answer as far as anyone knows: if the mutant
only asks for less, or is undefined or endless on the input that caught it as B.
Every mutant that is not caught is printed. It may be equivalent; --deeper shows some that are not.
"""

from __future__ import annotations

import gc
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import click
from corpus import file_of, manifest
from program_mutants import KINDS, Change, changes_of

from nirsat._checking import pair
from nirsat.engine.check.refinement import check_refinement
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.ir.freedoms import EXACT, FLOAT_SETTINGS
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.validate import validate

SIDES = ("B", "A")


class Trial(NamedTuple):
    change: Change
    side: str
    check: Callable[[int, int], Report]  # from the number of inputs and the seed
    report: Report


def trials(
    row: dict[str, str], kinds: tuple[str, ...], inputs: int, seed: int, floats: str
) -> Iterator[Trial]:
    """One mutant of each kind that the program has."""
    setup, source, dump = pair(file_of(row, ".nir"), file_of(row, ".opt.nir"), {"formats": row["options"]})
    assert dump is not None
    library = setup.library
    changes = changes_of(dump, library.ops)

    def tried(change: Change, side: str, a: Program, b: Program) -> Trial:
        def check(inputs: int, seed: int) -> Report:
            return check_refinement(a, b, library, inputs=inputs, seed=seed, floats=floats)

        return Trial(change, side, check, check(inputs, seed))

    for kind in (kind for kind in kinds if changes[kind]):
        change = Random(f"{row['name']} {kind} {seed}").choice(changes[kind])
        mutant = change.applied(dump)
        validate(mutant, library.ops)
        yield (first := tried(change, "B", source, mutant))
        if not (change.weakens or first.report.reason.startswith(("A is defined, but", "A ends, but"))):
            yield tried(change, "A", mutant, dump)


def has_run(change: Change, side: str, report: Report) -> bool:
    line = int(change.words.split()[1].rstrip(":"))
    spans = (re.search(r":(\d+)(?:-(\d+))?$", place) for place in report.ran[side].not_run)
    return not any(span and int(span[1]) <= line <= int(span[2] or span[1]) for span in spans)


@click.command(help=__doc__)
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS), default=KINDS)
@click.option("--only", default="", metavar="REGEX", help="Only the programs whose family/name matches.")
@click.option("--sample", type=int, metavar="N", help="Only N of those programs, picked by the seed.")
@click.option("--inputs", default=DEFAULT_INPUTS)
@click.option("--seed", default=0, help="Picks the mutants, and their inputs.")
@click.option("--deeper", default=0, metavar="N", help="Try each survivor again, on N other inputs.")
@click.option("--floats", type=click.Choice(FLOAT_SETTINGS), default=EXACT)
@click.option("-v", "--verbose", is_flag=True, help="Also show the mutants that are caught.")
def main(
    kinds: tuple[str, ...],
    only: str,
    sample: int | None,
    inputs: int,
    seed: int,
    deeper: int,
    floats: str,
    verbose: bool,
) -> None:
    gc.set_threshold(100_000, 20, 100)
    counts: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    rows = {f"{row['family']}/{row['name']}": row for row in manifest()}
    names = [name for name in rows if re.search(only, name)]
    Random(seed).shuffle(names)
    for name in names[:sample]:
        for change, side, check, report in trials(rows[name], kinds, inputs, seed, floats):
            for kind in change.kind, "all":
                counts[kind].update([(side, "tried"), (side, report.verdict)])
            if verbose or report.verdict != "no":
                ran = "" if has_run(change, side, report) else ", which never ran"
                told = f"{report.verdict} after {report.inputs} inputs {report.reason[:100]!r}"
                if deeper and report.verdict != "no":
                    told += f"; then {check(deeper, seed + 1).verdict}"
                click.echo(f"{name} {change.kind} as {side}: {change.words}{ran}: {told}")
    click.echo("| kind | " + " | ".join(f"caught as {side}" for side in SIDES) + " | undecided |\n|-|-|-|-|")
    for kind in (*kinds, "all"):
        total = counts[kind]
        rates = (f"{total[side, 'no']} of {total[side, 'tried']}" for side in SIDES)
        click.echo(f"| {kind} | {' | '.join(rates)} | {sum(total[side, 'undecided'] for side in SIDES)} |")
    click.echo(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
