import pytest

import nirsat

SCRIPT = """import nir_algebraic
from nir_algebraic import TestStatus
a, b, c = "abc"
patterns = [
{}
]
print(nir_algebraic.AlgebraicPass("mine", patterns).render())
"""


@pytest.fixture
def script(tmp_path):
    """Writes a script whose patterns start at line 5."""

    def write(*patterns):
        (path := tmp_path / "mine.py").write_text(SCRIPT.format("\n".join(f"{each}," for each in patterns)))
        return path

    return write


@pytest.fixture
def imported(tmp_path):
    """A script's rule file, and what became of each pattern."""

    def run(path, **options):
        found = nirsat.import_patterns(path, **options)
        (file := tmp_path / "imported.rules").write_text(found.text)
        return file, found.items

    return run
