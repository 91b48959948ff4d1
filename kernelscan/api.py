"""The public Python API."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import IO

from kernelscan.devices.drivers import parse_driver
from kernelscan.devices.local import resolve_devices
from kernelscan.errors import ReadError, UsageError
from kernelscan.gate.check import check
from kernelscan.gate.report import Report
from kernelscan.gate.settings import Settings
from kernelscan.inventory.model import Inventory
from kernelscan.predict.judge import Judge
from kernelscan.predict.verdict import Verdict
from kernelscan.sources import local, saved_report
from kernelscan.sources.work import ScanOptions

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@dataclass(frozen=True, repr=False)
class Package(Inventory):
    """What a scan found in one wheel, file or folder."""

    _all_kernels: bool = False

    def check(self, gpu: str, driver: str | None = None, *, strict: bool = False) -> Verdict:
        """Judge it on a GPU: "RTX 5090", "12.0", or "local" for the worst in this machine."""
        judge = Judge(self, strict=strict, all_kernels=self._all_kernels)
        devices = resolve_devices([str(gpu)], None if driver is None else parse_driver(str(driver)))
        return max(map(judge.verdict, devices), key=lambda verdict: verdict.outcome.badness)

    def __repr__(self) -> str:
        return f"<Package {self.title!r}>"


def scan(source: Source, *, all_kernels: bool = False) -> Package:
    """Read one package from a path, bytes or a binary file. Raises ReadError if it cannot."""
    packages = scan_all(source, all_kernels=all_kernels)
    if len(packages) > 1:
        raise UsageError(f"the input holds {len(packages)} packages; use scan_all")
    return packages[0]


def scan_all(source: Source, *, all_kernels: bool = False) -> list[Package]:
    """Like `scan`, for a folder or a zip that may hold several wheels."""
    options = ScanOptions(name_kernels=(lambda images: True) if all_kernels else None)
    if isinstance(source, str | os.PathLike):
        found = local.read_path(os.fspath(source), options)
    elif isinstance(source, bytes | bytearray | memoryview):
        found = local.read_stream(io.BytesIO(source), "<bytes>", options)
    elif isinstance(source, io.TextIOBase):
        raise UsageError("the file must be opened in binary mode")
    else:
        name = getattr(source, "name", None)
        found = local.read_stream(source, name if isinstance(name, str) else "<file>", options)
    packages = []
    for item in found:
        if isinstance(item, ReadError):
            raise item
        facts = {field.name: getattr(item, field.name) for field in fields(Inventory)}
        packages.append(Package(**facts, _all_kernels=all_kernels))
    return packages


@dataclass(frozen=True, kw_only=True)
class Policy(Settings):
    """The settings of `[tool.kernelscan]` as an object. `baseline` may be a saved JSON report."""

    baseline: Package | Source | None = None

    def check(self, package: Package | Source) -> Report:
        if not (self.devices or self.required or self.forbid_ptx or self.baseline is not None):
            raise UsageError("the policy checks nothing: give gpus, require or a baseline")
        if self.max_stall is not None and not self.devices:
            raise UsageError("max_stall needs gpus")
        scanned = package if isinstance(package, Package) else scan(package)
        return check(scanned, self, self._baselines(), all_kernels=scanned._all_kernels)

    def enforce(self, package: Package | Source) -> None:
        """Raise AssertionError, with the cause and the fix, unless the package passes."""
        __tracebackhide__ = True  # pytest then points at the caller.
        report = self.check(package)
        if not report.passed:
            raise AssertionError(str(report))

    def _baselines(self) -> Sequence[Inventory]:
        old = self.baseline
        if old is None or isinstance(old, Package):
            return [old] if old else []
        if isinstance(old, str | os.PathLike) and saved_report.is_report(os.fspath(old)):
            return saved_report.read_report(os.fspath(old))
        return scan_all(old)


def assert_supports(
    package: Package | Source,
    gpus: str | Iterable[str],
    *,
    driver: str | None = None,
    fail_on: str = "partial",
    max_stall: float | None = None,
    strict: bool = False,
) -> None:
    """Raise AssertionError unless the package works on every one of the GPUs."""
    __tracebackhide__ = True
    names = [gpus] if isinstance(gpus, str) else list(gpus)
    policy = Policy(gpus=names, driver=driver, fail_on=fail_on, max_stall=max_stall, strict=strict)
    policy.enforce(package)
