"""A sample of the outside modules. benchmarks/cases.py runs them all."""

import pytest
from spirv_modules import read
from support import CASES, CORPUS, manifest, needs_cases, needs_corpus

import nirsat
from nirsat.engine.interpreter import Interpreter, read_cases
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer

FAMILIES = sorted(path for path in CASES.glob("*/*") if any(path.glob("*.spv")))


@pytest.fixture(scope="module")
def lowerer():
    return Lowerer(Options("nir"))


@needs_cases
@pytest.mark.parametrize("family", FAMILIES or [None], ids=lambda path: path and "/".join(path.parts[-2:]))
def test_a_case_of_each_family_passes_as_read_and_lowered(family, lowerer):
    modules = sorted(family.glob("*.spv"))
    module = modules[len(modules) // 2]
    case = read_cases(module.with_suffix(".json"))[0]
    program = read(module.read_bytes(), entry=case.entry)
    for form in (program, lowerer.lower(program).program):
        outcome = Interpreter(form, lowerer.library, program).run(case)
        assert (outcome.stop, list(outcome.misses())) == (None, [])


@needs_corpus
def test_every_corpus_module_is_read_under_its_options():
    for row in manifest():
        [path] = CORPUS.glob(f"*/{row['name']}.spv")
        assert nirsat.read(path, formats=row["options"], entry=row["entry"] or None).instructions, path
