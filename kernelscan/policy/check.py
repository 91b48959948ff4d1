"""Apply the settings of a gate to packages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kernelscan import wording
from kernelscan.checks import required_targets
from kernelscan.checks.kernels.cuda import workload
from kernelscan.checks.kernels.findings import outside_links, unread_files
from kernelscan.checks.kernels.package import PackageCheck, backend_of, installable
from kernelscan.checks.verdict import Finding, Outcome, Rule, Verdict
from kernelscan.devices.naming import AnyDevice, of_nvidia
from kernelscan.devices.nvidia import drivers
from kernelscan.errors import ReadError
from kernelscan.model.inventory import Inventory, canonical_name, without_workload
from kernelscan.model.vendors import NVIDIA, VENDORS, Vendor
from kernelscan.policy.fleet import doubtful_nodes
from kernelscan.policy.report import PackageReport, Run
from kernelscan.policy.rulings import Ruling, rule_on, stall_limit, unused_ignores
from kernelscan.policy.settings import Settings

if TYPE_CHECKING:
    from kernelscan.policy.changes import Diff


def check(
    package: Inventory,
    settings: Settings,
    baselines: Sequence[Inventory] = (),
    *,
    detected: Sequence[AnyDevice] = (),
    all_kernels: bool = False,
    diff_on_gpus_only: bool = False,
) -> PackageReport:
    """`detected` GPUs stand in when none were named; a package need not have code for those."""
    judge = PackageCheck(package, strict=settings.strict, all_kernels=all_kernels)
    settings = settings.for_vendors(package.vendors)
    devices = [] if diff_on_gpus_only else settings.devices_for(package.vendors, detected)
    vendors = subject_vendors(package.vendors, settings, devices)
    verdicts = tuple(map(judge.verdict, devices))
    rulings = []
    for verdict in verdicts:
        found = verdict_rulings(verdict, settings, needs_code=bool(settings.devices))
        rulings += [*found, *stall_limit(found, settings, verdict)]
    findings = list(_target_findings(package, settings))
    if settings.parsed_driver and not of_nvidia(devices) and not baselines:
        driver = settings.parsed_driver
        findings += driver_findings(judge.matrix(NVIDIA, driver), driver)
    diff = None
    if baselines:
        diff = _compare(without_workload(package), baselines, settings, diff_on_gpus_only)
        findings += diff.findings if diff else [_no_baseline()]
    if not (package.seen_by(vendors[0]).has_code or verdicts or baselines or settings.required):
        findings += (each.without_effect() for each in backend_of(vendors[0]).no_code(package))
    rulings += rule_on(findings, settings)
    rulings += package_rulings(judge, settings, () if verdicts else vendors)
    gates_targets = bool(baselines or settings.required or settings.forbid_ptx)
    return PackageReport(
        package=package,
        judge=judge,
        verdicts=verdicts,
        rulings=tuple(rulings),
        settings=settings,
        vendors=vendors,
        diff=diff,
        gated=gates_targets or bool(verdicts or settings.driver),
        for_builders=gates_targets or package.is_local,
    )


def verdict_rulings(verdict: Verdict, settings: Settings, *, needs_code: bool) -> list[Ruling]:
    findings = (
        finding
        if needs_code or finding.outcome is not Outcome.NO_CUDA_CODE
        else finding.without_effect()
        for finding in verdict.findings
    )
    return rule_on(findings, settings, verdict)


def subject_vendors(
    made_for: Sequence[Vendor], settings: Settings, devices: Sequence[AnyDevice]
) -> tuple[Vendor, ...]:
    """Those that a report describes: the ones that were asked about, or else the first."""
    asked = {*settings.asked_vendors, *(device.gpu.vendor for device in devices)}
    both = tuple(vendor for vendor in made_for if vendor in asked)
    return both or tuple(made_for[:1]) or (next((v for v in VENDORS if v in asked), NVIDIA),)


def package_rulings(
    judge: PackageCheck, settings: Settings, unjudged_for: Sequence[Vendor]
) -> list[Ruling]:
    """What holds on any GPU. A verdict already says what was not judged for its vendor."""
    package = judge.inventory
    unjudged = (finding for vendor in unjudged_for for finding in judge.not_judged(vendor))
    unread = unread_files(package, settings.strict)
    return rule_on([*unjudged, *unread, *outside_links(package)], settings)


def _target_findings(package: Inventory, settings: Settings) -> Iterator[Finding]:
    """A list says nothing about the code of a vendor that it does not name."""
    for vendor in VENDORS:
        if not (targets := [target for target in settings.required if target.vendor is vendor]):
            continue
        seen, backend = package.seen_by(vendor), backend_of(vendor)
        if seen.has_code:
            yield from required_targets.missing_targets(seen, targets, settings.strict)
            faults = backend.unreadable(package)
        else:
            precompiled = replace(package, module_loaders=(), nvrtc_users=(), rocm_loaders=())
            faults = backend.no_code(precompiled)
        yield from (replace(finding, severity="error", outcome=None) for finding in faults)
        if settings.exact:
            yield from required_targets.unexpected_targets(seen, targets)
    if settings.forbid_ptx:
        yield from required_targets.forbidden_ptx(package)


def driver_findings(matrix: Sequence[Verdict], driver: drivers.Driver) -> Iterator[Finding]:
    """With a driver and no GPU, the least that can be asked is that some GPU works on it."""
    branches = [int(verdict.minimum_driver) for verdict in matrix if verdict.minimum_driver]
    if branches and min(branches) > driver.number:
        yield Finding(
            rule=Rule.DRIVER_TOO_OLD,
            severity="error",
            message=f"it needs driver {min(branches)} or newer on every GPU, not "
            f"{driver.described}.",
            installer_advice=f"install driver {min(branches)} or newer.",
            maintainer_advice=f"build with CUDA {driver.cuda[0]}.",
        )


def _compare(
    package: Inventory, baselines: Sequence[Inventory], settings: Settings, on_gpus_only: bool
) -> Diff | None:
    from kernelscan.policy.diff import compare
    from kernelscan.policy.matching import counterpart

    old = counterpart(package, baselines)
    if old is None:
        return None
    vendors = [vendor for vendor in VENDORS if vendor in (*old.vendors, *package.vendors)]
    only = settings.devices_for(vendors) if on_gpus_only else ()
    diff = compare(old, package, settings, vendors or [NVIDIA], only)
    if vendors and only and not any(device.gpu.vendor in vendors for device in only):
        # Neither build is for these GPUs, so that nothing changed on them is no pass.
        why = backend_of(only[0].gpu.vendor).no_code(package)
        return replace(diff, findings=(*why, *diff.findings))
    return diff


def _no_baseline() -> Finding:
    message = "none of the baselines has this name and platform, so nothing was compared."
    return Finding(
        rule=Rule.REGRESSION,
        severity="error",
        message=message,
        maintainer_advice="add a baseline for it.",
    )


def finish_run(
    reports: Sequence[PackageReport],
    errors: Sequence[ReadError] = (),
    findings: Sequence[Finding] = (),
) -> Run:
    """Add the warnings that only a whole run can give."""
    settings = reports[0].settings if reports else Settings()
    rulings = rule_on(
        [*_inconsistent_wheels(reports), *doubtful_nodes(settings.listed_fleet)], settings
    )
    packages = [report.package for report in reports]
    rulings += rule_on(workload.unmatched_kernels(packages, False), settings)
    ignores = [ignore for report in reports for ignore in report.settings.ignore]
    everything = [*rulings, *(ruling for report in reports for ruling in report.rulings)]
    rulings += rule_on([*unused_ignores(ignores, everything), *findings], settings)
    return Run(tuple(reports), tuple(errors), tuple(rulings))


def _inconsistent_wheels(reports: Sequence[PackageReport]) -> Iterator[Finding]:
    releases: dict[tuple[str, str | None], list[PackageReport]] = defaultdict(list)
    for report in reports:
        if report.package.version:
            releases[canonical_name(report.package.name), report.package.version].append(report)
    for wheels in releases.values():
        if len(wheels) < 2:
            continue
        packages = [wheel.package for wheel in wheels]
        vendors = [v for v in VENDORS if any(v in wheel.vendors for wheel in wheels)]
        matrices = [
            installable((verdict for v in vendors for verdict in wheel.matrix(v)), *packages)
            for wheel in wheels
        ]
        rows = zip(*matrices, strict=True)
        best = [min(row, key=lambda verdict: verdict.outcome.badness) for row in rows]
        for wheel, matrix in zip(wheels, matrices, strict=True):
            behind = [
                f"{own.gpu.by_example} {own.label} instead of {other.label}"
                for own, other in zip(matrix, best, strict=True)
                if own.outcome.badness > other.outcome.badness
            ]
            if behind:
                yield Finding(
                    rule=Rule.INCONSISTENT_WHEELS,
                    severity="warning",
                    message=f"the {wheel.package.tag or wheel.package.source} wheel of "
                    f"{wheel.package.title} supports different GPUs from the others: "
                    f"{wording.listed(behind)}.",
                    maintainer_advice="give every platform the same list of architectures.",
                )
