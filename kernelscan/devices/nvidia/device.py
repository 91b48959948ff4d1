"""A GPU with its driver and the settings that change what the driver does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from kernelscan import limits
from kernelscan.devices.nvidia.drivers import Driver, assumed_for
from kernelscan.devices.nvidia.gpus import Gpu

DEFAULT_CACHE_BYTES = limits.GIB
LARGEST_CACHE_BYTES = 4 * limits.GIB
JETSON_CACHE_BYTES = 256 * limits.MIB


class JitSettings(NamedTuple):
    # Each names the environment variable that asked for it.
    forced_by: str | None = None
    disabled_by: str | None = None
    # None for the driver's default.
    cache_bytes: int | None = None
    # Every module of a library is loaded as the program starts.
    eager: bool = False

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> JitSettings:
        def switched_on(*names: str) -> str | None:
            # The first that is set overrides the rest.
            name = next((name for name in names if environment.get(name)), None)
            return name if name and environment[name].strip() == "1" else None

        size = environment.get("CUDA_CACHE_MAXSIZE", "").strip()
        cache_bytes = min(int(size), LARGEST_CACHE_BYTES) if size.isdecimal() else None
        return cls(
            switched_on("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"),
            switched_on("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"),
            0 if switched_on("CUDA_CACHE_DISABLE") else cache_bytes,
            environment.get("CUDA_MODULE_LOADING", "").strip().upper() == "EAGER",
        )


class Device(NamedTuple):
    gpu: Gpu
    driver: Driver
    jit: JitSettings = JitSettings()
    local: bool = False
    # The machines of a fleet that have it.
    nodes: tuple[str, ...] = ()

    @property
    def driver_name(self) -> str | None:
        return self.driver.name

    @classmethod
    def of(cls, gpu: Gpu, driver: Driver | None = None) -> Device:
        return cls(gpu, driver or assumed_for(gpu.arch))

    def with_compat(self, newer: Driver) -> Device:
        """With cuda-compat, which sets the CUDA version. The host still decides on the GPU."""
        return self._replace(driver=self.driver._replace(cuda=newer.cuda, ptx_isa=newer.ptx_isa))
