"""The newest release of a project that works."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from kernelscan.errors import ReadError, UnresolvableError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import canonical_name
from kernelscan.model.requirements import name_of
from kernelscan.policy.check import check
from kernelscan.policy.installation import check_installation
from kernelscan.policy.report import Attempt, PackageReport, Run, Search
from kernelscan.policy.settings import Settings
from kernelscan.search.commands import index_flags
from kernelscan.search.trials import RejectedError, Trials
from kernelscan.sources.reader import Found, Reader
from kernelscan.wording import command_line

if TYPE_CHECKING:
    from kernelscan.sources.index.index import Release


def newest_working(
    reader: Reader, settings: Settings, requirement: str, limit: int, with_deps: bool
) -> Run:
    project = re.split(r"[=~!<>(;@]", requirement)[0].replace(" ", "")
    trials = Trials(settings, settings.devices)
    releases = reader.client.releases(requirement)
    attempts: list[Attempt] = []
    errors: list[ReadError] = []
    command = None
    for release in releases[:limit]:
        version, pin = str(release.version), f"{project}=={release.version}"
        try:
            if with_deps:
                attempt = _with_dependencies(reader, settings, trials, release, pin)
            else:
                report = _alone(reader, settings, release)
                attempt = Attempt(version, report, report.verdicts, passed=report.passed)
        except (RejectedError, UnresolvableError) as reason:
            attempt = Attempt(version, problem=str(reason))
        except ReadError as error:
            errors.append(error)
            attempt = Attempt(version, problem=f"unreadable: {error.cause}")
        attempts.append(attempt)
        if attempt.passed:
            command = command_line(["pip", "install", pin, *index_flags(reader.index)])
            break
    result = Search(requirement, tuple(attempts), command, len(releases) - len(attempts))
    reports = tuple(attempt.report for attempt in attempts if attempt.report)
    return Run(reports, tuple(errors), search=result)


def _alone(reader: Reader, settings: Settings, release: Release) -> PackageReport:
    packages, errors = Found.of(reader.client.read_all([release.wheel]))
    if errors:
        raise errors[0]
    return check(packages[0], settings, all_kernels=reader.options.all_kernels)


def _with_dependencies(
    reader: Reader, settings: Settings, trials: Trials, release: Release, pin: str
) -> Attempt:
    client, root = reader.client, name_of(pin)
    reader.options.progress.step(f"trying {pin}")
    trials.check_first_modules(client, release)
    pins, unjudged = client.resolve([pin])
    packages = trials.read(client, pins, root)
    installation = InstalledSet(pin, tuple(packages), tuple(unjudged), named=frozenset([root]))
    run = check_installation(installation, settings, all_kernels=reader.options.all_kernels)
    trials.learn_of_installation(run.overall, packages, root)
    own = next((r for r in run.reports if canonical_name(r.package.name) == root), None)
    return Attempt(str(release.version), own, run.overall, passed=not run.exit_code)
