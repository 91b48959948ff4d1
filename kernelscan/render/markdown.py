"""Markdown, for a job summary or for the support table of a README."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelscan.gate.installation import overall_matrix
from kernelscan.gate.report import Report, Ruling, Run
from kernelscan.predict.judge import installable
from kernelscan.render import tables
from kernelscan.render.tables import Detail, Table
from kernelscan.wording import plain

# Entities are inert in every dialect and inside table cells. An underscore within a word is
# harmless; "://", "www." and "@" would become links.
_MARKUP = re.compile(
    r"[\\`*\[\]<>&|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE
)
_NAMED_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def render(run: Run, detail: Detail) -> str:
    blocks = [f"**Could not read** {_escaped(str(error))}" for error in run.errors]
    if run.search:
        blocks += [f"### {_escaped(tables.search_result(run))}"]
        blocks += [f"    {plain(run.search.command)}"] if run.search.command else []
        blocks += _table(tables.attempt_table(run.search.attempts))
    elif run.installation:
        blocks += _installation(run, detail)
    else:
        for report in run.reports:
            blocks += _package(report, detail)
    blocks += _findings(run.rulings, detail)
    if conclusion := tables.conclusion(run):
        blocks.append(f"**{_escaped(conclusion)}**")
    return "\n\n".join(blocks) + "\n"


def _package(report: Report, detail: Detail) -> Iterator[str]:
    package = report.package
    yield f"### {_escaped(package.title + (f' ({package.platform})' if package.platform else ''))}"
    yield from _table(tables.verdict_table(report.verdicts))
    if not package.has_cuda_code:
        yield "No CUDA code."
    elif not report.settings.devices:
        yield from _table(tables.matrix_table(installable(report.matrix, package), ()))
    if not any(verdict.local for verdict in report.verdicts):
        driver = report.settings.driver
        yield f"On driver {_escaped(driver)}." if driver else "Assumes a current driver."
    if report.diff:
        yield f"Compared with {_escaped(report.diff.old.title)}:"
        for table in tables.diff_tables(report.diff):
            yield from _table(table)
    yield from _findings(report.rulings, detail)
    yield from _table(tables.library_table(package, detail))
    yield from _table(tables.compiler_table(package))


def _installation(run: Run, detail: Detail) -> Iterator[str]:
    yield f"### {_escaped(run.installation or '')}"
    overall = run.overall
    yield from _table(
        tables.verdict_table(overall) if overall else tables.matrix_table(overall_matrix(run), ())
    )
    yield from _table(tables.package_table(run))
    yield from filter(None, [tables.without_cuda_code(run)])
    for report in run.reports:
        if report.package.has_cuda_code and (found := list(_findings(report.rulings, detail))):
            yield f"#### {_escaped(report.package.title)}"
            yield from found


def _findings(rulings: Sequence[Ruling], detail: Detail) -> Iterator[str]:
    for ruling in rulings:
        finding = ruling.finding
        gpu = "" if ruling.verdict is None else f" on {_escaped(str(ruling.verdict.gpu))}"
        level = "ignored" if ruling.ignored_by else ruling.level
        details = finding.details(detail.most_kernels)
        if ruling.ignored_by:
            details = [("Reason", ruling.ignored_by.reason)]
        yield "\n".join(
            [
                f"- **{level}** `{finding.rule}`{gpu}: {_escaped(finding.headline)}",
                *(f"  - {label}: {_escaped(text)}" for label, text in details),
            ]
        )


def _table(table: Table) -> Iterator[str]:
    def row(cells: Sequence[str | list[str]]) -> str:
        texts = [
            "; ".join(filter(None, cell)) if isinstance(cell, list) else str(cell) for cell in cells
        ]
        return f"| {' | '.join(map(_escaped, texts))} |"

    if table.rows:
        yield "\n".join(
            [row(table.header), "|---" * len(table.header) + "|", *map(row, table.rows)]
        )


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda m: _NAMED_ENTITIES.get(m[0]) or f"&#{ord(m[0])};", plain(text))
