"""AMD's GPUs and targets as rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from kernelscan.checks.kernels import variants
from kernelscan.checks.kernels.rocm import releases, usage
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, dotted, targets_of
from kernelscan.model.targets import Target
from kernelscan.report.contents import LOCAL_MARK, coverage, library_rows, span
from kernelscan.report.document import Cell, Detail, Table

_BEST_KNOWN = "gfx942", "gfx1100", "gfx1201", "gfx1031", "gfx1151", "gfx90a", "gfx950", "gfx803"


def matrix_table(matrix: Sequence[Verdict], local: Sequence[Verdict]) -> Table:
    """No processor runs its neighbour's code, so a row lists all that have the same result."""
    alike: dict[tuple[Outcome, str], list[Verdict]] = defaultdict(list)
    for result in matrix:
        alike[result.outcome, result.summary].append(result)
    # This machine's own settings can make another outcome of the same processor.
    here = {(result.gpu.target, result.outcome) for result in local}
    rows: list[list[Cell]] = []
    for (outcome, why), results in sorted(alike.items(), key=lambda item: item[0]):
        targets = (
            f"{r.gpu.target}{LOCAL_MARK * ((r.gpu.target, outcome) in here)}" for r in results
        )
        text = [why, f"{' '.join(targets)} (such as {_examples(results)})"]
        rows.append([results[0].label, text])
    return Table(["Outcome", "GPUs"], rows)


def runs_on(matrix: Sequence[Verdict]) -> str:
    return " ".join(str(result.gpu.target) for result in matrix if result.outcome.runs) or "none"


def versions(package: Inventory) -> str:
    """Those that its names and links give. A bundle does not record its compiler's."""
    tags = sorted(filter(None, (variants.rocm_tag(lib.path) for lib in package.libraries)))
    if len(set(tags)) > 1:
        return span(list(map(dotted, tags)))
    linked = (releases.linked_major(library, package) for library in package.libraries)
    majors = {tag[0] for tag in tags} or set(filter(None, linked))
    return span(list(map(str, sorted(majors))))


def is_specialised(group: ModuleGroup) -> bool:
    return usage.is_specialised(group)


def library_table(package: Inventory, detail: Detail) -> Table:
    def describe(library: Library) -> list[Cell]:
        targets = coverage(library.groups, _spelled) if library.groups else []
        if library.embedded:
            targets.append(f"bare: {_spelled(targets_of(library.embedded))}")
        if library.kind == "link-input":
            targets.append("link input, not judged")
        return [str(releases.of_library(library, package) or ""), targets]

    return Table(["Library", "Modules", "ROCm", "Targets"], library_rows(package, detail, describe))


def _spelled(targets: Sequence[Target]) -> str:
    return " ".join(map(str, targets))


def _examples(results: Sequence[Verdict]) -> str:
    known = [r for name in _BEST_KNOWN for r in results if str(r.gpu.target) == name]
    return ", ".join(result.gpu.by_example.name for result in (known or results)[:3])
