"""From the names that users give to the devices of either vendor."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache

from kernelscan.devices.amd import gpus as amd_gpus
from kernelscan.devices.amd import local as amd_local
from kernelscan.devices.amd.device import AmdDevice, parse_release
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.devices.data import rows
from kernelscan.devices.nvidia import drivers, gpus, local
from kernelscan.devices.nvidia.device import Device
from kernelscan.devices.nvidia.gpus import Gpu
from kernelscan.errors import UsageError
from kernelscan.model.vendors import VENDORS, Vendor

AnyGpu = Gpu | AmdGpu
AnyDevice = Device | AmdDevice

LOCAL = "local"


def parse_gpu(text: str) -> AnyGpu:
    """A name that both vendors use, such as 780M, is NVIDIA's unless it says otherwise."""
    # Every instance type has one of these characters, and the table is slow to try.
    model = (gpu_of_instance(text) if re.search(r"[._-]", text) else None) or text
    if amd_gpus.sounds_like_amd(model):
        return amd_gpus.parse_gpu(model)
    try:
        return gpus.parse_gpu(model)
    except UsageError:
        if gpus.search(model) or not amd_gpus.lookup(model):
            raise
    return amd_gpus.parse_gpu(model)


def gpu_of_instance(instance_type: str) -> str | None:
    """The name of the GPU in a cloud instance type, such as p5.48xlarge."""
    # SageMaker puts ml. before EC2's names.
    typed = instance_type.strip().removeprefix("ml.")
    for row in _instances():
        if re.fullmatch(row["pattern"], typed, re.IGNORECASE):
            return row["gpu"]
    return None


@cache
def _instances() -> list[dict[str, str]]:
    return rows("instances")


def device_of(gpu: AnyGpu, version: str = "", driver: drivers.Driver | None = None) -> AnyDevice:
    """`version` is what followed the @. `driver` serves an NVIDIA GPU without one."""
    if isinstance(gpu, AmdGpu):
        return AmdDevice(gpu, parse_release(version) if version else None)
    return Device.of(gpu, drivers.parse_driver(version) if version else driver)


def resolve_devices(names: Iterable[str], driver: drivers.Driver | None) -> list[AnyDevice]:
    devices = []
    for text in names:
        name, has_own, version = text.partition("@")
        if has_own and not version.strip():
            raise UsageError(f"unknown driver ''; {text!r} needs a version after its @")
        if name.strip().lower() == LOCAL:
            devices += _local_with(version, driver)
        else:
            devices.append(device_of(parse_gpu(name), version, driver))
    return devices


def detect() -> list[AnyDevice]:
    """Raises NoLocalGpuError if there is none."""
    found: list[AnyDevice] = [*amd_local.detect()]
    try:
        return [*local.detect(), *found]
    except local.NoLocalGpuError as error:
        if not found:
            raise local.NoLocalGpuError(f"{error}, and no AMD GPU") from None
    return found


def with_driver(device: AnyDevice, driver: drivers.Driver | None) -> AnyDevice:
    return device._replace(driver=driver) if driver and isinstance(device, Device) else device


def of_nvidia(devices: Iterable[AnyDevice]) -> list[Device]:
    return [device for device in devices if isinstance(device, Device)]


def suited(devices: Sequence[AnyDevice], vendors: Sequence[Vendor]) -> list[AnyDevice]:
    """Of this machine's GPUs, only those of one vendor: the first that there is code for.

    Many machines with an NVIDIA card also have AMD graphics, which nobody computes on.
    """
    present = [v for v in VENDORS if any(d.local and d.gpu.vendor is v for d in devices)]
    chosen = [vendor for vendor in vendors if vendor in present] or present
    return [device for device in devices if not device.local or device.gpu.vendor is chosen[0]]


def _local_with(version: str, driver: drivers.Driver | None) -> list[AnyDevice]:
    found = detect()
    if not version:
        return [with_driver(device, driver) for device in found]
    if "rocm" not in version.lower() and (nvidia := of_nvidia(found)):
        return [with_driver(device, drivers.parse_driver(version)) for device in nvidia]
    release = parse_release(version)
    if not (amd := [d._replace(release=release) for d in found if isinstance(d, AmdDevice)]):
        raise local.NoLocalGpuError("no AMD GPU found on this machine")
    return [*amd]
