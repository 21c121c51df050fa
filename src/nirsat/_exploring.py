"""Pass-ordering experiments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from nirsat._planning import (
    DEFAULT_PASSES,
    plan,
    stored_experiment,
    subjects_of,
)
from nirsat._setup import Settings, Setup, steps_of
from nirsat._shader import ShaderLike, listed_shaders
from nirsat.engine.explore.mistakes import require_count, require_measurable
from nirsat.engine.explore.rows import Row
from nirsat.engine.read.inputs import read_program
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.errors import missing_extra

if TYPE_CHECKING:
    from nirsat.engine.explore.environment import PassOrdering


@collecting_rarely()
def explore(
    shaders: ShaderLike | Iterable[ShaderLike],
    /,
    output: str | os.PathLike[str] | None = None,
    *,
    search: str | Iterable[str] | None = None,
    runs: int | None = None,
    width: int | None = None,
    length: int | None = None,
    objective: str | Iterable[str] | None = None,
    case: str | os.PathLike[str] | None = None,
    against: str | Iterable[str] | None = None,
    split: float | None = None,
    seeds: int | None = None,
    orders: Iterable[str] | None = None,
    leave_out: Iterable[str] | None = None,
    sweep: Mapping[str, Iterable[int | str]] | None = None,
    seed: int | None = None,
    inputs: int | None = None,
    effort: float | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    restart: bool = False,
    **settings: Unpack[Settings],
) -> list[Row]:
    """Runs orders of `passes`, and saturation, on each shader. `pandas.DataFrame` takes the rows as they are.

    A path that ends in .toml is an experiment's file, which decides whatever is not given here. With `output`,
    that folder gets results.csv, experiment.json and report.html, and an experiment in it is resumed. Such a
    folder in place of `shaders` gives its rows, and gets its report anew.
    """
    from nirsat.engine.explore.conduct import conduct, report_again

    given = {
        "search": search, "runs": runs, "width": width, "orders": orders, "leave_out": leave_out,
        "sweep": sweep, "seed": seed, "inputs": inputs, "timeout": timeout, "jobs": jobs, "cluster": cluster,
        "effort": effort, "restart": restart, "length": length, "objective": objective, "case": case,
        "against": against, "split": split, "seeds": seeds, **settings,
    }  # fmt: skip
    folder = None if output is None else Path(output)
    if stored := stored_experiment(listed := listed_shaders(shaders), given):
        return report_again(stored, folder).rows
    experiment, means = plan(listed, given, folder)
    return conduct(experiment, folder, means).rows


def environment(
    shaders: ShaderLike | Iterable[ShaderLike],
    /,
    *,
    steps: int | None = None,
    objective: str = "cost",
    case: str | os.PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> PassOrdering:
    """A Gymnasium environment in which an action is one of `passes` and the reward is the fall in `objective`.

    An episode has `steps` actions: by default, as many as there are passes.
    """
    try:
        from nirsat.engine.explore.environment import PassOrdering
    except ModuleNotFoundError:
        raise missing_extra("the environment", "gym") from None
    from nirsat.engine.explore.lab import Lab

    require_count("steps", steps)
    named = steps_of(settings.pop("passes", None) or DEFAULT_PASSES)
    setup = Setup(**(settings | {"passes": named}))
    passes = tuple(dict.fromkeys(setup.lowerer.steps(named)))
    subjects = subjects_of([(shader, {"case": case}) for shader in listed_shaders(shaders)], settings)
    require_measurable([objective], setup.target, subjects)
    programs = (read_program(x.input, setup.library, setup.target, x.reading) for x in subjects)
    labs = [Lab(setup.lowerer, program, timed=False) for program in programs]
    return PassOrdering(labs, passes, steps or len(passes), objective, [x.cases for x in subjects])
