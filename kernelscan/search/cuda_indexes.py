"""Indexes on which projects publish their own builds for each CUDA version."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from typing import NamedTuple

from kernelscan.devices.naming import AnyDevice, of_nvidia
from kernelscan.devices.nvidia import drivers, tables
from kernelscan.errors import ReadError
from kernelscan.model.inventory import Version, canonical_name, parse_version
from kernelscan.text_files import read_text

# Names another table, for a mirror.
VARIABLE = "KERNELSCAN_CUDA_INDEXES"


class CudaIndex(NamedTuple):
    # The first is the one that the others extend.
    projects: tuple[str, ...]
    cuda: Version
    url: str


def every_index() -> list[CudaIndex]:
    packaged = os.path.join(os.path.dirname(__file__), "data", "cuda_indexes.csv")
    path = os.environ.get(VARIABLE) or packaged
    try:
        return [
            CudaIndex(
                tuple(map(canonical_name, row["projects"].split())),
                parse_version(row["cuda"].strip()),
                row["url"].strip(),
            )
            for row in csv.DictReader(read_text(path).strip().splitlines())
        ]
    except (KeyError, ValueError, AttributeError, csv.Error):
        raise ReadError("it needs the columns projects,cuda,url in every row", path) from None


def indexes_for(project: str, given: Sequence[AnyDevice], now: Version | None) -> list[CudaIndex]:
    """Those whose CUDA suits the GPUs and their drivers, the likeliest first."""
    if len(devices := of_nvidia(given)) < len(given):
        return []

    def suits(cuda: Version) -> bool:
        return all(
            tables.can_build(cuda, device.gpu.arch)
            and device.driver.cuda >= drivers.cuda_to_run(cuda)
            for device in devices
        )

    def distance(index: CudaIndex) -> tuple[bool, int]:
        number = index.cuda[0] * 100 + index.cuda[1]
        if now and suits(now):
            # The toolkit could have built for the GPU, so the project has dropped it.
            return index.cuda >= now, -number
        if now and not all(tables.can_build(now, device.gpu.arch) for device in devices):
            return False, abs(number - now[0] * 100 - now[1])
        # New GPUs get builds from their first CUDA on, and old ones lose theirs early.
        is_retired = any(tables.dropping_toolkit(device.gpu.arch) for device in devices)
        return any(index.cuda > d.driver.cuda for d in devices), number if is_retired else -number

    found = [index for index in every_index() if project in index.projects and suits(index.cuda)]
    return sorted(found, key=distance)
