"""The objects that the public functions return."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

from kernelscan.arguments import DriverName, GpuName, GpuNames, expect, gpu_text
from kernelscan.checks.kernels.installation import InstallationCheck
from kernelscan.checks.kernels.package import PackageCheck
from kernelscan.checks.verdict import Finding, InstallationVerdict, Verdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.errors import UsageError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import Vendor
from kernelscan.policy.report import Run, Suggestion
from kernelscan.policy.settings import Settings
from kernelscan.report import Detail, render
from kernelscan.sources.reader import Reader
from kernelscan.sources.requests import InstallationRequest
from kernelscan.wording import counted, listed, plain

_Verdict = TypeVar("_Verdict", bound=Verdict)


@dataclass(frozen=True, repr=False)
class Package(Inventory):
    """What a scan found in one wheel, file or folder."""

    _all_kernels: bool = False

    def check(
        self, gpu: GpuName, driver: DriverName | None = None, *, strict: bool = False
    ) -> Verdict:
        """Judge it on a GPU: "RTX 5090", (12, 0), "gfx1100", or this machine's worst: "local"."""
        judge = PackageCheck(self, strict=strict, all_kernels=self._all_kernels)
        return _worst(map(judge.verdict, _devices(gpu, driver, self.vendors)))

    def __repr__(self) -> str:
        return f"<Package {self.title!r}>"


def as_package(inventory: Inventory, all_kernels: bool) -> Package:
    facts = {field.name: getattr(inventory, field.name) for field in fields(Inventory)}
    return Package(**facts, _all_kernels=all_kernels)


class Installation:
    """Packages that are installed together, and are judged as one.

    `scan_environment` and `resolve` return one. Build your own from scanned packages.
    """

    def __init__(self, packages: Iterable[Package], name: str | None = None) -> None:
        given = tuple(expect(packages, Iterable, "packages", "a list of Package"))
        for package in given:
            expect(package, Package, "each of packages", "a Package")
        self._facts = InstalledSet(name or listed((p.title for p in given), 3), given)
        self._reader = Reader()

    @classmethod
    def _read(cls, reader: Reader, request: InstallationRequest) -> Installation:
        facts, all_kernels = reader.installation(request), reader.options.all_kernels
        if facts.errors:
            raise facts.errors[0]
        installation = cls([as_package(package, all_kernels) for package in facts.packages])
        installation._facts = facts.with_packages(installation.packages)
        installation._reader = reader
        return installation

    @property
    def name(self) -> str:
        return self._facts.name

    @property
    def packages(self) -> tuple[Package, ...]:
        return tuple(package for package in self._facts.packages if isinstance(package, Package))

    @property
    def _all_kernels(self) -> bool:
        return any(package._all_kernels for package in self.packages)

    def check(
        self, gpu: GpuName, driver: DriverName | None = None, *, strict: bool = False
    ) -> InstallationVerdict:
        """Judge it on a GPU, as `Package.check` does. The verdict also has `at_fault`."""
        judge = InstallationCheck(self._facts, strict=strict, all_kernels=self._all_kernels)
        return _worst(map(judge.verdict, _devices(gpu, driver, judge.vendors)))

    def suggest(
        self,
        gpus: GpuNames,
        *,
        driver: DriverName | None = None,
        fail_on: str = "partial",
        max_stall: float | None = None,
    ) -> Suggestion:
        """Look on the package index for the smallest change that makes it pass on the GPUs."""
        from kernelscan.search.suggest import suggest

        settings = Settings(gpus=gpus, driver=driver, fail_on=fail_on, max_stall=max_stall)
        if not settings.devices:
            raise UsageError("suggest needs at least one GPU")
        return suggest(self._reader, self._facts, settings, settings.devices)

    def __repr__(self) -> str:
        return f"<Installation {self.name!r}: {counted(len(self.packages), 'package')}>"


def _devices(gpu: GpuName, driver: DriverName | None, vendors: Sequence[Vendor]) -> list[AnyDevice]:
    devices = Settings(gpus=[gpu_text(gpu)], driver=driver).devices_for(vendors)
    if len(devices) > 1 and not all(device.local for device in devices):
        raise UsageError("check takes one GPU; for several, use assert_supports or a Policy")
    return devices


def _worst(verdicts: Iterable[_Verdict]) -> _Verdict:
    return max(verdicts, key=lambda verdict: verdict.outcome)


class Report:
    """The result of a policy or a diff. It is true if it passed."""

    def __init__(self, run: Run, all_kernels: bool = False) -> None:
        self._run = run
        self._all_kernels = all_kernels

    @property
    def passed(self) -> bool:
        return self._run.exit_code == 0

    @property
    def failures(self) -> list[Finding]:
        return [ruling.finding for _, ruling in self._run.every_ruling if ruling.fails]

    @property
    def findings(self) -> list[Finding]:
        return [ruling.finding for _, ruling in self._run.every_ruling]

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """One for each GPU: the package's, or the whole installation's."""
        if self._run.installation:
            return self._run.overall
        return tuple(verdict for report in self._run.reports for verdict in report.verdicts)

    def render(self, format: str = "text", *, verbose: bool = False) -> str:
        """What the command prints for this `--format`, without colour."""
        expect(format, str, "format", 'a name such as "json"')
        return render(self._run, format.lower(), Detail(verbose, self._all_kernels))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{self._subject}: {'passed' if self else 'failed'}>"

    def __str__(self) -> str:
        lines = [f"{self._subject} {'passed' if self else 'failed'}"]
        heading = None
        for package, ruling in self._run.shown_rulings:
            if not ruling.fails:
                continue
            verdict = ruling.verdict
            if verdict is not None and verdict is not heading:
                name = f"{package.title} " if package and self._run.installation else ""
                lines.append(plain(f"{name}on {verdict.device}: {verdict.label}"))
                heading = verdict
            lines.append(str(ruling.finding))
        return "\n".join(lines)

    @property
    def _subject(self) -> str:
        titles = (report.package.title for report in self._run.reports)
        return plain(self._run.installation or listed(titles, 3))
