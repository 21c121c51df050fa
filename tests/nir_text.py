"""Reading and printing NIR text in tests."""

from textwrap import dedent

import pytest
from support import ROOT

from nirsat.engine.ir.validate import validate
from nirsat.engine.language.library import shipped_library
from nirsat.engine.read.text import parse_nir, print_nir
from nirsat.engine.support.errors import NirsatError, Source

SAMPLES = ROOT / "tests" / "text" / "samples"


def read(text, shader=None):
    program = parse_nir(Source("a.nir", text), shipped_library().ops, shader)
    validate(program, shipped_library().ops)
    return program


def reprint(text, shader=None):
    return print_nir(read(text, shader), shipped_library().ops)


def shader(body, declarations="", stage="COMPUTE"):
    return f"shader: MESA_SHADER_{stage}\n{dedent(declarations)}\nimpl main {{\n{dedent(body)}\n}}\n"


def assert_refused(text, message, reader=read):
    """The error must stand at the line that ends in `// <--`."""
    with pytest.raises(NirsatError) as raised:
        reader(text)
    assert message in raised.value.message
    marked = [number for number, line in enumerate(text.split("\n"), 1) if line.endswith("<--")]
    assert [raised.value.place.line] == marked
