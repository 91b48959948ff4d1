"""The report for a terminal. The answer comes first."""

from __future__ import annotations

from collections.abc import Sequence

from kernelscan import wording
from kernelscan.gate.installation import overall_matrix
from kernelscan.gate.report import Overall, Report, Ruling, Run
from kernelscan.predict import package_findings
from kernelscan.predict.judge import installable
from kernelscan.predict.verdict import Outcome, Rule, Verdict
from kernelscan.render import tables
from kernelscan.render.tables import Detail
from kernelscan.render.terminal import COLOURS, Page

_MOST_NOTES = 6


def render(run: Run, detail: Detail) -> str:
    page = Page()
    if run.search:
        page.heading(tables.search_result(run))
        if run.search.command:
            page.command(run.search.command)
        page.table(tables.attempt_table(run.search.attempts))
        for report in run.reports[-1:]:
            _assumptions(page, report.verdicts)
            for verdict in report.verdicts:
                _verdict(page, report, verdict, detail)
    elif run.installation:
        _installation(page, run, detail)
    else:
        for report in run.reports:
            _package(page, report, detail)
        _rulings(page, run.rulings, detail)
    if conclusion := tables.conclusion(run):
        page.gap()
        page.text(conclusion, colour="red" if run.exit_code else "green", bold=True)
    return str(page) if run.reports or run.installation or run.search else ""


def _package(page: Page, report: Report, detail: Detail) -> None:
    package = report.package
    shows_matrix = not (report.settings.devices or report.settings.required or report.diff)
    platform = f" ({package.platform.rpartition('.')[2]})" if package.platform else ""
    versions = tables.cuda_versions(package)
    results = installable(report.matrix, package) if shows_matrix else report.verdicts
    page.heading(
        package.title + platform, _needs(versions and f"CUDA {versions}", results, shows_matrix)
    )
    if not shows_matrix:
        page.table(tables.verdict_table(report.verdicts))
        _assumptions(page, report.verdicts)
    elif package.has_cuda_code:
        page.table(tables.matrix_table(results, report.verdicts))
        _assumptions(page, results, report.verdicts)
    elif not any(ruling.finding.rule is Rule.NO_CUDA_CODE for ruling in report.rulings):
        _rulings(page, [Ruling(package_findings.no_cuda_code(package))], detail)
    if report.diff:
        old = report.diff.old
        page.gap()
        same = "" if report.diff.gpus else ": no GPU has another outcome"
        page.text(
            f"Compared with {old.title}{f' ({old.platform})' if old.platform else ''}{same}", 2
        )
        for table in tables.diff_tables(report.diff):
            page.table(table)
    for verdict in report.verdicts:
        _verdict(page, report, verdict, detail)
    _rulings(page, report.about(None), detail)
    if not report.diff or detail.verbose:
        _contents(page, report, detail)


def _needs(first: str, results: Sequence[Verdict | Overall], is_matrix: bool) -> str:
    """The driver that some GPU of a matrix needs, or that all of the named GPUs need."""
    branches = [result.minimum_driver for result in results if result.minimum_driver]
    driver = f"needs driver {(min if is_matrix else max)(branches)}+" if branches else ""
    return ", ".join(filter(None, (first, driver)))


def _assumptions(
    page: Page, results: Sequence[Verdict | Overall], local: Sequence[Verdict | Overall] = ()
) -> None:
    lines = [
        f"{tables.LOCAL_MARK} this machine: {result.gpu}, driver {result.driver}"
        for result in (*results, *local)
        if result.local
    ]
    drivers = {result.driver for result in results if not result.local}
    lines += [f"On driver {driver}." for driver in drivers if driver]
    if None in drivers:
        lines.append("Assumes a current driver; name yours with --driver.")
    page.gap()
    for line in lines:
        page.text(line, 2)


def _verdict(page: Page, report: Report, verdict: Verdict, detail: Detail, of: str = "") -> None:
    page.heading(f"{of}{' on' if of else 'On'} {verdict.gpu}: {verdict.outcome}")
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        counts = [f"{count:,} {name}" for name, count in verdict.modules._asdict().items() if count]
        facts = [f"Modules with kernels: {', '.join(counts) or 'none'}."]
        if verdict.stall_seconds[1]:
            facts.append(f"Stall: {wording.duration_range(verdict.stall_seconds)}.")
        if verdict.minimum_driver:
            facts.append(f"Oldest driver: {verdict.minimum_driver}.")
        page.text(" ".join(facts), 2)
    _rulings(page, report.about(verdict), detail)


def _rulings(page: Page, rulings: Sequence[Ruling], detail: Detail) -> None:
    notes = [ruling for ruling in rulings if ruling.level == "note" and not ruling.ignored_by]
    hidden = set() if detail.verbose else set(map(id, notes[_MOST_NOTES:]))
    # The same error and fix often apply to several libraries.
    said = set()
    for ruling in rulings:
        if id(ruling) in hidden:
            continue
        finding = ruling.finding
        level = "ignored" if ruling.ignored_by else "error" if ruling.fails else finding.severity
        page.gap()
        title = f"{level}[{finding.rule}]{' (inferred)' if finding.inferred else ''}"
        page.text(f"{title} {finding.library or ''}".strip(), 2, 2, COLOURS.get(level))
        page.text(finding.message, 4)
        if ruling.ignored_by:
            page.text(f"Reason: {ruling.ignored_by.reason}", 4, 2)
            continue
        for label, text in finding.details(detail.most_kernels):
            if (label, text) not in said:
                page.text(f"{label}: {text}", 4, 2)
            said.add((label, text))
    if hidden:
        page.gap()
        page.text(f"{wording.counted(len(hidden), 'more note')}; -v shows all.", 2)


def _contents(page: Page, report: Report, detail: Detail) -> None:
    page.table(tables.library_table(report.package, detail))
    page.table(tables.compiler_table(report.package))
    for library in tables.shown_libraries(report.package, Detail()) if detail.verbose else ():
        page.gap()
        page.text(library.path, 2, bold=True)
        page.table(tables.group_table(library), indent=4)


def _installation(page: Page, run: Run, detail: Detail) -> None:
    results = run.overall or overall_matrix(run)
    count = wording.counted(len(run.reports), "package")
    page.heading(run.installation or "", _needs(count, results, not run.overall))
    page.table(tables.verdict_table(results) if run.overall else tables.matrix_table(results, ()))
    _assumptions(page, results)
    page.table(tables.package_table(run))
    if folded := tables.without_cuda_code(run):
        page.gap()
        page.text(folded, 2)
    _rulings(page, run.rulings, detail)
    for report in run.reports:
        if not report.package.has_cuda_code:
            continue
        for verdict in report.verdicts:
            if detail.verbose or any(ruling.level != "note" for ruling in report.about(verdict)):
                _verdict(page, report, verdict, detail, of=report.package.title)
        if any(ruling.level != "note" for ruling in report.about(None)) or detail.verbose:
            page.heading(report.package.title)
            _rulings(page, report.about(None), detail)
        if detail.verbose:
            _contents(page, report, detail)
