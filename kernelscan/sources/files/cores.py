"""The cores that this process may really use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST_JOBS = 16
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def default_jobs() -> int:
    """The cores that its affinity and the quotas of its control groups leave it."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, _MOST_JOBS, *_quotas())


def _quotas() -> Iterator[int]:
    for folder in _group_folders():
        # A missing file, "max" and -1 all mean that there is no quota.
        with suppress(OSError, ValueError, ZeroDivisionError):
            if (folder / "cpu.max").exists():
                quota, period = (folder / "cpu.max").read_bytes().split()
            else:
                quota = (folder / "cpu.cfs_quota_us").read_bytes()
                period = (folder / "cpu.cfs_period_us").read_bytes()
            if int(quota) > 0:
                yield math.ceil(int(quota) / int(period))


def _group_folders() -> Iterator[Path]:
    """The folder of its control group for the CPU, in version 1 or 2, and those above it."""
    with suppress(OSError, ValueError):
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (_GROUPS / controllers / each for each in (group, *group.parents))
