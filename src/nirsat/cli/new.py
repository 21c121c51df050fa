"""`nirsat new`"""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from nirsat._authoring import new_target
from nirsat.engine.target.description import shipped_targets


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Start a target in FOLDER: one that works, to be changed into yours."""
    written = new_target(folder)
    is_ambiguous = str(folder) in shipped_targets() or str(folder).startswith("-")
    place = "./" * is_ambiguous + str(folder)
    target, shader = shlex.quote(place), shlex.quote(f"{place}/example.nir")
    click.echo(f"Wrote {', '.join(path.name for path in written)} in {folder}. Try:")
    for line in (f"lower -t {target} {shader} --explain", f"test -t {target}", f"prove -t {target}"):
        click.echo(f"  nirsat {line}")
