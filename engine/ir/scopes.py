"""Among which invocations an access is atomic. SPIR-V states it, and NIR text has no word for it."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr

SCOPES = ("NONE", "INVOCATION", "SUBGROUP", "SHADER_CALL", "WORKGROUP", "QUEUE_FAMILY", "DEVICE")  # ascending
WORKGROUP, DEVICE = SCOPES.index("WORKGROUP"), SCOPES.index("DEVICE")

# One queue runs a case, and Vulkan's older memory model says `Device` for a queue family.
_REACHES = {f"scope {name}": SCOPES.index(name.replace("QUEUE_FAMILY", "DEVICE")) for name in SCOPES}


def state(instr: Instr, scope: str) -> None:
    instr.flags |= {f"scope {scope}"}


def reach(instr: Instr, unstated: int = DEVICE) -> int:
    """A position in SCOPES."""
    return min((_REACHES[flag] for flag in instr.flags if flag in _REACHES), default=unstated)


def demanded_reach(instr: Instr, stage: str) -> int:
    """A kernel's NIR may come from OpenCL 1.2's atomics, for which llvm-spirv states the workgroup."""
    return reach(instr, WORKGROUP if stage == "KERNEL" else DEVICE)
