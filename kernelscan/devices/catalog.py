"""The GPUs of both vendors that kernelscan knows by name."""

from __future__ import annotations

from typing import NamedTuple

from kernelscan.devices.amd import gpus as amd_gpus
from kernelscan.devices.amd import tables as amd_tables
from kernelscan.devices.nvidia import gpus as nvidia_gpus
from kernelscan.model.targets import capability
from kernelscan.model.vendors import AMD, NVIDIA


class KnownGpu(NamedTuple):
    """A GPU as it is sold. Its `name` is valid wherever a GPU is asked for."""

    name: str
    vendor: str
    # Such as "sm_120" or "gfx1100".
    target: str
    # None for an AMD GPU.
    compute_capability: str | None
    architecture: str


def known_gpus(text: str = "") -> list[KnownGpu]:
    """Every GPU that a text could mean, NVIDIA's first. Without a text, all of them."""
    found = []
    for name, arch, architecture, _ in nvidia_gpus.search(text):
        found.append(KnownGpu(name, NVIDIA.name, f"sm_{arch}", capability(arch), architecture))
    for name, processor, *_ in amd_gpus.search(text):
        architecture = amd_tables.described(processor).architecture
        found.append(KnownGpu(name, AMD.name, processor, None, architecture))
    return found
