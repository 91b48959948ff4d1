"""Judge packages that are installed together as one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelscan.devices.device import Device
from kernelscan.errors import ReadError
from kernelscan.gate.check import across_packages, check, stall_limit
from kernelscan.gate.report import Overall, Report, Ruling, Run
from kernelscan.gate.settings import Settings
from kernelscan.inventory.model import Inventory
from kernelscan.predict import package_findings, stall
from kernelscan.predict.verdict import Finding, Outcome, Verdict


def check_installation(
    name: str,
    packages: Sequence[Inventory],
    settings: Settings,
    *,
    findings: Iterable[Finding] = (),
    errors: Iterable[ReadError] = (),
    detected: Sequence[Device] = (),
    all_kernels: bool = False,
) -> Run:
    if any(compiler.tool == "nvrtc" for package in packages for compiler in package.compilers):
        # It is judged in the package that ships it.
        packages = [replace(package, nvrtc_users=()) for package in packages]
    # The stall limit and the cache apply to the sum.
    each = replace(settings, max_stall=None)
    reports = sorted(
        (
            check(package, each, detected=detected, all_kernels=all_kernels, needs_cuda=False)
            for package in packages
        ),
        key=_worst_first,
    )
    rulings = [Ruling(finding) for finding in findings]
    judged = [report for report in reports if report.package.has_cuda_code]
    overall = []
    for index, device in enumerate(settings.devices or detected):
        verdicts = [report.verdicts[index] for report in judged]
        overall.append(combine(device, verdicts))
        if verdicts:
            found = [finding for verdict in verdicts for finding in verdict.findings]
            rulings += [Ruling(f, fails=True) for f in stall_limit(found, settings, verdicts[0])]
            if sum(bool(verdict.cache_bytes) for verdict in verdicts) > 1:
                total = stall.Stall(cache_bytes=sum(verdict.cache_bytes for verdict in verdicts))
                rulings += map(Ruling, package_findings.cache_overflow(total, device))
    if not judged:
        fails = bool(settings.devices) and settings.rejects(Outcome.NO_CUDA_CODE)
        rulings.append(Ruling(package_findings.no_cuda_code(Inventory(name)), fails=fails))
    rulings += across_packages(reports)
    return Run(tuple(reports), tuple(errors), tuple(rulings), name, tuple(overall))


def combine(device: Device, verdicts: Sequence[Verdict]) -> Overall:
    """The worst outcome; among stalls, the kind that costs longer."""
    ordered = sorted(verdicts, key=_severity, reverse=True)
    outcome = ordered[0].outcome if ordered else Outcome.NO_CUDA_CODE
    if outcome in (Outcome.JIT, Outcome.RECOMPILE):
        outcome = max(
            (Outcome.JIT, Outcome.RECOMPILE),
            key=lambda kind: sum(sum(v.stall_seconds) for v in verdicts if v.outcome is kind),
        )
    at_fault = [
        verdict.package
        for verdict in ordered
        if verdict.outcome is not Outcome.NATIVE and verdict.outcome.runs == outcome.runs
    ]
    low, high = (round(sum(v.stall_seconds[end] for v in verdicts), 3) for end in (0, 1))
    needed = [verdict.minimum_driver for verdict in verdicts if verdict.minimum_driver]
    minimum = max(needed) if needed and outcome is not Outcome.FAILS else None
    return Overall(
        device.gpu, device.driver.name, outcome, tuple(at_fault), (low, high), minimum, device.local
    )


def overall_matrix(run: Run) -> list[Overall]:
    judged = [report for report in run.reports if report.package.has_cuda_code]
    return [
        combine(Device.of(row[0].gpu, judged[0].settings.parsed_driver), row)
        for row in zip(*(report.matrix for report in judged), strict=True)
    ]


def _severity(verdict: Verdict) -> tuple[int, float]:
    return (0 if verdict.outcome.runs else verdict.outcome.badness), verdict.stall_seconds[1]


def _worst_first(report: Report) -> tuple[bool, int, float, str]:
    badness, seconds = max(map(_severity, report.verdicts), default=(0, 0))
    return not report.package.has_cuda_code, -badness, -seconds, report.package.name.lower()
