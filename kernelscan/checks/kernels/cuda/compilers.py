"""Whether the compilers that a package ships or calls can serve a device."""

from __future__ import annotations

import posixpath
from enum import Enum
from typing import NamedTuple

from kernelscan.checks.kernels.context import PackageContext
from kernelscan.devices.nvidia import drivers, tables
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Compiler, Inventory


class Fit(Enum):
    """From best to worst."""

    WORKS = 0
    UNKNOWN_VERSION = 1
    # It lacks the GPU, but an earlier one of the same major version will do.
    SAME_MAJOR = 2
    PTX_TOO_NEW = 3
    NEWER_THAN_DRIVER = 4
    OLDER_THAN_GPU = 5
    DROPPED_THE_GPU = 6


class ToolChoice(NamedTuple):
    """The best of a package's compilers of one kind."""

    compiler: Compiler
    fit: Fit
    blocks: bool
    # Others that target the GPU too, and whose output the driver cannot load.
    risky: tuple[Compiler, ...] = ()
    # The file that takes only PTX from it.
    caller: str | None = None


def choose_tools(
    inventory: Inventory, device: Device, around: PackageContext, strict: bool
) -> list[ToolChoice]:
    choices = []
    for tool in sorted({compiler.tool for compiler in inventory.compilers}):
        fits = {c: _fit(c, device) for c in inventory.compilers if c.tool == tool}
        best = max(fits, key=lambda c: (-fits[c].value, c.version or (0, 0)))
        risky = tuple(c for c in fits if fits[c] is Fit.NEWER_THAN_DRIVER and c is not best)
        harmless = Fit.UNKNOWN_VERSION if strict else Fit.SAME_MAJOR
        blocks = fits[best].value > harmless.value and not is_embedded(best, inventory)
        choices.append(ToolChoice(best, fits[best], blocks, risky))
    nvrtc = next((c.compiler for c in choices if c.compiler.tool == "nvrtc"), around.nvrtc)
    if inventory.ptx_callers and nvrtc and nvrtc.version:
        isa = drivers.from_cuda("", nvrtc.version).ptx_isa
        if isa > device.driver.ptx_isa:
            choices.append(ToolChoice(nvrtc, Fit.PTX_TOO_NEW, True, (), inventory.ptx_callers[0]))
    return choices


def is_embedded(compiler: Compiler, inventory: Inventory) -> bool:
    """An NVRTC linked into a library, beside precompiled kernels that it can fall back to."""
    return (
        compiler.tool == "nvrtc"
        and "nvrtc" not in posixpath.basename(compiler.path).lower()
        and any(library.judged_groups for library in inventory.libraries)
    )


def _fit(compiler: Compiler, device: Device) -> Fit:
    version, arch = compiler.version, device.gpu.arch
    first, dropped = tables.first_toolkit(arch), tables.dropping_toolkit(arch)
    if version is None or (first is None and version > tables.toolkits()[-1].cuda):
        return Fit.UNKNOWN_VERSION
    if dropped and version >= dropped:
        return Fit.DROPPED_THE_GPU
    is_loadable = device.driver.cuda >= drivers.cuda_to_run(version)
    if tables.can_build(version, arch):
        return Fit.WORKS if is_loadable else Fit.NEWER_THAN_DRIVER
    # Callers of NVRTC ask it what it knows. Those of ptxas name the GPU.
    if compiler.tool == "nvrtc" and is_loadable and tables.can_build(version, arch // 10 * 10):
        return Fit.SAME_MAJOR
    return Fit.OLDER_THAN_GPU
