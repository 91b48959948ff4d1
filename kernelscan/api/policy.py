"""Gates for tests and scripts."""

from __future__ import annotations

from dataclasses import dataclass

from kernelscan.api import sources
from kernelscan.api.functions import scan
from kernelscan.api.results import Installation, Package, Report
from kernelscan.api.sources import Source, Traces
from kernelscan.arguments import DriverName, GpuNames
from kernelscan.errors import UsageError
from kernelscan.policy.check import check, finish_run
from kernelscan.policy.installation import check_installation
from kernelscan.policy.settings import Settings

Subject = Package | Installation | Source


@dataclass(frozen=True, kw_only=True)
class Policy(Settings):
    """The settings of `[tool.kernelscan]` as an object. `baseline` may be a saved JSON report."""

    baseline: Package | Source | None = None
    workload: Traces = None

    def check(self, package: Subject) -> Report:
        """Apply it to a package, to anything that `scan` takes, or to an installation."""
        gates_targets = self.required or self.forbid_ptx or self.baseline is not None
        if not (self.devices or self.fleet or self.driver or gates_targets):
            raise UsageError("the policy checks nothing: give gpus, driver, require or a baseline")
        if self.max_stall is not None and not self.devices:
            raise UsageError("max_stall needs gpus")
        if self.workload and isinstance(package, Package | Installation):
            raise UsageError(
                "a workload is matched while reading; give it to the function that scans"
            )
        if isinstance(package, Installation):
            if gates_targets:
                raise UsageError("targets and baselines are for wheels, not for installations")
            run = check_installation(package._facts, self, all_kernels=package._all_kernels)
            return Report(run, package._all_kernels)
        scanned = (
            package
            if isinstance(package, Package)
            else scan(package, all_kernels=self.baseline is not None, workload=self.workload)
        )
        all_kernels = isinstance(package, Package) and package._all_kernels
        baselines = []
        if self.baseline is not None:
            baselines = sources.read_local(
                self.baseline, accept_reports=True, all_kernels=True
            ).packages
        report = check(scanned, self, baselines, all_kernels=all_kernels)
        return Report(finish_run([report]), all_kernels)

    def enforce(self, package: Subject) -> None:
        """Raise AssertionError, with the cause and the fix, unless the package passes."""
        __tracebackhide__ = True  # pytest then points at the caller.
        report = self.check(package)
        if not report.passed:
            raise AssertionError(str(report))


def assert_supports(
    package: Subject,
    gpus: GpuNames,
    *,
    driver: DriverName | None = None,
    fail_on: str = "partial",
    max_stall: float | None = None,
    strict: bool = False,
    workload: Traces = None,
) -> None:
    """Raise AssertionError unless the package or installation works on every one of the GPUs."""
    __tracebackhide__ = True
    policy = Policy(
        gpus=gpus,
        driver=driver,
        fail_on=fail_on,
        max_stall=max_stall,
        strict=strict,
        workload=workload,
    )
    if not policy.devices:
        raise UsageError("assert_supports needs at least one GPU")
    policy.enforce(package)
