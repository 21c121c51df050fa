"""Gives `check` wrong programs: a seeded sample of mutants of Mesa's optimised dumps in $NIRSAT_DATA/corpus.

    python benchmarks/check_mutants.py
    python benchmarks/check_mutants.py --kind bound --only ggml --verbose

Each mutant is checked as B, against the corpus program that its dump came from. Then it is checked as A, against
the dump itself. That second check is left out where yes is the right answer as far as anyone knows: if the mutant
only asks for less, or is undefined or endless on the input that caught it as B.
Every mutant that is neither caught nor proved is printed. It may be equivalent; --deeper shows some that are not.
The prover also gets each mutant that is caught. If it proves one, that is printed too, and the exit status is 1.
With --generated, the mutants are those of generated programs' lowerings.
"""

from __future__ import annotations

import gc
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from random import Random
from typing import NamedTuple

import click
from corpus import file_of, manifest
from program_mutants import KINDS, Change, changes_of

from nirsat._checking import pair
from nirsat._setup import Setup
from nirsat.engine.check.refinement import check_refinement
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.generate import draw_text
from nirsat.engine.ir.freedoms import EXACT, FLOAT_SETTINGS
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.validate import validate
from nirsat.engine.language.library import Library
from nirsat.engine.read.inputs import Input
from nirsat.engine.read.text.printer import print_nir
from nirsat.engine.support.collector import THRESHOLDS
from nirsat.engine.whole.proof import attempts

SIDES = ("B", "A")
Subject = Callable[[], tuple[Program, Program, Library]]  # a source, and a right lowering of it


class Trial(NamedTuple):
    change: Change
    side: str
    check: Callable[[int, int], Report]  # from the number of inputs and the seed
    report: Report
    is_misproved: bool


def from_corpus(row: dict[str, str]) -> tuple[Program, Program, Library]:
    setup, source, dump = pair(file_of(row, ".nir"), file_of(row, ".opt.nir"), {"formats": row["options"]})
    assert dump is not None
    return source, dump, setup.library


def generated(number: int) -> tuple[Program, Program, Library]:
    setup = Setup()
    source = setup.read(Input("generated", draw_text(Random(number), None, {}).encode()))
    lowered = print_nir(setup.lowerer.lower(source).program, setup.library.ops)
    return source, setup.read(Input("lowered", lowered.encode())), setup.library


def trials(
    name: str, subject: Subject, kinds: tuple[str, ...], inputs: int, seed: int, floats: str, effort: float
) -> Iterator[Trial]:
    """One mutant of each kind that the program has."""
    source, dump, library = subject()
    changes = changes_of(dump, library.ops)

    def tried(change: Change, side: str, a: Program, b: Program) -> Trial:
        def check(inputs: int, seed: int) -> Report:
            return check_refinement(a, b, library, inputs=inputs, seed=seed, floats=floats, effort=effort)

        report = check(inputs, seed)
        proofs = attempts(a, b, library, effort / 3) if effort and report.verdict == "no" else ()
        return Trial(
            change, side, check, report, any(not (x.obstacle or x.passes) for x in islice(proofs, 1))
        )

    for kind in (kind for kind in kinds if changes[kind]):
        change = Random(f"{name.partition('/')[2]} {kind} {seed}").choice(changes[kind])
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
@click.option("--effort", default=1.0, help="0: only test.")
@click.option(
    "--generated", "count", default=0, metavar="N", help="So many generated programs, and no corpus."
)
@click.option("-v", "--verbose", is_flag=True, help="Also show the mutants that are caught.")
def main(
    kinds: tuple[str, ...],
    only: str,
    sample: int | None,
    inputs: int,
    seed: int,
    deeper: int,
    floats: str,
    effort: float,
    count: int,
    verbose: bool,
) -> None:
    gc.set_threshold(*THRESHOLDS)
    counts: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    subjects: dict[str, Subject] = {f"generated/{k}": partial(generated, k) for k in range(count)}
    subjects = subjects or {f"{row['family']}/{row['name']}": partial(from_corpus, row) for row in manifest()}
    names, misproved = [name for name in subjects if re.search(only, name)], 0
    Random(seed).shuffle(names)
    for name in names[:sample]:
        for change, side, check, report, is_misproved in trials(
            name, subjects[name], kinds, inputs, seed, floats, effort
        ):
            for kind in change.kind, "all":
                counts[kind].update([(side, "tried"), (side, "proved" if report.proved else report.verdict)])
            if is_misproved:
                misproved += 1
                click.echo(f"{name} {change.kind} as {side}: {change.words}: PROVED, though {report.reason}")
            if verbose or not (report.verdict == "no" or report.proved):
                ran = "" if has_run(change, side, report) else ", which never ran"
                cause = (report.reason or report.unproved)[:160]
                told = f"{report.verdict} ({report.basis}) after {report.inputs} inputs {cause!r}"
                if deeper and report.verdict != "no":
                    told += f"; then {check(deeper, seed + 1).verdict}"
                click.echo(f"{name} {change.kind} as {side}: {change.words}{ran}: {told}")
    click.echo("| kind | mutants | refuted | proved equal | only tested | undecided |\n|-|-|-|-|-|-|")
    for kind in (*kinds, "all"):
        totals = (
            sum(counts[kind][side, x] for side in SIDES)
            for x in ("tried", "no", "proved", "yes", "undecided")
        )
        click.echo(f"| {kind} | {' | '.join(map(str, totals))} |")
    click.echo(f"{misproved} were both refuted and proved; {time.process_time():.0f} s of CPU")
    sys.exit(bool(misproved))


if __name__ == "__main__":
    main()
