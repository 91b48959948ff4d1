"""The kernel check of packages that are installed together."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.package import PackageCheck, backend_of
from kernelscan.checks.kernels.roll_up import RollUp
from kernelscan.checks.verdict import InstallationVerdict, Outcome
from kernelscan.devices.naming import AnyDevice
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.installation import InstalledSet
from kernelscan.model.vendors import VENDORS, Vendor


class InstallationCheck:
    """Gives verdicts on an installation: each package is checked, and the verdicts are added up."""

    def __init__(
        self, installation: InstalledSet, *, strict: bool = False, all_kernels: bool = False
    ) -> None:
        self._installation = installation
        self._strict = strict
        self._roll_ups: dict[Vendor, RollUp] = {}
        self.package_checks = [
            PackageCheck(
                package, partial(self._context, index), strict=strict, all_kernels=all_kernels
            )
            for index, package in enumerate(installation.packages)
        ]

    @cached_property
    def vendors(self) -> tuple[Vendor, ...]:
        """The vendors that it is made for. PyTorch decides that, and not what extends it."""
        packages = self._installation.packages
        present = [v for v in VENDORS if any(v in package.vendors for package in packages)]
        if len(present) < 2:
            return tuple(present)
        uncovered = {vendor: self._roll_up(vendor).uncovered for vendor in present}
        usable = [
            vendor
            for vendor in present
            if any(package.seen_by(vendor).has_code for package in packages)
            and not uncovered[vendor].blocking
        ]
        if usable:
            return tuple(sorted(usable, key=lambda vendor: len(uncovered[vendor].packages)))
        for vendor in present:
            if uncovered[vendor].blocking:
                return packages[uncovered[vendor].blocking[0]].vendors
        return tuple(present)

    def dependencies(self, vendor: Vendor) -> DependencyGraph:
        return self._roll_up(vendor).graph

    def verdict(self, device: AnyDevice) -> InstallationVerdict:
        image = self._installation.container
        if image is None:
            return self._verdict_of_code(device)
        device, findings = backend_of(device.gpu.vendor).inside(image, device)
        verdict = self._verdict_of_code(device)
        # A driver library that does not suit the host stops every package alike.
        if fault := next((finding for finding in findings if finding.outcome), None):
            verdict = replace(
                verdict, outcome=Outcome.FAILS, summary=fault.brief, at_fault=(), culprits=()
            )
        verdict = replace(
            verdict,
            findings=(*findings, *verdict.findings),
            shared_findings=(*findings, *verdict.shared_findings),
        )
        return verdict if verdict else replace(verdict, cache_remedy=None)

    def matrix(self, vendor: Vendor, driver: Driver | None = None) -> list[InstallationVerdict]:
        """A verdict for each kind of GPU on which the packages can be installed."""
        backend = backend_of(vendor)
        verdicts = []
        for row, device in enumerate(backend.every_device(driver)):
            if not backend.installs_on(device.gpu, self._installation.packages):
                continue
            if self._installation.container:
                verdicts.append(self.verdict(device))
            else:
                # A report shows the packages' own matrices too, so they are computed only once.
                own = [check.matrix(vendor, driver)[row] for check in self.package_checks]
                verdicts.append(self._roll_up(vendor).verdict(device, own))
        return verdicts

    def _verdict_of_code(self, device: AnyDevice) -> InstallationVerdict:
        own = [check.verdict(device) for check in self.package_checks]
        return self._roll_up(device.gpu.vendor).verdict(device, own)

    def _context(self, index: int, vendor: Vendor) -> PackageContext:
        context = self.dependencies(vendor).context_of(index)
        return context._replace(is_alone=len(self._installation.packages) == 1)

    def _roll_up(self, vendor: Vendor) -> RollUp:
        if vendor not in self._roll_ups:
            self._roll_ups[vendor] = RollUp(self._installation, vendor, self._strict)
        return self._roll_ups[vendor]
