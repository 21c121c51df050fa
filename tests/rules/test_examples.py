"""Every shipped file with rules or facts has examples, and they pass."""

import pytest
from support import ROOT

import nirsat
from nirsat.engine.lower.options import load_library
from nirsat.engine.target.description import load_target, shipped_targets


def files_of(results):
    return {result.place.partition(":")[0] for result in results}


@pytest.mark.parametrize("name", [n for n in shipped_targets() if n == "nir" or load_target(n).sources])
def test_each_file_has_examples_that_pass(name):
    results = nirsat.run_examples(target=name)
    assert [str(result) for result in results if not result] == []
    with_rules = {rule.context.source.name for rule in load_library(load_target(name)).rules.values()}
    folder = "rules/" if name == "nir" else "targets/"
    assert files_of(results) == {file for file in with_rules if file.startswith(folder)}


@pytest.mark.parametrize("file", ["rules/lower/io.rules", "targets/ptx/ptx_combine.rules"])
def test_naming_a_shipped_file_runs_its_examples_alone(file):
    results = nirsat.run_examples(rules=[ROOT / file], target="ptx")  # which takes no fragment shader
    assert all(results)
    assert files_of(results) == {file}
