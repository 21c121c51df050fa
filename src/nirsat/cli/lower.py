"""`nirsat lower`"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Unpack

import click

from nirsat._setup import Settings, Setup, guard_outputs
from nirsat.cli._console import BAD_INPUT, YES, print_json, report, warn
from nirsat.cli._destinations import destinations
from nirsat.cli._lowering import Outcome, Request, Task, deliver, lower_file, spare_foreign_file
from nirsat.cli._options import FILE, json_option, lowering_options, reading_options, rule_options
from nirsat.cli._verdicts import replay_options
from nirsat.engine.egraph.backend import skip_python_frontend
from nirsat.engine.read.inputs import refuse_rule_file
from nirsat.engine.support.files import is_stream
from nirsat.engine.support.progress import with_progress

_FILES_PER_JOB = 16  # each process compiles the rules anew


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("-o", "--output", type=click.Path(), help="The file to write, or the folder for several.")
@click.option(
    "--overwrite", is_flag=True, help="In that folder, replace files that nirsat did not write too."
)
@click.option("-j", "--jobs", type=click.IntRange(min=1), help="Lower this many files at a time.")
@click.option("--check", is_flag=True, help="Test the result against the source before writing it.")
@click.option("--no-prove", is_flag=True, help="Use your rules without proving them, even if one is wrong.")
@click.option(
    "--explain", is_flag=True, help="Write NIR text, with each instruction's source line and rules."
)
@click.option("--stats", is_flag=True, help="Report matches, new nodes and time for each rule.")
@click.option(
    "--emit",
    type=click.Choice(["nir", "egg", "svg"]),
    help="Write NIR text, an egglog program or a picture of the graph, in place of the target's form.",
)
@click.option("--at", metavar="%N|LINE", help="For --emit svg: the value or line to draw.")
@click.option("--round", "round_name", metavar="NAME", help="For --emit svg: the round to draw.")
@rule_options
@reading_options
@lowering_options
@json_option
def command(
    files: tuple[Path, ...],
    output: str | None,
    overwrite: bool,
    jobs: int | None,
    check: bool,
    no_prove: bool,
    explain: bool,
    stats: bool,
    emit: str | None,
    at: str | None,
    round_name: str | None,
    as_json: bool,
    **settings: Unpack[Settings],
) -> None:
    """Lower FILES: NIR text, SPIR-V, GLSL, HLSL or OpenCL C."""
    if (at or round_name) and emit != "svg":
        raise click.UsageError("--at and --round go with --emit svg")
    if explain and emit not in (None, "nir"):
        raise click.UsageError(f"--explain writes NIR text, so it does not go with --emit {emit}")
    for file in files:
        refuse_rule_file(file)
    setup = Setup(**settings)
    emit, replay = "nir" if explain else emit, tuple(replay_options(lowers=True))
    request = Request(settings, as_json, check, not no_prove, emit, explain, stats, at, round_name, replay)
    tasks = list(map(Task, files, destinations(files, output, request.emit or setup.target.ending)))
    guard_outputs((task.destination for task in tasks), files, settings)
    for task in tasks:
        if not overwrite and task.destination != Path(output or "-"):
            spare_foreign_file(task, request, setup)
    outcomes = []
    with contextlib.closing(_work_through(tasks, request, setup, jobs)) as coming:
        for outcome, task in zip(with_progress(coming, len(tasks), "lowering"), tasks, strict=True):
            deliver(outcome, task)
            _tell(outcome)
            outcomes.append(outcome)
    if as_json:
        print_json([outcome.report for outcome in outcomes])
    statuses = {outcome.status for outcome in outcomes}
    sys.exit(BAD_INPUT if BAD_INPUT in statuses else min(statuses - {YES}, default=YES))


def _tell(outcome: Outcome) -> None:
    if outcome.stats:
        click.echo(outcome.stats, err=True)
    warn(outcome.warnings)
    if outcome.error:
        report(outcome.error)


def _work_through(
    tasks: list[Task], request: Request, setup: Setup, jobs: int | None
) -> Generator[Outcome, None, None]:
    read = [*(task.file for task in tasks), *map(Path, request.settings["rules"])]
    if len(tasks) > 1 and not any(map(is_stream, read)):
        from nirsat.engine.support.workers import available_cores, in_workers

        jobs = min(jobs or min(available_cores(), 1 + len(tasks) // _FILES_PER_JOB), len(tasks))
        if jobs > 1:
            return in_workers(functools.partial(_lower_in_worker, request), tasks, jobs)
    return (lower_file(task, request, setup) for task in tasks)


def _lower_in_worker(request: Request, task: Task) -> Outcome:
    skip_python_frontend()
    return lower_file(task, request, Setup(**request.settings))
