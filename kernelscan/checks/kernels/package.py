"""Judge one package on any number of devices, each by the rules of its vendor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from kernelscan.checks.kernels.backend import Backend, PackageJudge
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.verdict import Finding, Verdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import NVIDIA, Vendor

_SAMPLED_KERNELS = 6


@cache
def backend_of(vendor: Vendor) -> Backend[Any]:
    # Imported late, because most runs need only one.
    if vendor is NVIDIA:
        from kernelscan.checks.kernels.cuda.backend import Cuda

        return Cuda()
    from kernelscan.checks.kernels.rocm.backend import Rocm

    return Rocm()


class PackageCheck:
    def __init__(
        self,
        inventory: Inventory,
        around: Callable[[Vendor], PackageContext] = lambda _: PackageContext(),
        *,
        strict: bool = False,
        all_kernels: bool = False,
    ) -> None:
        self.inventory = inventory
        self._around = around
        self._strict = strict
        self._most_kernels = None if all_kernels else _SAMPLED_KERNELS
        self._judges: dict[Vendor, PackageJudge[AnyDevice]] = {}
        self._matrices: dict[tuple[Vendor, Driver | None], list[Verdict]] = {}

    def verdict(self, device: AnyDevice) -> Verdict:
        return self._of(device.gpu.vendor).verdict(device, self._most_kernels)

    def matrix(self, vendor: Vendor, driver: Driver | None = None) -> list[Verdict]:
        """One verdict for each kind of GPU that has a product, without kernel names."""
        if (vendor, driver) not in self._matrices:
            devices = backend_of(vendor).every_device(driver)
            self._matrices[vendor, driver] = [self._of(vendor).verdict(d, 0) for d in devices]
        return self._matrices[vendor, driver]

    def not_judged(self, vendor: Vendor) -> tuple[Finding, ...]:
        return self._of(vendor).not_judged

    def _of(self, vendor: Vendor) -> PackageJudge[AnyDevice]:
        if vendor not in self._judges:
            around = self._around(vendor)
            self._judges[vendor] = backend_of(vendor).judge(self.inventory, around, self._strict)
        return self._judges[vendor]


def installable(verdicts: Iterable[Verdict], *packages: Inventory) -> list[Verdict]:
    return [v for v in verdicts if backend_of(v.gpu.vendor).installs_on(v.gpu, packages)]
