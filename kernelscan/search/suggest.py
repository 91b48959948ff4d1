"""The smallest change that makes an installation work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.version import Version

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels.cuda.package_findings import unsupported_gpu
from kernelscan.checks.kernels.installation import InstallationCheck
from kernelscan.checks.verdict import InstallationVerdict, Outcome
from kernelscan.devices.naming import AnyDevice, of_nvidia, with_driver
from kernelscan.devices.nvidia import drivers
from kernelscan.errors import ForbiddenError, NoReleaseError, ReadError, UnresolvableError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.model.vendors import NVIDIA
from kernelscan.policy.installation import check_installation
from kernelscan.policy.report import Run, Suggestion
from kernelscan.policy.settings import Settings
from kernelscan.search import cuda_indexes
from kernelscan.search.commands import install_command
from kernelscan.search.cuda_indexes import CudaIndex
from kernelscan.search.moves import Move, move, version_of
from kernelscan.search.trials import RejectedError, Trials
from kernelscan.sources.reader import Reader
from kernelscan.wording import listed

if TYPE_CHECKING:
    from kernelscan.sources.index.client import Client
    from kernelscan.sources.index.index import Release

_RELEASES_EACH_WAY = 12


class _CpuOnlyError(RejectedError):
    pass


def suggest(
    reader: Reader, installation: InstalledSet, settings: Settings, devices: Sequence[AnyDevice]
) -> Suggestion:
    if installation.container:
        return Suggestion(
            "An image is changed by rebuilding it; try --suggest on its requirements."
        )
    if installation.errors:
        return Suggestion("Nothing is suggested until all of it can be read.")
    if settings.fleet or any(device.local for device in devices):
        devices = settings.devices_for(InstallationCheck(installation).vendors, devices)
    for device in of_nvidia(devices):
        if finding := unsupported_gpu(device):
            return Suggestion(f"Only another driver helps: {finding.installer_advice}")
    reader = reader.for_installation(installation.origin)
    search = _Search(reader, installation, replace(settings, gpus=(), fleet=None), devices)
    for verdict in search.run.overall:
        if message := _beyond_the_index(verdict):
            return Suggestion(message)
    if not search.culprits:
        stalls = any(verdict.stall_seconds[1] for verdict in search.run.overall)
        hint = " Add --fail-on recompile to look for a build without the stall." if stalls else ""
        return Suggestion(f"Nothing needs to change.{hint}")
    first = installation.packages[search.culprits[0]]
    newest = [with_driver(d, drivers.newest_for(d.gpu.target.arch)) for d in devices]
    retry = _Search(reader, installation, search.settings, newest)
    driver_alone = None if retry.culprits else retry.oldest_driver
    if installation.origin.installers.get(canonical_name(first.name)) == "conda":
        note = f" Driver {driver_alone} or newer would do as well." if driver_alone else ""
        return Suggestion(f"conda installed {first.title}, so change it with conda.{note}")
    if search.solve():
        also = f" Or keep these packages and install driver {driver_alone}." if driver_alone else ""
        return search.suggestion(also)
    if unchecked := search.unchecked():
        return unchecked
    if driver_alone:
        return Suggestion(f"Only a newer driver helps: install driver {driver_alone} or newer.")
    if any(device.driver.name for device in of_nvidia(devices)) and retry.solve():
        return Suggestion(
            f"Nothing works on this driver. Install driver {retry.oldest_driver} or newer, and "
            f"then {listed(retry.pins.values())}."
        )
    if search.problem:
        return Suggestion(f"No fix could be checked: {search.problem}.")
    stuck = search.installation.packages[search.culprits[0]].name
    tried = f" Tried {listed(search.rejected, 4)}." if search.rejected else ""
    return Suggestion(f"No other release of {stuck} was found that works.{tried}")


def _beyond_the_index(verdict: InstallationVerdict) -> str | None:
    """No release of a build for one vendor is for another, and only CUDA's indexes are listed."""
    vendor = verdict.gpu.vendor
    is_stranded = not set(verdict.culprits).isdisjoint(verdict.uncovered)
    if verdict.outcome is not Outcome.NO_CUDA_CODE or (vendor is NVIDIA and not is_stranded):
        return None
    subject = verdict.at_fault[0] if verdict.at_fault else "It"
    return (
        f"{subject} has no {vendor.platform} code that can be judged. A project's "
        f"{vendor.platform} build usually has another name or index."
    )


class _Search:
    """Moves one culprit after another. `installation` is the result so far."""

    def __init__(
        self,
        reader: Reader,
        installation: InstalledSet,
        settings: Settings,
        devices: Sequence[AnyDevice],
    ) -> None:
        self._reader, self._devices, self.settings = reader, devices, settings
        self._vendors = list(dict.fromkeys(device.gpu.vendor for device in devices))
        self.installation = installation
        self.run, self.culprits = self._judge(installation)
        self.pins: dict[str, str] = {}
        self.rejected: list[str] = []
        self.problem: ReadError | None = None
        self._indexes_used: list[str] = []
        self._unreachable: list[CudaIndex] = []

    @property
    def oldest_driver(self) -> str | None:
        return max((v.minimum_driver for v in self.run.overall if v.minimum_driver), default=None)

    def solve(self) -> bool:
        # Each move that is accepted leaves fewer culprits, or its own name among the pins.
        while self.culprits:
            name = canonical_name(self.installation.packages[self.culprits[0]].name)
            if name in self.pins or not self._move(self.culprits[0], name):
                return False
        return True

    def suggestion(self, also: str) -> Suggestion:
        origin, pins = self.installation.origin, dict(self.pins)
        if not origin.is_installed and not origin.files:
            pins |= {name: text for name, text in origin.requested.items() if name not in pins}
        index = self._reader.index
        index = replace(index, extra_index_urls=[*index.extra_index_urls, *self._indexes_used])
        outcomes = listed(f"{v.outcome} on {v.gpu.name}" for v in self.run.overall)
        files = f" Change the same pins in {listed(origin.files)}." if origin.files else ""
        command = install_command(origin, self._installer, list(pins.values()), index)
        message = f"This was resolved and judged: {outcomes}.{'' if 'uv add' in command else files}"
        return Suggestion(message + also, tuple(pins.values()), command, checked=True)

    def unchecked(self) -> Suggestion | None:
        """The project's own index, when it is the likely answer and could not be reached."""
        if not self._unreachable:
            return None
        index, installation = self._unreachable[0], self.installation
        present = {canonical_name(package.name) for package in installation.packages}
        names = [name for name in index.projects if name in present]
        pinners = DependencyGraph(installation).pinning([self.culprits[0]])
        others = [n for i in pinners if (n := installation.packages[i].name) not in names]
        # Without this, a newer CPU build of the same name would count as good enough.
        words = ["--upgrade", "--force-reinstall", *names]
        where = replace(self._reader.index, index_url=index.url, extra_index_urls=())
        rest = f" Afterwards, upgrade {listed(others)}, which pin it." if others else ""
        return Suggestion(
            f"This could not be checked, because {index.url} did not answer. It is the project's "
            f"index for a CUDA that suits the GPU and the driver.{rest}",
            tuple(names),
            install_command(installation.origin, self._installer, words, where),
        )

    @property
    def _installer(self) -> str:
        origin = self.installation.origin
        return next(
            (origin.installers[n] for n in self.pins if n in origin.installers), origin.tool
        )

    def _judge(self, installation: InstalledSet) -> tuple[Run, list[int]]:
        """The run, and the packages to change for it to pass."""
        run = check_installation(installation, self.settings, detected=self._devices)
        failed = {id(ruling.verdict) for _, ruling in run.every_ruling if ruling.fails}
        owners = [
            _to_change(run, verdict, index)
            for verdict in run.overall
            for index in (*verdict.culprits, *range(len(verdict.contributions)))
            if id(verdict.contributions[index].verdict) in failed
            or (id(verdict) in failed and index in verdict.culprits)
        ]
        bases = {index.projects[0] for index in cuda_indexes.every_index()}
        cpu_builds = [
            position
            for position, package in enumerate(installation.packages)
            if canonical_name(package.name) in bases and not self._has_code(package)
        ]
        return run, list(dict.fromkeys([*cpu_builds, *owners]))

    def _has_code(self, package: Inventory) -> bool:
        return any(package.seen_by(vendor).has_code for vendor in self._vendors)

    def _move(self, culprit: int, name: str) -> bool:
        package = self.installation.packages[culprit]
        trials = Trials(self.settings, self._devices)
        trials.learn_of_installation(self.run.overall, self.installation.packages, name)
        own = cuda_indexes.indexes_for(name, self._devices, max(package.toolkits, default=None))
        self._unreachable = []
        for index in (None, *own):
            used = [*self._indexes_used, *([index.url] if index else [])]
            client = self._reader.client.with_extra_indexes(used)
            try:
                releases = client.releases(name, only_from=index.url if index else None)
            except (NoReleaseError, ForbiddenError):
                continue
            except ReadError as error:
                self.problem = error
                if index:
                    # A project's indexes share a host, so the others would not answer either.
                    self._unreachable.append(index)
                    return False
                continue
            if self._try_releases(client, trials, culprit, releases, has_others=bool(own)):
                self._indexes_used = list(dict.fromkeys(used))
                return True
        return False

    def _try_releases(
        self,
        client: Client,
        trials: Trials,
        culprit: int,
        releases: Sequence[Release],
        *,
        has_others: bool,
    ) -> bool:
        package = self.installation.packages[culprit]
        for release in _nearest_first(releases, version_of(package)):
            self._reader.options.progress.step(f"trying {package.name} {release.version}")
            try:
                trials.check_first_modules(client, release)
                moved = move(client, trials, self.installation, culprit, release.version)
                self._accept(moved, canonical_name(package.name), trials)
                return True
            except (RejectedError, UnresolvableError) as reason:
                why = reason if isinstance(reason, RejectedError) else "its requirements conflict"
                self.rejected.append(f"{release.version} ({why})")
                # An index that has one build for another vendor has only such.
                if isinstance(reason, _CpuOnlyError) and (
                    has_others or NVIDIA not in self._vendors
                ):
                    return False
            except ReadError as error:
                self.problem = error
        return False

    def _accept(self, moved: Move, name: str, trials: Trials) -> None:
        packages = moved.result.packages
        platforms = " or ".join(vendor.platform for vendor in self._vendors)
        run, culprits = self._judge(moved.result)
        trials.learn_of_installation(run.overall, packages, name)
        names = {canonical_name(packages[index].name) for index in culprits}
        had_code = {canonical_name(p.name) for p in self.installation.packages if self._has_code(p)}
        for package in packages:
            lost = canonical_name(package.name) in had_code | names and not self._has_code(package)
            if lost and canonical_name(package.name) in moved.pins:
                raise _CpuOnlyError(f"{package.title} has no {platforms} code")
        if had_code and not any(vendor in p.vendors for p in packages for vendor in self._vendors):
            raise _CpuOnlyError(f"it has no {platforms} code")
        before = {canonical_name(self.installation.packages[i].name) for i in self.culprits}
        if still := (names & {name, *moved.pins}) | (names - before):
            raise RejectedError(f"{min(still)} would not pass")
        self.installation, self.run, self.culprits = moved.result, run, culprits
        self.pins |= moved.pins


def _to_change(run: Run, verdict: InstallationVerdict, index: int) -> int:
    """Its owner; or, if its own fault is only the NVRTC that it calls, the owner of that."""
    assert run.judge
    ownership = run.judge.dependencies(verdict.gpu.vendor)
    share, packages = verdict.contributions[index], ownership.packages
    errors = {finding.library for finding in share.verdict.findings if finding.outcome}
    if errors and errors <= set(packages[index].ptx_callers):
        nvrtc = ownership.context_of(index).nvrtc
        shippers = (i for i, package in enumerate(packages) if nvrtc in package.compilers)
        return ownership.owner(next(shippers, index))
    return share.owner


def _nearest_first(releases: Sequence[Release], current: Version | None) -> Iterator[Release]:
    """Upgrades from the smallest up, and then downgrades."""
    floor = Version(current.public) if current else Version("0")
    others = [release for release in releases if release.version != current]
    yield from [r for r in reversed(others) if r.version >= floor][:_RELEASES_EACH_WAY]
    yield from [release for release in others if release.version < floor][:_RELEASES_EACH_WAY]
