"""All that talks to Vulkan. It runs in a process of its own, so a driver that crashes takes nothing with it."""

from nirsat.targets.vulkan.jobs import Failed

try:
    import vulkan  # noqa: F401
except OSError:
    raise Failed("Vulkan's loader is not installed (Debian: mesa-vulkan-drivers)") from None
