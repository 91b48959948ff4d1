"""Which of NVIDIA's targets run on which compute capability."""

from __future__ import annotations

from collections.abc import Iterable

from kernelscan.devices.nvidia import drivers
from kernelscan.devices.nvidia.tables import current_number, is_jetson
from kernelscan.model.inventory import Version
from kernelscan.model.targets import SASS, Target

ORIN_TAKES_DESKTOP_SASS_FROM = (13, 2)
_ORIN = 87
_BLACKWELL = 100


def sass_runs(target: Target, arch: int, cuda: Version) -> bool:
    """Whether a driver for this CUDA version loads SASS for `target` on the capability `arch`."""
    built = current_number(target.arch)
    if built == arch:
        return True
    if target.suffix == "a" or built // 10 != arch // 10 or built > arch:
        return False
    if arch == _ORIN:
        return cuda >= ORIN_TAKES_DESKTOP_SASS_FROM
    # From Blackwell on, families follow the major version, Jetson included.
    return arch >= _BLACKWELL or not (is_jetson(built) or is_jetson(arch))


def ptx_compiles(target: Target, arch: int) -> bool:
    """Whether PTX for `target` can be compiled for the capability `arch`."""
    built = current_number(target.arch)
    if target.suffix == "a":
        return built == arch
    if target.suffix == "f":
        return built <= arch and built // 10 == arch // 10
    return built <= arch


def runs_on(targets: Iterable[Target], arch: int) -> bool:
    """Whether a device link, or a current driver, can use one of the targets for `arch`."""
    arch = current_number(arch)
    for target in targets:
        if target.kind == SASS:
            if sass_runs(target, arch, drivers.CURRENT.cuda):
                return True
        elif ptx_compiles(target, arch):
            return True
    return False
