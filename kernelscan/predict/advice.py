"""Error texts and fixes that several rules share."""

from __future__ import annotations

from kernelscan.devices import tables
from kernelscan.inventory.model import dotted
from kernelscan.inventory.targets import PTX, Target, capability

NO_KERNEL_IMAGE = "no kernel image is available for execution on the device"
UNSUPPORTED_TOOLCHAIN = "the provided PTX was compiled with an unsupported toolchain."
DRIVER_INSUFFICIENT = "CUDA driver version is insufficient for CUDA runtime version"
INVALID_IMAGE = "device kernel image is invalid"
JIT_DISABLED = "PTX JIT compilation was disabled"
NO_DEVICE = "no CUDA-capable device is detected"


def toolkit_for(arch: int) -> str:
    """The toolkits that can build for a GPU, in words."""
    if dropped := tables.dropping_toolkit(arch):
        return f"a CUDA older than {dotted(dropped)}"
    first = tables.first_toolkit(arch)
    if first is None:
        return f"a CUDA newer than {dotted(tables.toolkits()[-1].cuda)}"
    return f"CUDA {dotted(first)} or newer"


def other_build(arch: int) -> str:
    return (
        f"use a build that includes {capability(arch)}, made with {toolkit_for(arch)}. "
        "'kernelscan find' looks for a release that works."
    )


def add_target(target: Target) -> str:
    torch = capability(target.arch) + target.suffix + ("+PTX" if target.kind == PTX else "")
    cmake = f"{target.number}-{'virtual' if target.kind == PTX else 'real'}"
    return (
        f'add "{torch}" to TORCH_CUDA_ARCH_LIST or "{cmake}" to CMAKE_CUDA_ARCHITECTURES; '
        f"this needs {toolkit_for(target.arch)}."
    )
