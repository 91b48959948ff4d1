"""This machine's AMD GPUs, from the kernel's topology. ROCm need not be installed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelscan.devices.amd import gpus, tables
from kernelscan.devices.amd.device import AmdDevice
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.text_files import decode

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")

_SRAMECC_BIT = 1 << 26
# Below this the runtime trusts its table of PCI ids more than the kernel.
_KERNEL_DECIDES_FROM = 11


class _Card(NamedTuple):
    """One GPU of this machine, with its node in the topology."""

    gpu: AmdGpu
    node: int
    uuid: str

    @property
    def is_integrated(self) -> bool:
        return tables.described(self.gpu.processor).integrated


def detect() -> list[AmdDevice]:
    """One device for each model that a program would use."""
    cards = list(_cards())
    visible = _visible(cards, os.environ.get("ROCR_VISIBLE_DEVICES"))
    # HIP reads CUDA's variable where its own is not set.
    for_hip = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = _visible(visible, for_hip)
    idle = [card for card in visible[1:] if card.is_integrated]
    discrete = next((cards.index(card) for card in cards if not card.is_integrated), None)
    devices = []
    for card in visible:
        if card in idle:
            continue
        device = AmdDevice(card.gpu, local=True, discrete=discrete if card.is_integrated else None)
        if card is visible[0]:
            device = device._replace(idle=tuple(other.gpu for other in idle))
        devices.append(device.with_variables(os.environ, card.node))
    return list(dict.fromkeys(devices))


def _cards() -> Iterator[_Card]:
    nodes: list[int] = []
    with suppress(OSError):
        nodes = sorted(int(name) for name in os.listdir(TOPOLOGY) if name.isdecimal())
    for node in nodes:
        # A container may not read the nodes of GPUs that it was not given.
        with suppress(OSError):
            text = decode((TOPOLOGY / str(node) / "properties").read_bytes(), "replace")
            pairs = (line.partition(" ") for line in text.splitlines())
            facts = {name: int(value) for name, _, value in pairs if value.strip().isdecimal()}
            # A node without SIMD units is a CPU.
            gpu = _gpu(facts) if facts.get("simd_count") else None
            if gpu:
                yield _Card(gpu, node, f"gpu-{facts.get('unique_id', 0):016x}")


def _gpu(facts: dict[str, int]) -> AmdGpu | None:
    """The GPU that a node's properties describe, if they name a processor."""
    version = facts.get("gfx_target_version", 0)
    major, minor, stepping = version // 10000, version // 100 % 100, version % 100
    processor = tables.processor_numbered(major, minor, stepping) if major else ""
    same_id = [p for p in tables.products() if facts.get("device_id") in p.pci_ids]
    if major < _KERNEL_DECIDES_FROM:
        processor = next((p.processor for p in same_id if not p.is_uncertain), processor)
    if not processor or max(minor, stepping) > 0xF:
        return None
    has_sramecc = tables.SRAMECC in tables.described(processor).features
    is_on = bool(facts.get("capability", 0) & _SRAMECC_BIT)
    gpu = gpus.of_processor(processor, {tables.SRAMECC: is_on} if has_sramecc else {})
    names = [gpus.short_name(p) for p in same_id if p.processor == processor]
    return replace(gpu, name=names[0]) if len(names) == 1 else gpu


def _visible(cards: Sequence[_Card], listed: str | None) -> Sequence[_Card]:
    """The cards that a variable such as HIP_VISIBLE_DEVICES leaves.

    It lists numbers or the starts of UUIDs, and is read up to the first that is wrong.
    """
    if listed is None:
        return cards
    chosen: list[_Card] = []
    for word in map(str.strip, listed.lower().split(",")):
        if word.isdecimal():
            found = cards[int(word) : int(word) + 1]
        else:
            found = [card for card in cards if len(word) > 4 and card.uuid.startswith(word)]
        if len(found) != 1:
            break
        chosen += found
    return chosen
