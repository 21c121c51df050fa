"""`nirsat info`"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Unpack

import click

from nirsat._describing import described
from nirsat._setup import Settings
from nirsat.cli._console import print_json, warn
from nirsat.cli._options import FILE, json_option, reading_options, rule_options


@click.command()
@click.argument("file", type=FILE)
@rule_options
@reading_options
@json_option
def command(file: Path, as_json: bool, **settings: Unpack[Settings]) -> None:
    """Show the slots that a shader reads and writes, and the memory that it needs."""
    info, warnings = described(file, settings)
    warn(warnings)
    found = asdict(info)
    if as_json:
        print_json(found)
        return
    for name, value in found.items():
        if value or name.endswith("_size"):
            text = " ".join(value) if isinstance(value, list) else hex(value) if "slots" in name else value
            click.echo(f"{name}: {text}")
