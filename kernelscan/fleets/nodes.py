"""A fleet, and the nodes that it is made of."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from kernelscan.devices.device import Device
from kernelscan.devices.drivers import Driver, parse_driver
from kernelscan.devices.gpus import Gpu, parse_gpu
from kernelscan.errors import UsageError

_RANGES = re.compile(r"\[([\d,-]{1,9999})\]")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_OUTSIDE_BRACKETS = re.compile(r"(?:[^,\[(]|\[[^\]]*\]?|\([^)]*\)?)+")


class Node(NamedTuple):
    """One model of GPU in one machine, or in a Slurm range of them."""

    name: str
    gpu: Gpu | None
    driver: Driver | None = None
    # Why the GPU is unknown; or, beside a GPU, why it may be the wrong one.
    doubt: str = ""


@dataclass(frozen=True)
class Fleet:
    source: str
    nodes: tuple[Node, ...]
    # Those without an NVIDIA GPU.
    others: tuple[str, ...] = ()

    def devices(self, default: Driver | None) -> list[Device]:
        """One for each pair of a GPU and a driver."""
        names: dict[Device, dict[str, None]] = defaultdict(dict)
        for node in self.nodes:
            if node.gpu:
                names[Device.of(node.gpu, node.driver or default)][node.name] = None
        return [device._replace(nodes=tuple(nodes)) for device, nodes in names.items()]

    @property
    def unknown(self) -> list[Node]:
        return [node for node in self.nodes if node.gpu is None]


def identified(name: str, products: Iterable[str], capability: str = "", driver: str = "") -> Node:
    """By the first product that is known. A capability that the node reports has the last word."""
    version, doubt, reported = None, "", None
    try:
        version = parse_driver(driver) if any(map(str.isdigit, driver)) else None
    except UsageError as error:
        return Node(name, None, doubt=str(error))
    with suppress(UsageError):
        # A spreadsheet turns 9.0 into 9, or into 9,0.
        major, _, minor = capability.replace(",", ".").partition(".")
        reported = parse_gpu(f"{major}.{minor or 0}") if major.isdecimal() else None
    for product in filter(None, products):
        try:
            gpu = parse_gpu(product)
        except UsageError as error:
            doubt = doubt or str(error).partition(" (give")[0].partition("; name one")[0]
            continue
        if reported is None or reported.arch == gpu.arch:
            return Node(name, gpu, version)
    return Node(name, reported, version, "" if reported else doubt or "its GPU is not named")


def split_list(text: str) -> list[str]:
    """At commas, but not those within brackets, as Slurm writes."""
    return _OUTSIDE_BRACKETS.findall(text)


def machines(names: Iterable[str]) -> int:
    """hazel[01-04],oak is five."""

    def size(ranges: str) -> int:
        return sum(
            abs(int(last or first) - int(first)) + 1 for first, last in _RANGE.findall(ranges)
        )

    hosts = (host for name in set(names) for host in split_list(name))
    return sum(prod(map(size, _RANGES.findall(host))) for host in hosts)
