"""Kernel names as text: one on each line, or in a column of Nsight Systems' CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from kernelscan.errors import ReadError

_COLUMNS = ("Kernel Name", "Name", "Operation", "Demangled Name")
_API_REPORT_COLUMNS = frozenset(["Num Calls"])
_HEADER = re.compile(rf'(^|,)"?({"|".join(_COLUMNS)})"?\s*(,|$)')
# `nsys stats` prints its progress first.
_PREAMBLE_LINES = 40


def read_listing(text: Iterable[str]) -> Iterator[str]:
    """The kernel names in the lines of a list or of a CSV file."""
    lines = iter(text)
    first = list(islice(lines, _PREAMBLE_LINES))
    if any("\0" in line for line in first):
        raise ReadError("not a trace, nor a list of kernels; export an .nsys-rep as SQLite or CSV")
    header = next((i for i, line in enumerate(first) if _HEADER.search(line)), None)
    if header is None:
        names = map(str.strip, chain(first, lines))
        yield from (name for name in names if name and not name.startswith("#"))
        return
    try:
        yield from _from_tables(csv.reader(chain(first[header:], lines)))
    except csv.Error as error:
        raise ReadError(f"not valid CSV: {error}") from None


def _from_tables(rows: Iterable[list[str]]) -> Iterator[str]:
    """The kernel names in a CSV file.

    One file can hold several of Nsight's reports, and the one on API calls has names too.
    """
    columns: list[str] = []
    for cells in rows:
        if not set(_COLUMNS).isdisjoint(cells):
            columns = cells if _API_REPORT_COLUMNS.isdisjoint(cells) else []
        elif len(cells) == len(columns):
            row = dict(zip(columns, cells, strict=True))
            name = next(filter(None, map(row.get, _COLUMNS)), "")
            is_kernel = row.get("Category", "CUDA_KERNEL") == "CUDA_KERNEL"
            # Transfers are listed as [CUDA memcpy Host-to-Device].
            if name and is_kernel and not name.startswith("["):
                yield name
