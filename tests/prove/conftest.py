import pytest

import nirsat


@pytest.fixture
def prove(tmp_path, monkeypatch):
    """Proves the rules of a text, with an empty cache of proofs."""
    monkeypatch.setattr("nirsat.engine.prove.verdicts.cached", lambda topic, key, compute: compute())

    def run(text, **options):
        (tmp_path / "mine.rules").write_text(text, encoding="utf-8")
        return nirsat.prove(tmp_path / "mine.rules", **options)

    return run
