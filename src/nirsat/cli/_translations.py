"""What `import` and `export` share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from nirsat._setup import guard_outputs
from nirsat.cli._console import print_json
from nirsat.cli._options import FILE
from nirsat.engine.mesa.report import Translation
from nirsat.engine.support.files import name_of, write_whole
from nirsat.engine.support.outputs import spare_inputs

output_option = click.option("-o", "--output", type=FILE, help="Write to this file.")
declarations_option = click.option(
    "--rules",
    multiple=True,
    type=FILE,
    metavar="FILE",
    help="Take declarations from this rule file. Repeatable.",
)


def translate(
    work: Callable[[], Translation],
    noun: str,
    file: Path,
    output: Path | None,
    rules: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Under --json, standard output has only the report. Otherwise that goes to standard error."""
    if as_json and str(output) == "-":
        raise click.UsageError("--json takes standard output, so -o must name a file")
    spare_inputs([output], [file])
    guard_outputs([output], [], {"rules": rules})
    found = work()
    if output or not as_json:
        write_whole(output, found.text.encode())
    if as_json:
        print_json(list(map(asdict, found.items)))
        return
    for item in found.items:
        if item.reason:
            click.echo(f"{name_of(file)}:{item.line}: {item.rule} is {item.status}: {item.reason}", err=True)
    counts = ", ".join(
        f"{n} {status}" for status, n in sorted(Counter(x.status for x in found.items).items())
    )
    click.echo(
        f"{len(found.items)} {noun}{'s' * (len(found.items) != 1)}{': ' * bool(counts)}{counts}", err=True
    )
