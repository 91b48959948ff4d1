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
    source: str
    nodes: tuple[Node, ...]
    # Those without a GPU that is judged.
    others: tuple[str, ...] = ()
    # A scheduler listed all of its nodes, as opposed to a person those that matter.
    is_cluster: bool = False

    def devices(self, default: Driver | None) -> list[AnyDevice]:
        """One for each pair of a GPU and a driver."""
        names: dict[AnyDevice, dict[str, None]] = defaultdict(dict)
        for node in self.nodes:
            if node.gpu:
                names[device_of(node.gpu, node.version, default)][node.name] = None
        return [device._replace(nodes=tuple(nodes)) for device, nodes in names.items()]

    def for_vendors(self, vendors: Collection[Vendor]) -> Fleet:
        """Without a cluster's nodes of other vendors, unless it has nothing else."""
        kept = tuple(node for node in self.nodes if node.vendor in (*vendors, None))
        if not (self.is_cluster and any(node.vendor for node in kept)) or kept == self.nodes:
            return self
        left_out = {node.name for node in self.nodes} - {node.name for node in kept}
        return replace(self, nodes=kept, others=tuple(sorted({*self.others, *left_out})))

    @property
    def unknown(self) -> list[Node]:
        return [node for node in self.nodes if node.gpu is None]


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
