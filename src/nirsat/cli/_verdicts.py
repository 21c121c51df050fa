"""Reporting a check: its exit status, the case that shows a difference, and the command that replays it."""

from __future__ import annotations

import shlex
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

import click

from nirsat._setup import Settings
from nirsat.cli._console import NO, UNDECIDED, YES, warn
from nirsat.cli._options import PER_FILE, is_given
from nirsat.engine.check.report import Report
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import is_stream, write_whole
from nirsat.engine.support.outputs import write_new

STATUSES = {"yes": YES, "no": NO, "undecided": UNDECIDED}

# The options that `run` needs too. The case file has the formats.
_REPLAYED = {*Settings.__annotations__, "on"} - {"formats"}


def save_difference(report: Report, source: Path, path: Path | None = None) -> Path | None:
    """A folder that cannot be written to must not hide the verdict."""
    if report.case is None:
        return None
    try:
        if path is None:
            return write_new(source.stem.strip("-") or "stdin", "case.json", report.case.encode())
        write_whole(path, report.case.encode())
    except NirsatError as error:
        warn([str(error)])
        return None
    return path


def described(report: Report, saved: Path | None, replayed: Path, options: Iterable[str]) -> str:
    """`replayed` is B, or the source that B was lowered from. `options` are from `replay_options`."""
    if saved is None or not saved.is_file():
        return str(report)
    words = [_word(replayed), "--case", _word(saved), *options]
    words += ["--steps", str(report.endless_after)] if report.endless_after else []
    # Standard input and pipes would be empty the second time.
    if not any(is_stream(Path(word)) for word in words) and _shows(report, words):
        return f"{report}\nreplay it with: {shlex.join(['nirsat', 'run', *words])}"
    return f"{report}\nthe input is saved in {saved}"


def _word(path: Path) -> str:
    """So that it is not taken for an option."""
    return f"./{path}" if str(path).startswith("-") and str(path) != "-" else str(path)


def _shows(report: Report, words: list[str]) -> bool:
    """Whether `nirsat run` fails with these arguments. It sees only final memory, and so not every difference."""
    from nirsat.cli.run import command, runs_of

    try:
        with command.make_context("run", list(words)) as context:
            (run,) = runs_of(context.params, warn=lambda warnings: None)
    except (NirsatError, click.UsageError):
        return False
    return bool(run.runaway if report.endless_after else run.misses or run.undefined)


def replay_options(*, lowers: bool, omitted: Container[str] = ()) -> Iterator[str]:
    """Those of the running command, but for the flags in `omitted`."""
    context = click.get_current_context()
    # Without -t, `run` does not lower, unless a device implies the target.
    needs_target = lowers and context.params.get("on", "interpreter") == "interpreter"
    for option in context.command.params:
        name, flag = option.name, option.opts[0]
        if flag in omitted or name not in _REPLAYED:
            continue
        if not (is_given(name) or (name == "target" and needs_target)):
            continue
        value = context.params[name]
        if name == "optimise":
            yield from [flag] if lowers else []
            continue
        if name in PER_FILE and isinstance(value, tuple):
            value = value[-1]
        if isinstance(value, dict):
            value = tuple(f"{key}={each}" for key, each in value.items())
        for each in value if isinstance(value, tuple) else (value,):
            yield from (flag, str(each))


def as_data(report: Report, saved: Path | None) -> dict[str, object]:
    return asdict(report) | {"case": saved and str(saved)}
