"""For each command: read the inputs and apply the gate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from kernelscan.cli.inputs import split
from kernelscan.cli.invocation import Invocation
from kernelscan.errors import ReadError, UsageError
from kernelscan.gate.check import across_packages, check
from kernelscan.gate.installation import check_installation
from kernelscan.gate.report import Attempt, Report, Ruling, Run, Search
from kernelscan.gate.settings import NEVER, Settings
from kernelscan.inventory.model import Inventory
from kernelscan.predict.verdict import Finding, Rule
from kernelscan.wording import listed, without_secrets


def packages(invocation: Invocation, arguments: Sequence[str]) -> Run:
    baselines: dict[tuple[str, ...], list[Inventory]] = {}
    reports = []
    with invocation.scanning() as inputs:
        found, errors = split(inputs.read(arguments))
        for package in found:
            settings = invocation.settings_for(package.source)
            old = tuple(invocation.values(package.source).get("baseline", ()))
            if old not in baselines:
                baselines[old], unreadable = split(inputs.read(old, accept_reports=True))
                errors += unreadable
            detected = invocation.stand_ins(settings, has_baseline=bool(old))
            all_kernels = invocation.flags["kernels"]
            reports.append(
                check(package, settings, baselines[old], detected=detected, all_kernels=all_kernels)
            )
    rulings = list(across_packages(reports))
    without_gpu = reports and not any(report.verdicts for report in reports)
    if without_gpu and invocation.flags["fail_on"] not in (None, NEVER):
        message = "--fail-on has no effect without a GPU."
        unused = Finding(Rule.UNUSED_SETTING, "warning", None, message, "", "add --gpu.")
        rulings.append(Ruling(unused))
    return Run(tuple(reports), tuple(errors), tuple(rulings))


def comparison(invocation: Invocation, old: str, new: str) -> Run:
    with invocation.scanning() as inputs:
        baselines, old_errors = split(inputs.read([old], accept_reports=True))
        found, new_errors = split(inputs.read([new], accept_reports=True))
    reports = []
    for package in found if baselines else ():
        # A project's own GPUs and targets are for its gate; a diff looks at every GPU.
        configured = invocation.settings_for(package.source)
        settings = Settings(
            gpus=invocation.flags["gpus"],
            driver=configured.driver,
            strict=configured.strict,
            ignore=configured.ignore,
        )
        reports.append(check(package, settings, baselines, diff_on_gpus_only=True))
    return Run(tuple(reports), (*old_errors, *new_errors))


def environment(invocation: Invocation, path: str | None) -> Run:
    from kernelscan.predict.neighbours import neighbour_findings
    from kernelscan.sources.environment import read_environment
    from kernelscan.sources.environment_layout import active_layout, find_layout

    layout = find_layout(path) if path else active_layout()
    detected = invocation.stand_ins(invocation.settings)
    with invocation.scanning() as inputs:
        installed, errors = read_environment(layout, inputs.options)
    return check_installation(
        layout.name,
        [package.inventory for package in installed],
        invocation.settings,
        findings=neighbour_findings(installed),
        errors=errors,
        detected=detected,
        all_kernels=invocation.flags["kernels"],
    )


def installation(invocation: Invocation, arguments: Sequence[str], files: Sequence[str]) -> Run:
    if any(invocation.flags[name] for name in ("require", "exact", "forbid_ptx", "baseline")):
        raise UsageError("targets and baselines are for your own wheels, not for --with-deps or -r")
    settings = replace(invocation.settings, require=None, exact=False, forbid_ptx=False)
    detected = invocation.stand_ins(settings)
    with invocation.scanning() as inputs:
        result = inputs.client.read_installation(inputs.installable(arguments), files)
    found, errors = split(result.scanned)
    name = listed(map(without_secrets, (*arguments, *files)), 3)
    if not found and not errors:
        errors.append(ReadError("nothing to scan: no wheel would be installed", name))
    return check_installation(
        f"{name} with dependencies",
        found,
        settings,
        findings=[
            Finding(Rule.NOT_JUDGED, "warning", None, f"{item.name} was not judged: {item.reason}.")
            for item in result.unjudged
        ],
        errors=errors,
        detected=detected,
        all_kernels=invocation.flags["kernels"],
    )


def search(invocation: Invocation, requirement: str, limit: int) -> Run:
    settings = invocation.settings
    if not settings.devices:
        if not invocation.stand_ins(settings):
            raise UsageError("find needs a GPU, and this machine has none; add --gpu")
        settings = replace(settings, gpus=["local"])
    attempts: list[Attempt] = []
    errors: list[ReadError] = []
    report: Report | None = None
    with invocation.scanning() as inputs:
        releases = inputs.client.releases(requirement)
        for release in releases[:limit]:
            found, unreadable = split(inputs.client.read_release(release))
            errors += unreadable
            report = (
                check(found[0], settings, all_kernels=invocation.flags["kernels"])
                if found
                else None
            )
            attempts.append(
                Attempt(str(release.version), report, listed(e.cause for e in unreadable))
            )
            if report:
                break
    command = _pip_command(invocation, requirement, attempts[-1].version) if report else None
    result = Search(requirement, tuple(attempts), command, len(releases) - len(attempts))
    reports = tuple(attempt.report for attempt in attempts if attempt.report is not None)
    return Run(reports, tuple(errors), search=result)


def _pip_command(invocation: Invocation, requirement: str, version: str) -> str:
    name = re.split(r"[=~!<>(;@]", requirement)[0].replace(" ", "")
    flags = invocation.flags
    words = ["pip", "install", f"{name}=={version}"]
    words += ["--index-url", flags["index_url"]] if flags["index_url"] else []
    words += [word for url in flags["extra_index_url"] for word in ("--extra-index-url", url)]
    # Double quotes work in every shell.
    return " ".join(
        f'"{word}"' if re.search(r"[\s\[!&]", word) else word
        for word in map(without_secrets, words)
    )
