"""SPIR-V, which runs on Vulkan. Listing the devices imports this file, so the rest waits until it is used."""

from __future__ import annotations

from typing import Any

from nirsat.engine.target.backend import Backend, Dispatch


class Vulkan(Backend):
    device = "vulkan"

    def emit(self) -> bytes:
        from nirsat.targets.vulkan.emit import emit

        return emit(self)

    def launch(self) -> dict[str, Any]:
        from nirsat.targets.vulkan.emit import launch

        return launch(self)

    def runner(self) -> Dispatch:
        from nirsat.targets.vulkan.run import runner

        return runner(self)

    def subgroup_size(self) -> int:
        from nirsat.targets.vulkan.run import subgroup_size

        return subgroup_size()


BACKEND: type[Backend] = Vulkan
