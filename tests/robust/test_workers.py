"""Work in several processes ends when it should."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from nirsat import NirsatError
from nirsat.engine.support.workers import NoAnswer, Worker, in_workers


def test_results_come_in_order():
    assert list(in_workers(abs, [-3, 1, -2], 2)) == [3, 1, 2]


def test_a_killed_worker_is_an_error_and_no_hang():
    with pytest.raises(NirsatError, match="a worker process died"):
        list(in_workers(signal.raise_signal, [signal.SIGKILL], 2))


def test_an_interrupt_ends_the_workers():
    before = set(psutil.Process().children())
    results = in_workers(time.sleep, [0, *[600] * 8], 2)
    next(results)
    assert set(psutil.Process().children()) - before
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    assert set(psutil.Process().children()) <= before


def test_an_error_arrives_with_the_workers_traceback():
    with pytest.raises(ValueError, match="In a worker process"):
        list(in_workers(int, ["1", "x"], 1))


def test_a_late_worker_is_replaced_and_what_it_prints_is_no_answer():
    worker = Worker()
    try:
        with pytest.raises(NoAnswer) as silence:
            worker.call(time.sleep, 600, seconds=0.01)
        assert silence.value.was_late
        assert worker.call("os:write", 1, b"noise") == 5
    finally:
        worker.release()


UNGUARDED = """
import multiprocessing, nirsat, nirsat.cli

multiprocessing.set_start_method("spawn")
print("started")
print([proof.status for proof in nirsat.prove("two.rules", jobs=2)])
print([row["equivalent"] for row in nirsat.explore("shader.nir", passes=[], inputs=2, jobs=2)])
nirsat.cli.main()
"""


def test_a_script_needs_no_main_guard(folder):
    Path("two.rules").write_text("rule one: ixor(a, 0) => a for 8\nrule two: ior(a, 0) => a for 8\n")
    Path("script.py").write_text(UNGUARDED)
    words = "script.py lower shader.nir kernel.nir -o out -j 2"
    done = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["started", "['proved', 'proved']", "['true']"]
    assert sorted(path.name for path in Path("out").glob("*.nir")) == ["kernel.nir", "shader.nir"]
