"""`kubectl get nodes -o json`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from kernelscan.devices.amd import tables as amd_tables
from kernelscan.devices.amd.gpus import sounds_like_amd
from kernelscan.devices.fleet import Node
from kernelscan.devices.naming import gpu_of_instance
from kernelscan.errors import ReadError
from kernelscan.model.vendors import AMD, NVIDIA
from kernelscan.sources.fleets.nodes import identified

_NVIDIA = "nvidia.com/"
_AMD = "amd.com/"
_AWS = ("karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-")
_GKE = "cloud.google.com/"
_INSTANCE = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_SHARING = re.compile(r"(-MIG-.*|-SHARED)$")
# What GPU feature discovery, the GPU operator, node feature discovery and AKS put on GPU nodes.
_SIGNS = {
    "nvidia.com/gpu.present": "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "kubernetes.azure.com/accelerator": "nvidia",
}


def read_kubernetes(text: str) -> Iterator[Node | str]:
    """A node without a GPU is given by its name."""
    try:
        document = json.loads(text)
        for item in document.get("items", [document]):
            if item.get("kind", "Node") != "Node":
                raise ValueError
            yield _node(item)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ReadError("not the whole output of 'kubectl get nodes -o json'") from None


def _node(item: Any) -> Node | str:
    metadata = item["metadata"]
    name = str(metadata["name"])
    facts = (metadata.get("annotations") or {}) | (metadata.get("labels") or {})

    def fact(key: str) -> str:
        return str(facts.get(key, ""))

    def joined(prefix: str, *keys: str) -> str:
        return ".".join(filter(None, (fact(prefix + key) for key in keys)))

    capacity = item.get("status", {}).get("capacity", {})

    def offers(prefix: str | tuple[str, ...]) -> bool:
        return any(key.startswith(prefix) and str(n) != "0" for key, n in capacity.items())

    by_instance = [gpu_of_instance(fact(key)) or "" for key in _INSTANCE]
    accelerator = fact(f"{_GKE}gke-accelerator")
    products = [
        _SHARING.sub("", fact(f"{_NVIDIA}gpu.product")),
        accelerator if accelerator.startswith("nvidia") else "",
        *(fact(f"{a}name") for a in _AWS if fact(f"{a}manufacturer") in ("nvidia", "")),
        *(product for product in by_instance if not sounds_like_amd(product)),
    ]
    capability = joined(f"{_NVIDIA}gpu.compute.", "major", "minor")
    is_marked = any(fact(key) == value for key, value in _SIGNS.items())
    if not (offers(_NVIDIA) or capability or any(products) or is_marked):
        # The labeller also describes a processor's graphics, which no pod is offered.
        resources = (f"{_AMD}gpu", f"{_AMD}cpx_", f"{_AMD}dpx_", f"{_AMD}spx_")
        is_amd = offers(resources) or any(by_instance)
        return _amd_node(name, fact, by_instance) if is_amd else name
    driver = (
        fact(f"{_NVIDIA}cuda.driver-version.full")
        or joined(f"{_NVIDIA}cuda.driver.", "major", "minor", "rev")
        or fact(f"{_GKE}cuda.driver-version.full")
    )
    return identified(name, products, capability, driver)._replace(maker=NVIDIA)


def _amd_node(name: str, fact: Callable[[str], str], by_instance: list[str]) -> Node:
    def label(key: str) -> str:
        return fact(f"{_AMD}gpu.{key}") or fact(f"beta.{_AMD}gpu.{key}")

    device_id = label("device-id").lower().removeprefix("0x")
    by_id = [
        p.processor for p in amd_tables.products() if device_id in map("{:x}".format, p.pci_ids)
    ]
    return identified(name, [label("product-name"), *by_id[:1], *by_instance])._replace(maker=AMD)
