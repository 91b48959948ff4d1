"""Whether the compilers that a package ships can serve a device."""

from __future__ import annotations

import posixpath
from enum import Enum
from typing import NamedTuple

from kernelscan.devices import drivers, tables
from kernelscan.devices.device import Device
from kernelscan.inventory.model import Compiler, Inventory


class Fit(Enum):
    """From best to worst."""

    WORKS = 0
    UNKNOWN_VERSION = 1
    NEWER_THAN_DRIVER = 2
    OLDER_THAN_GPU = 3
    DROPPED_THE_GPU = 4


class ToolChoice(NamedTuple):
    """The best of a package's compilers of one kind."""

    compiler: Compiler
    fit: Fit
    # Others that target the GPU too, and whose output the driver cannot load.
    risky: tuple[Compiler, ...]
    # Linked into a library that has precompiled kernels and its own fallbacks.
    embedded: bool

    @property
    def blocks(self) -> bool:
        return self.fit not in (Fit.WORKS, Fit.UNKNOWN_VERSION) and not self.embedded


def choose_tools(inventory: Inventory, device: Device) -> list[ToolChoice]:
    choices = []
    for tool in sorted({compiler.tool for compiler in inventory.compilers}):
        fits = {c: _fit(c, device) for c in inventory.compilers if c.tool == tool}
        best = max(fits, key=lambda c: (-fits[c].value, c.version or (0, 0)))
        risky = tuple(c for c in fits if fits[c] is Fit.NEWER_THAN_DRIVER and c is not best)
        embedded = (
            tool == "nvrtc"
            and "nvrtc" not in posixpath.basename(best.path).lower()
            and any(library.judged_groups for library in inventory.libraries)
        )
        choices.append(ToolChoice(best, fits[best], risky, embedded))
    return choices


def _fit(compiler: Compiler, device: Device) -> Fit:
    version, arch = compiler.version, device.gpu.arch
    first, dropped = tables.first_toolkit(arch), tables.dropping_toolkit(arch)
    if version is None or (first is None and version > tables.toolkits()[-1].cuda):
        return Fit.UNKNOWN_VERSION
    if dropped and version >= dropped:
        return Fit.DROPPED_THE_GPU
    # Below 7.5 the table only says that its oldest toolkit can.
    if first is None or (version < first and first != tables.toolkits()[0].cuda):
        return Fit.OLDER_THAN_GPU
    return Fit.NEWER_THAN_DRIVER if device.driver.cuda < drivers.cuda_to_run(version) else Fit.WORKS
