"""The checks of packages that are installed together: of their kernels, and of their loading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.package import PackageCheck, backend_of
from kernelscan.checks.loader.faults import Fault, from_saved, with_faults
from kernelscan.checks.roll_up import RollUp
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Verdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.installation import InstalledSet
from kernelscan.model.vendors import VENDORS, Vendor


class InstallationCheck:
    """Gives verdicts on an installation: each package is checked, and the verdicts are added up."""

    def __init__(
        self,
        installation: InstalledSet,
        *,
        strict: bool = False,
        all_kernels: bool = False,
        checks_loading: bool = True,
    ) -> None:
        """A wheel on its own is not `checks_loading`, since its dependencies are not there."""
        self._checks_loading = checks_loading
        self._installation = installation
        self._strict = strict
        self._roll_ups: dict[Vendor, RollUp] = {}
        self._faults: dict[tuple[Vendor, bool], list[Fault]] = {}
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
                verdicts.append(self._added_up(device, own))
        return verdicts

    def loading_faults(self, vendor: Vendor, is_this_machine: bool = False) -> list[Fault]:
        """What keeps packages from loading, on any GPU of this vendor."""
        if not self._checks_loading:
            return []
        if self._installation.saved_faults is not None:
            return from_saved(self._installation, is_this_machine)
        # Imported late, because a scan of a wheel has no use for it.
        from kernelscan.checks.loader.check import loading_faults

        key = vendor, is_this_machine
        if key not in self._faults:
            self._faults[key] = loading_faults(self._installation, vendor, is_this_machine)
        return self._faults[key]

    def _verdict_of_code(self, device: AnyDevice) -> InstallationVerdict:
        return self._added_up(device, [check.verdict(device) for check in self.package_checks])

    def _added_up(self, device: AnyDevice, of_kernels: Sequence[Verdict]) -> InstallationVerdict:
        vendor = device.gpu.vendor
        faults = self.loading_faults(vendor, device.local)
        verdicts = [
            with_faults(verdict, [fault for fault in faults if fault.package == index])
            for index, verdict in enumerate(of_kernels)
        ]
        return self._roll_up(vendor).verdict(device, verdicts, faults)

    def _context(self, index: int, vendor: Vendor) -> PackageContext:
        context = self.dependencies(vendor).context_of(index)
        return context._replace(is_alone=len(self._installation.packages) == 1)

    def _roll_up(self, vendor: Vendor) -> RollUp:
        if vendor not in self._roll_ups:
            self._roll_ups[vendor] = RollUp(self._installation, vendor, self._strict)
        return self._roll_ups[vendor]
