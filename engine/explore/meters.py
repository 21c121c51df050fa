"""What takes more than counting to find out about a result: its verdict, and what ptxas or a device makes of it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from nirsat.engine.cases.case import Case
from nirsat.engine.check.report import Rigour
from nirsat.engine.explore.objectives import OF_PTXAS
from nirsat.engine.ir.program import Program
from nirsat.engine.lower.emitting import backend_of
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.backend import Backend, DeviceFault

_TIMINGS = 9


@dataclass(frozen=True)
class Verdict:
    equivalent: str = "undecided"
    reason: str = ""
    measured: dict[str, float | None] = field(default_factory=dict)  # by column


def checked(source: Program, result: Program, lowerer: Lowerer, rigour: Rigour) -> Verdict:
    from nirsat.engine.check.refinement import check_approximation

    try:
        report, _ = check_approximation(
            source, result, lowerer, inputs=rigour.inputs, seed=rigour.seed, effort=rigour.effort
        )
    except NirsatError as error:
        return Verdict(reason=error.message)
    equivalent = {"yes": "true", "no": "false"}.get(report.verdict, "undecided")
    executed = report.executed[1] if report.defined and report.verdict != "no" else None
    return Verdict(equivalent, report.reason or report.basis * bool(rigour.effort), {"executed": executed})


def from_outside(
    result: Program, lowerer: Lowerer, objectives: Collection[str], cases: Collection[Case]
) -> dict[str, float | None]:
    """By column. A tool runs only if an objective needs it."""
    found: dict[str, float | None] = {}
    if not OF_PTXAS.isdisjoint(objectives):
        found["ptxas_registers"], found["sass"] = backend_of(lowerer, result).assembled()
    if "time" in objectives:
        found["device_seconds"] = _device_seconds(backend_of(lowerer, result), cases)
    return found


def _device_seconds(backend: Backend, cases: Collection[Case]) -> float:
    from nirsat.engine.interpreter.outcome import outcome_on_device

    dispatch, total = backend.runner(), 0.0
    for case in cases:
        if misses := outcome_on_device(case, *dispatch(case)).misses():  # this run also compiles it
            raise DeviceFault(f"on the device, case {case.id} misses an expected value: {misses[0]}")
        times = []
        for _ in range(_TIMINGS):
            began = time.perf_counter()
            dispatch(case)
            times.append(time.perf_counter() - began)
        total += statistics.median(times)
    return round(total, 9)
