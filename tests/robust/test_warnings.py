"""A function whose result has no place for warnings still gives them."""

import pytest
from stage_text import slot, stage

import nirsat

STAGES = [
    stage("VERTEX", f"@store_output (%1, %0) {slot('VAR0', mask='x')}"),
    stage("GEOMETRY", f"32 %10 = @load_per_vertex_input (%1, %0) {slot('VAR0')}"),
]
CALLS = {
    "run": lambda **settings: nirsat.run(STAGES[0], {"cases": [{"args": []}]}, **settings),
    "check": lambda **settings: nirsat.check(STAGES[0], inputs=1, **settings),
    "check_link": lambda **settings: nirsat.check_link(STAGES, inputs=1, **settings),
    "info": lambda **settings: nirsat.info(STAGES[0], **settings),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_warning_points_at_the_caller(name, monkeypatch):
    monkeypatch.setattr(
        "nirsat.engine.read.inputs.validate", lambda program, ops: program.warnings.append("odd")
    )
    with pytest.warns(UserWarning, match="odd") as caught:
        CALLS[name]()
    assert {warning.filename for warning in caught} == {__file__}
