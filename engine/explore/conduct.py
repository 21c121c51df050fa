"""Runs an experiment into a folder. results.csv is also the journal from which it resumes."""

from __future__ import annotations

import contextlib
import csv
import functools
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from nirsat.engine.explore.cluster import run_on_cluster
from nirsat.engine.explore.experiment import SATURATE, Experiment
from nirsat.engine.explore.folder import DESCRIPTION, LOCK, REPORT, RESULTS, spare_foreign_files
from nirsat.engine.explore.jobs import expected_rows, key_of, make_jobs, run_locally
from nirsat.engine.explore.provenance import describe, difference
from nirsat.engine.explore.rows import Row, parse_rows, print_rows, run_of, setting_of
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import write_whole
from nirsat.engine.support.workers import available_cores

_OTHERWISE = "give another folder, or --restart to replace it"


@dataclass(frozen=True)
class Means:
    """How an experiment runs. None of it changes a result, so it may differ when one is resumed."""

    jobs: int | None = None
    cluster: str | None = None
    timeout: float = 300
    restart: bool = False
    progress: Callable[[Iterable[Row], int], Iterable[Row]] | None = None
    warn: Callable[[str], None] = warnings.warn


def conduct(experiment: Experiment, folder: Path | None, means: Means) -> list[Row]:
    if folder is None:
        return _sorted(experiment, _new_rows(experiment, [], means))
    from nirsat.engine.explore.report import make_report

    description = describe(experiment) | {"timeout": means.timeout}
    spare_foreign_files(folder, restart=means.restart)
    with _held(folder):
        rows = [] if means.restart else _finished_rows(folder, description)
        (folder / REPORT).unlink(missing_ok=True)
        write_whole(folder / RESULTS, print_rows(rows, header=True))
        write_whole(folder / DESCRIPTION, json.dumps(description, indent=2).encode() + b"\n")
        with (folder / RESULTS).open("ab") as journal:
            for row in _new_rows(experiment, list(rows), means):
                journal.write(print_rows([row]))
                journal.flush()
                rows.append(row)
        rows = _sorted(experiment, rows)
        write_whole(folder / RESULTS, print_rows(rows, header=True))
        write_whole(
            folder / REPORT, make_report(experiment, description, rows).encode(errors="backslashreplace")
        )
    return rows


def _new_rows(experiment: Experiment, known: list[Row], means: Means) -> Iterator[Row]:
    jobs_for = functools.partial(make_jobs, experiment, known, timeout=means.timeout)
    if means.cluster:
        rows = run_on_cluster(means.cluster, jobs_for, means.warn)
    else:
        count = means.jobs or available_cores()
        rows = run_locally(jobs_for(count), count)
    seen = set()
    with contextlib.closing(rows):
        for row in means.progress(rows, expected_rows(experiment) - len(known)) if means.progress else rows:
            if (key := (setting_of(row), run_of(row))) not in seen:
                seen.add(key)
                yield row


def _sorted(experiment: Experiment, rows: Iterable[Row]) -> list[Row]:
    position = {key_of(setting): k for k, setting in enumerate(experiment.settings)}
    return sorted(rows, key=lambda r: (position.get(setting_of(r), -1), r["order"] != SATURATE, run_of(r)))


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / LOCK, timeout=0):
            yield
    except filelock.Timeout:
        raise NirsatError(f"another experiment is running in {folder}") from None
    except OSError as error:
        raise NirsatError(f"cannot write to the folder {folder}: {error.strerror}") from None


def _finished_rows(folder: Path, description: dict[str, Any]) -> list[Row]:
    """A run that died gets another try, and so does one that was stopped at a lower time limit."""
    if not (folder / RESULTS).exists():
        return []
    try:
        rows = parse_rows((folder / RESULTS).read_bytes())
        if not any(row["result"] for row in rows):
            return []
        old = dict(json.loads((folder / DESCRIPTION).read_bytes()))
        is_longer = description["timeout"] > old["timeout"]
    except (ValueError, TypeError, KeyError, csv.Error, FileNotFoundError) as error:
        raise NirsatError(f"cannot resume from {folder / RESULTS} ({error}); {_OTHERWISE}") from None
    if changed := difference(old, description | {"timeout": old["timeout"]}):
        raise NirsatError(f"{folder} holds an experiment that differs in {changed}; {_OTHERWISE}")
    again = ("died", "timeout") if is_longer else ("died",)
    return list({(setting_of(r), run_of(r)): r for r in rows if r["stopped"] not in again}.values())
