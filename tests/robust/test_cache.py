"""A cache that is damaged, full or unusable costs time and nothing else."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from nirsat.engine.prove.task import CODE
from nirsat.engine.support import cache

LOWER = [sys.executable, "-m", "nirsat", "lower", "shader.nir"]


@pytest.fixture(autouse=True)
def own_cache(folder, monkeypatch):
    monkeypatch.setenv("NIRSAT_CACHE", str(folder / "cache"))


def entries():
    return sorted(path for path in Path("cache").rglob("*") if path.is_file())


def flipped(data, bit):
    return (int.from_bytes(data) ^ (1 << bit)).to_bytes(len(data))


def test_every_flipped_bit_and_every_truncation_is_a_miss():
    cache.write("topic", "key", b"content")
    (path,) = entries()
    whole = path.read_bytes()
    assert cache.read("topic", "key") == b"content"
    damaged = [flipped(whole, bit) for bit in range(8 * len(whole))] + [whole[:k] for k in range(len(whole))]
    for data in [*damaged, whole + b"\0"]:
        path.write_bytes(data)
        assert cache.read("topic", "key") is None


def test_another_keys_entry_is_a_miss():
    for key in "ab":
        cache.write("topic", key, key.encode())
    first, second = entries()
    first.write_bytes(second.read_bytes())
    assert [cache.read("topic", key) for key in "ab"] in ([b"a", None], [None, b"b"])


def test_damaged_entries_of_every_kind_are_made_again():
    first = subprocess.run(LOWER, capture_output=True, check=True)
    assert {path.parent.name for path in entries()} >= {"grammars", "rules", "instances"}
    damaged = {path: flipped(path.read_bytes(), 4 * path.stat().st_size) for path in entries()}
    for path, data in damaged.items():
        path.write_bytes(data)
    second = subprocess.run(LOWER, capture_output=True, check=True)
    assert (second.stdout, second.stderr) == (first.stdout, b"")
    assert all(path.read_bytes() != data for path, data in damaged.items())


def test_a_full_disk_keeps_nothing():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        result = cache.cached("topic", "key", lambda: os.urandom(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(result), entries()) == (1000, [])


def test_a_cache_that_cannot_be_written_is_silent(nirsat):
    Path("cache").write_text("in the way")
    done = subprocess.run(LOWER, capture_output=True, check=True, text=True)
    assert (done.stdout, done.stderr) == (nirsat("lower shader.nir").stdout, "")
    assert Path("cache").read_text() == "in the way"


def test_the_key_of_a_proof_covers_all_that_the_prover_imports():
    imported = grimp.build_graph("nirsat", cache_dir=None).find_upstream_modules("nirsat.engine.prove.prover")
    paths = {name.removeprefix("nirsat.engine.").replace(".", "/") + ".py" for name in imported}
    outside = {path for path in paths if path not in CODE and path.rpartition("/")[0] not in CODE}
    assert outside == {"nirsat/grammar.py", "support/cache.py", "support/errors.py"}
