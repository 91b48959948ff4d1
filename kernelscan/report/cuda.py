"""NVIDIA's GPUs and targets as rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from kernelscan.checks.kernels.cuda import module_kinds
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.devices.nvidia import tables
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, dotted, targets_of
from kernelscan.model.targets import PTX, SASS, Target, capability
from kernelscan.report.contents import LOCAL_MARK, coverage, library_rows, span
from kernelscan.report.document import Cell, Detail, Table


def matrix_table(matrix: Sequence[Verdict], local: Sequence[Verdict]) -> Table:
    """Neighbouring capabilities with the same result share a row. Jetsons come last.

    A row names its oldest driver if that is newer than the one in the report's heading.
    """
    known = tables.capabilities()
    here = {result.gpu.target.arch for result in local}
    oldest = min((r.minimum_driver for r in matrix if r.minimum_driver), default=None)

    def row_key(result: Verdict) -> tuple[bool, bool, Outcome, str]:
        arch, remarks = result.gpu.target.arch, [result.summary]
        if result.minimum_driver not in (None, oldest) and result.outcome is not Outcome.FAILS:
            remarks.append(f"driver {result.minimum_driver}+")
        return known[arch].jetson, arch in here, result.outcome, "; ".join(filter(None, remarks))

    rows = []
    ordered = sorted(matrix, key=lambda result: known[result.gpu.target.arch].jetson)
    for (jetson, marked, outcome, why), alike in groupby(ordered, row_key):
        archs = [result.gpu.target.arch for result in alike]
        numbers = span([capability(arch) for arch in archs])
        names = [name.removeprefix("Jetson ") for arch in archs for name in known[arch].examples]
        examples = ", ".join(names) if len(names) < 3 else f"{names[0]} to {names[-1]}"
        rows.append(
            [numbers + LOCAL_MARK * marked, ("Jetson " if jetson else "") + examples, outcome, why]
        )
    return Table(["GPU", "", "Outcome", ""], rows)


def runs_on(matrix: Sequence[Verdict]) -> str:
    desktop = [verdict for verdict in matrix if not tables.is_jetson(verdict.gpu.target.arch)]
    spans = []
    for runs, alike in groupby(desktop, lambda verdict: verdict.outcome.runs):
        if runs:
            spans.append(span([verdict.gpu.compute_capability for verdict in alike]))
    return ", ".join(spans) or "none"


def versions(package: Inventory) -> str:
    found = package.toolkits or sorted(c.version for c in package.compilers if c.version)
    return span([dotted(version) for version in found])


def is_specialised(group: ModuleGroup) -> bool:
    return module_kinds.is_specialised(group)


def library_table(package: Inventory, detail: Detail) -> Table:
    return Table(["Library", "Modules", "SASS", "PTX"], library_rows(package, detail, _targets))


def _targets(library: Library) -> list[Cell]:
    groups = [group for group in library.groups if group.has_kernels] or library.groups
    sass, ptx = (
        coverage(groups, partial(_numbers, kind=kind)) if groups else [] for kind in (SASS, PTX)
    )
    if others := [t for t in targets_of(groups) if t.kind not in (SASS, PTX)]:
        sass.append("also: " + " ".join(map(str, others)))
    for label, apart in (("relocatable", library.relocatable), ("bare", library.embedded)):
        if apart:
            sass.append(f"{label}: {_numbers(targets_of(apart), SASS) or 'none'}")
            if their_ptx := _numbers(targets_of(apart), PTX):
                ptx += [""] * (len(sass) - len(ptx) - 1) + [their_ptx]
    if not library.judged_groups:
        sass.append("link input, not judged" if library.kind == "link-input" else "no kernels")
    return [sass, ptx or ["none"]]


def _numbers(targets: Sequence[Target], kind: str) -> str:
    return " ".join(target.number for target in targets if target.kind == kind)
