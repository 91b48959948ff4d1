"""`kubectl get nodes -o json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from kernelscan.devices import instances
from kernelscan.errors import ReadError
from kernelscan.fleets.nodes import Node, identified

_NVIDIA = "nvidia.com/"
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
    """A node without an NVIDIA GPU is given by its name."""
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

    accelerator = fact(f"{_GKE}gke-accelerator")
    products = [
        _SHARING.sub("", fact(f"{_NVIDIA}gpu.product")),
        accelerator if accelerator.startswith("nvidia") else "",
        *(fact(f"{a}name") for a in _AWS if fact(f"{a}manufacturer") in ("nvidia", "")),
        *(instances.gpu_of(fact(key)) or "" for key in _INSTANCE),
    ]
    capability = joined(f"{_NVIDIA}gpu.compute.", "major", "minor")
    capacity = item.get("status", {}).get("capacity", {})
    has_gpu = any(key.startswith(_NVIDIA) and str(n) != "0" for key, n in capacity.items())
    if not (has_gpu or capability or any(products) or any(fact(k) == v for k, v in _SIGNS.items())):
        return name
    driver = (
        fact(f"{_NVIDIA}cuda.driver-version.full")
        or joined(f"{_NVIDIA}cuda.driver.", "major", "minor", "rev")
        or fact(f"{_GKE}cuda.driver-version.full")
    )
    return identified(name, products, capability, driver)
