"""What can run a shader, and the target that each device needs."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from nirsat._setup import Settings, Setup
from nirsat.engine.support.errors import NirsatError, unknown

if TYPE_CHECKING:
    from collections.abc import Callable

    from nirsat.engine.interpreter import Case, Outcome
    from nirsat.engine.ir.program import Program

# Each device's target, whose folder has a run.py as engine/interpreter/devices.py describes.
_DEVICE_TARGETS = {"vulkan": "vulkan", "cuda": "ptx"}
DEVICES = ("interpreter", *_DEVICE_TARGETS)


def for_device(on: str, settings: Settings) -> Settings:
    """A device implies its target."""
    if on not in DEVICES:
        raise unknown("device", on, DEVICES)
    return Settings(target=_DEVICE_TARGETS[on]) | settings if on in _DEVICE_TARGETS else settings


def device_module(on: str, setup: Setup) -> ModuleType:
    target = _DEVICE_TARGETS[on]
    if setup.target.emitter != target:
        raise NirsatError(f"{on} runs what the target {target} writes, not {setup.target.name}")
    return importlib.import_module(f"nirsat.targets.{target}.run")


def device_runner(on: str, setup: Setup, lowered: Program) -> Callable[[Case], Outcome]:
    from nirsat.engine.interpreter.devices import Runner, outcome_on_device

    runner: Runner = device_module(on, setup).runner
    dispatch = runner(lowered, setup.library)
    return lambda case: outcome_on_device(case, dispatch(case))
