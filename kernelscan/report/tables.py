"""The rows of the reports for people."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from kernelscan import wording
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.devices.amd import tables as amd_tables
from kernelscan.devices.nvidia import tables
from kernelscan.model.inventory import Inventory, ModuleGroup, dotted
from kernelscan.model.targets import capability
from kernelscan.model.vendors import Vendor
from kernelscan.policy.report import Attempt, PackageReport, Run
from kernelscan.policy.rulings import Ruling
from kernelscan.report.contents import LOCAL_MARK
from kernelscan.report.document import Cell, Detail, Table

if TYPE_CHECKING:
    from kernelscan.policy.changes import Diff


class VendorRows(Protocol):
    """A module of this package. A package is given to it as its vendor sees it."""

    def matrix_table(self, matrix: Sequence[Verdict], local: Sequence[Verdict]) -> Table: ...

    def runs_on(self, matrix: Sequence[Verdict]) -> str: ...

    def versions(self, package: Inventory) -> str: ...

    def library_table(self, package: Inventory, detail: Detail) -> Table: ...

    def is_specialised(self, group: ModuleGroup) -> bool: ...


def rows_of(vendor: Vendor) -> VendorRows:
    return cast(VendorRows, import_module(f"{__package__}.{vendor.platform.lower()}"))


def verdict_table(results: Sequence[Verdict], run_rulings: Sequence[Ruling]) -> Table:
    ignored = {id(ruling.finding) for ruling in run_rulings if ruling.ignored_by}

    def reason(verdict: Verdict) -> str:
        causes = [id(finding) in ignored for finding in verdict.findings if finding.outcome]
        mark = "" if not any(causes) else " (ignored)" if all(causes) else " (ignored in part)"
        refusal = "the image refuses it" * verdict.is_refused
        return "; ".join(filter(None, [verdict.summary + mark, refusal, verdict.obstacle]))

    several = len({result.driver for result in results}) > 1

    def label(verdict: Verdict) -> str:
        return gpu_label(verdict) + (f" @{verdict.driver}" if several and verdict.driver else "")

    return Table(["GPU", "Outcome", ""], [[label(r), r.label, reason(r)] for r in results])


def gpu_label(result: Verdict) -> str:
    gpu = result.gpu
    if gpu.by_example == gpu:
        return f"{gpu}{LOCAL_MARK * result.local}"
    number = "" if gpu.designation == gpu.name else f"{gpu.designation}, "
    return f"{gpu.name} ({number}like {gpu.by_example.name}){LOCAL_MARK * result.local}"


def compiler_table(package: Inventory) -> Table:
    rows = [
        [f"{c.tool} {dotted(c.version) if c.version else '(version unknown)'}", c.path]
        for c in package.compilers
    ]
    return Table(["Compiler", ""], rows)


def package_table(run: Run) -> Table:
    """The packages of an installation side by side."""
    columns = [gpu_label(overall) for overall in run.overall] or ["Runs on"]
    platforms = [vendor.platform for vendor in run.vendors]
    header = ["Package", *platforms, *(["Outcome", ""] if len(run.overall) == 1 else columns)]
    rows = []
    for report in _with_code(run):
        package, first = report.package, run.vendors[0]
        cells: list[Cell] = [package.title]
        cells += (rows_of(vendor).versions(package.seen_by(vendor)) for vendor in run.vendors)
        cells += [v.label for v in report.verdicts] or [
            rows_of(first).runs_on(report.matrix(first))
        ]
        if len(run.overall) == 1:
            cells.append(report.verdicts[0].summary)
        rows.append(cells)
    return Table(header, rows)


def without_code(run: Run) -> str | None:
    count = len(run.reports) - len(_with_code(run))
    platforms = " or ".join(vendor.platform for vendor in run.vendors)
    return f"No {platforms} code in {wording.counted(count, 'package')}." if count else None


def _with_code(run: Run) -> list[PackageReport]:
    return [r for r in run.reports if any(r.package.seen_by(v).has_code for v in run.vendors)]


def diff_tables(diff: Diff) -> list[Table]:
    gpus = [
        [str(c.new.gpu.by_example), c.old.label, c.new.label, "worse" if c.worse else "better"]
        for c in diff.gpus
    ]
    libraries = [
        [c.path, " ".join(map(str, c.gained)) or "-", " ".join(map(str, c.lost)) or "-"]
        for c in diff.libraries
    ]
    sizes = [
        [c.target, *(wording.size(size) if size else "-" for size in (c.old, c.new))]
        for c in diff.sizes
    ]
    return [
        Table(["GPU", "Before", "Now", ""], gpus),
        Table(["Library", "Gained", "Lost"], libraries),
        Table(["Target", "Size before", "Size now"], sizes),
    ]


def attempt_table(attempts: Sequence[Attempt]) -> Table:
    rows: list[list[str | Outcome]] = []
    for attempt in attempts:
        if attempt.problem:
            rows.append([attempt.version, "", "rejected", attempt.problem[:200]])
        rows += (
            [attempt.version, gpu_label(verdict), verdict.label, verdict.summary]
            for verdict in attempt.verdicts
        )
    return Table(["Release", "GPU", "Outcome", ""], rows)


def product_tables(
    nvidia: Sequence[tables.Product], amd: Sequence[amd_tables.Product]
) -> list[Table]:
    cuda = [[p.name, capability(p.arch), f"sm_{p.arch}", p.architecture] for p in nvidia]
    rocm = [[p.name, p.processor, amd_tables.described(p.processor).architecture] for p in amd]
    both = (
        Table(["GPU", "CC", "Target", "Architecture"], cuda),
        Table(["GPU", "Target", "Architecture"], rocm),
    )
    return [table for table in both if table.rows]


def search_result(run: Run) -> str:
    assert run.search
    search = run.search
    if search.command:
        return f"Newest release that works: {search.attempts[-1].version}"
    more = f"; {search.untried} older ones were not tried (--limit)" if search.untried else ""
    tried = wording.counted(len(search.attempts), "release")
    return f"No release of {search.requirement} works among the {tried} tried{more}."


def workload_line(packages: Sequence[Inventory]) -> str:
    """What a workload loads of packages that were matched with it together."""
    use = next((package.workload for package in packages if package.workload), None)
    if use is None:
        return ""
    used = [library for package in packages for library in package.libraries if library.used]
    modules = wording.counted(sum(library.workload_modules for library in used), "module")
    names = wording.listed((posixpath.basename(library.path) for library in used), 2)
    recorded = wording.listed(map(capability, sorted(use.archs)))
    return (
        f"{use.kernels - len(use.unmatched)} of its {wording.counted(use.kernels, 'kernel')} found"
        + (f", in {modules} of {names}" if used else "")
        + (f"; recorded on {recorded}" if recorded else "")
    )
