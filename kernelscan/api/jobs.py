"""Read the inputs and apply the gate. A failure to read is part of the run, not an exception."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan.checks.verdict import Finding, Rule
from kernelscan.errors import ReadError, UsageError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory
from kernelscan.policy.check import check, finish_run
from kernelscan.policy.choices import Choices
from kernelscan.policy.fleet import doubtful_nodes
from kernelscan.policy.installation import check_installation
from kernelscan.policy.report import Run
from kernelscan.policy.rollout import with_baseline
from kernelscan.policy.rulings import rule_on
from kernelscan.policy.settings import NEVER
from kernelscan.sources import requests
from kernelscan.sources.reader import Found, Reader


def check_packages(
    reader: Reader, choices: Choices, wanted: Sequence[requests.PackageRequest]
) -> Run:
    baselines: dict[tuple[str, ...], list[Inventory]] = {}
    reports = []
    all_kernels = reader.options.all_kernels
    packages, errors = _for_gate(reader.with_workload(choices.traces), choices).packages(wanted)
    reader = _for_gate(reader, choices)
    for package in packages:
        settings, old = choices.for_wheel(package.source), choices.baselines_for(package.source)
        if old not in baselines:
            baselines[old], unreadable = reader.packages(requests.parse(old, accept_reports=True))
            errors += unreadable
        detected = choices.detected_gpus(settings, has_baseline=bool(old))
        reports.append(
            check(package, settings, baselines[old], detected=detected, all_kernels=all_kernels)
        )
    findings = list(choices.unused_overrides([package.source for package in packages]))
    without_gpu = reports and not any(report.verdicts for report in reports)
    if without_gpu and choices.given.get("fail_on", NEVER) != NEVER:
        findings.append(
            Finding(
                rule=Rule.UNUSED_SETTING,
                severity="warning",
                message="--fail-on has no effect without a GPU.",
                maintainer_advice="add --gpu.",
            )
        )
    return finish_run(reports, errors, findings)


def _for_gate(reader: Reader, choices: Choices) -> Reader:
    return reader.naming_all_kernels() if choices.has_baseline else reader


def check_installed(
    reader: Reader, choices: Choices, wanted: requests.InstallationRequest, *, suggest: bool = False
) -> Run:
    settings = choices.for_installation()
    baseline = _installed_baseline(choices.given.get("baseline", ()))
    detected = choices.detected_gpus(settings, has_baseline=bool(baseline))
    if suggest and not (settings.devices or detected):
        raise UsageError("--suggest needs a GPU, and this machine has none; add --gpu")
    reader = reader.with_workload(choices.traces)
    try:
        installation = reader.installation(wanted)
    except ReadError as error:
        if isinstance(wanted, requests.Image):
            return Run(errors=(error,))
        raise
    all_kernels = reader.options.all_kernels
    run = check_installation(installation, settings, detected=detected, all_kernels=all_kernels)
    if baseline:
        run = with_baseline(run, reader.anew().installation(baseline), settings, alone=False)
    if not suggest:
        return run
    from kernelscan.search import suggest as fixes

    devices = settings.devices or detected
    return replace(run, suggestion=fixes.suggest(reader, installation, settings, devices))


def _installed_baseline(given: Sequence[str]) -> requests.InstallationRequest | None:
    request = requests.installation(given[0]) if len(given) == 1 else None
    if given and not request:
        raise UsageError(
            "baselines that are wheels are for your own wheels; that of an installation is one "
            "image, environment or lock file"
        )
    return request


def compare_installations(
    reader: Reader,
    choices: Choices,
    old: requests.InstallationRequest,
    new: requests.InstallationRequest,
) -> Run:
    return compare_installed(reader.anew().installation(old), reader.installation(new), choices)


def compare_installed(old: InstalledSet, new: InstalledSet, choices: Choices) -> Run:
    settings = choices.for_comparison("")
    return with_baseline(check_installation(new, settings), old, settings, alone=True)


def compare_inputs(
    reader: Reader,
    choices: Choices,
    old: Sequence[requests.PackageRequest],
    new: Sequence[requests.PackageRequest],
) -> Run:
    reader = reader.naming_all_kernels()
    return compare(reader.packages(old), reader.packages(new), choices)


def compare(old: Found, new: Found, choices: Choices) -> Run:
    reports = []
    for package in new.packages if old.packages else ():
        settings = choices.for_comparison(package.source)
        reports.append(check(package, settings, old.packages, diff_on_gpus_only=True))
    settings = choices.for_comparison("")
    nodes = rule_on(doubtful_nodes(settings.listed_fleet), settings)
    return Run(tuple(reports), (*old.errors, *new.errors), tuple(nodes))


def search(
    reader: Reader, choices: Choices, requirement: str, limit: int, with_deps: bool = False
) -> Run:
    from kernelscan.search.releases import newest_working

    settings = choices.settings
    if not settings.devices:
        if not choices.detected_gpus(settings):
            raise UsageError("find needs a GPU, and this machine has none; add --gpu")
        settings = replace(settings, gpus=["local"])
    return newest_working(reader, settings, requirement, limit, with_deps)
