"""Judge packages that are installed together as one."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels import uncovered
from kernelscan.checks.kernels.combination import Combination
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.package import PackageCheck, backend_of
from kernelscan.checks.kernels.uncovered import Stranded
from kernelscan.checks.verdict import Finding, InstallationVerdict, Outcome
from kernelscan.devices.naming import AnyDevice
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.installation import InstalledSet
from kernelscan.model.vendors import VENDORS, Vendor


class InstallationCheck:
    def __init__(
        self, installation: InstalledSet, *, strict: bool = False, all_kernels: bool = False
    ) -> None:
        self._installation = installation
        self._strict = strict
        self._views: dict[Vendor, tuple[DependencyGraph, Stranded]] = {}
        self.package_checks = [
            PackageCheck(
                package, partial(self._around, index), strict=strict, all_kernels=all_kernels
            )
            for index, package in enumerate(installation.packages)
        ]

    @cached_property
    def vendors(self) -> tuple[Vendor, ...]:
        """Those that it is made for. PyTorch decides that, and not what extends it."""
        packages = self._installation.packages
        present = [v for v in VENDORS if any(v in package.vendors for package in packages)]
        if len(present) < 2:
            return tuple(present)
        coded = [v for v in present if any(p.seen_by(v).has_code for p in packages)]
        usable = [vendor for vendor in coded if not self._view(vendor)[1].blocking]
        blocking = (packages[i] for vendor in present for i in self._view(vendor)[1].blocking)
        # The first is that of which the most packages are lost on another's GPUs.
        usable.sort(key=lambda vendor: len(self._view(vendor)[1].packages))
        return tuple(usable) or next((package.vendors for package in blocking), tuple(present))

    def dependencies(self, vendor: Vendor) -> DependencyGraph:
        return self._view(vendor)[0]

    def matrix(self, vendor: Vendor, driver: Driver | None = None) -> list[InstallationVerdict]:
        """A verdict for each kind of GPU on which the packages can be installed."""
        backend, packages = backend_of(vendor), self._installation.packages
        devices = backend.every_device(driver)
        if self._installation.container:
            return [self.verdict(d) for d in devices if backend.installs_on(d.gpu, packages)]
        rows = zip(
            devices, *(judge.matrix(vendor, driver) for judge in self.package_checks), strict=True
        )
        return [
            self._combination(vendor).of(device, verdicts)
            for device, *verdicts in rows
            if backend.installs_on(device.gpu, packages)
        ]

    def verdict(self, device: AnyDevice) -> InstallationVerdict:
        vendor, image = device.gpu.vendor, self._installation.container
        findings: tuple[Finding, ...] = ()
        if image:
            device, findings = backend_of(vendor).inside(image, device)
        verdict = self._combination(vendor).of(
            device, [j.verdict(device) for j in self.package_checks]
        )
        if fault := next((finding for finding in findings if finding.outcome), None):
            verdict = replace(
                verdict, outcome=Outcome.FAILS, summary=fault.brief, at_fault=(), culprits=()
            )
        return replace(
            verdict,
            findings=(*findings, *verdict.findings),
            shared_findings=(*findings, *verdict.shared_findings),
        )

    def _around(self, index: int, vendor: Vendor) -> PackageContext:
        return self.dependencies(vendor).context_of(index)

    def _combination(self, vendor: Vendor) -> Combination:
        return Combination(self._installation.name, *self._view(vendor), self._strict)

    def _view(self, vendor: Vendor) -> tuple[DependencyGraph, Stranded]:
        if vendor not in self._views:
            ownership = DependencyGraph(self._installation, vendor)
            self._views[vendor] = (
                ownership,
                uncovered.find(self._installation.packages, vendor, ownership),
            )
        return self._views[vendor]
