"""Apply the settings of a gate to packages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kernelscan import wording
from kernelscan.devices import drivers
from kernelscan.devices.device import Device
from kernelscan.gate import required
from kernelscan.gate.report import Report, Ruling
from kernelscan.gate.settings import Ignore, Settings
from kernelscan.inventory.model import Inventory, canonical_name
from kernelscan.predict import advice, package_findings
from kernelscan.predict.judge import Judge, installable
from kernelscan.predict.verdict import Finding, Rule, Verdict

if TYPE_CHECKING:
    from kernelscan.gate.diff import Diff


def check(
    package: Inventory,
    settings: Settings,
    baselines: Sequence[Inventory] = (),
    *,
    detected: Sequence[Device] = (),
    all_kernels: bool = False,
    needs_cuda: bool = True,
    diff_on_gpus_only: bool = False,
) -> Report:
    """`detected` GPUs stand in when none were named; a package need not have code for those."""
    judge = Judge(package, strict=settings.strict, all_kernels=all_kernels)
    devices = [] if diff_on_gpus_only else settings.devices or detected
    verdicts = tuple(judge.verdict(device) for device in devices)
    rulings = []
    for verdict in verdicts:
        for finding in verdict.findings:
            excused = finding.rule is Rule.NO_CUDA_CODE and not (needs_cuda and settings.devices)
            fails = settings.rejects(finding.outcome) and not excused
            rulings.append(_rule(finding, settings, fails, verdict))
        counted = [r.finding for r in rulings if r.verdict is verdict and not r.ignored_by]
        for finding in stall_limit(counted, settings, verdict):
            rulings.append(_rule(finding, settings, True, verdict))
    findings = list(_target_findings(package, settings))
    if settings.parsed_driver and not devices and not baselines and needs_cuda:
        findings += _driver_findings(judge, settings.parsed_driver)
    diff = None
    if baselines:
        diff = _compare(package, baselines, settings, diff_on_gpus_only)
        findings += diff.findings if diff else [_no_baseline()]
    rulings += [_rule(finding, settings, finding.severity == "error") for finding in findings]
    if not verdicts:
        rulings += [Ruling(finding) for finding in package_findings.not_judged(package)]
    gated = bool(
        verdicts or baselines or settings.required or settings.forbid_ptx or settings.driver
    )
    return Report(package, verdicts, tuple(rulings), settings, diff, gated)


def _rule(
    finding: Finding, settings: Settings, fails: bool, verdict: Verdict | None = None
) -> Ruling:
    ignore = next((ignore for ignore in settings.ignore if ignore.covers(finding)), None)
    return Ruling(finding, verdict, fails and not ignore, ignore)


def stall_limit(
    findings: Iterable[Finding], settings: Settings, verdict: Verdict
) -> Iterator[Finding]:
    longest = sum(finding.stall_seconds[1] for finding in findings)
    if settings.max_stall is not None and longest > settings.max_stall:
        yield Finding(
            Rule.STALL_TOO_LONG,
            "error",
            None,
            f"the stall on {verdict.gpu} can reach {longest:.4g} s; the limit is "
            f"{settings.max_stall:g} s.",
            maintainer_advice=advice.add_sass(verdict.gpu.arch),
        )


def _target_findings(package: Inventory, settings: Settings) -> Iterator[Finding]:
    if settings.required and not package.has_cuda_code:
        yield replace(package_findings.no_cuda_code(package), severity="error")
    elif settings.required:
        yield from required.missing_targets(package, settings.required, settings.strict)
    if settings.exact:
        yield from required.unexpected_targets(package, settings.required)
    if settings.forbid_ptx:
        yield from required.forbidden_ptx(package)


def _driver_findings(judge: Judge, driver: drivers.Driver) -> Iterator[Finding]:
    """With a driver and no GPU, the least that can be asked is that some GPU works on it."""
    matrix = judge.matrix(driver)
    branches = [int(verdict.minimum_driver) for verdict in matrix if verdict.minimum_driver]
    if branches and min(branches) > driver.number:
        yield Finding(
            Rule.DRIVER_TOO_OLD,
            "error",
            None,
            f"it needs driver {min(branches)} or newer on every GPU, not {driver.described}.",
            f"install driver {min(branches)} or newer.",
            f"build with CUDA {driver.cuda[0]}.",
        )


def _compare(
    package: Inventory, baselines: Sequence[Inventory], settings: Settings, on_gpus_only: bool
) -> Diff | None:
    from kernelscan.gate.diff import compare
    from kernelscan.gate.matching import counterpart

    old = counterpart(package, baselines)
    only = settings.devices if on_gpus_only else ()
    if old is None:
        return None
    return compare(old, package, driver=settings.parsed_driver, strict=settings.strict, only=only)


def _no_baseline() -> Finding:
    message = "none of the baselines has this name and platform, so nothing was compared."
    return Finding(
        Rule.REGRESSION, "error", None, message, maintainer_advice="add a baseline for it."
    )


def across_packages(reports: Sequence[Report]) -> Iterator[Ruling]:
    """Warnings that only a whole run can give."""
    rulings = [
        _rule(finding, reports[0].settings, fails=False)
        for finding in _inconsistent_wheels(reports)
    ]
    yield from rulings
    findings = [ruling.finding for report in reports for ruling in (*report.rulings, *rulings)]
    ignores: dict[Ignore, None] = {i: None for report in reports for i in report.settings.ignore}
    for ignore in ignores:
        if not any(map(ignore.covers, findings)):
            where = f" in {ignore.library}" if ignore.library else ""
            message = f"the ignore of {ignore.rule}{where} matches nothing."
            fix = "correct or remove it."
            yield Ruling(
                Finding(Rule.UNUSED_SETTING, "warning", None, message, maintainer_advice=fix)
            )


def _inconsistent_wheels(reports: Sequence[Report]) -> Iterator[Finding]:
    releases: dict[tuple[str, str | None], list[Report]] = defaultdict(list)
    for report in reports:
        if report.package.version:
            releases[canonical_name(report.package.name), report.package.version].append(report)
    for wheels in releases.values():
        if len(wheels) < 2:
            continue
        packages = [wheel.package for wheel in wheels]
        matrices = [installable(wheel.matrix, *packages) for wheel in wheels]
        rows = zip(*matrices, strict=True)
        best = [min(row, key=lambda verdict: verdict.outcome.badness) for row in rows]
        for wheel, matrix in zip(wheels, matrices, strict=True):
            behind = [
                f"{own.gpu.by_example} {own.outcome} instead of {other.outcome}"
                for own, other in zip(matrix, best, strict=True)
                if own.outcome.badness > other.outcome.badness
            ]
            if behind:
                yield Finding(
                    Rule.INCONSISTENT_WHEELS,
                    "warning",
                    None,
                    f"the {wheel.package.tag or wheel.package.source} wheel of "
                    f"{wheel.package.title} supports different GPUs from the others: "
                    f"{wording.listed(behind)}.",
                    maintainer_advice="give every platform the same list of architectures.",
                )
