"""Common fixtures, and `--no-skips`, with which CI fails a test that a missing tool would otherwise hide."""

import os
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import DATA

from nirsat.cli import commands

os.environ["NIRSAT_PROGRESS"] = "0"  # what a command writes must not depend on how long it takes


@pytest.fixture
def file_with(tmp_path):
    """Writes a rule file, and gives its path."""

    def write(text):
        (tmp_path / "mine.rules").write_text(text, encoding="utf-8")
        return tmp_path / "mine.rules"

    return write


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files, by their names, into the working folder. Gives a function that runs a command there."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        result = CliRunner().invoke(commands, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8", newline="")
        return run

    return write


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a skipped test, unless it needs a GPU or outside test data that is absent",
    )


def excused(reason):
    # Tests that are made from the data's manifests have no parameters without it.
    lacks_data = not DATA.is_dir() and ("NIRSAT_DATA" in reason or "empty parameter set" in reason)
    return lacks_data or "GPU" in reason


def fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not excused(reason):
            report.outcome, report.longrepr = "failed", f"{reason} (--no-skips)"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


def pytest_sessionstart():
    # A background job starts with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
