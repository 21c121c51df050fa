"""The API collects garbage rarely while it works, and leaves the collector as it found it."""

import gc

import pytest
from stage_text import slot, stage

import nirsat
from nirsat.engine.support.collector import THRESHOLDS, collecting_rarely

OWN = (650, 9, 8)
SHADER = stage("VERTEX", f"@store_output (%1, %0) {slot('VAR0', mask='x')}")


@pytest.fixture(autouse=True)
def own_thresholds():
    before = gc.get_threshold()
    gc.set_threshold(*OWN)
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize("name", ["lower", "check", "info", "trace"])
def test_a_call_raises_the_thresholds_for_its_duration(name, monkeypatch):
    seen = set()
    monkeypatch.setattr("nirsat.engine.read.inputs.validate", lambda *_: seen.add(gc.get_threshold()))
    getattr(nirsat, name)(SHADER)
    assert (seen, gc.get_threshold()) == ({THRESHOLDS}, OWN)


def test_a_call_that_fails_puts_them_back():
    with pytest.raises(nirsat.NirsatError):
        nirsat.parse("no shader")
    assert gc.get_threshold() == OWN


def test_calls_may_overlap_as_in_two_threads():
    first, second = collecting_rarely(), collecting_rarely()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert gc.get_threshold() == THRESHOLDS
    assert gc.get_threshold() == OWN


@pytest.mark.parametrize("rarer", [(0, 10, 10), (5_000_000, 50, 500)])
def test_a_collector_that_is_off_or_rarer_stays_so(rarer):
    gc.set_threshold(*rarer)
    with collecting_rarely():
        assert gc.get_threshold() == rarer
