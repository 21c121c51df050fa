"""Finds what is wrong with an experiment before any of it runs."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection, Iterable

from nirsat.engine.check.report import Rigour
from nirsat.engine.explore.experiment import (
    LEAVABLE,
    SEARCHES,
    UNOPTIMISED,
    Method,
    Subject,
)
from nirsat.engine.explore.objectives import OBJECTIVES, OF_PTXAS
from nirsat.engine.explore.search import MOST_ORDERS, count_orders
from nirsat.engine.lower.pass_lists import SATURATE
from nirsat.engine.support.commands import Command
from nirsat.engine.support.errors import NirsatError, missing_extra
from nirsat.engine.target.description import Target

_MOST_PASSES, _MOST_SEEDS = 256, 1000


def require_count(name: str, value: object) -> None:
    if value is not None and (type(value) is not int or value < 1):
        raise NirsatError(f"{name} is a whole number above 0, not {value!r}")


def require_among(kind: str, name: object, known: Collection[str]) -> None:
    if name not in known:
        raise NirsatError(f"{kind} is one of {', '.join(known)}, not {name!r}")


def require_sensible(method: Method) -> None:
    Rigour(effort=method.effort)
    for search in method.search or [""]:
        require_among("search", search, SEARCHES)
    if "evolve" in method.search and not importlib.util.find_spec("pymoo"):
        raise missing_extra("--search evolve", "evolve")
    if len(method.objective) > 2:
        raise NirsatError("there are at most two objectives: one to search for, and one to set against it")
    if not 0 <= method.split < 1:
        raise NirsatError(
            f"split is the share of the programs that is held back, from 0 to below 1, not {method.split}"
        )
    for command in set(method.against) - {UNOPTIMISED}:
        Command(command)  # for its errors
    for kind in method.leave_out:
        require_among("what is left out", kind, LEAVABLE)
    if (SATURATE,) in (method.passes, *method.orders):
        raise NirsatError(f"the saturated run is always made, and no order can have its name, '{SATURATE}'")


def require_feasible(method: Method) -> None:
    """Once a name that stands for several passes is spelt out."""
    count = len(method.passes)
    if (
        max(count, method.length or 0) > _MOST_PASSES
        or (method.runs or 0) > MOST_ORDERS
        or method.seeds > _MOST_SEEDS
    ):
        raise NirsatError(
            f"a search takes at most {_MOST_PASSES} passes, {MOST_ORDERS:,} runs and {_MOST_SEEDS:,} seeds"
        )
    if "all" in method.search and (orders := count_orders(method)) > (most := method.runs or MOST_ORDERS):
        raise NirsatError(
            f"{count} passes have {f'{orders:,}' if orders < 10**12 else 'far more'} orders"
            f"{',' if orders < 10**12 else ' than can run,'} and the limit is {most:,}; "
            "join some with +, or use --runs N for a random sample, or --search"
        )
    if "evolve" in method.search and (method.length or count) < 2:
        raise NirsatError("--search evolve crosses orders, so they need at least two steps")


def require_measurable(objectives: Collection[str], target: Target, subjects: Iterable[Subject]) -> None:
    for name in objectives:
        require_among("an objective", name, OBJECTIVES)
    if (asked := OF_PTXAS.intersection(objectives)) and target.emitter != "ptx":
        raise NirsatError(
            f"the objective {min(asked)} needs PTX, which target {target.name} does not write; use -t ptx"
        )
    if "time" in objectives and not target.emitter:
        raise NirsatError(
            f"no device runs what target {target.name} writes; to measure time, use -t vulkan or -t ptx"
        )
    for subject in subjects:
        if "time" in objectives and not subject.cases:
            raise NirsatError(f"to measure the time of {subject.name}, give the dispatches with --case")
        if "time" not in objectives and subject.cases:
            raise NirsatError("--case gives the dispatches for --objective time, which is not asked for")
