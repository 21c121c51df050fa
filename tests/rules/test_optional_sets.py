"""An optional rule set is turned on by its name."""

import pytest

import nirsat
from nirsat._setup import Setup
from nirsat.engine.explain.catalogue import catalogue


def stage_of(name, **settings):
    (entry,) = catalogue("passes", Setup(**settings).lowerer, [name])
    assert entry.summary.startswith("(optional)")
    return entry.kind


def test_by_option_and_by_target(tmp_path):
    (tmp_path / "target.toml").write_text('rules = ["device"]')
    assert stage_of("device") == "off"
    assert stage_of("device", rules="device") == stage_of("device", target=tmp_path) == "lower"


def test_a_target_cannot_name_another_set(tmp_path):
    (tmp_path / "target.toml").write_text('rules = ["arith"]')
    with pytest.raises(nirsat.NirsatError, match="optional rule set"):
        Setup(target=tmp_path)


def test_a_file_of_that_name_is_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "device").write_text("rule mine: ixor(a, a) => 0")
    assert [proof.rule for proof in nirsat.prove(rules="device")] == ["mine"]


def test_proving_by_name():
    assert [proof.status for proof in nirsat.prove(rules="device", only="device_reverse")] == ["proved"]
