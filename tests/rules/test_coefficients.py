"""The committed tables of coefficients are what their generator writes."""

import runpy

from support import ROOT


def test_the_tables_are_up_to_date():
    written = runpy.run_path(str(ROOT / "tools" / "coefficients.py"))["files"]()
    assert len(written) == 2
    for path, text in written.items():
        assert path.read_text(encoding="utf-8") == text, "run python tools/coefficients.py"
