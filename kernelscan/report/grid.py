"""Packages, or a package's libraries, by GPU and driver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelscan import wording
from kernelscan.checks.kernels import variants
from kernelscan.checks.kernels.package import installable
from kernelscan.checks.verdict import Finding, Outcome, Verdict
from kernelscan.model.vendors import Vendor
from kernelscan.policy.report import PackageReport, Run


class Square(NamedTuple):
    outcome: Outcome
    findings: Sequence[Finding]
    stall_seconds: tuple[float, float]
    counts: bool = True
    label: str = ""


class Grid(NamedTuple):
    title: str
    kind: str
    columns: Sequence[Verdict]
    rows: dict[str, list[Square]]


def grids(run: Run) -> Iterator[Grid]:
    if not run.installation:
        for report in run.reports:
            seen = (vendor for vendor in report.vendors if report.package.seen_by(vendor).has_code)
            yield from (_of_package(report, vendor) for vendor in seen)
        return
    columns = run.overall or run.matrix(run.vendors[0])
    rows = {}
    for shares in zip(*(column.contributions for column in columns), strict=True):
        if any(share.effect for share in shares):
            rows[shares[0].verdict.package] = [
                Square(
                    verdict.outcome,
                    [finding.for_users() for finding in verdict.findings],
                    verdict.stall_seconds if effect else (0, 0),
                    counts=effect is not None,
                    label=verdict.label,
                )
                for verdict, effect, _ in shares
            ]
    to_change = {
        c.at_fault[0]: rows[c.at_fault[0]] for c in columns if set(c.at_fault[:1]) & rows.keys()
    }
    yield Grid(run.installation, "Package", columns, to_change | _worst_first(rows))


def _of_package(report: PackageReport, vendor: Vendor) -> Grid:
    package = report.package.seen_by(vendor)
    given = (
        [v for v in report.verdicts if v.gpu.vendor is vendor] if report.settings.devices else []
    )
    columns = given or installable(report.matrix(vendor), package)
    # A process loads one of a library's builds, and a verdict speaks of that one alone.
    paths = {
        _row_name(builds): [b.path for b in builds] for builds in variants.group_builds(package)
    }
    listed = {path for each in paths.values() for path in each}
    blamed = (f.library for column in columns for f in column.findings if f.library and f.outcome)
    paths |= {path: [path] for path in blamed if path not in listed}
    rows = {name: [_square(c, each, report) for c in columns] for name, each in paths.items()}
    return Grid(package.title, "Library", columns, _worst_first(rows))


def _row_name(builds: variants.Alternatives) -> str:
    others = f" and {wording.counted(len(builds) - 1, 'other build')}" if builds[1:] else ""
    return builds[0].path + others


def _square(verdict: Verdict, paths: Sequence[str], report: PackageReport) -> Square:
    own = [f for f in verdict.findings if f.library in paths or (f.outcome and not f.library)]
    outcome = max((finding.outcome for finding in own if finding.outcome), default=Outcome.NATIVE)
    low, high = (sum(finding.stall_seconds[end] for finding in own) for end in (0, 1))
    shown = own if report.for_builders else [finding.for_users() for finding in own]
    package = report.package.seen_by(verdict.gpu.vendor)
    is_used = not package.workload or any(
        library.is_used for library in variants.judged_libraries(package) if library.path in paths
    )
    return Square(outcome, shown, (low, high), counts=is_used)


def _worst_first(rows: dict[str, list[Square]]) -> dict[str, list[Square]]:
    def badness(name: str) -> int:
        return sum(square.outcome.badness for square in rows[name] if square.counts)

    return {name: rows[name] for name in sorted(rows, key=lambda name: (-badness(name), name))}
