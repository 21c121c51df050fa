"""Pass-ordering experiments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from nirsat._planning import DEFAULT_PASSES, plan, require_count, subjects_of
from nirsat._setup import Settings, Setup, steps_of
from nirsat._shader import ShaderLike, listed_shaders
from nirsat.engine.explore.rows import Row
from nirsat.engine.read.inputs import read_program
from nirsat.engine.support.errors import missing_extra

if TYPE_CHECKING:
    from nirsat.engine.explore.environment import PassOrdering


def explore(
    shaders: ShaderLike | Iterable[ShaderLike],
    /,
    output: str | os.PathLike[str] | None = None,
    *,
    search: Literal["all", "random", "greedy", "beam"] | None = None,
    runs: int | None = None,
    width: int | None = None,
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
    that folder gets results.csv, experiment.json and report.html, and an experiment in it is resumed.
    """
    from nirsat.engine.explore.conduct import conduct

    given = {
        "search": search, "runs": runs, "width": width, "orders": orders, "leave_out": leave_out,
        "sweep": sweep, "seed": seed, "inputs": inputs, "timeout": timeout, "jobs": jobs, "cluster": cluster,
        "effort": effort, "restart": restart, **settings,
    }  # fmt: skip
    folder = None if output is None else Path(output)
    experiment, means = plan(shaders, given, folder)
    return conduct(experiment, folder, means)


def environment(
    shaders: ShaderLike | Iterable[ShaderLike], /, *, steps: int | None = None, **settings: Unpack[Settings]
) -> PassOrdering:
    """A Gymnasium environment in which an action is one of `passes` and the reward is the cost saved.

    An episode has `steps` actions: by default, as many as there are passes.
    """
    try:
        from nirsat.engine.explore.environment import PassOrdering
    except ModuleNotFoundError:
        raise missing_extra("the environment", "gym") from None
    from nirsat.engine.explore.lab import Lab

    require_count("steps", steps)
    passes = tuple(dict.fromkeys(steps_of(settings.pop("passes", None) or DEFAULT_PASSES)))
    setup = Setup(**(settings | {"passes": passes}))
    subjects = subjects_of([(shader, {}) for shader in listed_shaders(shaders)], settings)
    programs = (read_program(x.input, setup.library, setup.target, x.reading) for x in subjects)
    labs = [Lab(setup.lowerer, program, timed=False) for program in programs]
    return PassOrdering(labs, passes, steps or len(passes))
