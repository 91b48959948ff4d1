"""`sinfo -o "%N %G"`, with any other columns."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence

from kernelscan.devices.fleet import Node, split_list
from kernelscan.sources.fleets.nodes import identified

_NAME_COLUMNS = ("NODELIST", "HOSTNAMES", "NODEHOST")
_RESOURCES = re.compile(r"(^|,)gpu:|\(null\)")
_GPU = re.compile(r"gpu(?::(?!\d+(?:\(|$))([^:(]+))?(?::no_consume)?(:\d+)?(\(.*)?")
_MIG_PROFILE = re.compile(r"_?\d+g\.\d+gb.*")
# What `sinfo -O Gres` allots.
_FIELD_WIDTH = 20


def is_slurm(lines: Sequence[str]) -> bool:
    return any(
        "GRES" in words or any(map(_RESOURCES.search, words)) for words in map(_words, lines)
    )


def read_slurm(lines: Sequence[str]) -> Iterator[Node | str]:
    """A node without a GPU is given by its name."""
    position = 0
    for line in lines:
        words = _words(line)
        if "GRES" in words:
            position = next((i for i, word in enumerate(words) if word in _NAME_COLUMNS), 0)
            continue
        name = words[min(position, len(words) - 1)]
        nodes = [node for word in words if word is not name for node in _gpus(name, word)]
        if "gpu:" in name:
            nodes = [Node(name, None, doubt="its columns run together; use sinfo -o '%N %G'")]
        yield from nodes
        if not nodes:
            yield name


def _words(line: str) -> list[str]:
    # A spreadsheet puts its own separator between the columns.
    separator = next((char for char in "\t;| " if char in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [word for cell in cells for word in cell.split()] or [line]


def _gpus(name: str, resources: str) -> Iterator[Node]:
    is_cut = len(resources) == _FIELD_WIDTH and not resources.endswith(")")
    for resource in split_list(resources) if _RESOURCES.search(resources) else ():
        if match := _GPU.match(resource):
            node = identified(name, [_MIG_PROFILE.sub("", match[1] or "")])
            if node.gpu and is_cut and not match[2]:
                node = node._replace(doubt=f"{resource} may be cut short; use sinfo -o '%N %G'")
            yield node
