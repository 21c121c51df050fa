"""Runs cases on a Vulkan device. It knows only the launch description, as a user's host program would."""

from __future__ import annotations

from nirsat.engine.cases.case import Case
from nirsat.engine.ir.modes import FLOAT_WIDTHS
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.target.backend import Backend, Dispatch, Dispatched
from nirsat.targets.vulkan import process
from nirsat.targets.vulkan.emit import encode
from nirsat.targets.vulkan.launch import Launch
from nirsat.targets.vulkan.placed import Placed
from nirsat.targets.vulkan.subnormals import keeps_subnormals


def runner(backend: Backend) -> Dispatch:
    if backend.program.stage not in ("COMPUTE", "KERNEL"):
        message = (
            f"the stage {backend.program.stage} has no dispatches; `check --link --on vulkan` draws with it"
        )
        raise NirsatError(message, backend.program.source.at(0))
    module, launch = encode(backend)
    with process.lock:
        is_lavapipe = process.driver().about.name.startswith("llvmpipe")
        unpromised = _unpromised_subnormals(process.driver(), launch)
    if is_lavapipe or unpromised:
        module, launch = encode(backend, watches_loops=is_lavapipe, unasked=unpromised)

    def dispatch(case: Case) -> Dispatched:
        with process.lock:
            driver = process.driver()
            try:
                placed = Placed(backend.program, launch, case, is_lavapipe=is_lavapipe)
                job = placed.job(module, driver.reserve(placed.size))
                return Dispatched(placed.contents(driver.run(job)))
            except NirsatError as error:
                raise type(error)(f"case {case.id}: {error.message}", error.place) from None

    return dispatch


def _unpromised_subnormals(driver: process.Driver, launch: Launch) -> list[int]:
    """The widths whose subnormal numbers the module needs, and the device keeps although it does not say so."""
    lacking = set(launch.properties) - driver.about.has
    widths = [bits for bits in FLOAT_WIDTHS if f"shaderDenormPreserveFloat{bits}" in lacking]
    for bits in widths:
        if not keeps_subnormals(driver, bits):
            raise NirsatError(
                f"{driver.about.name} lacks shaderDenormPreserveFloat{bits}, and flushes subnormal numbers to zero; "
                "--set subnormals=device accepts that"
            )
    return widths


def subgroup_size() -> int:
    with process.lock:
        return process.driver().about.subgroup_size
