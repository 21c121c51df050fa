"""How many processes are worth starting."""

import os


def available_cores() -> int:
    """Those that this process may use, which in a container or under taskset are fewer than there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
