"""`nirsat explore`"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nirsat._planning import plan
from nirsat.cli._console import BAD_INPUT, NO, UNDECIDED, YES, print_json, report, warn, with_progress
from nirsat.cli._options import FILE, is_given, json_option, lowering_options, reading_options, rule_options
from nirsat.engine.explore.experiment import LEAVABLE, SEARCHES, Experiment
from nirsat.engine.explore.findings import by_point, outcomes_of, problems_in, summary, worths
from nirsat.engine.explore.folder import REPORT, RESULTS
from nirsat.engine.explore.rows import Row, as_text, is_baseline

_COUNT = click.IntRange(min=1)
_SHOWN = 5


def _sweeps(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, list[int | str]]:
    sweeps: dict[str, list[int | str]] = {}
    for item in given:
        name, equals, text = item.partition("=")
        if not equals:
            raise click.BadParameter(f"expected {param.metavar}, found '{item}'")
        name = "formats" if name == "format" else name
        values = [text] if name == "formats" else text.split(",")  # one choice of formats has commas itself
        sweeps.setdefault(name, []).extend(
            int(v) if name == "budget" and v.isdecimal() else v for v in values
        )
    return sweeps


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("-o", "--output", required=True, type=FILE, metavar="FOLDER", help="Where the results go.")
@click.option("--search", type=click.Choice(SEARCHES), help="Which orders of --passes to try. Default: all.")
@click.option("--runs", type=_COUNT, metavar="N", help="The most orders that a search tries on a program.")
@click.option("--width", type=_COUNT, metavar="N", help="The prefixes that a beam search keeps. Default: 3.")
@click.option("--order", "orders", multiple=True, metavar="A,B,...", help="Also run this order. Repeatable.")
@click.option(
    "--leave-out", multiple=True, type=click.Choice(LEAVABLE), help="Saturate without each of these in turn."
)
@click.option(
    "--sweep",
    multiple=True,
    metavar="KEY=A,B,...",
    callback=_sweeps,
    help="Repeat everything for each budget, extract, target or format. Repeatable.",
)
@click.option("--seed", type=int, help="For random orders and the checks' inputs. Default: 0.")
@click.option("--inputs", type=_COUNT, metavar="N", help="Check each result on this many. Default: 50.")
@click.option("--effort", type=float, metavar="FACTOR", help="Also try to prove each result, as check does.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Give up a pass or a check. Default: 300.")
@click.option("-j", "--jobs", type=_COUNT, metavar="N", help="Worker processes. Default: one for each core.")
@click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--restart", is_flag=True, help="Replace the experiment in FOLDER, in place of resuming it.")
@rule_options
@reading_options
@lowering_options
@json_option
def command(files: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Run every order of --passes, and saturation, on FILES: programs, or an experiment's TOML file.

    Writes results.csv, experiment.json and report.html. The same command resumes an interrupted experiment.
    """
    from nirsat.engine.explore.conduct import conduct

    given = {name: value for name, value in options.items() if is_given(name)}
    experiment, means = plan(files, given, output)
    means = replace(
        means,
        progress=lambda rows, total: with_progress(rows, total, "Exploring"),
        warn=lambda message: warn([message]),
    )
    rows = conduct(experiment, output, means)
    status = _tell_problems(rows)
    if as_json:
        print_json(rows)
    else:
        _tell_findings(experiment, rows)
        click.echo(
            as_text(f"{len(rows):,} run{'s' * (len(rows) != 1)}: {output / RESULTS}, {output / REPORT}")
        )
    sys.exit(status)


def _tell_findings(experiment: Experiment, rows: Sequence[Row]) -> None:
    for point, outcomes in by_point(outcomes_of(rows, experiment.method)).items():
        if point:
            click.echo(f"{point}:")
        for line in summary(outcomes):
            score, order = line.score, "" if line.label == "saturation" else line.order
            text = f"{line.label:<20}{score.instructions:>7,} instructions {score.seconds:7.3f} s  {order}"
            click.echo(text.rstrip())
        for worth in worths(outcomes)[:_SHOWN]:
            if worth.instructions > 0:
                click.echo(
                    f"{'without a rule or set':<22}{worth.instructions:>+5,} instructions  {worth.name}"
                )
    if experiment.method.passes and experiment.unordered:
        click.echo(as_text(f"only saturation has {', '.join(experiment.unordered)}"))


def _tell_problems(rows: Sequence[Row]) -> int:
    warn(dict.fromkeys(r["note"] for r in rows if is_baseline(r) and r["equivalent"] == "true" and r["note"]))
    lowered = {row["program"] for row in rows if row["result"] or row["stopped"] != "refused"}
    refused = {row["program"]: row["note"] for row in reversed(rows) if row["program"] not in lowered}
    for note in reversed(refused.values()):
        report(note)
    problems = [row for row in problems_in(rows) if row["program"] in lowered]
    kinds = {
        "false": "gave a program that differs from its source",
        "undecided": "gave a program whose check is undecided",
        "refused": "could not be lowered",
        "timeout": "ran out of time",
        "died": "died",
    }
    counts = Counter(_kind(row) for row in problems)
    for kind, count in counts.items():
        first = next(row for row in problems if _kind(row) == kind)
        message = f"{count:,} run{'s' * (count != 1)} {kinds[kind]}. The first: {first['note']}\n    {first['command']}"
        report(message) if kind == "false" else warn([message])
    if counts["false"] or refused:
        return BAD_INPUT if refused else NO
    return UNDECIDED if counts["timeout"] or counts["died"] else YES


def _kind(row: Row) -> str:
    return row["equivalent"] if row["result"] else row["stopped"]
