"""A document in 80 columns. Only ASCII is drawn, for old Windows consoles."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

import click

from kernelscan.checks.verdict import Outcome
from kernelscan.policy.report import Run
from kernelscan.report import document
from kernelscan.report.conclusion import only_verdict
from kernelscan.report.document import Block, Detail, Table
from kernelscan.report.layout import compose
from kernelscan.wording import plain

WIDTH = 79
HEIGHT = 40
COLOURS = {
    "native": "green",
    "recompile": "yellow",
    "jit": "yellow",
    "partial": "red",
    "fails": "red",
    "no-cuda-code": "yellow",
    "no-rocm-code": "yellow",
    "error": "red",
    "warning": "yellow",
    "note": "cyan",
}
_GAP = 2
_NUMERIC = ("Modules", "Size", "Size before", "Size now")


def render(run: Run, detail: Detail) -> str:
    if not (run.reports or run.installation or run.search):
        return ""
    is_one_screen = only_verdict(run) is not None and not (detail.verbose or detail.all_kernels)
    for room in (None, 4, 3, 2, 1, 0) if is_one_screen else (None,):
        page = _Page()
        for block in compose(run, detail._replace(room=room)):
            page.draw(block)
        if (text := str(page)).count("\n") <= HEIGHT:
            break
    return text if detail.colour else click.unstyle(text)


def draw_table(table: Table) -> str:
    page = _Page()
    page.table(table, indent=0)
    return str(page)


class _Page:
    def __init__(self) -> None:
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n") + "\n"

    def draw(self, block: Block) -> None:
        match block:
            case document.Heading(text, aside):
                self.heading(text, aside)
            case document.Paragraph(lines, attached):
                if not attached:
                    self.gap()
                for line in lines:
                    self.text(line, 2)
            case document.Answer(_, label, lines):
                self.gap()
                for number, line in enumerate(lines):
                    self._labelled("" if number else str(label), len(label) + 1, line)
            case document.Fields(rows):
                self.gap()
                for label, text in rows:
                    self._labelled(label, max(len(label) for label, _ in rows), text)
            case document.Command(text):
                self._add("  " + plain(text))
            case document.Table():
                self.table(block)
            case document.Remark(level, rule, inferred, library, message, details):
                self.gap()
                title = f"{level}[{rule}]{' (inferred)' if inferred else ''} {library or ''}"
                self.text(title.strip(), 2, 2, COLOURS.get(level))
                self.text(message, 4)
                for label, text in details:
                    self.text(f"{label}: {text}", 4, 2)
            case document.Conclusion(text, passed):
                self.gap()
                self.text(text, colour="green" if passed else "red", bold=True)

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def heading(self, left: str, right: str = "") -> None:
        self.gap()
        right = plain(right)
        padding = WIDTH - len(plain(left)) - len(right)
        if right and padding >= _GAP:
            self._add(click.style(plain(left), bold=True) + " " * padding + right)
        else:
            self.text(left, bold=True)
            self.text(right)

    def text(
        self,
        text: str,
        indent: int = 0,
        hang: int = 0,
        colour: str | None = None,
        bold: bool = False,
    ) -> None:
        for number, line in enumerate(_wrapped(text, WIDTH - indent - hang)):
            styled = click.style(line, fg=colour, bold=bold or None) if colour or bold else line
            self._add(" " * (indent + (hang if number else 0)) + styled)

    def table(self, table: Table, indent: int = 2) -> None:
        self.gap()
        rows = [
            [cell if isinstance(cell, list) else [cell] for cell in row]
            for row in (table.header, *table.rows)
        ]
        widths = _widths(rows, WIDTH - indent)
        for number, row in enumerate(rows):
            columns = [
                [(piece, part) for part in cell for piece in _wrapped(part, width) or [""]]
                for cell, width in zip(row, widths, strict=True)
            ]
            for pieces in zip_longest(*columns, fillvalue=("", "")):
                cells = [
                    _styled(piece.rjust(width) if title in _NUMERIC else piece, part, not number)
                    + " " * (0 if title in _NUMERIC else width - len(piece))
                    for (piece, part), width, title in zip(
                        pieces, widths, table.header, strict=True
                    )
                    if width
                ]
                self._add((" " * indent + (" " * _GAP).join(cells)).rstrip())

    def _labelled(self, label: str, width: int, text: str) -> None:
        colour = COLOURS.get(label.lower())
        for line in _wrapped(text, WIDTH - width - 2 * _GAP):
            styled = click.style(label, fg=colour, bold=True) if label else ""
            self._add(f"  {styled}{' ' * (width - len(label) + _GAP)}{line}")
            label = ""

    def _add(self, line: str) -> None:
        # GitHub Actions takes a line that starts with two colons for a command.
        is_command = click.unstyle(line).lstrip().startswith("::")
        self._lines.append(line.replace("::", "\\::", 1) if is_command else line)


def _styled(piece: str, cell: str, is_header: bool) -> str:
    if piece and is_header:
        return click.style(piece, dim=True)
    return click.style(piece, fg=COLOURS[cell.value]) if isinstance(cell, Outcome) else piece


def _wrapped(text: str, width: int) -> list[str]:
    text = plain(str(text))
    if len(text) <= width:
        return [text] if text else []
    return textwrap.wrap(text, max(width, 1), break_on_hyphens=False)


def _widths(rows: Sequence[Sequence[Sequence[str]]], room: int) -> list[int]:
    """Wrap at spaces first, taking from the widest column; split names only when that fails."""
    columns = [
        [plain(str(part)) for cell in column for part in cell] for column in zip(*rows, strict=True)
    ]
    widths = [min(max(map(len, column)), room) for column in columns]
    words = [
        max((len(w) for part in column for w in part.split()), default=0) for column in columns
    ]
    room -= _GAP * (sum(map(bool, widths)) - 1)
    for floors in ([max(word, 12) for word in words], words, [4] * len(widths)):
        while sum(widths) > room:
            slack = [index for index, width in enumerate(widths) if width > floors[index]]
            if not slack:
                break
            widths[max(slack, key=widths.__getitem__)] -= 1
    return widths
