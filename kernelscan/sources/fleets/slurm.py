"""Read the output of `sinfo`, with any columns, and of `scontrol show nodes`."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Sequence
from functools import cache, partial

from kernelscan.sources.fleets import gres
from kernelscan.sources.fleets.lines import PREAMBLE_LINES, content_lines, is_title, is_warning
from kernelscan.sources.fleets.nodes import Description, Listing, not_understood
from kernelscan.text_files import csv_delimiter

_NAME_COLUMNS = ("NODELIST", "HOSTNAMES", "NODEHOST", "NODE_ADDR")
_NONE = "(null)"
_HEADER = re.compile(r"\bGRES\b(?![_:])")
_ROW = re.compile(r'[\s,;|"](gpu|shard|mps):[\w(]|\(null\)')
_WITH_GPU = re.compile(r"(^|,)(gpu|shard|mps):")
_RUN_TOGETHER = re.compile(r"(gpu|shard|mps):")
_GRES_FIELD = re.compile(r"\sGres=(\S*)")
# A node's own lines are indented, or hold a field.
_STRAY_LINE = re.compile(r"\n([^\s=][^=\n]*)(?=\n|\Z)")


def is_sinfo(lines: Sequence[str]) -> bool:
    """Whether these lines have a GRES column, with or without its header."""
    return any(_HEADER.search(line) or _ROW.search(line) for line in lines)


def read_sinfo(lines: Sequence[str]) -> Listing:
    listing = Listing(is_cluster=True)
    top = lines[:PREAMBLE_LINES]
    start = next((i for i, line in enumerate(top) if _HEADER.search(line)), None)
    example = next(line for line in top[start:] if is_sinfo([line]))
    delimiter = csv_delimiter(example, "\t;| ,")
    describe = cache(partial(gres.describe, is_padded=any("  " in line for line in top[start:])))
    header: list[str] = []
    name_column = gres_column = 0
    for number, line in enumerate(lines):
        words = line.split() if delimiter == " " and '"' not in line else _words(line, delimiter)
        if "GRES" in words:
            header, gres_column = words, words.index("GRES")
            name_column = next((i for i, word in enumerate(words) if word in _NAME_COLUMNS), 0)
        elif len(words) == len(header) and gres.looks_like_one(words[gres_column]):
            listing.add(words[name_column], describe(words[gres_column]))
        elif is_warning(line) or (number < (start or 0) and is_title(line)):
            listing.remarks.append(line)
        else:
            # It has no header, or a column with spaces, or two that run together.
            name = words.pop(min(name_column, len(words) - 1)) if words else line
            listing.add(name.removesuffix(_NONE), _found_among(name, words, describe, line))
    gres.drop_explained_profiles(listing)
    return listing


def _words(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [word for cell in cells for word in cell.split()]


def _found_among(
    name: str, words: list[str], describe: Callable[[str], list[Description]], line: str
) -> list[Description]:
    """The GPUs of a row whose GRES column can be known only by its looks."""
    # What is in use is listed with the indexes of its devices.
    lists = [word for word in words if _WITH_GPU.search(word) and "(IDX:" not in word]
    others = [word for word in (name, *words) if not _WITH_GPU.search(word)]
    if any(map(_RUN_TOGETHER.search, others)) or _WITH_GPU.search(name):
        return [Description(doubt=f"its columns run together; {gres.USE_WHOLE_COLUMNS}")]
    if lists:
        return [description for word in lists for description in describe(word)]
    if any(_NONE in word for word in (name, *words)):
        return []
    if len(words) == 1 and gres.looks_like_one(words[0]):
        return describe(words[0])
    return [not_understood(line)]


def read_scontrol(text: str) -> Listing:
    """The nodes in `scontrol show nodes`, with one line or several for each."""
    listing = Listing(is_cluster=True)
    describe = cache(partial(gres.describe, is_padded=False))
    preamble, *records = re.split(r"\bNodeName=", text)
    for line in content_lines(preamble):
        if is_title(line):
            listing.remarks.append(line)
        else:
            listing.add_unread("the listing", line)
    for record in records:
        name = (record.split(maxsplit=1) or ["a node"])[0]
        if field := _GRES_FIELD.search(record):
            listing.add(name, describe(field[1]))
        else:
            listing.add(name, [Description(doubt="it has no Gres field, and may be cut short")])
    for line in content_lines("\n".join(_STRAY_LINE.findall(text, len(preamble)))):
        if is_warning(line):
            listing.remarks.append(line)
        else:
            listing.add_unread("the listing", line)
    gres.drop_explained_profiles(listing)
    return listing
