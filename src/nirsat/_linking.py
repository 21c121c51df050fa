"""Testing that the lowered stages of a pipeline still fit together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Unpack

from nirsat._checking import require_exact_floats
from nirsat._devices import for_device
from nirsat._setup import Settings, Setup
from nirsat._shader import ShaderLike, input_of, prepare
from nirsat._warnings import issue_warnings
from nirsat.engine.check.report import DEFAULT_INPUTS, Report
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import NirsatError, unknown


@collecting_rarely()
def check_link(
    stages: Sequence[ShaderLike],
    lowered: Sequence[ShaderLike] = (),
    /,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    on: str = "interpreter",
    **settings: Unpack[Settings],
) -> Report:
    """Tests that `lowered`, or else the stages' own lowerings, do together what the stages do.

    A parameter named `STAGE.KEY`, such as `vertex.esgs_itemsize`, holds for that stage alone.
    `on="vulkan"` draws with both on a device.
    """
    report, warnings = linked(stages, lowered, inputs, seed, for_device(on, settings), on)
    issue_warnings(warnings)
    return report


def linked(
    stages: Sequence[ShaderLike],
    lowered: Sequence[ShaderLike],
    inputs: int,
    seed: int,
    settings: Settings,
    on: str,
) -> tuple[Report, list[str]]:
    """With the warnings from reading the stages."""
    from nirsat.engine.link.draws import check_linked
    from nirsat.engine.link.interfaces import linked_facts, require_pipeline
    from nirsat.engine.link.stage import Stage

    given = settings.get("parameters", {})
    read = [prepare(stage, settings | {"parameters": _for_stage(given, "")}) for stage in stages]
    sources = [program for _, program in read]
    for setup, _ in read:
        require_exact_floats(setup, "linked stages")
    if lowered and len(lowered) != len(stages):
        raise NirsatError(f"there are {len(stages)} stages, and {len(lowered)} lowered ones")
    names = [program.stage.lower() for program in sources]
    for key in given:
        if "." in key and key.partition(".")[0] not in names:
            raise unknown("stage", key.partition(".")[0], names)
    if on != "interpreter":
        from nirsat._drawing import drawn

        own = (_for_stage(given, "") | _for_stage(given, name) for name in names)
        setups = [
            Setup(**setup.settings | {"parameters": each}) for (setup, _), each in zip(read, own, strict=True)
        ]
        opened = [
            (setup, input_of(stage, setup.reading)) for setup, stage in zip(setups, stages, strict=True)
        ]
        others = [input_of(each, setup.reading) for setup, each in zip(setups, lowered, strict=False)]
        return drawn(on, opened, others, inputs, seed)
    require_pipeline(sources)
    library, target = read[0][0].library, read[0][0].target
    running = []
    for position, known in enumerate(linked_facts(sources, library.ops, prune=not lowered)):
        parameters = {
            name: known[fact]
            for fact, name in target.link.items()
            if fact in known and name in library.settings
        }
        parameters |= _for_stage(given, "") | _for_stage(given, names[position])
        setup, source = Setup(**read[position][0].settings | {"parameters": parameters}), sources[position]
        result = (
            setup.read(input_of(lowered[position], setup.reading))
            if lowered
            else setup.lowerer.lower(source).program
        )
        running.append(Stage(source, result, setup.library))
    warnings = [warning for source in sources for warning in source.warnings]
    return check_linked(running, target, inputs, seed), warnings


def _for_stage(parameters: Mapping[str, int | str], stage: str) -> dict[str, int | str]:
    parts = ((*key.rpartition("."), value) for key, value in parameters.items())
    return {name: value for prefix, _, name, value in parts if prefix == stage}
