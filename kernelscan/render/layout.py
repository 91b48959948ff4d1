"""What a report for people says, and in which order. The answer comes first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelscan import wording
from kernelscan.gate.report import PackageReport, Run
from kernelscan.gate.rulings import Ruling
from kernelscan.predict.judge import installable
from kernelscan.predict.verdict import Outcome, Verdict
from kernelscan.render import tables
from kernelscan.render.document import (
    Block,
    Command,
    Conclusion,
    Detail,
    Heading,
    Paragraph,
    Remark,
    Table,
    Unreadable,
)

_MOST_NOTES = 6


def compose(run: Run, detail: Detail) -> list[Block]:
    blocks: list[Block] = [Unreadable(str(error)) for error in run.errors]
    if run.search:
        blocks += _search(run, detail)
    elif run.installation:
        blocks += _installation(run, detail)
    else:
        for report in run.reports:
            blocks += _package(report, detail)
        blocks += _remarks(run.rulings, detail)
    if conclusion := tables.conclusion(run):
        blocks.append(Conclusion(conclusion, passed=not run.exit_code))
    return [block for block in blocks if not isinstance(block, Table) or block.rows]


def _search(run: Run, detail: Detail) -> Iterator[Block]:
    assert run.search
    yield Heading(tables.search_result(run))
    if run.search.command:
        yield Command(run.search.command)
    yield tables.attempt_table(run.search.attempts)
    for report in run.reports[-1:]:
        yield from _assumptions(report.verdicts)
        for verdict in report.verdicts:
            yield from _verdict(report, verdict, detail)


def _package(report: PackageReport, detail: Detail) -> Iterator[Block]:
    package = report.package
    shows_matrix = not (report.settings.devices or report.settings.required or report.diff)
    platform = f" ({package.platform.rpartition('.')[2]})" if package.platform else ""
    versions = tables.cuda_versions(package)
    results = installable(report.matrix, package) if shows_matrix else report.verdicts
    yield Heading(
        package.title + platform, _needs(versions and f"CUDA {versions}", results, shows_matrix)
    )
    if not shows_matrix:
        yield tables.verdict_table(report.verdicts)
        yield from _assumptions(report.verdicts)
    elif package.has_cuda_code:
        yield tables.matrix_table(results, report.verdicts)
        yield from _assumptions(results, report.verdicts)
    if report.diff:
        old = report.diff.old
        same = "" if report.diff.gpus else ": no GPU has another outcome"
        built_for = f" ({old.platform})" if old.platform else ""
        yield Paragraph([f"Compared with {old.title}{built_for}{same}"])
        yield from tables.diff_tables(report.diff)
    for verdict in report.verdicts:
        yield from _verdict(report, verdict, detail)
    yield from _remarks(report.about(None), detail)
    if not report.diff or detail.verbose:
        yield from _contents(report, detail)


def _needs(first: str, results: Sequence[Verdict], is_matrix: bool) -> str:
    """The driver that some GPU of a matrix needs, or that all of the named GPUs need."""
    branches = [result.minimum_driver for result in results if result.minimum_driver]
    driver = f"needs driver {(min if is_matrix else max)(branches)}+" if branches else ""
    return ", ".join(filter(None, (first, driver)))


def _assumptions(results: Sequence[Verdict], local: Sequence[Verdict] = ()) -> Iterator[Block]:
    lines = [
        f"{tables.LOCAL_MARK} this machine: {result.gpu}, driver {result.driver}"
        for result in (*results, *local)
        if result.local
    ]
    drivers = dict.fromkeys(result.driver for result in results if not result.local)
    lines += [f"On driver {driver}." for driver in drivers if driver]
    if None in drivers:
        lines.append("Assumes a current driver; name yours with --driver.")
    if lines:
        yield Paragraph(lines)


def _verdict(
    report: PackageReport, verdict: Verdict, detail: Detail, of: str = ""
) -> Iterator[Block]:
    yield Heading(f"{of}{' on' if of else 'On'} {verdict.gpu}: {verdict.outcome}", is_section=True)
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        counts = [f"{count:,} {name}" for name, count in verdict.modules._asdict().items() if count]
        facts = [f"Modules with kernels: {', '.join(counts) or 'none'}."]
        if verdict.stall_seconds[1]:
            facts.append(f"Stall: {wording.duration_range(verdict.stall_seconds)}.")
        if verdict.minimum_driver:
            facts.append(f"Oldest driver: {verdict.minimum_driver}.")
        yield Paragraph([" ".join(facts)], attached=True)
    yield from _remarks(report.about(verdict), detail)


def _remarks(rulings: Sequence[Ruling], detail: Detail) -> Iterator[Block]:
    notes = [ruling for ruling in rulings if ruling.level == "note" and not ruling.ignored_by]
    hidden = set() if detail.verbose else set(map(id, notes[_MOST_NOTES:]))
    # The same error and fix often apply to several libraries.
    said: set[tuple[str, str]] = set()
    for ruling in rulings:
        if id(ruling) in hidden:
            continue
        finding = ruling.finding
        details = [line for line in finding.details(detail.most_kernels) if line not in said]
        if ruling.ignored_by:
            details = [("Reason", ruling.ignored_by.reason)]
        said.update(details)
        level = "ignored" if ruling.ignored_by else "error" if ruling.fails else finding.severity
        yield Remark(
            level, finding.rule.value, finding.inferred, finding.library, finding.message, details
        )
    if hidden:
        yield Paragraph([f"{wording.counted(len(hidden), 'more note')}; -v shows all."])


def _contents(report: PackageReport, detail: Detail) -> Iterator[Block]:
    yield tables.library_table(report.package, detail)
    yield tables.compiler_table(report.package)
    for library in tables.shown_libraries(report.package, Detail()) if detail.verbose else ():
        yield Paragraph([library.path])
        yield tables.group_table(library)


def _installation(run: Run, detail: Detail) -> Iterator[Block]:
    results = run.overall or run.matrix()
    count = wording.counted(len(run.reports), "package")
    yield Heading(run.installation or "", _needs(count, results, not run.overall))
    yield tables.verdict_table(results) if run.overall else tables.matrix_table(results, ())
    yield from _assumptions(results)
    yield tables.package_table(run)
    if folded := tables.without_cuda_code(run):
        yield Paragraph([folded])
    yield from _remarks(run.rulings, detail)
    for report in run.reports:
        if not report.package.has_cuda_code:
            continue
        for verdict in report.verdicts:
            if detail.verbose or any(ruling.level != "note" for ruling in report.about(verdict)):
                yield from _verdict(report, verdict, detail, of=report.package.title)
        if any(ruling.level != "note" for ruling in report.about(None)) or detail.verbose:
            yield Heading(report.package.title, is_section=True)
            yield from _remarks(report.about(None), detail)
        if detail.verbose:
            yield from _contents(report, detail)
