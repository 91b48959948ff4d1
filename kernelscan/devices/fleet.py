"""A fleet, and the nodes that it is made of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from kernelscan.devices.naming import AnyDevice, AnyGpu, device_of
from kernelscan.devices.nvidia.device import Device
from kernelscan.devices.nvidia.drivers import Driver
from kernelscan.model.vendors import Vendor


class Pool(NamedTuple):
    """The nodes that have one model of GPU and one driver. A node can be in several pools."""

    # Each names one machine, or a Slurm host list such as hazel[01-04].
    nodes: tuple[str, ...]
    gpu: AnyGpu | None
    # That of the driver, or of ROCm, as it was listed.
    version: str = ""
    # Why the GPU is unknown; or, beside a GPU, why it may be the wrong one.
    doubt: str = ""
    # The maker of an unknown GPU, if the listing gives it.
    maker: Vendor | None = None
    is_on_gke: bool = False

    @property
    def vendor(self) -> Vendor | None:
        return self.gpu.vendor if self.gpu else self.maker


class Fleet(NamedTuple):
    """The nodes of one listing."""

    source: str
    pools: tuple[Pool, ...]
    # The names of the nodes that have no GPU to judge.
    others: tuple[str, ...] = ()
    # A scheduler listed all of its nodes, as opposed to a person those that matter.
    is_cluster: bool = False

    def devices(self, default: Driver | None) -> list[AnyDevice]:
        """One device for each pair of a GPU and a driver, with the nodes that have it."""
        names: dict[AnyDevice, list[str]] = defaultdict(list)
        for pool in self.pools:
            if pool.gpu:
                device = device_of(pool.gpu, pool.version, default)
                if isinstance(device, Device):
                    device = device._replace(is_on_gke=pool.is_on_gke)
                names[device] += pool.nodes
        return [
            device._replace(nodes=tuple(dict.fromkeys(nodes))) for device, nodes in names.items()
        ]

    def for_vendors(self, vendors: Collection[Vendor]) -> Fleet:
        """A cluster without the nodes of other vendors, unless it has nothing else."""
        if not self.is_cluster:
            return self
        kept = tuple(pool for pool in self.pools if pool.vendor is None or pool.vendor in vendors)
        if len(kept) == len(self.pools) or not any(pool.vendor for pool in kept):
            return self
        left_out = set(self.others).union(*(pool.nodes for pool in self.pools))
        left_out.difference_update(*(pool.nodes for pool in kept))
        return self._replace(pools=kept, others=tuple(sorted(left_out)))

    @property
    def unknown(self) -> list[str]:
        """The names of the nodes with a GPU that could not be identified."""
        names = [name for pool in self.pools if pool.gpu is None for name in pool.nodes]
        return list(dict.fromkeys(names))
