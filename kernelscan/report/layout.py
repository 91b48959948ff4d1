"""What a report for people says, and in which order. The answer comes first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.kernels.package import installable
from kernelscan.checks.verdict import Outcome, Verdict, joint_releases
from kernelscan.model.inventory import Inventory, targets_of
from kernelscan.model.targets import processor_of
from kernelscan.model.vendors import VENDORS, Vendor
from kernelscan.policy.report import PackageReport, Run
from kernelscan.policy.rulings import Ruling
from kernelscan.report import contents, tables
from kernelscan.report.answer import InstallationAnswer
from kernelscan.report.conclusion import conclusion
from kernelscan.report.document import (
    Block,
    Command,
    Conclusion,
    Detail,
    Fields,
    Heading,
    Paragraph,
    Remark,
    Table,
    Unreadable,
)
from kernelscan.report.fleet import fleet_summary

_MOST_NOTES = 6


def compose(run: Run, detail: Detail) -> list[Block]:
    blocks: list[Block] = [Unreadable(str(error)) for error in run.errors]
    blocks += fleet_summary(run)
    if run.search:
        blocks += _search(run, detail)
    elif run.installation:
        blocks += _installation(run, detail)
    else:
        for report in run.reports:
            blocks += _package(report, detail)
        blocks += _remarks(run.rulings, detail)
    if last_line := conclusion(run):
        blocks.append(Conclusion(last_line, passed=not run.exit_code))
    return [block for block in blocks if not isinstance(block, Table | Fields) or block.rows]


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
    first = report.vendors[0]
    results = installable(report.matrix(first), package) if shows_matrix else report.verdicts
    # What it needs of ROCm says all that its version would.
    said = {result.gpu.vendor for result in results if result.rocm and result.outcome.runs}
    versions = (
        (vendor, tables.rows_of(vendor).versions(package.seen_by(vendor)))
        for vendor in report.vendors
        if vendor not in said
    )
    built_with = ", ".join(f"{vendor.platform} {text}" for vendor, text in versions if text)
    yield Heading(package.title + platform, _needs(built_with, results, shows_matrix))
    if not shows_matrix:
        yield tables.verdict_table(report.verdicts, report.rulings)
        yield from _assumptions(report.verdicts)
    elif detail.room == 0:
        yield tables.verdict_table(report.verdicts, report.rulings)
    elif package.seen_by(first).has_code:
        yield tables.rows_of(first).matrix_table(results, report.verdicts)
        yield from _assumptions(results, report.verdicts)
    if not report.diff:
        yield from _other_vendors(package, report.vendors)
    if package.workload:
        yield Paragraph([f"Workload: {tables.workload_line([package])}."])
    if report.diff:
        old = report.diff.old
        same = "" if report.diff.gpus else ": no GPU has another outcome"
        built_for = f" ({old.platform})" if old.platform else ""
        yield Paragraph([f"Compared with {old.title}{built_for}{same}"])
        yield from tables.diff_tables(report.diff)[: 1 if detail.room is not None else None]
    for verdict in report.verdicts:
        yield from _verdict(report, verdict, detail)
    yield from _remarks(list(map(report.shown, report.about(None))), detail)
    if detail.verbose or (not report.diff and detail.room is None):
        yield from _contents(report, detail)


def _other_vendors(package: Inventory, shown: Sequence[Vendor]) -> Iterator[Block]:
    """One line, because most readers have GPUs of one vendor."""
    for vendor in (vendor for vendor in package.vendors if vendor not in shown):
        groups = [g for lib in package.seen_by(vendor).libraries for g in lib.judged_groups]
        if groups:
            targets = wording.counted(len(set(map(processor_of, targets_of(groups)))), "target")
            line = f"It also has {vendor.platform} code for {targets}; name an {vendor.name} GPU"
            yield Paragraph([f"{line} to judge that."], attached=True)


def _needs(first: str, results: Sequence[Verdict], is_matrix: bool) -> str:
    """The driver or ROCm that some GPU of a matrix needs, or that all of the named GPUs need."""
    branches = [result.minimum_driver for result in results if result.minimum_driver]
    driver = f"needs driver {(min if is_matrix else max)(branches)}+" if branches else ""
    releases = [result.rocm for result in results if result.rocm and result.outcome.runs]
    rocm = (
        min(releases, key=lambda r: r.oldest, default=None)
        if is_matrix
        else joint_releases(releases)
    )
    return ", ".join(filter(None, (first, driver, rocm and f"needs ROCm {rocm}")))


def _assumptions(results: Sequence[Verdict], local: Sequence[Verdict] = ()) -> Iterator[Block]:
    lines = [
        f"{contents.LOCAL_MARK} this machine: {result.device if result.driver else result.gpu}"
        for result in (*results, *local)
        if result.local
    ]
    for vendor in VENDORS:
        named = (r for r in results if r.gpu.vendor is vendor and not r.local)
        versions = dict.fromkeys(result.driver for result in named)
        lines += [f"On {vendor.stack} {each}." for each in versions if each and len(versions) == 1]
        if None in versions:
            where = "" if len(versions) == 1 else " where none is given"
            lines.append(f"Assumes {vendor.assumption}{where}; name yours with {vendor.hint}.")
    if lines:
        yield Paragraph(lines)


def _verdict(
    report: PackageReport, verdict: Verdict, detail: Detail, of: str = ""
) -> Iterator[Block]:
    yield Heading(
        f"{of}{' on' if of else 'On'} {_place(verdict, report.verdicts)}: {verdict.label}",
        is_section=True,
    )
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        counts = [f"{count:,} {name}" for name, count in verdict.modules._asdict().items() if count]
        is_traced = report.package.seen_by(verdict.gpu.vendor).workload
        which = "that the workload loads" if is_traced else "with kernels"
        facts = [f"Modules {which}: {', '.join(counts) or 'none'}."]
        if verdict.stall_seconds[1]:
            whole, typical = verdict.stall_seconds, verdict.typical_stall_seconds
            usual = f"typically {wording.duration_range(typical)}; " if typical != whole else ""
            facts.append(f"Stall: {usual}{wording.duration_range(whole)} for all of it.")
        if verdict.minimum_driver:
            facts.append(f"Oldest driver: {verdict.minimum_driver}.")
        yield Paragraph([" ".join(facts)], attached=True)
    yield from _remarks(list(map(report.shown, report.about(verdict))), detail)


def _place(verdict: Verdict, among: Sequence[Verdict]) -> str:
    differs = verdict.driver and any(other.driver != verdict.driver for other in among)
    return verdict.device if differs else str(verdict.gpu)


def _remarks(rulings: Sequence[Ruling], detail: Detail) -> Iterator[Block]:
    notes = [ruling for ruling in rulings if ruling.level == "note" and not ruling.ignored_by]
    hidden = set() if detail.verbose else set(map(id, notes[_MOST_NOTES:]))
    if detail.room is not None:
        by_weight = sorted(rulings, key=lambda ruling: not ruling.fails)
        hidden = set(map(id, by_weight[max(detail.room, 1) :]))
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
        details = details[: 1 if detail.room == 0 else None]
        level = "ignored" if ruling.ignored_by else "error" if ruling.fails else finding.severity
        yield Remark(
            level, finding.rule.value, finding.inferred, finding.library, finding.message, details
        )
    if hidden:
        yield Paragraph([f"{wording.counted(len(hidden), 'more finding')}; -v shows all."])


def _contents(report: PackageReport, detail: Detail) -> Iterator[Block]:
    for vendor in report.vendors:
        package, rows = report.package.seen_by(vendor), tables.rows_of(vendor)
        yield rows.library_table(package, detail)
        yield tables.compiler_table(package)
        for library in contents.shown_libraries(package, Detail()) if detail.verbose else ():
            yield Paragraph([library.path])
            yield contents.group_table(library, rows.is_specialised)


def _installation(run: Run, detail: Detail) -> Iterator[Block]:
    name, overall = run.installation or "", run.overall
    if len(overall) == 1:
        only = overall[0]
        yield Heading(name, f"{only.gpu}, {only.gpu.vendor.stack} {only.driver or 'not given'}")
        yield from InstallationAnswer(run, overall[0], detail).blocks()
        # This may be only the machine on which it is put together.
        if only.local and run.vendors[0] is not only.gpu.vendor and detail.room is None:
            yield tables.rows_of(run.vendors[0]).matrix_table(run.matrix(run.vendors[0]), ())
    else:
        results = overall or run.matrix(run.vendors[0])
        yield Heading(
            name, _needs(wording.counted(len(run.reports), "package"), results, not overall)
        )
        rulings = [ruling for _, ruling in run.every_ruling]
        yield (
            tables.verdict_table(results, rulings)
            if overall
            else tables.rows_of(run.vendors[0]).matrix_table(results, ())
        )
        yield from _assumptions(results)
        if not overall and (line := tables.workload_line([r.package for r in run.reports])):
            yield Paragraph([f"Workload: {line}."])
        for verdict in overall:
            yield Heading(f"On {_place(verdict, overall)}", is_section=True)
            yield from InstallationAnswer(run, verdict, detail).blocks()
    if detail.verbose or detail.all_kernels or not overall:
        yield from _every_package(run, detail)
    elif len(overall) > 1:
        yield from _remarks([r for r in run.shown_shared_rulings if r.verdict is None], detail)
    yield from _next_step(run, detail)


def _every_package(run: Run, detail: Detail) -> Iterator[Block]:
    yield tables.package_table(run)
    yield from _remarks(run.shown_shared_rulings, detail)
    for report in run.reports:
        if not report.package.vendors:
            continue
        for verdict in report.verdicts:
            if detail.verbose or any(ruling.level != "note" for ruling in report.about(verdict)):
                yield from _verdict(report, verdict, detail, of=report.package.title)
        own = list(map(report.shown, report.about(None)))
        if any(ruling.level != "note" for ruling in own) or detail.verbose:
            yield Heading(report.package.title, is_section=True)
            yield from _remarks(own, detail)
        if detail.verbose:
            yield from _contents(report, detail)


def _next_step(run: Run, detail: Detail) -> Iterator[Block]:
    is_stranded = any(set(verdict.culprits) & set(verdict.uncovered) for verdict in run.overall)
    hints = [None if is_stranded else tables.without_code(run)]
    if run.suggestion is not None:
        yield Heading("Suggestion", is_section=True)
        if run.suggestion.command:
            yield Command(run.suggestion.command)
        yield Paragraph([run.suggestion.message], attached=True)
    elif any(ruling.fails for _, ruling in run.every_ruling) and run.overall and not run.is_image:
        hints.append(None if is_stranded else "--suggest finds a fix.")
    hints.append(None if detail.verbose else "-v shows all.")
    if any(hints):
        yield Paragraph([" ".join(filter(None, hints))])
