"""Read nvidia-smi's CSV, alone or behind host names, and plain lists of GPU@DRIVER."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

from kernelscan.sources.fleets import columns
from kernelscan.sources.fleets.lines import PREAMBLE_LINES, is_title, is_warning
from kernelscan.sources.fleets.nodes import Description, Listing, known_gpu
from kernelscan.text_files import csv_delimiter

_HOST_PREFIX = re.compile(r'"?([\w.\[\],-]+): +')
_HOST = re.compile(r"[a-z][\w.-]*")
_DELIMITERS = re.compile(r"[\t;|,]")


def read_table(lines: Sequence[str]) -> Listing:
    """The nodes of a table. Where no host is named, each header starts a new machine."""
    listing = Listing(is_cluster=False)
    top = [_split_host(line)[1] for line in lines[:PREAMBLE_LINES]]
    start = next((i for i, text in enumerate(top) if columns.columns_of(_own_cells(text))), 0)
    example = next((text for text in top[start:] if _DELIMITERS.search(text)), "")
    delimiter = csv_delimiter(example)
    section = _Section(None)
    machine = 0
    for number, line in enumerate(lines):
        host, text = _split_host(line)
        if (":" in line and is_warning(line)) or (number < start and is_title(line)):
            listing.remarks.append(line)
            continue
        cells = _cells(text, delimiter)
        if row := section.row(cells):
            # Without a header, nothing says that two lines are one machine.
            if section.header is None:
                machine += 1
            listing.add(row[0] or host or f"node {machine}", row[1])
        else:
            section = section.after(cells)
            machine += 1
    return listing


class _Section:
    """The rows under one header, or under none. Those that differ only by host are read once."""

    def __init__(self, header: list[str] | None) -> None:
        self.header = header
        self._columns = columns.columns_of(header) if header else None
        self._host_column: int | None = None
        self._known: dict[tuple[str, ...], list[Description]] = {}

    def after(self, header: list[str]) -> _Section:
        return self if header == self.header else _Section(header)

    def row(self, cells: list[str]) -> tuple[str, list[Description]] | None:
        """The host of a row, if it names one, and its GPUs. None if it is a header."""
        if cells == self.header:
            return None
        if not self._known:
            self._host_column = self._find_host_column(cells)
        host, rest = "", cells
        # A line with one cell is a host's error, or a GPU alone.
        if self._host_column is not None and len(cells) > max(self._host_column, 1):
            host, rest = cells[self._host_column], cells.copy()
            rest[self._host_column] = ""
        key = tuple(rest)
        if key not in self._known:
            if columns.columns_of(cells):
                return None
            self._known[key] = self._gpus(rest)
        return host, self._known[key]

    def _gpus(self, cells: list[str]) -> list[Description]:
        if self._columns:
            return columns.by_columns(self._columns, cells)
        return columns.by_looks(cells)

    def _find_host_column(self, cells: list[str]) -> int | None:
        if self._columns:
            return columns.host_column(self._columns, cells)
        # Without a header, only the plain shape of host, GPU and driver has one.
        is_plain = len(cells) > 2 and _HOST.fullmatch(cells[0]) and columns.DRIVER.match(cells[2])
        return 0 if is_plain and not known_gpu(cells[0]) else None


def _split_host(line: str) -> tuple[str, str]:
    """The host name that pdsh puts before a line, if any, and the rest of the line."""
    match = ": " in line and _HOST_PREFIX.match(line)
    if not match:
        return "", line
    rest = line[match.end() :]
    # A spreadsheet quotes the host together with the first cell.
    return match[1], f'"{rest}' if line.startswith('"') else rest


def _own_cells(line: str) -> list[str]:
    return _cells(line, csv_delimiter(line))


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = list(map(str.strip, cells))
    # A spreadsheet that did not split the line saves it as one cell.
    if cells and ", " in cells[0] and not any(cells[1:]):
        return [cell.strip() for cell in cells[0].split(",")]
    # A spreadsheet pads its rows. One empty cell stays, since "host," is a row without a GPU.
    while len(cells) > 2 and not cells[-1]:
        cells.pop()
    return cells or [line]
