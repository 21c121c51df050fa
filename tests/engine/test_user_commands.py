"""A user's command runs on a copy, without a shell, and each way of failing has its words."""

import os
import select
import subprocess
import sys
import threading

import pytest

from nirsat.engine.support.commands import Command, CommandFailed
from nirsat.engine.support.errors import NirsatError


@pytest.mark.parametrize(
    "text", ["cp {in} {out}", "cat {in}", "dd if={in} of={out}", "sh -c 'mv {in} {out}'"]
)
def test_the_result_is_the_output_file_or_else_standard_output(text):
    assert Command(text).transform(b"\0shader", ".spv") == b"\0shader"


def test_no_shell_reads_the_words():
    printed = Command("echo '$HOME; *' $(id) {other} {in}").transform(b"", ".nir").decode()
    assert printed.startswith("$HOME; * $(id) {other} /")
    assert printed.endswith("/in.nir\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs {in}"),
        ("cat a.spv", "needs {in}"),
        ("cat '{in}", "no closing quotation"),
        ("cat {in} > {out}", "cannot use >"),
        ("no-such-tool {in}", "cannot run no-such-tool: there is no such program"),
        (f"{__file__} {{in}}", "it is not executable"),
    ],
)
def test_a_command_that_could_never_run_is_refused(text, message):
    with pytest.raises(NirsatError) as caught:
        Command(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo bad {in}; cp {in} {out}; exit 4", "sh failed with status 4:\nbad in.spv"),
        ("cp {in} {out}; kill -KILL $$", "sh crashed (Killed"),
        (": {in} {out}", "sh wrote nothing to {out}"),
        ("mkfifo {out} # {in}", "sh wrote nothing to {out}"),
        (": {in}", "sh wrote nothing to standard output"),
    ],
)
def test_a_run_without_a_result_says_why(script, message):
    with pytest.raises(CommandFailed) as caught:
        Command(f"sh -c '{script}'").transform(b"shader", ".spv")
    assert str(caught.value).startswith(message)


def test_a_late_command_is_stopped_with_its_children(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    command = Command(f"sh -c '(echo up; exec sleep 600) > {pipe} & wait' {{in}}", seconds=600)
    endings = []
    thread = threading.Thread(target=lambda: endings.append(command.run(b"", ".spv")))
    thread.start()
    assert select.select([reader], [], [], 60)[0]
    assert os.read(reader, 9) == b"up\n"
    command.close()
    thread.join()
    assert endings[0].status is None
    assert select.select([reader], [], [], 60)[0]
    assert os.read(reader, 9) == b""  # no writer is left
    os.close(reader)
    with pytest.raises(CommandFailed, match=r"did not end within 0\.05 seconds"):
        Command("sh -c 'sleep 600' {in}", seconds=0.05).transform(b"", ".spv")


# Dies without warning, once the command has said that it runs.
KILLED = """
import signal, sys
from nirsat.engine.support.commands import Command

command = Command("sh -c '(echo up; exec sleep 600) > pipe & wait' {in}")
command._closed.is_set = lambda: sys.stdin.read() or signal.raise_signal(signal.SIGKILL)
command.run(b"", ".spv")
"""


def test_a_command_does_not_outlive_whoever_started_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen([sys.executable, "-c", KILLED], stdin=subprocess.PIPE, cwd=tmp_path):
        assert select.select([reader], [], [], 60)[0]
        assert os.read(reader, 9) == b"up\n"
    assert select.select([reader], [], [], 60)[0]
    assert os.read(reader, 9) == b""
    os.close(reader)
