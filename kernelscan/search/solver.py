"""The solver of --suggest, which moves one culprit after another until an installation passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.verdict import InstallationVerdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.errors import ForbiddenError, NoReleaseError, ReadError, UnresolvableError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.model.vendors import NVIDIA
from kernelscan.policy.check import check
from kernelscan.policy.result import Diagnostic
from kernelscan.policy.settings import Settings
from kernelscan.policy.subject import Include, Subject
from kernelscan.search import cuda_indexes
from kernelscan.search.cuda_indexes import CudaIndex
from kernelscan.search.moves import Move, move, version_of
from kernelscan.search.screening import RejectedError, Screening
from kernelscan.sources.reader import Reader

if TYPE_CHECKING:
    from kernelscan.sources.index.client import Client
    from kernelscan.sources.index.index import Release

_RELEASES_EACH_WAY = 12


class _NoGpuCodeError(RejectedError):
    """The rejection of a release that has no code for the GPUs' vendor."""


class State(NamedTuple):
    """An installation that has been checked."""

    installation: InstalledSet
    verdicts: tuple[InstallationVerdict, ...]
    # The positions of the packages to change for it to pass, the most urgent first.
    to_change: list[int]

    @property
    def names_to_change(self) -> list[str]:
        return [canonical_name(self.installation.packages[i].name) for i in self.to_change]

    @property
    def oldest_driver(self) -> str | None:
        drivers = [verdict.minimum_driver for verdict in self.verdicts if verdict.minimum_driver]
        return max(drivers, default=None)


class Solver:
    """A search for other releases, with what it has found and tried so far."""

    def __init__(
        self,
        reader: Reader,
        installation: InstalledSet,
        settings: Settings,
        devices: Sequence[AnyDevice],
    ) -> None:
        self._reader = reader
        self._settings = settings
        self._devices = devices
        self._vendors = list(dict.fromkeys(device.gpu.vendor for device in devices))
        self.state = self._checked(installation)
        # The requirements, by canonical name, and the extra indexes that lead to `state`.
        self.pins: dict[str, str] = {}
        self.extra_indexes: list[str] = []
        # Why it got no further: the versions with their reasons, and what could not be read.
        self.rejected: list[str] = []
        self.read_error: ReadError | None = None
        self.unreachable_index: CudaIndex | None = None

    def solve(self) -> bool:
        """Move packages until the installation passes. False if one of them cannot be fixed."""
        # This ends, because each move leaves fewer culprits or adds its own name to the pins.
        while self.state.to_change:
            name = self.state.names_to_change[0]
            if name in self.pins or not self._try_indexes(self.state.to_change[0], name):
                return False
        return True

    def _try_indexes(self, culprit: int, name: str) -> bool:
        """Look for a release on the usual indexes, and then on the project's own for each CUDA."""
        packages = self.state.installation.packages
        screening = Screening(self._settings, self._devices)
        screening.learn_from(self.state.verdicts, packages, name)
        toolkit = max(packages[culprit].toolkits, default=None)
        own_indexes = cuda_indexes.indexes_for(name, self._devices, toolkit)
        for index in (None, *own_indexes):
            urls = [*self.extra_indexes, index.url] if index else self.extra_indexes
            client = self._reader.client.with_extra_indexes(urls)
            try:
                releases = client.releases(name, only_from=index.url if index else None)
            except (NoReleaseError, ForbiddenError):
                continue
            except ReadError as error:
                self.read_error = error
                if index:
                    # A project's indexes share a host, so the others would not answer either.
                    self.unreachable_index = index
                    return False
                continue
            if self._try_releases(client, screening, culprit, releases, bool(own_indexes)):
                self.extra_indexes = list(dict.fromkeys(urls))
                return True
        return False

    def _try_releases(
        self,
        client: Client,
        screening: Screening,
        culprit: int,
        releases: Sequence[Release],
        has_own_indexes: bool,
    ) -> bool:
        """Accept the nearest of one index's releases that fixes the culprit, if there is one."""
        installation = self.state.installation
        package = installation.packages[culprit]
        for release in _nearest_first(releases, version_of(package)):
            self._reader.options.progress.step(f"trying {package.name} {release.version}")
            try:
                screening.check_first_modules(client, release)
                moved = move(client, screening, installation, culprit, release.version)
                self._accept(moved, canonical_name(package.name), screening)
                return True
            except RejectedError as reason:
                self.rejected.append(f"{release.version} ({reason})")
                # An index that has one build for another vendor has only such.
                may_be_elsewhere = has_own_indexes or NVIDIA not in self._vendors
                if isinstance(reason, _NoGpuCodeError) and may_be_elsewhere:
                    return False
            except UnresolvableError:
                self.rejected.append(f"{release.version} (its requirements conflict)")
            except ReadError as error:
                self.read_error = error
        return False

    def _accept(self, moved: Move, name: str, screening: Screening) -> None:
        """Make a move the new state. Raises RejectedError if it is no improvement."""
        after = self._checked(moved.installation)
        screening.learn_from(after.verdicts, after.installation.packages, name)
        at_fault = set(after.names_to_change)
        self._require_gpu_code(moved, at_fault)
        not_fixed = at_fault & {name, *moved.pins}
        newly_broken = at_fault - set(self.state.names_to_change)
        if not_fixed or newly_broken:
            raise RejectedError(f"{min(not_fixed | newly_broken)} would not pass")
        self.state = after
        self.pins |= moved.pins

    def _require_gpu_code(self, moved: Move, at_fault: set[str]) -> None:
        """Reject a move that passes only because the GPU code is gone."""
        platforms = " or ".join(vendor.platform for vendor in self._vendors)
        before, after = self.state.installation.packages, moved.installation.packages
        had_code = {canonical_name(package.name) for package in before if self._has_code(package)}
        must_have_code = (had_code | at_fault) & moved.pins.keys()
        for package in after:
            if canonical_name(package.name) in must_have_code and not self._has_code(package):
                raise _NoGpuCodeError(f"{package.title} has no {platforms} code")
        made_for = {vendor for package in after for vendor in package.vendors}
        if had_code and made_for.isdisjoint(self._vendors):
            raise _NoGpuCodeError(f"it has no {platforms} code")

    def _checked(self, installation: InstalledSet) -> State:
        result = check([Subject(installation, self._settings, detected=self._devices)], Include())
        assert result.installation
        verdicts = result.installation.verdicts
        # A CPU build of a project that has GPU builds comes first, since the rest builds on it.
        projects = {index.projects[0] for index in cuda_indexes.every_index()}
        to_change = [
            position
            for position, package in enumerate(installation.packages)
            if canonical_name(package.name) in projects and not self._has_code(package)
        ]
        failures = [diagnostic for diagnostic in result.diagnostics if diagnostic.fails]
        for verdict in verdicts:
            for index in _failing_packages(verdict, failures):
                to_change.append(_package_to_change(installation, verdict, index))
        return State(installation, verdicts, list(dict.fromkeys(to_change)))

    def _has_code(self, package: Inventory) -> bool:
        return any(package.seen_by(vendor).has_code for vendor in self._vendors)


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
    failing = {finding.library for finding in contribution.verdict.findings if finding.outcome}
    ptx_callers = installation.packages[index].seen_by(vendor).ptx_callers
    if not failing or not failing.issubset(ptx_callers):
        return contribution.owner
    graph = DependencyGraph(installation, vendor)
    nvrtc = graph.context_of(index).nvrtc
    shipped_by = (i for i, package in enumerate(graph.packages) if nvrtc in package.compilers)
    return graph.owner(next(shipped_by, index))


def _nearest_first(newest_first: Sequence[Release], current: Version | None) -> list[Release]:
    """The releases to try: upgrades from the smallest up, and then downgrades."""
    installed = Version(current.public) if current else Version("0")
    others = [release for release in newest_first if release.version != current]
    upgrades = [release for release in reversed(others) if release.version >= installed]
    downgrades = [release for release in others if release.version < installed]
    return upgrades[:_RELEASES_EACH_WAY] + downgrades[:_RELEASES_EACH_WAY]
