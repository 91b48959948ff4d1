"""A fleet, and the nodes that it is made of."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from kernelscan.devices.naming import AnyDevice, AnyGpu, device_of
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.vendors import Vendor

_RANGES = re.compile(r"\[([\d,-]{1,9999})\]")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_OUTSIDE_BRACKETS = re.compile(r"(?:[^,\[(]|\[[^\]]*\]?|\([^)]*\)?)+")


class Node(NamedTuple):
    """One model of GPU in one machine, or in a Slurm range of them."""

    name: str
    gpu: AnyGpu | None
    # That of its driver, or of ROCm, as it was listed.
    version: str = ""
    # Why the GPU is unknown; or, beside a GPU, why it may be the wrong one.
    doubt: str = ""
    # The maker of an unknown GPU, if the listing gives it.
    maker: Vendor | None = None

    @property
    def vendor(self) -> Vendor | None:
        return self.gpu.vendor if self.gpu else self.maker


@dataclass(frozen=True)
class Fleet:
    """The nodes of one listing."""

    source: str
    nodes: tuple[Node, ...]
    # The names of the nodes that have no GPU to judge.
    others: tuple[str, ...] = ()
    # A scheduler listed all of its nodes, as opposed to a person those that matter.
    is_cluster: bool = False

    def devices(self, default: Driver | None) -> list[AnyDevice]:
        """One device for each pair of a GPU and a driver, with the nodes that have it."""
        names: dict[AnyDevice, dict[str, None]] = defaultdict(dict)
        for node in self.nodes:
            if node.gpu:
                names[device_of(node.gpu, node.version, default)][node.name] = None
        return [device._replace(nodes=tuple(nodes)) for device, nodes in names.items()]

    def for_vendors(self, vendors: Collection[Vendor]) -> Fleet:
        """A cluster without the nodes of other vendors, unless it has nothing else."""
        if not self.is_cluster:
            return self
        kept = tuple(node for node in self.nodes if node.vendor is None or node.vendor in vendors)
        if kept == self.nodes or not any(node.vendor for node in kept):
            return self
        left_out = {node.name for node in self.nodes} - {node.name for node in kept}
        return replace(self, nodes=kept, others=tuple(sorted({*self.others, *left_out})))

    @property
    def unknown(self) -> list[Node]:
        """The nodes whose GPU could not be identified."""
        return [node for node in self.nodes if node.gpu is None]


def split_list(text: str) -> list[str]:
    """The items of one of Slurm's lists, whose commas within brackets separate nothing."""
    return _OUTSIDE_BRACKETS.findall(text)


def machines(names: Iterable[str]) -> int:
    """The number of machines that these names stand for: hazel[01-04],oak is five."""
    count = 0
    for name in set(names):
        for host in split_list(name):
            count += prod(_numbers_in(ranges) for ranges in _RANGES.findall(host))
    return count


def _numbers_in(ranges: str) -> int:
    """The count of numbers in a list such as 01-04,07."""
    return sum(abs(int(last or first) - int(first)) + 1 for first, last in _RANGE.findall(ranges))
