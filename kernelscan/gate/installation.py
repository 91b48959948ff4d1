"""Apply the settings of a gate to an installation."""

from __future__ import annotations

from collections.abc import Sequence

from kernelscan.devices.device import Device
from kernelscan.gate.check import driver_findings, package_rulings, verdict_rulings
from kernelscan.gate.report import PackageReport, Run
from kernelscan.gate.rulings import rule_on, stall_limit, unused_ignores
from kernelscan.gate.settings import Settings
from kernelscan.inventory.installation import InstalledSet
from kernelscan.inventory.model import Inventory
from kernelscan.predict import package_findings
from kernelscan.predict.installation import InstallationJudge, severity
from kernelscan.predict.neighbours import neighbour_findings


def check_installation(
    installation: InstalledSet,
    settings: Settings,
    *,
    detected: Sequence[Device] = (),
    all_kernels: bool = False,
) -> Run:
    judge = InstallationJudge(installation, strict=settings.strict, all_kernels=all_kernels)
    overall = tuple(map(judge.verdict, settings.devices or detected))
    reports = []
    for index, (package, own) in enumerate(zip(installation.packages, judge.judges, strict=True)):
        verdicts = tuple(verdict.parts[index] for verdict in overall)
        rulings = [r for v in verdicts for r in verdict_rulings(v, settings, needs_cuda=False)]
        rulings += package_rulings(own, settings, has_verdicts=bool(verdicts))
        gated = bool(verdicts or settings.driver)
        reports.append(PackageReport(package, own, verdicts, tuple(rulings), settings, gated=gated))
    shared = rule_on(neighbour_findings(installation), settings)
    for index, verdict in enumerate(overall):
        counted = [ruling for report in reports for ruling in report.about(report.verdicts[index])]
        shared += stall_limit(counted, settings, verdict)
        shared += rule_on(verdict.shared_findings, settings, verdict)
    if not any(package.has_cuda_code for package in installation.packages):
        finding = package_findings.no_cuda_code(Inventory(installation.name))
        shared += rule_on([finding if settings.devices else finding.without_effect()], settings)
    if settings.parsed_driver and not overall:
        matrix = judge.matrix(settings.parsed_driver)
        shared += rule_on(driver_findings(matrix, settings.parsed_driver), settings)
    everything = [*shared, *(ruling for report in reports for ruling in report.rulings)]
    shared += rule_on(unused_ignores(settings.ignore, everything), settings)
    return Run(
        reports=tuple(sorted(reports, key=_worst_first)),
        errors=installation.errors,
        rulings=tuple(shared),
        installation=installation.name,
        overall=overall,
        matrix=lambda: judge.matrix(settings.parsed_driver),
    )


def _worst_first(report: PackageReport) -> tuple[bool, int, float, str]:
    badness, seconds = max(map(severity, report.verdicts), default=(0, 0))
    return not report.package.has_cuda_code, -badness, -seconds, report.package.name.lower()
