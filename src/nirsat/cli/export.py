"""`nirsat export`"""

from __future__ import annotations

from pathlib import Path

import click

from nirsat._mesa import export_rules
from nirsat.cli._options import FILE, json_option
from nirsat.cli._translations import declarations_option, output_option, translate


@click.command()
@click.argument("file", metavar="RULEFILE", type=FILE)
@click.option(
    "--to",
    type=click.Choice(["nir_algebraic"]),
    default="nir_algebraic",
    expose_value=False,
    help="The format.",
)
@output_option
@declarations_option
@json_option
def command(file: Path, output: Path | None, rules: tuple[Path, ...], as_json: bool) -> None:
    """Turn rules into a script for Mesa's nir_algebraic.

    A rule that is refuted, or that cannot be said there with all its guards, is named and left out.
    """
    translate(lambda: export_rules(file, rules=rules), "rule", file, output, rules, as_json)
