"""Read the output of `kubectl get nodes -o json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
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
_AMD_RESOURCES = (f"{_AMD}gpu", f"{_AMD}cpx_", f"{_AMD}dpx_", f"{_AMD}spx_")
_SHARING = re.compile(r"(-MIG-.*|-SHARED)$")
# What GPU feature discovery, the GPU operator, node feature discovery and AKS put on GPU nodes.
_NVIDIA_NODE_LABELS = {
    "nvidia.com/gpu.present": "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "kubernetes.azure.com/accelerator": "nvidia",
}


class _Description:
    """What Kubernetes says about one node."""

    def __init__(self, item: Any) -> None:
        metadata = item["metadata"]
        self.name = str(metadata["name"])
        self._labels = (metadata.get("annotations") or {}) | (metadata.get("labels") or {})
        self._capacity = item.get("status", {}).get("capacity", {})
        # The GPUs that its instance type has.
        self.instance_gpus = [gpu_of_instance(self.label(key)) or "" for key in _INSTANCE]

    def label(self, key: str) -> str:
        """The value of a label or an annotation, or nothing."""
        return str(self._labels.get(key, ""))

    def version(self, prefix: str, *parts: str) -> str:
        """A version that has a label for each of its parts."""
        return ".".join(filter(None, (self.label(prefix + part) for part in parts)))

    def offers(self, prefix: str | tuple[str, ...]) -> bool:
        """Whether pods can ask for a resource whose name starts like this."""
        resources = self._capacity.items()
        return any(name.startswith(prefix) and str(count) != "0" for name, count in resources)


def read_kubernetes(text: str) -> Iterator[Node | str]:
    """Each node with a GPU, and the name of each node without one."""
    try:
        document = json.loads(text)
        for item in document.get("items", [document]):
            if item.get("kind", "Node") != "Node":
                raise ValueError
            yield _node(_Description(item))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ReadError("not the whole output of 'kubectl get nodes -o json'") from None


def _node(node: _Description) -> Node | str:
    products = _nvidia_products(node)
    capability = node.version(f"{_NVIDIA}gpu.compute.", "major", "minor")
    is_labelled = any(node.label(key) == value for key, value in _NVIDIA_NODE_LABELS.items())
    if node.offers(_NVIDIA) or capability or any(products) or is_labelled:
        driver = _nvidia_driver(node)
        return identified(node.name, products, capability, driver)._replace(maker=NVIDIA)
    # AMD's labeller also describes a processor's graphics, which no pod is offered.
    if node.offers(_AMD_RESOURCES) or any(node.instance_gpus):
        return identified(node.name, _amd_products(node))._replace(maker=AMD)
    return node.name


def _nvidia_products(node: _Description) -> list[str]:
    """The names that its labels give to an NVIDIA GPU, the most exact first."""
    products = [_SHARING.sub("", node.label(f"{_NVIDIA}gpu.product"))]
    accelerator = node.label(f"{_GKE}gke-accelerator")
    if accelerator.startswith("nvidia"):
        products.append(accelerator)
    for prefix in _AWS:
        if node.label(f"{prefix}manufacturer") in ("nvidia", ""):
            products.append(node.label(f"{prefix}name"))
    return products + [name for name in node.instance_gpus if not sounds_like_amd(name)]


def _nvidia_driver(node: _Description) -> str:
    return (
        node.label(f"{_NVIDIA}cuda.driver-version.full")
        or node.version(f"{_NVIDIA}cuda.driver.", "major", "minor", "rev")
        or node.label(f"{_GKE}cuda.driver-version.full")
    )


def _amd_products(node: _Description) -> list[str]:
    """The names that its labels give to an AMD GPU, the most exact first."""

    def label(key: str) -> str:
        return node.label(f"{_AMD}gpu.{key}") or node.label(f"beta.{_AMD}gpu.{key}")

    products = [label("product-name")]
    device_id = label("device-id").lower().removeprefix("0x")
    for product in amd_tables.products():
        if any(f"{pci_id:x}" == device_id for pci_id in product.pci_ids):
            products.append(product.processor)
            break
    return products + node.instance_gpus
