"""The search of `find`: the newest release of a project that works."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from kernelscan.checks.remedies import Indexes
from kernelscan.errors import ReadError, UnresolvableError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import canonical_name
from kernelscan.model.requirements import name_of
from kernelscan.policy.check import check
from kernelscan.policy.result import Attempt, Result, Search
from kernelscan.policy.settings import Settings
from kernelscan.policy.subject import Include, Subject
from kernelscan.search.catalog import Catalog, Question
from kernelscan.search.screening import RejectedError, Screening
from kernelscan.sources.reader import Reader
from kernelscan.wording import command_line

if TYPE_CHECKING:
    from kernelscan.sources.index.index import Release


def newest_working(
    reader: Reader,
    settings: Settings,
    include: Include,
    requirement: str,
    limit: int,
    with_deps: bool,
) -> Result:
    """Try at most `limit` releases, from the newest, and stop at the first that passes."""
    project = re.split(r"[=~!<>(;@]", requirement)[0].replace(" ", "")
    screening = Screening(settings, settings.devices)
    releases = reader.client.releases(requirement)
    attempts: list[Attempt] = []
    errors: list[ReadError] = []
    command = None
    for release in releases[:limit]:
        version, pin = str(release.version), f"{project}=={release.version}"
        try:
            if with_deps:
                attempt = _try_with_dependencies(reader, settings, include, release, pin, screening)
            else:
                attempt = _try_wheel(reader, settings, include, release)
        except (RejectedError, UnresolvableError) as reason:
            attempt = Attempt(version, problem=str(reason))
        except ReadError as error:
            errors.append(error)
            attempt = Attempt(version, problem=f"unreadable: {error.cause}")
        attempts.append(attempt)
        if attempt.passed:
            indexes = Indexes(reader.index.index_url, reader.index.extra_index_urls)
            command = command_line(["pip", "install", pin, *indexes.pip_flags])
            break
    search = Search(requirement, tuple(attempts), command, untried=len(releases) - len(attempts))
    packages = tuple(attempt.package for attempt in attempts if attempt.package)
    return Result(packages, errors=tuple(errors), search=search)


def _try_wheel(reader: Reader, settings: Settings, include: Include, release: Release) -> Attempt:
    (wheel,) = Catalog(reader.client).read([release.wheel])
    package = check([Subject.of_wheel(wheel, settings)], include).packages[0]
    return Attempt(str(release.version), package, package.verdicts, passed=package.passed)


def _try_with_dependencies(
    reader: Reader,
    settings: Settings,
    include: Include,
    release: Release,
    pin: str,
    screening: Screening,
) -> Attempt:
    catalog, project = Catalog(reader.client), name_of(pin)
    reader.options.progress.step(f"trying {pin}")
    screening.check_first_modules(catalog, release)
    pins, unjudged = catalog.resolve(Question((pin,)))
    packages = screening.read(catalog, pins, project)
    installation = InstalledSet(pin, tuple(packages), tuple(unjudged), named=frozenset([project]))
    result = check([Subject(reader.on_host(installation), settings)], include)
    assert result.installation
    screening.learn_from(result.installation.verdicts, packages, project)
    own = next((p for p in result.packages if canonical_name(p.package.name) == project), None)
    return Attempt(str(release.version), own, result.verdicts, passed=result.exit_code == 0)
