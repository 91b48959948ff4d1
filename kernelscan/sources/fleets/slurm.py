"""Read the output of `sinfo -o "%N %G"`, with any other columns."""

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
    """Whether a listing has a GRES column, with or without its header."""
    for line in lines:
        if any(word == "GRES" or _RESOURCES.search(word) for word in _words(line)):
            return True
    return False


def read_slurm(lines: Sequence[str]) -> Iterator[Node | str]:
    """Each node with a GPU, and the name of each node without one."""
    name_column = 0
    for line in lines:
        words = _words(line)
        if "GRES" in words:
            name_column = next((i for i, word in enumerate(words) if word in _NAME_COLUMNS), 0)
            continue
        name = words.pop(min(name_column, len(words) - 1))
        if "gpu:" in name:
            yield Node(name, None, doubt="its columns run together; use sinfo -o '%N %G'")
            continue
        nodes = [node for word in words for node in _gpus(name, word)]
        if nodes:
            yield from nodes
        else:
            yield name


def _words(line: str) -> list[str]:
    # A spreadsheet puts its own separator between the columns.
    separator = next((char for char in "\t;| " if char in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [word for cell in cells for word in cell.split()] or [line]


def _gpus(name: str, resources: str) -> Iterator[Node]:
    """A node for each GPU in a list of resources, such as gpu:a100:4,gpu:v100:2."""
    if not _RESOURCES.search(resources):
        return
    is_cut = len(resources) == _FIELD_WIDTH and not resources.endswith(")")
    for resource in split_list(resources):
        if match := _GPU.match(resource):
            node = identified(name, [_MIG_PROFILE.sub("", match[1] or "")])
            if node.gpu and is_cut and not match[2]:
                node = node._replace(doubt=f"{resource} may be cut short; use sinfo -o '%N %G'")
            yield node
