"""What can run a shader, and the target that each device needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nirsat._setup import Settings, Setup
from nirsat.engine.support.errors import NirsatError, unknown
from nirsat.engine.target.backend import backends

if TYPE_CHECKING:
    from collections.abc import Callable

    from nirsat.engine.interpreter import Case, Outcome
    from nirsat.engine.ir.program import Program

_DEVICE_TARGETS = {backend.device: target for target, backend in backends().items()}
DEVICES = ("interpreter", *_DEVICE_TARGETS)


def for_device(on: str, settings: Settings) -> Settings:
    """A device implies its target."""
    if on not in DEVICES:
        raise unknown("device", on, DEVICES)
    return Settings(target=_DEVICE_TARGETS[on]) | settings if on in _DEVICE_TARGETS else settings


def require_device_target(on: str, setup: Setup) -> None:
    target = _DEVICE_TARGETS[on]
    if setup.target.emitter != target:
        raise NirsatError(f"{on} runs what the target {target} writes, not {setup.target.name}")


def device_runner(on: str, setup: Setup, lowered: Program) -> Callable[[Case], Outcome]:
    from nirsat.engine.interpreter.outcome import outcome_on_device

    require_device_target(on, setup)
    dispatch = setup.backend(lowered).runner()
    return lambda case: outcome_on_device(case, *dispatch(case))
