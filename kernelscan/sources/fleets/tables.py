"""Read nvidia-smi's CSV, alone or behind host names, and plain lists of GPU@DRIVER."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence

from kernelscan.devices.amd.gpus import sounds_like_amd
from kernelscan.devices.fleet import Node
from kernelscan.sources.fleets.nodes import identified

_HOST = re.compile(r'"?([\w.\[\],-]+): +')
_COLUMNS = {
    "product": ("name", "gpu_name", "gpu", "product", "gfx_version", "card_series", "market_name"),
    "driver": ("driver_version", "driver"),
    "capability": ("compute_cap", "compute_capability"),
    "host": ("host", "hostname", "node"),
}
_DRIVER = re.compile(r"[3-9]\d\d([.,]\d+){0,2}")
_CAPABILITY = re.compile(r"\d{1,2}[.,]\d")
_NUMBER = re.compile(r"[\d.,]*( (%|[A-Z]\w{0,2}))?|GPU-.*|\[.*\]")


def read_table(lines: Sequence[str]) -> Iterator[Node]:
    """A node for each row. Where no host is named, each header starts a new machine."""
    columns: dict[str, int] = {}
    machine = 0
    for line in lines:
        host, text = _split_host(line)
        cells = _cells(text)
        if header := _header(cells):
            columns = header
            machine += 1
            continue
        if not columns:
            machine += 1  # Without a header, nothing says that two lines are one machine.
        row = _guessed(cells) | {key: cells[i] for key, i in columns.items() if i < len(cells)}
        node = _node(row.get("host") or host or f"node {machine}", row)
        is_error_message = node.gpu is None and len(text.split()) > 8
        if is_error_message:
            node = node._replace(doubt=f"it answered: {text[:60]}...")
        yield node


def _split_host(line: str) -> tuple[str, str]:
    """The host name that pdsh puts before a line, if any, and the rest of the line."""
    match = _HOST.match(line)
    if not match:
        return "", line
    rest = line[match.end() :]
    # A spreadsheet quotes the host together with the first cell.
    return match[1], f'"{rest}' if line.startswith('"') else rest


def _node(name: str, row: dict[str, str]) -> Node:
    product, _, driver = row.get("product", "").partition("@")
    driver = driver.strip()
    # Beside an AMD GPU, a column of drivers holds the kernel module's version.
    if not driver and not sounds_like_amd(product):
        driver = row.get("driver", "").replace(",", ".")
    return identified(name, [product.strip()], row.get("capability", ""), driver)


def _cells(line: str) -> list[str]:
    separator = next((char for char in "\t;" if char in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    filled = [cell for cell in cells if cell.strip()]
    # A spreadsheet that did not split the line saves it as one cell.
    is_joined = len(filled) == 1 and ", " in filled[0] and filled[0] != line
    return _cells(filled[0]) if is_joined else [cell.strip() for cell in cells]


def _header(cells: Sequence[str]) -> dict[str, int]:
    """The position of each column that we read, or nothing if the row is no header."""
    names = [re.sub(r"[ .-]+", "_", cell.lower()) for cell in cells]
    found = {}
    for key, titles in _COLUMNS.items():
        positions = [names.index(title) for title in titles if title in names]
        if positions:
            found[key] = positions[0]
    return found if "product" in found or "capability" in found else {}


def _guessed(cells: Sequence[str]) -> dict[str, str]:
    """The product, driver and capability in a row, known by their looks."""

    def first(pattern: re.Pattern[str], candidates: Sequence[str]) -> str:
        return next(filter(pattern.fullmatch, candidates), "")

    words = [cell for cell in cells if not _NUMBER.fullmatch(cell)] or cells[:1]
    rest = [cell for cell in cells if cell is not words[0]]
    return {
        "product": words[0],
        "driver": first(_DRIVER, rest),
        "capability": first(_CAPABILITY, rest),
    }
