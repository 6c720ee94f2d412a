"""The cores and the memory that this process may use. `os` reports the host's, even in a container."""

import math
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
# The microseconds of CPU time allowed in each period, then the period: for cgroup v2, and for v1
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_MEMORY_FILES = ("memory.max", "memory/memory.limit_in_bytes")
_USUAL_MEMORY = 8 << 30  # for Windows, which `os` does not ask


def usable_cores() -> int:
    """Count the cores that the process may use, or a container's CPU quota, rounded up, if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        if (CGROUP / names[0]).exists():
            quota, period = " ".join((CGROUP / name).read_text() for name in names).split()
            if quota.isdecimal():  # no limit is "max" or -1
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def usable_memory() -> int:
    """Give the machine's memory in bytes, or a container's limit if that is less."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else _USUAL_MEMORY
    limits = [(CGROUP / name).read_text().strip() for name in _MEMORY_FILES if (CGROUP / name).exists()]
    return min([total, *(int(limit) for limit in limits if limit.isdecimal())])
