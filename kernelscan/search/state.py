"""An installation that a search has checked, and the packages that must change for it to pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.loader.host import host_of
from kernelscan.checks.verdict import Finding, InstallationVerdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.model.needs import products
from kernelscan.policy.check import check
from kernelscan.policy.result import Diagnostic, GpuResult
from kernelscan.policy.settings import Settings
from kernelscan.policy.subject import Include, Subject
from kernelscan.search import cuda_indexes


class State(NamedTuple):
    """An installation with the result of its check. Packages are given by canonical names."""

    installation: InstalledSet
    gpus: tuple[GpuResult, ...]
    # The packages to change for it to pass, the most urgent first.
    to_change: list[str]
    # For those that must change because something will not load: the finding that says so.
    loading_faults: Mapping[str, Finding]
    # The host's library path, if the host is known.
    library_path: tuple[str, ...] | None
    # What it needs of a host that is not known, in words.
    unchecked_needs: list[str]

    @property
    def verdicts(self) -> list[InstallationVerdict]:
        return [gpu.verdict for gpu in self.gpus]

    @property
    def oldest_driver(self) -> str | None:
        drivers = [verdict.minimum_driver for verdict in self.verdicts if verdict.minimum_driver]
        return max(drivers, default=None)

    @property
    def stalling(self) -> list[Inventory]:
        """The packages that stall on some GPU, and count."""
        positions = set()
        for verdict in self.verdicts:
            for position, each in enumerate(verdict.contributions):
                if each.effect and each.verdict.stall_seconds[1]:
                    positions.add(position)
        return [self.installation.packages[position] for position in sorted(positions)]

    @property
    def names(self) -> list[str]:
        return [canonical_name(package.name) for package in self.installation.packages]

    def package(self, name: str) -> Inventory:
        return self.installation.packages[self.names.index(name)]


def checked(installation: InstalledSet, settings: Settings, devices: Sequence[AnyDevice]) -> State:
    result = check([Subject(installation, settings, detected=devices)], Include())
    assert result.installation
    names = [canonical_name(package.name) for package in installation.packages]
    # A CPU build of a project that has GPU builds comes first, since the rest builds on it.
    projects = {index.projects[0] for index in cuda_indexes.every_index()}
    to_change = [
        name
        for name, package in zip(names, installation.packages, strict=True)
        if name in projects and not has_code(package, devices)
    ]
    loading_faults: dict[str, Finding] = {}
    failures = [diagnostic for diagnostic in result.diagnostics if diagnostic.fails]
    for verdict in result.installation.verdicts:
        for index in _failing_packages(verdict, failures):
            name = names[_package_to_change(installation, verdict, index)]
            own = (failure.finding for failure in failures if failure.package == index)
            fault = next((finding for finding in own if finding.stops_loading), None)
            if fault and name not in to_change:
                loading_faults[name] = fault
            to_change.append(name)
    host = host_of(installation, any(device.local for device in devices))
    return State(
        installation,
        result.installation.gpus,
        list(dict.fromkeys(to_change)),
        loading_faults,
        library_path=host.library_path if host.is_known else None,
        unchecked_needs=[] if host.is_known else products(result.installation.needs),
    )


def has_code(package: Inventory, devices: Sequence[AnyDevice]) -> bool:
    """Whether a package has code for the vendor of any of these GPUs."""
    return any(package.seen_by(device.gpu.vendor).has_code for device in devices)


def _failing_packages(overall: InstallationVerdict, failures: Sequence[Diagnostic]) -> list[int]:
    """The positions of the packages that fail the gate on one GPU, the culprits first."""
    failing: set[int] = set()
    for failure in failures:
        if failure.package is None:
            if failure.verdict is overall:
                failing.update(overall.culprits)
        elif failure.verdict is overall.contributions[failure.package].verdict:
            failing.add(failure.package)
    culprits = [index for index in overall.culprits if index in failing]
    return culprits + sorted(failing.difference(culprits))


def _package_to_change(installation: InstalledSet, overall: InstallationVerdict, index: int) -> int:
    """The owner of a failing package or, if only the NVRTC that it calls fails, that one's."""
    contribution, vendor = overall.contributions[index], overall.gpu.vendor
    causes = [finding for finding in contribution.verdict.findings if finding.outcome]
    if not causes or any(finding.stops_loading for finding in causes):
        return contribution.owner
    ptx_callers = installation.packages[index].seen_by(vendor).ptx_callers
    if any(finding.library not in ptx_callers for finding in causes):
        return contribution.owner
    graph = DependencyGraph(installation, vendor)
    nvrtc = graph.context_of(index).nvrtc
    shipped_by = (i for i, package in enumerate(graph.packages) if nvrtc in package.compilers)
    return graph.owner(next(shipped_by, index))
