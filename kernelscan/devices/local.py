"""This machine's GPUs, through NVML, and resolving the names that users give."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from kernelscan.devices import drivers
from kernelscan.devices.device import Device, JitSettings
from kernelscan.devices.gpus import Gpu, parse_gpu
from kernelscan.devices.tables import current_number
from kernelscan.errors import UsageError

LOCAL = "local"


class NoLocalGpuError(UsageError):
    pass


def resolve_devices(names: Iterable[str], driver: drivers.Driver | None) -> list[Device]:
    devices = []
    for name in names:
        if name.strip().lower() == LOCAL:
            devices += [found._replace(driver=driver or found.driver) for found in detect()]
        else:
            devices.append(Device.of(parse_gpu(name), driver))
    return devices


def detect() -> list[Device]:
    """One device for each model of GPU in this machine."""
    import pynvml

    gpus = []
    try:
        pynvml.nvmlInit()
        try:
            driver = drivers.parse_driver(_text(pynvml.nvmlSystemGetDriverVersion()))
            # The driver's own word is better than our table, and right under cuda-compat.
            with suppress(pynvml.NVMLError, AttributeError):
                major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
                reported = drivers.from_cuda(str(driver), (major, rest // 10))
                driver = reported._replace(number=driver.number)
            for index in range(pynvml.nvmlDeviceGetCount()):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                name = _text(pynvml.nvmlDeviceGetName(handle))
                gpus.append(Gpu(name, current_number(major * 10 + minor)))
        finally:
            pynvml.nvmlShutdown()
    except (pynvml.NVMLError, UsageError) as error:
        raise NoLocalGpuError(f"no NVIDIA GPU found on this machine ({error})") from None
    if not gpus:
        raise NoLocalGpuError("no NVIDIA GPU found on this machine")
    jit = JitSettings.from_environment(os.environ)
    return [Device(gpu, driver, jit, local=True) for gpu in dict.fromkeys(gpus)]


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
