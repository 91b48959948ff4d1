"""This machine's NVIDIA GPUs, through NVML."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kernelscan.devices.nvidia import cache, drivers
from kernelscan.devices.nvidia.device import Device, JitSettings
from kernelscan.devices.nvidia.gpus import Gpu, of_arch
from kernelscan.devices.nvidia.tables import current_number
from kernelscan.errors import UsageError

_log = logging.getLogger(__name__)


class NoLocalGpuError(UsageError):
    """This machine has no GPU that a program would see."""


class _Card(NamedTuple):
    """One GPU of this machine."""

    gpu: Gpu
    uuid: str


def detect() -> list[Device]:
    """One device for each model of GPU that a program on this machine would see."""
    if not _may_have_nvml():
        raise NoLocalGpuError("no NVIDIA GPU found on this machine (NVML Shared Library Not Found)")
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            driver = _driver(pynvml)
            cards = [_card(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except (pynvml.NVMLError, UsageError, UnicodeDecodeError) as error:
        raise NoLocalGpuError(f"no NVIDIA GPU found on this machine ({error})") from None
    usable = [card for card in cards if card]
    if not usable:
        raise NoLocalGpuError("no NVIDIA GPU found on this machine")
    visible = _visible(usable)
    if not visible:
        raise NoLocalGpuError("CUDA_VISIBLE_DEVICES hides every GPU of this machine")
    jit = JitSettings.from_environment(os.environ)
    folder = cache.local_folder(os.environ)
    models = dict.fromkeys(card.gpu for card in visible)
    return [Device(gpu, driver, jit, local=True, cache=folder) for gpu in models]


def _may_have_nvml() -> bool:
    """Whether the driver's library can be there. Its bindings take 13 ms to import."""
    if sys.platform != "linux" or "pynvml" in sys.modules:
        return True
    import ctypes

    with suppress(OSError):
        return bool(ctypes.CDLL("libnvidia-ml.so.1"))
    return False


def _driver(nvml: Any) -> drivers.Driver:
    driver = drivers.parse_driver(_text(nvml.nvmlSystemGetDriverVersion()))
    # The driver's own word is better than our table, and right under cuda-compat.
    with suppress(nvml.NVMLError, AttributeError):
        major, rest = divmod(nvml.nvmlSystemGetCudaDriverVersion(), 1000)
        return drivers.from_cuda(str(driver), (major, rest // 10))._replace(number=driver.number)
    return driver


def _card(nvml: Any, index: int) -> _Card | None:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
    except nvml.NVMLError as error:
        _log.warning("GPU %d of this machine is left out: %s", index, error)
        return None
    gpu, uuid = of_arch(current_number(major * 10 + minor)), ""
    # Driver 555 under WSL2 answers with bytes that are no text.
    with suppress(nvml.NVMLError, UnicodeDecodeError):
        name = _text(nvml.nvmlDeviceGetName(handle))
        if name.strip() and name.isprintable():
            gpu = gpu._replace(name=name)
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        with suppress(nvml.NVMLError, UnicodeDecodeError):
            uuid = _text(nvml.nvmlDeviceGetUUID(handle))
    return _Card(gpu, uuid)


def _visible(cards: Sequence[_Card]) -> Sequence[_Card]:
    """The cards that CUDA_VISIBLE_DEVICES leaves.

    It lists numbers or the starts of UUIDs, and CUDA reads it up to the first that is wrong.
    """
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return cards
    chosen: list[_Card] = []
    for word in map(str.strip, listed.split(",")):
        if word.isdecimal():
            found = cards[int(word) : int(word) + 1]
        elif word.startswith(("GPU-", "MIG-GPU-")):
            start = word.removeprefix("MIG-").partition("/")[0]
            found = [card for card in cards if card.uuid.startswith(start)]
        elif word.startswith("MIG-"):
            return cards  # Such a name does not tell which GPU it is a part of.
        else:
            found = []
        if len(found) != 1:
            break
        chosen += found
    is_by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if listed[:1].isdecimal() and not is_by_bus and len({card.gpu.arch for card in cards}) > 1:
        _log.warning(
            "CUDA_VISIBLE_DEVICES is read in the order of nvidia-smi; CUDA itself numbers the "
            "fastest GPU first, unless CUDA_DEVICE_ORDER=PCI_BUS_ID"
        )
    return chosen


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
