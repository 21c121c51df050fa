"""Exit statuses, reports for programs, and what goes to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import TypeVar

import click

from nirsat.engine.support.errors import NirsatError

YES, NO, BAD_INPUT, UNDECIDED = range(4)
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports those signals

T = TypeVar("T")


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def report(error: NirsatError | str) -> None:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {error}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"{click.style('warning:', fg='yellow', bold=True)} {warning}", err=True)


def with_progress(items: Iterable[T], total: int, description: str) -> Iterable[T]:
    if total < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)
