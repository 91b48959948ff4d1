"""The grid of the HTML page: packages, or a wheel's libraries, by GPU and driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelscan import wording
from kernelscan.checks.verdict import Contribution, Finding, Outcome, Verdict
from kernelscan.model.vendors import Vendor
from kernelscan.policy.result import InstallationResult, PackageResult, Result


class GridCell(NamedTuple):
    """What one package or library does on one GPU."""

    outcome: Outcome
    findings: Sequence[Finding]
    stall_seconds: tuple[float, float]
    # False for code that is not used, and so does not change the overall outcome.
    counts: bool
    label: str = ""


class Grid(NamedTuple):
    """A table with a column for each verdict, and its rows by name."""

    title: str
    # What a row is: "Package" or "Library".
    kind: str
    columns: Sequence[Verdict]
    rows: dict[str, list[GridCell]]


def grids(result: Result) -> list[Grid]:
    """The grid of an installation, or one for each vendor's code in each wheel."""
    if result.installation:
        return [_package_grid(result.installation)]
    found = []
    for wheel in result.packages:
        for vendor in wheel.vendors:
            if wheel.package.seen_by(vendor).has_code:
                found.append(_library_grid(wheel, vendor))
    return found


def _package_grid(installation: InstallationResult) -> Grid:
    columns = installation.verdicts or installation.matrices[installation.vendors[0]]
    rows = {}
    for row in zip(*(column.contributions for column in columns), strict=True):
        if any(contribution.effect for contribution in row):
            rows[row[0].verdict.package] = [_package_cell(contribution) for contribution in row]
    to_change = [column.at_fault[0] for column in columns if column.at_fault]
    first = {name: rows[name] for name in to_change if name in rows}
    return Grid(installation.name, "Package", columns, first | _worst_first(rows))


def _package_cell(contribution: Contribution) -> GridCell:
    verdict, counts = contribution.verdict, contribution.effect is not None
    findings = [finding.for_users() for finding in verdict.findings]
    stall = verdict.stall_seconds if counts else (0, 0)
    return GridCell(verdict.outcome, findings, stall, counts, verdict.label)


def _library_grid(wheel: PackageResult, vendor: Vendor) -> Grid:
    package, code = wheel.package.seen_by(vendor), wheel.code[vendor]
    columns: Sequence[Verdict] = [each for each in wheel.verdicts if each.gpu.vendor is vendor]
    if not (columns and wheel.settings.devices):
        columns = code.installable_matrix
    # A process loads one of a library's builds, so they share a row.
    paths_by_row = {}
    for builds in code.builds:
        name = builds[0].path
        if len(builds) > 1:
            name += f" and {wording.counted(len(builds) - 1, 'other build')}"
        paths_by_row[name] = [build.path for build in builds]
    libraries = [build for builds in code.builds for build in builds]
    listed = {library.path for library in libraries}
    for column in columns:
        for finding in column.findings:
            if finding.outcome and finding.library and finding.library not in listed:
                paths_by_row[finding.library] = [finding.library]
    used = {library.path for library in libraries if library.is_used}
    rows = {}
    for name, paths in paths_by_row.items():
        counts = not package.workload or not used.isdisjoint(paths)
        rows[name] = [_library_cell(each, paths, counts, wheel.for_builders) for each in columns]
    return Grid(package.title, "Library", columns, _worst_first(rows))


def _library_cell(
    verdict: Verdict, paths: Sequence[str], counts: bool, for_builders: bool
) -> GridCell:
    # An outcome that names no library holds for all of them.
    findings = [f for f in verdict.findings if f.library in paths or (f.outcome and not f.library)]
    outcome = max((each.outcome for each in findings if each.outcome), default=Outcome.NATIVE)
    low = sum(finding.stall_seconds[0] for finding in findings)
    high = sum(finding.stall_seconds[1] for finding in findings)
    if not for_builders:
        findings = [finding.for_users() for finding in findings]
    return GridCell(outcome, findings, (low, high), counts)


def _worst_first(rows: dict[str, list[GridCell]]) -> dict[str, list[GridCell]]:
    def badness(name: str) -> int:
        return sum(cell.outcome.badness for cell in rows[name] if cell.counts)

    return {name: rows[name] for name in sorted(rows, key=lambda name: (-badness(name), name))}
