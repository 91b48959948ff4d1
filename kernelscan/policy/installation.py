"""Apply the settings of a gate to an installation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kernelscan.checks.kernels.cuda import workload
from kernelscan.checks.kernels.installation import InstallationCheck
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.mismatches import neighbour_findings
from kernelscan.checks.verdict import Contribution, Finding, InstallationVerdict, Outcome
from kernelscan.devices.naming import AnyDevice, of_nvidia
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import NVIDIA, Vendor
from kernelscan.policy.check import driver_findings, package_rulings, subject_vendors
from kernelscan.policy.fleet import doubtful_nodes
from kernelscan.policy.report import PackageReport, Run
from kernelscan.policy.rulings import rule_on, stall_limit, unused_ignores
from kernelscan.policy.settings import Settings


def check_installation(
    installation: InstalledSet,
    settings: Settings,
    *,
    detected: Sequence[AnyDevice] = (),
    all_kernels: bool = False,
) -> Run:
    judge = InstallationCheck(installation, strict=settings.strict, all_kernels=all_kernels)
    settings = settings.for_vendors(judge.vendors)
    devices = settings.devices_for(judge.vendors, detected)
    vendors = subject_vendors(judge.vendors, settings, devices)
    overall = tuple(map(judge.verdict, devices))
    reports = []
    for index, (package, own) in enumerate(
        zip(installation.packages, judge.package_checks, strict=True)
    ):
        shares = [verdict.contributions[index] for verdict in overall]
        verdicts = tuple(share.verdict for share in shares)
        rulings = [
            ruling
            for share in shares
            for ruling in rule_on(_as_they_count(share, settings), settings, share.verdict)
        ]
        rulings += package_rulings(own, settings, () if verdicts else vendors)
        gated = bool(verdicts or settings.driver)
        reports.append(
            PackageReport(package, own, verdicts, tuple(rulings), settings, vendors, gated=gated)
        )
    shared = rule_on(neighbour_findings(installation, vendors[0]), settings)
    shared += rule_on(workload.unmatched_kernels(installation.packages, True), settings)
    shared += rule_on(doubtful_nodes(settings.listed_fleet), settings)
    for index, verdict in enumerate(overall):
        counted = [ruling for report in reports for ruling in report.about(report.verdicts[index])]
        shared += stall_limit(counted, settings, verdict)
        shared += rule_on(verdict.shared_findings, settings, verdict)
    for vendor in dict.fromkeys(verdict.gpu.vendor for verdict in overall) or vendors:
        if not any(verdict.culprits for verdict in overall if verdict.gpu.vendor is vendor):
            found = _no_code(installation.packages, vendor)
            shared += rule_on(
                (f if settings.devices else f.without_effect() for f in found), settings
            )
    if settings.parsed_driver and not of_nvidia(devices):
        matrix = judge.matrix(NVIDIA, settings.parsed_driver)
        shared += rule_on(driver_findings(matrix, settings.parsed_driver), settings)
    everything = [*shared, *(ruling for report in reports for ruling in report.rulings)]
    shared += rule_on(unused_ignores(settings.ignore, everything), settings)
    return Run(
        reports=tuple(reports[index] for index in _worst_first(installation, overall)),
        errors=installation.errors,
        rulings=tuple(shared),
        installation=installation.name,
        judge=judge,
        vendors=vendors,
        overall=overall,
        is_image=installation.container is not None,
        matrix=lambda vendor: judge.matrix(vendor, settings.parsed_driver),
    )


def _no_code(packages: Sequence[Inventory], vendor: Vendor) -> Iterable[Finding]:
    """In the words of a package that is made for GPUs, if there is one."""
    backend = backend_of(vendor)
    if any(
        p.seen_by(vendor).has_code or backend.makes_code(p) or any(backend.unreadable(p))
        for p in packages
    ):
        return ()
    return backend.no_code(next((p for p in packages if p.vendors), Inventory("")))


def _as_they_count(share: Contribution, settings: Settings) -> Iterator[Finding]:
    """A package's findings, standing for no more than the package does in its installation."""
    for finding in share.verdict.findings:
        if finding.outcome is None:
            yield finding
        elif share.effect is None:
            yield replace(finding, outcome=Outcome.NATIVE, stall_seconds=(0, 0))
        elif share.effect is Outcome.NO_CUDA_CODE and not settings.devices:
            yield finding.without_effect()
        elif finding.outcome.runs or finding.outcome is share.effect:
            yield finding
        else:
            yield replace(finding, outcome=share.effect)


def _worst_first(installation: InstalledSet, overall: Sequence[InstallationVerdict]) -> list[int]:
    def key(index: int) -> tuple[bool, int, float, str]:
        package = installation.packages[index]
        badness, seconds = max((v.contributions[index].severity for v in overall), default=(0, 0))
        has_code = package.has_cuda_code or package.has_rocm_code
        return not (has_code or badness), -badness, -seconds, package.name.lower()

    return sorted(range(len(installation.packages)), key=key)
