"""Read the inputs and apply the gate. A failure to read is part of the run, not an exception."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan.errors import UsageError
from kernelscan.gate.check import check, finish_run
from kernelscan.gate.choices import Choices
from kernelscan.gate.installation import check_installation
from kernelscan.gate.report import Run
from kernelscan.gate.settings import NEVER, Settings
from kernelscan.inputs import requests
from kernelscan.inputs.reader import Found, Reader
from kernelscan.inventory.model import Inventory
from kernelscan.predict.verdict import Finding, Rule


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
    detected = choices.detected_gpus(settings)
    if suggest and not (settings.devices or detected):
        raise UsageError("--suggest needs a GPU, and this machine has none; add --gpu")
    reader = reader.with_workload(choices.traces)
    installation = reader.installation(wanted)
    all_kernels = reader.options.all_kernels
    run = check_installation(installation, settings, detected=detected, all_kernels=all_kernels)
    if not suggest:
        return run
    from kernelscan.search import suggest as fixes

    devices = settings.devices or detected
    return replace(run, suggestion=fixes.suggest(reader, installation, settings, devices))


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
        # A project's own GPUs and targets are for its gate; a diff looks at every GPU.
        configured = choices.for_wheel(package.source)
        settings = Settings(
            gpus=choices.given.get("gpus", ()),
            driver=configured.driver,
            strict=configured.strict,
            ignore=configured.ignore,
        )
        reports.append(check(package, settings, old.packages, diff_on_gpus_only=True))
    return Run(tuple(reports), (*old.errors, *new.errors))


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
