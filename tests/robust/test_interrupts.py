"""Ctrl-C ends a command, also in a call that does not return to Python."""

import signal
import subprocess
import sys

import pytest

# In place of a step of egglog's, which lets other threads run and looks at no signal.
SCRIPT = """
import hashlib, signal, sys
from nirsat.cli import main
from nirsat.engine.egraph.backend import Egglog

def step(*arguments):
    print("busy", flush=True)
    while True:
        hashlib.pbkdf2_hmac("sha512", b"", b"", int(rounds))

signal.signal(signal.SIGINT, signal.default_int_handler)
Egglog.run, rounds = step, sys.argv.pop()
main()
"""


@pytest.mark.parametrize("rounds", [1, 2**31 - 1], ids=["short steps", "one long step"])
def test_an_interrupt_leaves_no_output(folder, rounds):
    command = [sys.executable, "-c", SCRIPT, "lower", "shader.nir", "-o", "out.nir", str(rounds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"busy\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert process.stderr.read() == b""
        finally:
            process.kill()
    assert sorted(path.name for path in folder.iterdir()) == ["kernel.nir", "shader.nir"]


# Interrupts itself when a module is first imported.
WHILE_IMPORTING = """
import runpy, signal, sys

def interrupt(event, arguments):
    if event == "import" and arguments[0] == module:
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
module = sys.argv.pop()
assert module not in sys.modules
sys.addaudithook(interrupt)
runpy.run_module("nirsat", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("words", "module"),
    [("lower shader.nir", "click"), ("lower shader.nir", "lark"), ("--help", "lark")],
)
def test_an_interrupt_while_starting_prints_nothing(words, module):
    done = subprocess.run(
        [sys.executable, "-c", WHILE_IMPORTING, *words.split(), module], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


# Dies while egglog reads a file, as a worker of `explore` may at Ctrl-C.
WHILE_READING = """
import signal
from nirsat.engine.egraph.backend import Egglog

graph = Egglog()
graph._input = lambda *arguments: signal.raise_signal(signal.SIGKILL)
graph.insert({"rows": [(1, 2)]})
"""


def test_a_killed_process_leaves_no_temporary_file(folder, monkeypatch):
    (scratch := folder / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert subprocess.run([sys.executable, "-c", WHILE_READING]).returncode == -signal.SIGKILL
    assert not list(scratch.iterdir())
