"""Read a listing of any kind, known by its content."""

from __future__ import annotations

import csv
import os
import sys
from collections.abc import Iterable

from kernelscan.devices.fleet import Fleet, Node
from kernelscan.errors import ReadError, reading
from kernelscan.sources.fleets.kubernetes import read_kubernetes
from kernelscan.sources.fleets.slurm import is_slurm, read_slurm
from kernelscan.sources.fleets.tables import read_table
from kernelscan.text_files import decode, read_text

STANDARD_INPUT = "-"


def read_fleet(path: str | os.PathLike[str]) -> Fleet:
    """The fleet in a file, or in the standard input if the path is "-"."""
    is_piped = path == STANDARD_INPUT
    source = "the standard input" if is_piped else os.fsdecode(path)
    with reading(source):
        text = decode(sys.stdin.buffer.read()) if is_piped else read_text(source)
        try:
            entries, is_cluster = _entries(text)
            found = list(dict.fromkeys(entries))
        except csv.Error as error:
            raise ReadError(f"not a listing of nodes: {error}") from None
        nodes = tuple(item for item in found if isinstance(item, Node))
        if not nodes:
            raise ReadError("it lists no node with an NVIDIA or AMD GPU")
    others = {item for item in found if isinstance(item, str)}
    return Fleet(source, nodes, tuple(sorted(others - {node.name for node in nodes})), is_cluster)


def _entries(text: str) -> tuple[Iterable[Node | str], bool]:
    """The nodes in a listing, and whether a scheduler wrote it. A node without a GPU is a name."""
    if text.lstrip().startswith("{"):
        return read_kubernetes(text), True
    if text.startswith("apiVersion:"):
        raise ReadError("not a listing that can be read; save it as CSV, or give kubectl -o json")
    lines = _content_lines(text)
    if is_slurm(lines):
        return read_slurm(lines), True
    return read_table(lines), False


def _content_lines(text: str) -> list[str]:
    """The lines without comments, empty rows, and what spreadsheets and chats add."""
    lines = []
    for written in text.splitlines():
        line = written.replace("\xa0", " ").partition(" #")[0].strip()
        if line.strip(',;"\t') and not line.startswith(("#", "sep=", "```")):
            lines.append(line)
    return lines
