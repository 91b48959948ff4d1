"""nvidia-smi's CSV, alone or behind host names, and plain lists of GPU@DRIVER."""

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
    columns: dict[str, int] = {}
    machine = 0
    for line in lines:
        host = _HOST.match(line)
        text = '"' * line.startswith('"') + line[host.end() :] if host else line
        cells = _cells(text)
        if header := _header(cells):
            columns, machine = header, machine + 1
            continue
        row = _guessed(cells) | {key: cells[i] for key, i in columns.items() if i < len(cells)}
        # Without a header, nothing says that two lines are one machine.
        machine += not columns
        name = row.get("host") or (host[1] if host else f"node {machine}")
        product, _, own_driver = row.get("product", "").partition("@")
        # Beside an AMD GPU, a column of drivers holds the kernel module's version.
        listed = "" if sounds_like_amd(product) else row.get("driver", "").replace(",", ".")
        driver = own_driver.strip() or listed
        node = identified(name, [product.strip()], row.get("capability", ""), driver)
        is_message = node.gpu is None and len(text.split()) > 8
        yield node._replace(doubt=f"it answered: {text[:60]}...") if is_message else node


def _cells(line: str) -> list[str]:
    separator = next((char for char in "\t;" if char in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    filled = [cell for cell in cells if cell.strip()]
    # A spreadsheet that did not split the line saves it as one cell.
    is_joined = len(filled) == 1 and ", " in filled[0] and filled[0] != line
    return _cells(filled[0]) if is_joined else [cell.strip() for cell in cells]


def _header(cells: Sequence[str]) -> dict[str, int]:
    names = [re.sub(r"[ .-]+", "_", cell.lower()) for cell in cells]
    found = {
        key: names.index(n) for key, known in _COLUMNS.items() for n in known[::-1] if n in names
    }
    return found if "product" in found or "capability" in found else {}


def _guessed(cells: Sequence[str]) -> dict[str, str]:
    def first(pattern: re.Pattern[str], candidates: Sequence[str]) -> str:
        return next(filter(pattern.fullmatch, candidates), "")

    words = [cell for cell in cells if not _NUMBER.fullmatch(cell)] or cells[:1]
    rest = [cell for cell in cells if cell is not words[0]]
    return {
        "product": words[0],
        "driver": first(_DRIVER, rest),
        "capability": first(_CAPABILITY, rest),
    }
